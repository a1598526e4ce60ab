/* The figure of `plan --axis`: one quantity along a setting. Its script is capacity.gp. */
#ifndef GEM_PLOTS_CAPACITY_H
#define GEM_PLOTS_CAPACITY_H

#include "plan/series.h"
#include "plots/figure.h"

/* For an experiment with one axis, which is a setting with numbers for values.
 */
gem_status gem_series_draw(const gem_series *series, gem_quantity_id id, const char *host,
                           gem_figure *figure);

#endif
