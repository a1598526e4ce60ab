/* Energy bands: runs of the histogram's charge bins. */
#ifndef GEM_PLASMA_BANDS_H
#define GEM_PLASMA_BANDS_H

#include "core/config.h"

enum { GEM_MAX_BANDS = 64 };

/* Band N reaches from edge N to edge N + 1, in keV, or in ADC counts if the settings know no keV.
 * With no edges, one band holds everything. */
typedef struct gem_bands {
    size_t edges;
    double edge[GEM_MAX_BANDS + 1];
} gem_bands;

/* Band N has the charge bins from start N to before start N + 1. */
typedef struct gem_band_bins {
    size_t count;
    uint32_t start[GEM_MAX_BANDS + 1];
} gem_band_bins;

/* A bin belongs to the band that holds its centre. Fails if a band has no bin. */
gem_status gem_bands_place(const gem_bands *bands, const gem_config *config, gem_band_bins *placed);

/* Of one position's charge bins. */
static inline uint64_t gem_band_sum(const gem_band_bins *placed, size_t band,
                                    const uint32_t *bins) {
    uint64_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t bin = placed->start[band]; bin < placed->start[band + 1]; bin++)
        sum += bins[bin];
    return sum;
}

#endif
