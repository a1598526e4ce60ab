/* Every cluster with its measures and outcome, for the tools that need more than a histogram. This
 * takes the scalar path of either rule; kernels/cpu/list.h has the tuned one. */
#ifndef GEM_CORE_CLUSTERS_H
#define GEM_CORE_CLUSTERS_H

#include "core/input.h"
#include "core/linker.h"
#include "core/rows.h"

typedef struct gem_found_cluster {
    gem_listed_cluster row;
    bool opens_pack; /* the local rule has no packs, and there every cluster says so */
    /* Its `row.size` calibrated events, in no order. NULL if they were not asked for, or if they
     * are more than GEM_MAX_CLUSTER_SIZE. */
    const gem_labelled_event *events;
} gem_found_cluster;

/* Where one of those events lies in the input's streams. */
static inline size_t gem_found_stream(const gem_labelled_event *event) {
    return event->label % GEM_MAX_STREAMS;
}

static inline size_t gem_found_index(const gem_labelled_event *event) {
    return event->label / GEM_MAX_STREAMS;
}

typedef gem_status gem_found_handler(void *context, const gem_found_cluster *cluster);

/* Hands over the clusters, up to the handler's first failure. Under the pack rule they come pack by
 * pack, and under the local rule by their last tick; then by their lowest channel. On strip
 * planes their outcomes are those of the cuts alone; see core/match_list.h. */
gem_status gem_clusters_find(const gem_input *input, bool with_events, gem_found_handler *handle,
                             void *context);

/* The same, with only the rows. */
gem_status gem_clusters_list(const gem_input *input, gem_cluster_handler *handle, void *context);

/* The same under the pack rule, for `streams` in place of the input's. It takes whole packs off
 * them until at least this many events are gone, or all. Their channels must have been checked. */
gem_status gem_clusters_list_packs(const gem_input *input, gem_streams *streams, size_t events,
                                   gem_cluster_handler *handle, void *context);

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
