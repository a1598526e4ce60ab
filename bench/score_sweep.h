/* Scores over the points of an experiment's axes, as JSON. */
#ifndef GEM_BENCH_SCORE_SWEEP_H
#define GEM_BENCH_SCORE_SWEEP_H

#include "bench/experiment.h"
#include "gen/score.h"

/* Gives an array with an object for each point. Only the experiment's data, settings, axes and
 * progress count. */
gem_status gem_score_sweep(const gem_experiment *experiment, const gem_scoring *scoring,
                           json_t **points);

#endif
