/* A history as a SQLite database (docs/history.md). */
#ifndef GEM_BENCH_HISTORY_DATABASE_H
#define GEM_BENCH_HISTORY_DATABASE_H

#include "bench/history.h"

/* Creates the database if it is missing. Adds the results that it lacks, all or none, and counts
 * them in `added`. */
gem_status gem_history_store(const gem_history *history, const char *path, size_t *added);

#endif
