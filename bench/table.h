/* A result as a table for the terminal. */
#ifndef GEM_BENCH_TABLE_H
#define GEM_BENCH_TABLE_H

#include "bench/summary.h"

void gem_table_print(const gem_summary *summary, FILE *file);

#endif
