/* A cluster's measures, and how they are added up from its channels (docs/rule.md). */
#ifndef GEM_CORE_CLUSTER_H
#define GEM_CORE_CLUSTER_H

#include <stdint.h>

#include "base/util.h"

enum { GEM_MAX_CLUSTER_SIZE = 1024 };

/* The charge measures are exact up to GEM_MAX_CLUSTER_SIZE events. Beyond that they may wrap, which
 * is harmless because size is judged first. */
typedef struct gem_cluster {
    uint64_t time, span; /* set by the caller, who may keep times in fewer bits */
    uint64_t moment;     /* about `channel`, which keeps the centroid's division short */
    /* On pads, `moment` and this are the sums of charge times 4x + 2 and 4y + 2, where x is a pad's
     * centre. So they count quarters of a pad from the detector's corner. */
    uint64_t moment_y;
    uint32_t channel; /* the lowest */
    uint32_t size, fired_channels, charge, valley;
    uint32_t peak, dip; /* the largest channel charge so far, and the smallest since that one */
} gem_cluster;

GEM_INLINE gem_cluster gem_cluster_at(uint32_t lowest_channel) {
    const gem_cluster cluster = {0, 0, 0, 0, lowest_channel, 0, 0, 0, 0, 0, 0};
    return cluster;
}

/* Adds all that one channel holds. Channels come in ascending order. */
GEM_INLINE void gem_cluster_add(gem_cluster *cluster, uint32_t channel, uint32_t events,
                                uint32_t charge) {
    cluster->size += events;
    cluster->fired_channels++;
    cluster->charge += charge;
    cluster->moment += (uint64_t)charge * (channel - cluster->channel);

    const uint32_t rim = GEM_MIN(cluster->peak, charge);
    const uint32_t floor = GEM_MIN(cluster->dip, charge);
    cluster->valley = GEM_MAX(cluster->valley, rim - floor);
    cluster->dip = charge >= cluster->peak ? charge : floor;
    cluster->peak = GEM_MAX(cluster->peak, charge);
}

#endif
