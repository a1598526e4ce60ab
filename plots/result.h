/* The figures of a result. */
#ifndef GEM_PLOTS_RESULT_H
#define GEM_PLOTS_RESULT_H

#include "bench/experiment.h"
#include "bench/summary.h"
#include "plots/figure.h"

/* GEM_FIGURE_AUTO takes the kind that the result's sweep asked for, or else the one that suits it.
 */
gem_status gem_result_figure_draw(const gem_summary *summary, gem_figure_kind kind,
                                  gem_figure *figure);

#endif
