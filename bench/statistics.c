#include "bench/statistics.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

gem_quartiles gem_quartiles_of(double *values, size_t count) {
    gsl_sort(values, 1, count);
    return (gem_quartiles){gsl_stats_quantile_from_sorted_data(values, 1, count, 0.25),
                           gsl_stats_quantile_from_sorted_data(values, 1, count, 0.5),
                           gsl_stats_quantile_from_sorted_data(values, 1, count, 0.75)};
}

gem_latency gem_latency_of(double *values, size_t count) {
    const double median = gem_quartiles_of(values, count).median;
    return (gem_latency){median, gsl_stats_quantile_from_sorted_data(values, 1, count, 0.99),
                         values[count - 1]};
}

double gem_quartiles_noise(gem_quartiles quartiles) {
    return (quartiles.upper - quartiles.lower) / quartiles.median;
}

/* This is the formula for the notch of a box plot. */
double gem_quartiles_uncertainty(gem_quartiles quartiles, size_t count) {
    return 1.58 * gem_quartiles_noise(quartiles) / sqrt((double)count);
}

enum { EXACT_UP_TO = 20 };

/* Of all orders of m and n values, the share in which at most `u` pairs are out of order. Their
 * numbers are the coefficients of a Gaussian binomial, built here one factor at a time. */
static double exact_tail(size_t m, size_t n, double u) {
    double orders[EXACT_UP_TO * EXACT_UP_TO + 1] = {1}, all = 0, tail = 0;
    for (size_t i = 1; i <= m; i++) {
        for (size_t k = m * n; k >= n + i; k--)
            orders[k] -= orders[k - n - i];
        for (size_t k = i; k <= m * n; k++)
            orders[k] += orders[k - i];
    }
    for (size_t k = 0; k <= m * n; k++) {
        all += orders[k];
        tail += (double)k <= ceil(u) ? orders[k] : 0;
    }
    return tail / all;
}

double gem_mann_whitney(gem_values lower, double scale, gem_values higher) {
    double out_of_order = 0;
    for (size_t i = 0, below = 0, not_above = 0; i < lower.count; i++) {
        while (below < higher.count && higher.sorted[below] < lower.sorted[i] * scale)
            below++;
        while (not_above < higher.count && higher.sorted[not_above] <= lower.sorted[i] * scale)
            not_above++;
        out_of_order += (double)(below + not_above) / 2;
    }
    if (lower.count <= EXACT_UP_TO && higher.count <= EXACT_UP_TO)
        return exact_tail(lower.count, higher.count, out_of_order);
    const double m = (double)lower.count, n = (double)higher.count;
    return gsl_cdf_gaussian_P(out_of_order + 0.5 - m * n / 2, sqrt(m * n * (m + n + 1) / 12));
}

gem_centre gem_centre_of(const double *values, size_t count, double chance, double *scratch) {
    size_t pairs = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = i; j < count; j++)
            scratch[pairs++] = (values[i] + values[j]) / 2;
    const double median = gem_quartiles_of(scratch, pairs).median;
    const double deviation = sqrt((double)pairs * (double)(2 * count + 1) / 12);
    const double outside =
        floor((double)pairs / 2 - gsl_cdf_ugaussian_Qinv(chance / 2) * deviation);
    if (outside < 1)
        return (gem_centre){median, -INFINITY, INFINITY};
    return (gem_centre){median, scratch[(size_t)outside - 1], scratch[pairs - (size_t)outside]};
}
