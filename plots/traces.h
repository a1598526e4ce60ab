/* Time traces, with a panel for each range of channels and band. */
#ifndef GEM_PLOTS_TRACES_H
#define GEM_PLOTS_TRACES_H

#include "plasma/traces.h"
#include "plots/figure.h"

/* The caller zeroes it, and opens the figure. */
typedef struct gem_trace_figure {
    gem_figure *figure;
    gem_trace_shape shape;
    size_t rows;
} gem_trace_figure;

/* Refuses more panels or slices than a figure can show. */
gem_status gem_trace_figure_begin(gem_trace_figure *drawing, gem_trace_shape shape, bool has_truth);

/* Its context is the gem_trace_figure. */
gem_trace_handler gem_trace_figure_add;

gem_status gem_trace_figure_draw(gem_trace_figure *drawing);

#endif
