/* What an analysis counts. Their numbers are public and stored in files, so a new one goes last. */
#ifndef GEM_CORE_COUNTERS_H
#define GEM_CORE_COUNTERS_H

#include "core/readout.h"
#include "gemsxr.h"

#define GEM_COUNTER_NAMES                                                                          \
    "events", "packs", "clusters", "accepted", "rejected_size", "rejected_repeat",                 \
        "rejected_span", "rejected_shape", "out_of_range", "unmatched", "ambiguous"

/* Those from GEM_ACCEPTED on are outcomes, of which each cluster has one. */
enum { GEM_COUNTERS = GEM_AMBIGUOUS + 1 };

/* Those before the two of matching. Kernels tally no others, and only strip planes show more. */
enum { GEM_COMMON_COUNTERS = GEM_UNMATCHED };

GEM_INLINE size_t gem_counters_shown(gem_readout_layout layout) {
    return gem_layout_planes(layout) ? (size_t)GEM_COUNTERS : (size_t)GEM_COMMON_COUNTERS;
}

/* How many clusters each count of GEM_ACCEPTED and GEM_OUT_OF_RANGE stands for. */
GEM_INLINE uint32_t gem_clusters_a_photon(gem_readout_layout layout) {
    return GEM_MAX(gem_layout_planes(layout), 1);
}

typedef uint64_t gem_counters[GEM_COUNTERS];

GEM_INLINE void gem_counters_add(uint64_t *sums, const uint64_t *counters) {
    for (int c = 0; c < GEM_COUNTERS; c++)
        sums[c] += counters[c];
}

/* Back ends count only outcomes, and the clusters are their sum. */
GEM_INLINE void gem_counters_sum_clusters(uint64_t *counters, gem_readout_layout layout) {
    counters[GEM_CLUSTERS] =
        (gem_clusters_a_photon(layout) - 1) * (counters[GEM_ACCEPTED] + counters[GEM_OUT_OF_RANGE]);
    for (int outcome = GEM_ACCEPTED; outcome < GEM_COUNTERS; outcome++)
        counters[GEM_CLUSTERS] += counters[outcome];
}

#endif
