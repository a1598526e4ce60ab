/* How the table, the JSON and the figure of a check group its findings. */
#ifndef GEM_PLAN_CHECK_REPORT_H
#define GEM_PLAN_CHECK_REPORT_H

#include "plan/check.h"

/* Of the findings of one kind, such as "event rate", that were not fitted. */
typedef struct gem_check_total {
    size_t count, within; /* the second counts those whose error is within their bound */
    double worst;
} gem_check_total;

/* Whether the finding belongs to the total of the kind that `first` has. */
bool gem_finding_counts_with(const gem_finding *finding, const gem_finding *first);

/* Its count is 0 unless `first` is the first of its kind, so a loop meets each total once. */
gem_check_total gem_check_total_from(const gem_check *check, const gem_finding *first);

bool gem_finding_starts_workload(const gem_check *check, const gem_finding *finding);

#endif
