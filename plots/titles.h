/* The heading and the caption that every figure of a result has. */
#ifndef GEM_PLOTS_TITLES_H
#define GEM_PLOTS_TITLES_H

#include "bench/summary.h"
#include "plots/figure.h"

void gem_result_figure_describe(const gem_summary *summary, const char *what, gem_figure *figure);

#endif
