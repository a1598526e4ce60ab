/* Statistics of timing samples. */
#ifndef GEM_BENCH_STATISTICS_H
#define GEM_BENCH_STATISTICS_H

#include <stddef.h>

typedef struct gem_quartiles {
    double lower, median, upper;
} gem_quartiles;

/* Sorts the values, of which there is at least one. */
gem_quartiles gem_quartiles_of(double *values, size_t count);

typedef struct gem_latency {
    double p50, p99, max;
} gem_latency;

/* This too sorts the values, of which there is at least one. */
gem_latency gem_latency_of(double *values, size_t count);

/* The spread between the quartiles, as a share of the median. */
double gem_quartiles_noise(gem_quartiles quartiles);
#define GEM_MOST_NOISE 0.1 /* more gets a warning */

/* Half the width of the median's 95 % interval, as a share of the median. */
double gem_quartiles_uncertainty(gem_quartiles quartiles, size_t count);

typedef struct gem_values {
    const double *sorted;
    size_t count;
} gem_values;

/* The one-sided Mann-Whitney test: the chance that `lower`, times `scale`, would lie this far below
 * `higher` if both came from one distribution. Ties count against significance. */
double gem_mann_whitney(gem_values lower, double scale, gem_values higher);

typedef struct gem_centre {
    double estimate, low, high; /* the limits are infinite if there are too few values */
} gem_centre;

/* The Hodges-Lehmann estimate of the centre of symmetric values, with the interval of Wilcoxon's
 * signed-rank test, which misses the true centre with this chance. A few wild values move neither.
 * `scratch` has room for count (count + 1) / 2 values. */
gem_centre gem_centre_of(const double *values, size_t count, double chance, double *scratch);

#endif
