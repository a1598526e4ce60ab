/* Every cluster with its measures and outcome, for the tools that need more than a histogram. This
 * takes the scalar path, a pack at a time. */
#ifndef GEM_CORE_CLUSTERS_H
#define GEM_CORE_CLUSTERS_H

#include "core/input.h"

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
    gem_streams events; /* as they are in the input, so masked ones may lie among them */
    size_t count;
    gem_found_cluster clusters[GEM_MAX_CHANNELS / 2]; /* by rising channel */
} gem_found_pack;

/* The number of the cluster that has the pack's events on this unmasked channel. */
size_t gem_found_cluster_at(const gem_found_pack *pack, uint32_t channel);

typedef gem_status gem_pack_handler(void *context, const gem_found_pack *pack);

/* Hands over the packs in time order, up to the handler's first failure. */
gem_status gem_clusters_find(const gem_input *input, gem_pack_handler *handle, void *context);

/* The same, a cluster at a time and in its public form. */
gem_status gem_clusters_list(const gem_input *input, gem_cluster_handler *handle, void *context);

/* What became of a short stretch of the events, analysed as if there were no others. */
typedef struct gem_sample {
    uint64_t time; /* at which it begins */
    gem_counters counters;
    uint64_t placed[GEM_BEYOND_CHARGE_AXIS + 1]; /* by gem_placement: those that passed the cuts */
} gem_sample;

/* Takes `count` samples of up to `events` unmasked events each. They are evenly spread from the
 * event of rank `first` on, and do not overlap. If the events run out, the last ones are empty. */
gem_status gem_clusters_sample(const gem_input *input, size_t first, size_t events, size_t count,
                               gem_sample *samples);

#endif
