/* Trends: the measurements of one configuration on one host, with the same input and settings. */
#ifndef GEM_BENCH_TREND_H
#define GEM_BENCH_TREND_H

#include "bench/compare.h"
#include "bench/history.h"

typedef struct gem_trend_point {
    const gem_run *run;
    const gem_entry *entry;
    const struct gem_trend_point *earlier, *later; /* NULL at the trend's ends */
    /* The rest is against the earlier point. */
    gem_comparison comparison;
    bool has_other_answer;
    const char *caveat; /* why a change may not come from the code, or "" */
} gem_trend_point;

/* Gives a point for each entry of each run, in their order. The caller frees the points. */
gem_status gem_trends_find(const gem_history *history, gem_trend_point **points, size_t *count);

/* Whether the point is faster or slower than the earlier one, or has another answer. */
bool gem_trend_changes_at(const gem_trend_point *point);

#endif
