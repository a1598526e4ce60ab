/* A result as tidy CSV: one row a sample, one column for each axis, phase and counter. */
#ifndef GEM_BENCH_CSV_H
#define GEM_BENCH_CSV_H

#include "bench/summary.h"

/* The caller checks `file` for errors. */
gem_status gem_csv_write(const gem_summary *summary, FILE *file);

#endif
