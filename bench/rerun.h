/* The command that measures a result again. */
#ifndef GEM_BENCH_RERUN_H
#define GEM_BENCH_RERUN_H

#include "io/json.h"

/* One line of UTF-8, quoted for a shell, which the caller frees. NULL if memory runs out. */
char *gem_rerun_command(const json_t *context, const char *path);

#endif
