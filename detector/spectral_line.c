#include "detector/spectral_line.h"

#include <math.h>

#include "base/error.h"

enum { ROUNDS = 50 };

/* The line is what lies within this share of its charge, and a flank is a band of the same width
 * on either side. The lower flank may hold more, since escape peaks and cut clusters lie there. */
static const double half_width = 0.2, most_below = 0.5, most_above = 0.3;

static size_t bin_of(double charge) {
    return (size_t)fmin(charge * GEM_LINE_BINS_A_UNIT, GEM_LINE_BINS - 1);
}

void gem_line_search_add(gem_line_search *search, double charge, bool is_likely) {
    search->clusters[bin_of(charge)]++;
    search->charges[bin_of(charge)] += charge;
    search->likely_clusters += is_likely;
    search->likely_charges += is_likely ? charge : 0;
}

/* Band 0 is the line at `charge`, and bands -1 and 1 are its flanks. */
static double sum_band(const double bins[GEM_LINE_BINS], double charge, int band) {
    double sum = 0;
    for (size_t bin = bin_of(charge * (1 + (2 * band - 1) * half_width));
         bin < bin_of(charge * (1 + (2 * band + 1) * half_width)); bin++)
        sum += bins[bin];
    return sum;
}

gem_status gem_line_search_finish(const gem_line_search *search, double *charge) {
    double peak = search->likely_charges / fmax(search->likely_clusters, 1);
    for (int round = 0; round < ROUNDS; round++)
        peak = sum_band(search->charges, peak, 0) / fmax(sum_band(search->clusters, peak, 0), 1);
    const double within = sum_band(search->clusters, peak, 0),
                 below = sum_band(search->clusters, peak, -1),
                 above = sum_band(search->clusters, peak, 1);
    if (below >= most_below * within || above >= most_above * within)
        return gem_fail(GEM_FAILED,
                        "the run has no dominant line: %.0f clusters lie within %.0f %% of its "
                        "peak, but %.0f in as wide a band below and %.0f above; gains need a "
                        "source with one line, such as Fe-55",
                        within, 100 * half_width, below, above);
    *charge = peak;
    return GEM_OK;
}
