/* Every cluster with its measures and outcome, for the tools that need more than a histogram. This
 * takes the scalar path, a pack at a time. */
#ifndef GEM_CORE_CLUSTERS_H
#define GEM_CORE_CLUSTERS_H

#include "core/edge.h"

typedef struct gem_found_cluster {
    gem_cluster measures;
    gem_counter outcome;
    /* Exact for any size, which `measures` is not. */
    uint64_t size, charge;
    gem_u128 moment; /* about measures.channel */
} gem_found_cluster;

/* The centroid in channels, where a channel's centre is its number; NaN with no charge. */
double gem_found_position(const gem_found_cluster *cluster);

typedef struct gem_found_pack {
    gem_streams events;
    size_t count;
    gem_found_cluster clusters[GEM_MAX_CHANNELS / 2]; /* by rising channel */
} gem_found_pack;

/* The number of the cluster that has the pack's events on this channel. */
size_t gem_found_cluster_at(const gem_found_pack *pack, uint32_t channel);

typedef gem_status gem_pack_handler(void *context, const gem_found_pack *pack);

/* Hands over the packs in time order, up to the handler's first failure. */
gem_status gem_clusters_find(const gem_streams *streams, const gem_rule *rule,
                             gem_pack_handler *handle, void *context);

#endif
