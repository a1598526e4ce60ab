/* Measures the configurations of a schedule, and gives the result file's content
 * (docs/benchmarks.md). */
#ifndef GEM_BENCH_MEASURE_H
#define GEM_BENCH_MEASURE_H

#include "bench/workload.h"

/* A result is in format 1 unless it has wide records, whose bytes an older reader would miscount.
 */
enum { GEM_RESULT_FORMAT = 2 };

/* `command_line` ends with NULL. After a failure or an interruption, `result` holds the rows that
 * were finished and verified, marked as incomplete, or is NULL if there are none. */
gem_status gem_measure(const gem_experiment *experiment, const gem_schedule *schedule,
                       char *const *command_line, json_t **result);

/* These serve other kinds of measurement. They give the context that every result has, and its
 * member "input", which describes all of the workload's data and has the given digest. */
json_t *gem_measure_context(const gem_experiment *experiment, const gem_config *config,
                            char *const *command_line, bool incomplete);
json_t *gem_measure_input(const gem_workload *workload, uint64_t digest);

#endif
