/* A result against one of its axes: a line for each series, in a band of its quartiles. */
#ifndef GEM_PLOTS_LINES_H
#define GEM_PLOTS_LINES_H

#include "bench/summary.h"
#include "plots/figure.h"

/* The axis with the most numbers on it, if one has three or more; else NULL. */
const char *gem_result_swept_axis(const gem_summary *summary);

gem_status gem_result_draw_lines(const gem_summary *summary, const char *axis, bool of_latency,
                                 gem_figure *figure);

#endif
