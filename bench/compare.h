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
    double change;        /* the logarithm of the new median over the old one */
    double p;             /* two-sided, that both come from one distribution */
    bool too_few_samples; /* for any change to be significant */
} gem_comparison;

/* Changes are logarithms of ratios, so that swapping the entries swaps faster and slower.
 *
 * Faster or slower takes a significant difference, by a factor of at least 1 + `min_effect` and by
 * more than both entries' noise together. `drift` is the change in the time of the host's own
 * ceiling, and must not cover it. Same takes significant evidence that the change is within that
 * factor, in both directions. */
gem_comparison gem_compare_entries(const gem_entry *old, const gem_entry *new, double min_effect,
                                   double drift);

/* Whether the histograms differ, or a counter that both have. */
bool gem_compare_answers_differ(const gem_entry *old, const gem_entry *new);

/* The entry of `other` that measures what `entry` of `own` does, or NULL. An axis that only one of
 * them varied must have the value that the other had anyway. */
const gem_entry *gem_compare_match(const gem_summary *own, const gem_entry *entry,
                                   const gem_summary *other);

#endif
