#include "core/clusters.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/carry.h"
#include "core/merge.h"

enum { RELEASED_EVENTS = 1 << 20 };

typedef struct finder {
    const gem_input *input;
    gem_streams rest, unreleased;
    size_t unreleased_events;
    gem_carry carry;
    gem_found_pack found;
} finder;

double gem_found_position(const gem_found_cluster *cluster) {
    return cluster->charge
               ? cluster->measures.channel + (double)cluster->moment / (double)cluster->charge
               : NAN;
}

size_t gem_found_cluster_at(const gem_found_pack *pack, uint32_t channel) {
    size_t low = 0, high = pack->count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (pack->clusters[middle].measures.channel <= channel)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static void keep_cluster(void *context, const gem_cluster *cluster) {
    finder *self = context;
    uint64_t bin;
    self->found.clusters[self->found.count++] = (gem_found_cluster){
        .measures = *cluster, .outcome = gem_rule_judge(&self->input->rule, cluster, &bin)};
}

/* Calibrates the event, and says whether it is unmasked. */
static bool calibrate(const gem_calibration *calibration, gem_event *event) {
    if (calibration)
        event->charge = gem_calibrated_charge(event->charge, gem_gain(calibration, event->channel));
    return !gem_is_masked(calibration, event->channel);
}

static void add_up(gem_found_pack *pack, const gem_span *span, const gem_calibration *calibration) {
    for (size_t i = 0; i < span->events; i++) {
        gem_event event = gem_span_event(span, i);
        if (!calibrate(calibration, &event))
            continue;
        gem_found_cluster *cluster = &pack->clusters[gem_found_cluster_at(pack, event.channel)];
        cluster->size++;
        cluster->charge += event.charge;
        cluster->moment += (gem_u128)event.charge * (event.channel - cluster->measures.channel);
    }
}

/* A long pulse need not fit in memory, so the pages that have been read are given back. */
static void release_input(finder *self) {
    for (size_t s = 0; s < self->rest.count; s++)
        self->unreleased.span[s].events -= self->rest.span[s].events;
    gem_streams_release(&self->unreleased);
    self->unreleased = self->rest;
    self->unreleased_events = 0;
}

/* Moves the next pack from the merge to the carry, or as much of it as `*most_events` allows.
 * Returns false if time goes backwards. */
GEM_INLINE bool take_pack(finder *self, gem_merge *merge, size_t *most_events) {
    const gem_calibration *calibration = self->input->calibration;
    const gem_rule *rule = &self->input->rule;
    for (uint64_t previous = 0; merge->heads && *most_events;) {
        const uint64_t time = gem_merge_next_time(merge);
        if (time < previous)
            return false;
        if (gem_carry_is_open(&self->carry) && !gem_carry_goes_on(&self->carry, rule, time))
            break;
        previous = time;
        gem_event event = gem_merge_take(merge);
        if (calibrate(calibration, &event)) {
            gem_carry_add(&self->carry, event);
            --*most_events;
        }
        if (++self->unreleased_events == RELEASED_EVENTS)
            release_input(self);
    }
    return true;
}

static gem_status find_all(finder *self, gem_pack_handler *handle, void *context) {
    gem_found_pack *pack = &self->found;
    gem_merge merge;
    gem_merge_start(&merge, &self->rest);
    pack->events.count = self->rest.count;
    for (;;) {
        memcpy(pack->events.span, self->rest.span, self->rest.count * sizeof(gem_span));
        pack->count = 0;
        if (!take_pack(self, &merge, &(size_t){SIZE_MAX}))
            return gem_fail_disorder();
        if (!gem_carry_is_open(&self->carry))
            return GEM_OK;
        gem_carry_close(&self->carry, &self->input->rule, keep_cluster, self);
        for (size_t s = 0; s < self->rest.count; s++) {
            pack->events.span[s].events -= self->rest.span[s].events;
            add_up(pack, &pack->events.span[s], self->input->calibration);
        }
        GEM_TRY(handle(context, pack));
    }
}

gem_status gem_clusters_find(const gem_input *input, gem_pack_handler *handle, void *context) {
    GEM_TRY(gem_input_check_pack_channels(&input->streams));
    finder *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->input = input;
    self->rest = self->unreleased = input->streams;
    const gem_status status = find_all(self, handle, context);
    free(self);
    return status;
}

typedef struct listing {
    gem_cluster_handler *handle;
    void *context;
} listing;

static gem_status list_pack(void *context, const gem_found_pack *pack) {
    const listing *self = context;
    for (const gem_found_cluster *found = pack->clusters; found < pack->clusters + pack->count;
         found++) {
        const gem_cluster *measures = &found->measures;
        const gem_listed_cluster listed = {
            .time = measures->time,
            .span = measures->span,
            .size = found->size,
            .charge = found->charge,
            .position = gem_found_position(found),
            .first_channel = measures->channel,
            .channels = measures->fired_channels,
            .valley = found->size <= GEM_MAX_CLUSTER_SIZE ? measures->valley : 0,
            .outcome = found->outcome};
        GEM_TRY(self->handle(self->context, &listed));
    }
    return GEM_OK;
}

gem_status gem_clusters_list(const gem_input *input, gem_cluster_handler *handle, void *context) {
    return gem_clusters_find(input, list_pack, &(listing){handle, context});
}

typedef struct sampling {
    const gem_rule *rule;
    gem_sample *sample;
} sampling;

static void count_cluster(void *context, const gem_cluster *cluster) {
    const sampling *self = context;
    uint64_t bin;
    gem_counter outcome = gem_cuts_apply(&self->rule->cuts, cluster);
    if (outcome == GEM_ACCEPTED) {
        const gem_placement placement = gem_axes_place(&self->rule->axes, cluster, &bin);
        self->sample->placed[placement]++;
        outcome = placement == GEM_INSIDE ? GEM_ACCEPTED : GEM_OUT_OF_RANGE;
    }
    self->sample->counters[outcome]++;
}

/* Analyses the first unmasked events of self->rest. The analysis proper has checked their order. */
static void take_sample(finder *self, size_t events, gem_sample *sample) {
    const gem_rule *rule = &self->input->rule;
    *sample = (gem_sample){.time = gem_streams_earliest(&self->rest)};
    self->unreleased = self->rest;
    gem_merge merge;
    gem_merge_start(&merge, &self->rest);
    size_t left = events;
    while (take_pack(self, &merge, &left) && gem_carry_is_open(&self->carry)) {
        sample->counters[GEM_PACKS]++;
        gem_carry_close(&self->carry, rule, count_cluster, &(sampling){rule, sample});
    }
    sample->counters[GEM_EVENTS] = events - left;
    gem_counters_sum_clusters(sample->counters);
}

static void take_events(gem_streams *streams, size_t events, gem_streams *front) {
    gem_edge edge;
    gem_edge_at_rank(streams, events, &edge);
    gem_streams_split(streams, &edge, front);
}

gem_status gem_clusters_sample(const gem_input *input, size_t first, size_t events, size_t count,
                               gem_sample *samples) {
    GEM_TRY(gem_input_check_pack_channels(&input->streams));
    finder *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->input = input;
    gem_streams rest = input->streams;
    take_events(&rest, first, &self->rest);
    const size_t stride = GEM_MAX(gem_streams_events(&rest) / count, events);
    for (size_t i = 0; i < count; i++) {
        take_events(&rest, stride, &self->rest);
        take_sample(self, events, &samples[i]);
        gem_streams_release(&input->streams);
    }
    free(self);
    return GEM_OK;
}
