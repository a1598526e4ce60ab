/* The figure of `score`: efficiency and fakes along an axis. Its script is score.gp. */
#ifndef GEM_PLOTS_SCORE_H
#define GEM_PLOTS_SCORE_H

#include "bench/score_sweep.h"
#include "plots/figure.h"

/* Draws the efficiency, its chance level and the fakes, against the axis with the
 * most values. With no other axis, also each cause of loss. */
gem_status gem_score_figure_draw(const gem_experiment *experiment, const json_t *points,
                                 gem_figure *figure);

#endif
