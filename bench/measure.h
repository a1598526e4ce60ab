/* Measures a plan, and gives the result file's content (docs/benchmarks.md). */
#ifndef GEM_BENCH_MEASURE_H
#define GEM_BENCH_MEASURE_H

#include "bench/experiment.h"

enum { GEM_RESULT_FORMAT = 1 };

/* `command_line` ends with NULL. After a failure or an interruption, `result` holds the rows that
 * were finished and verified, marked as incomplete, or is NULL if there are none. */
gem_status gem_measure(const gem_experiment *experiment, const gem_plan *plan,
                       char *const *command_line, json_t **result);

#endif
