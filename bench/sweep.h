/* Experiments on file: a sweep's INI file, and the record that a result keeps of its own. */
#ifndef GEM_BENCH_SWEEP_H
#define GEM_BENCH_SWEEP_H

#include "bench/experiment.h"

/* bench/sweeps/NAME.ini; the first line of each is a comment that describes it. */
extern const gem_embedded gem_sweeps[];

/* Applies a built-in sweep, by name, or a file. */
gem_status gem_sweep_load(const char *sweep, gem_experiment *experiment);

/* Adds to a result's context what it takes to repeat the experiment, apart from settings and input.
 */
void gem_sweep_record(const gem_experiment *experiment, json_t **context);

/* Sets the experiment up again from such a context, with its settings and its input's digest. */
gem_status gem_sweep_recall(const json_t *context, gem_experiment *experiment);

#endif
