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
extern const char *const gem_verdict_names[GEM_VERDICTS];

#define GEM_USUAL_MIN_EFFECT 0.05

typedef struct gem_comparison {
    gem_verdict verdict;
    double change;        /* the logarithm of the new median over the old one */
    double p;             /* of the two-sided test that both have one distribution */
    bool too_few_samples; /* for any change to be significant */
} gem_comparison;

/* Changes are logarithms of ratios, so that swapping the entries swaps faster and slower.
 *
 * The verdict is "faster" or "slower" if the difference is significant, is a factor of at least 1 +
 * `min_effect`, exceeds both entries' noise together, and is not explained by `drift`, the change
 * in the time of the host's own ceiling. It is "same" if there is significant evidence that the
 * change lies within that factor, in both directions. */
gem_comparison gem_compare_entries(const gem_entry *old, const gem_entry *new, double min_effect,
                                   double drift);

/* The logarithm of a ceiling's new time for a byte over its old one; 0 unless both measured it. */
double gem_compare_drift(const gem_summary *old, const gem_summary *new, const char *ceiling);

bool gem_compare_inputs_differ(const gem_entry *old, const gem_entry *new);

/* Whether the histograms differ, or a counter that both have. */
bool gem_compare_answers_differ(const gem_entry *old, const gem_entry *new);

/* Returns the entry of `other` that measures the same thing as `entry` of `own`, or NULL. If only
 * one of the results varied an axis, the entry must have the value that the other result used
 * throughout. */
const gem_entry *gem_compare_match(const gem_summary *own, const gem_entry *entry,
                                   const gem_summary *other);

#endif
