/* On strip planes, the clusters that have passed the cuts and wait to be matched. */
#ifndef GEM_CORE_STRIPS_H
#define GEM_CORE_STRIPS_H

#include "core/rule.h"

#define GEM_AFTER_ALL_TICKS ((gem_u128)UINT64_MAX + 1)

/* It is packed into 16 bytes, since it travels through memory and over PCIe. */
typedef struct gem_strip_cluster {
    uint64_t time;
    uint64_t charge : 26;     /* holds GEM_MAX_CLUSTER_SIZE events */
    uint64_t plane : 2;       /* GEM_MOST_PLANES for any after the third */
    uint64_t sixteenths : 20; /* its centroid, in sixteenths of a strip */
    uint64_t bin : 16;        /* along the histogram's x or y */
} gem_strip_cluster;

GEM_INLINE gem_strip_cluster gem_strip_cluster_at(uint64_t time, uint32_t charge, uint32_t plane,
                                                  uint32_t sixteenths, uint32_t bin) {
    const gem_strip_cluster cluster = {time, charge & 0x3FFFFFF,
                                       GEM_MIN(plane, (uint32_t)GEM_MOST_PLANES) & 3,
                                       sixteenths & 0xFFFFF, bin & 0xFFFF};
    return cluster;
}

GEM_INLINE gem_strip_cluster gem_strip_cluster_of(const gem_rule *rule,
                                                  const gem_cluster *cluster) {
    const gem_place at = gem_readout_place(&rule->readout, cluster->channel);
    const uint64_t charge = cluster->charge, subdivisions = rule->axes.subdivisions;
    const uint64_t sixteenths = (32 * cluster->moment + charge) / (2 * charge);
    const uint64_t subdivision = subdivisions * (2 * cluster->moment + charge) / (2 * charge);
    return gem_strip_cluster_at(cluster->time, cluster->charge, at.y,
                                16 * at.x + (uint32_t)sixteenths,
                                (uint32_t)(subdivisions * at.x + subdivision) / rule->axes.group);
}

/* A list that grows. It starts zeroed; free() `of`. A failure to grow shows on sorting or merging.
 */
typedef struct gem_strips {
    gem_strip_cluster *of;
    size_t count, room;
    bool lacks_memory;
} gem_strips;

/* Makes room for `more` clusters, and gives their place at the end; NULL if there is no memory. */
gem_strip_cluster *gem_strips_extend(gem_strips *strips, size_t more);
void gem_strips_add(gem_strips *strips, const gem_strip_cluster *more, size_t count);

/* Applies the cuts, and lists a cluster that passes them. It then gives GEM_ACCEPTED, which is not
 * to be counted. */
gem_counter gem_strips_judge(gem_strips *strips, const gem_rule *rule, const gem_cluster *cluster);

/* Puts the list in time order. It is quick if few clusters come after later ones. */
gem_status gem_strips_sort(gem_strips *strips);

/* Both are in time order. Leaves `few` empty. */
gem_status gem_strips_merge(gem_strips *strips, gem_strips *few);

/* How many of these clusters, which are in time order, are earlier than `time`. */
size_t gem_strips_before(const gem_strip_cluster *clusters, size_t count, gem_u128 time);

#endif
