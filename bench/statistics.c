#include "bench/statistics.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

gem_quartiles gem_quartiles_of(double *values, size_t count) {
    gsl_sort(values, 1, count);
    return (gem_quartiles){gsl_stats_quantile_from_sorted_data(values, 1, count, 0.25),
                           gsl_stats_quantile_from_sorted_data(values, 1, count, 0.5),
                           gsl_stats_quantile_from_sorted_data(values, 1, count, 0.75)};
}

double gem_quartiles_noise(gem_quartiles quartiles) {
    return (quartiles.upper - quartiles.lower) / quartiles.median;
}

/* The notch of a box plot. */
double gem_quartiles_uncertainty(gem_quartiles quartiles, size_t count) {
    return 1.58 * gem_quartiles_noise(quartiles) / sqrt((double)count);
}
