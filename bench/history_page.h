/* A history as one HTML page, which has no script and fetches nothing (docs/history.md). */
#ifndef GEM_BENCH_HISTORY_PAGE_H
#define GEM_BENCH_HISTORY_PAGE_H

#include "bench/history.h"

/* The caller checks `file`. */
gem_status gem_history_write_page(const gem_history *history, FILE *file);

#endif
