#include "core/held_pack.h"

bool gem_held_pack_extend(gem_held_pack *held, gem_streams *streams, const gem_rule *rule,
                          size_t limit) {
    if (!gem_pack_is_open(&held->pack)) {
        /* In sorted input the window has passed all bins of one pack before the next begins. */
        if (held->waiting)
            return false;
        held->rule = *rule;
        held->first_time = gem_streams_earliest(streams);
        held->events = 0;
    }
    const size_t before = gem_streams_events(streams);
    const bool ordered =
        gem_pack_extend(&held->pack, streams, &held->rule, limit, &held->last_time);
    held->events += before - gem_streams_events(streams);
    return ordered;
}

typedef struct judging {
    gem_held_pack *held;
    uint64_t last_slice;
    uint64_t *counters;
} judging;

/* On an axis of one slice, since an open one has more bins than can be numbered. */
static void hold_cluster(void *context, const gem_cluster *cluster) {
    const judging *self = context;
    gem_held_pack *held = self->held;
    gem_rule rule = held->rule;
    const uint64_t slice = GEM_MIN(gem_rule_open_slice(&rule, cluster->time), self->last_slice);
    rule.time_start = (uint64_t)gem_rule_slice_start(&rule, slice);
    rule.time_bins = 1;
    const gem_counter outcome = gem_rule_judge(&rule, cluster, &held->bins[held->waiting]);
    self->counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        held->slices[held->waiting++] = slice;
}

void gem_held_pack_close(gem_held_pack *held, uint64_t last_slice, gem_counters counters) {
    memset(counters, 0, sizeof(gem_counters));
    counters[GEM_EVENTS] = held->events;
    counters[GEM_PACKS] = 1;
    gem_pack_close(&held->pack, &held->rule, hold_cluster, &(judging){held, last_slice, counters});
}

size_t gem_held_pack_release(gem_held_pack *held, uint64_t first_slice, uint64_t slices,
                             const uint64_t **bins) {
    const size_t before = held->waiting;
    for (size_t i = before; i-- > 0;) {
        const uint64_t slice = held->slices[i] - first_slice;
        if (slice >= slices)
            continue;
        const uint64_t bin = slice * gem_rule_slice_bins(&held->rule) + held->bins[i];
        const size_t last = --held->waiting;
        held->slices[i] = held->slices[last];
        held->bins[i] = held->bins[last];
        held->bins[last] = bin;
    }
    *bins = held->bins + held->waiting;
    return before - held->waiting;
}

void gem_held_pack_discard(gem_held_pack *held) {
    if (gem_pack_is_open(&held->pack))
        memset(&held->pack, 0, sizeof held->pack);
    held->waiting = 0;
}
