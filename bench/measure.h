/* Measures the configurations of a schedule, and gives the result file's content
 * (docs/benchmarks.md). */
#ifndef GEM_BENCH_MEASURE_H
#define GEM_BENCH_MEASURE_H

#include "bench/workload.h"

/* A result has the lowest format that holds it. An older reader would miscount the bytes of wide
 * records, and take aggregate rows for samples. */
enum { GEM_FORMAT_OF_WIDE = 2, GEM_FORMAT_OF_AGGREGATES = 3, GEM_RESULT_FORMAT = 3 };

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
