/* Compares two results, configuration by configuration. */
#ifndef GEM_BENCH_COMPARE_H
#define GEM_BENCH_COMPARE_H

#include "bench/summary.h"

typedef enum gem_verdict {
    GEM_FASTER,
    GEM_SLOWER,
    GEM_SAME,
    GEM_UNCLEAR,
    GEM_VERDICTS
} gem_verdict;

typedef struct gem_comparison {
    gem_verdict verdict;
    double change; /* of the median, as a share of the old one */
    double p;      /* two-sided, that both come from one distribution */
} gem_comparison;

/* Faster or slower takes a significant difference, and a change of at least `min_effect` and of
 * both entries' noise together, which
 * `drift`, the change in the host's own ceiling as a time, does not cover. Same takes significant
 * evidence that the change is smaller than that, in both directions. */
gem_comparison gem_compare_entries(const gem_entry *old, const gem_entry *new, double min_effect,
                                   double drift);

/* The entry of `other` that measures what `entry` of `own` does, or NULL. An axis that only one of
 * them varied must have the value that the other had anyway. */
const gem_entry *gem_compare_match(const gem_summary *own, const gem_entry *entry,
                                   const gem_summary *other);

#endif
