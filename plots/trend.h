/* The figure of a trend. */
#ifndef GEM_PLOTS_TREND_H
#define GEM_PLOTS_TREND_H

#include "bench/trend.h"
#include "plots/figure.h"

gem_status gem_trend_figure_draw(const gem_trend_point *first, gem_figure *figure);

#endif
