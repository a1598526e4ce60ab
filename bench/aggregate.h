/* Google Benchmark's aggregate rows: the mean, median, stddev and cv of a configuration's samples.
 */
#ifndef GEM_BENCH_AGGREGATE_H
#define GEM_BENCH_AGGREGATE_H

#include "bench/summary.h"

/* Writes a result that has only samples, and after them the aggregate rows of each configuration
 * that has several. The caller checks `file`. */
gem_status gem_aggregate_write(const gem_summary *summary, FILE *file);

#endif
