/* The figure for a result: lines if an axis was swept over three numbers or more, else bars. */
#ifndef GEM_BENCH_RESULT_FIGURE_H
#define GEM_BENCH_RESULT_FIGURE_H

#include "bench/summary.h"
#include "io/figure.h"

gem_status gem_result_figure_draw(const gem_summary *summary, gem_figure *figure);

#endif
