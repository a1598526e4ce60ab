/* A row for each entry of a result: its phases stacked, or on lanes, where they ran. */
#ifndef GEM_PLOTS_PHASES_H
#define GEM_PLOTS_PHASES_H

#include "bench/summary.h"
#include "plots/figure.h"

/* With `as_timeline`, only an entry that has no timeline is stacked. */
gem_status gem_result_draw_phases(const gem_summary *summary, bool as_timeline, gem_figure *figure);

#endif
