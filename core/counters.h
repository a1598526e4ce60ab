/* What an analysis counts. Their numbers are public and stored in files, so a new one goes last. */
#ifndef GEM_CORE_COUNTERS_H
#define GEM_CORE_COUNTERS_H

#include "base/util.h"
#include "gemsxr.h"

#define GEM_COUNTER_NAMES                                                                          \
    "events", "packs", "clusters", "accepted", "rejected_size", "rejected_repeat",                 \
        "rejected_span", "rejected_shape", "out_of_range"

/* Those from GEM_ACCEPTED on are outcomes, of which each cluster has one. */
enum { GEM_COUNTERS = GEM_OUT_OF_RANGE + 1 };

typedef uint64_t gem_counters[GEM_COUNTERS];

GEM_INLINE void gem_counters_add(uint64_t *sums, const uint64_t *counters) {
    for (int c = 0; c < GEM_COUNTERS; c++)
        sums[c] += counters[c];
}

/* Back ends count only outcomes, and the clusters are their sum. */
GEM_INLINE void gem_counters_sum_clusters(uint64_t *counters) {
    counters[GEM_CLUSTERS] = 0;
    for (int outcome = GEM_ACCEPTED; outcome < GEM_COUNTERS; outcome++)
        counters[GEM_CLUSTERS] += counters[outcome];
}

#endif
