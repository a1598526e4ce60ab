/* This host and this build, as result files and `gemsxr info` describe them. */
#ifndef GEM_BENCH_HOST_H
#define GEM_BENCH_HOST_H

#include "io/json.h"

/* Made by packaging/describe-build.sh. */
extern const char gem_build_commit[];
extern const bool gem_build_dirty;

json_t *gem_host_describe(void);

#endif
