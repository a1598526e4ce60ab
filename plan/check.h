/* Compares the planner's predictions with the rows of other result files. A prediction starts from
 * a row's settings, as any plan does, and takes from the row only the size of its input and
 * output. */
#ifndef GEM_PLAN_CHECK_H
#define GEM_PLAN_CHECK_H

#include "gen/generate.h"
#include "plan/speed.h"

/* The errors that the planner aims to stay within. */
#define GEM_RATE_BOUND 0.03
#define GEM_THROUGHPUT_BOUND 0.15
#define GEM_SERVE_BOUND 0.2

typedef struct gem_finding {
    size_t workload;     /* numbered from 0; its findings follow each other */
    gem_label label;     /* of the workload */
    gem_short_text what; /* "event rate", an engine's name, or such as "serve cpu, both" */
    gem_estimate predicted;
    double measured, bound;
    bool was_fitted; /* so it proves nothing, and no total counts it */
} gem_finding;

/* It starts zeroed; free() the findings. */
typedef struct gem_check {
    size_t count, workloads;
    gem_finding *findings;
} gem_check;

/* `name` labels the workloads that have no profile. */
gem_status gem_check_add(gem_check *check, const gem_speed *speed, const gem_timings *other,
                         const char *name, gem_progress *progress);

static inline double gem_finding_error(const gem_finding *finding) {
    return finding->predicted.value / finding->measured - 1;
}

/* Fails unless at least one throughput was held out, that is, not among those that were fitted. */
gem_status gem_check_require_held_out(const gem_check *check);

void gem_check_print(const gem_check *check, FILE *file);
json_t *gem_check_json(const gem_check *check);

#endif
