/* A batch of events, described by everything that the time to analyse it is taken to depend on. */
#ifndef GEM_PLAN_WORK_H
#define GEM_PLAN_WORK_H

#include "core/config.h"

/* Each kind of work runs other code, and so has a model of its own. */
typedef struct gem_work_kind {
    gem_linking_kind rule;
    gem_readout_layout layout;
    gem_record record;
} gem_work_kind;

static inline gem_work_kind gem_work_kind_of(const gem_config *config) {
    return (gem_work_kind){config->packs.kind, config->readout.layout, gem_config_record(config)};
}

typedef struct gem_work {
    gem_work_kind kind;
    double events, histogram_bytes;
    double cards, slice_bytes;
    double events_per_pack, clusters_per_pack;
    double max_size; /* clusters.max_size */
} gem_work;

static inline double gem_work_input_bytes(const gem_work *work) {
    return work->events * (double)gem_record_bytes(work->kind.record);
}

static inline double gem_work_clusters(const gem_work *work) {
    return work->events / work->events_per_pack * work->clusters_per_pack;
}

/* The local rule has no packs, but it too slows down as clusters crowd in time. So there a cluster
 * and the others that come within packs.max_gap count as a pack. This gives the number of those. */
static inline double gem_local_packs(const gem_config *config, double clusters, double seconds) {
    const double ticks = seconds * gem_decimal_to_double(config->dataset.clock_hz);
    return clusters / (1 + clusters / ticks * ((double)config->packs.max_gap + 1));
}

#endif
