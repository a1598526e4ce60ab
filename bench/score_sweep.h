/* Scores over the points of an experiment's axes, as JSON, and their figure. */
#ifndef GEM_BENCH_SCORE_SWEEP_H
#define GEM_BENCH_SCORE_SWEEP_H

#include "bench/experiment.h"
#include "gen/score.h"
#include "plots/figure.h"

/* Gives an array with an object for each point. Only the experiment's data, settings, axes and
 * progress count. */
gem_status gem_score_sweep(const gem_experiment *experiment, const gem_scoring *scoring,
                           json_t **points);

/* In plots/score.c. Draws the efficiency, its chance level and the fakes, against the axis with the
 * most values. With no other axis, also each cause of loss. */
gem_status gem_score_figure_draw(const gem_experiment *experiment, const json_t *points,
                                 gem_figure *figure);

#endif
