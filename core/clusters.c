#include "core/clusters.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/carry.h"
#include "core/merge.h"

enum { RELEASED_EVENTS = 1 << 20 };

/* A cluster that waits for the others of its pack, or of its last tick. */
typedef struct held {
    gem_found_cluster found;
    gem_u128 moment;    /* of a row: about its lowest channel */
    size_t first_event; /* its place among the finder's events */
} held;

typedef struct finder {
    const gem_input *input;
    gem_streams rest, unreleased;
    size_t unreleased_events;
    gem_carry carry;    /* of the pack rule */
    gem_linker *linker; /* of the local rule */

    bool with_events;
    gem_found_handler *handle;
    void *context;
    gem_status status; /* the first failure within a visitor */
    held *clusters;
    gem_labelled_event *events;
    size_t count, room, event_count, event_room;
} finder;

static gem_status open_finder(const gem_input *input, bool measures_all, finder **opened) {
    finder *self = *opened = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->input = input;
    self->rest = self->unreleased = input->streams;
    return input->rule.linking.kind == GEM_LOCAL_RULE
               ? gem_linker_open(gem_inflow_of(&input->streams).channels, measures_all,
                                 &self->linker)
               : gem_input_check_pack_channels(&input->streams);
}

static void close_finder(finder *self) {
    if (!self)
        return;
    gem_linker_close(self->linker);
    free(self->clusters);
    free(self->events);
    free(self);
}

/* ---- Taking events ---- */

/* Calibrates the event, and says whether it is unmasked. */
static bool calibrate(const gem_calibration *calibration, gem_event *event) {
    if (calibration)
        event->charge = gem_calibrated_charge(event->charge, gem_gain(calibration, event->channel));
    return !gem_is_masked(calibration, event->channel);
}

/* For the event of this index in what is left of a stream. */
static uint64_t label_of(const finder *self, size_t stream, const gem_span *rest, size_t index) {
    return (gem_span_index_of(&self->input->streams.span[stream], rest) + index) * GEM_MAX_STREAMS +
           stream;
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

/* ---- Holding clusters, and handing them over ---- */

/* Returns the list with room for more than `count` items, or NULL and leaves it as it is. */
static void *with_room(void *list, size_t *room, size_t count, size_t size) {
    if (count < *room)
        return list;
    void *grown = reallocarray(list, 2 * count + 1, size);
    *room = grown ? 2 * count + 1 : *room;
    return grown;
}

/* The charge and the position are left to the caller, as is a size beyond GEM_MAX_CLUSTER_SIZE. */
static gem_status hold(finder *self, const gem_cluster *cluster) {
    const bool is_large = cluster->size > GEM_MAX_CLUSTER_SIZE;
    uint64_t bin;
    held *clusters = with_room(self->clusters, &self->room, self->count, sizeof *clusters);
    if (!clusters)
        return gem_fail_memory();
    self->clusters = clusters;
    self->clusters[self->count++] =
        (held){.found.row = {.time = cluster->time,
                             .span = cluster->span,
                             .first_channel = cluster->channel,
                             .channels = cluster->fired_channels,
                             .valley = is_large ? 0 : cluster->valley,
                             .outcome = gem_rule_judge(&self->input->rule, cluster, &bin)},
               .first_event = self->event_count};
    self->event_count += self->with_events && !is_large ? cluster->size : 0;
    gem_labelled_event *events =
        with_room(self->events, &self->event_room, self->event_count, sizeof *events);
    if (!events)
        return gem_fail_memory();
    self->events = events;
    return GEM_OK;
}

/* The charge's mean distance from `origin`, where the moment counts in steps of `unit`. */
static double centroid(double origin, double unit, gem_u128 moment, uint64_t charge) {
    return charge ? origin + unit * (double)moment / (double)charge : NAN;
}

static gem_status hand_over(finder *self) {
    for (held *own = self->clusters; own < self->clusters + self->count; own++) {
        gem_listed_cluster *row = &own->found.row;
        if (self->input->rule.readout.layout == GEM_ROW)
            row->position = centroid(row->first_channel, 1, own->moment, row->charge);
        if (self->with_events && row->size <= GEM_MAX_CLUSTER_SIZE)
            own->found.events = self->events + own->first_event;
        own->found.opens_pack = self->linker || own == self->clusters;
        GEM_TRY(self->handle(self->context, &own->found));
    }
    self->count = self->event_count = 0;
    return GEM_OK;
}

/* ---- The pack rule ---- */

static void hold_of_pack(void *context, const gem_cluster *cluster) {
    finder *self = context;
    if (self->status == GEM_OK)
        self->status = hold(self, cluster);
}

/* The cluster that has the pack's events on this unmasked channel. */
static held *cluster_at(const finder *self, uint32_t channel) {
    size_t low = 0, high = self->count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (self->clusters[middle].found.row.first_channel <= channel)
            low = middle;
        else
            high = middle;
    }
    return &self->clusters[low];
}

/* A pack's table is exact only for small clusters, so the sums come from the events themselves. */
static void add_up(finder *self, size_t stream, const gem_span *span) {
    for (size_t i = 0; i < span->events; i++) {
        gem_event event = gem_span_event(span, i);
        if (!calibrate(self->input->calibration, &event))
            continue;
        held *own = cluster_at(self, event.channel);
        gem_listed_cluster *row = &own->found.row;
        const size_t place = own->first_event + row->size++;
        if (place <
            (own + 1 < self->clusters + self->count ? own[1].first_event : self->event_count))
            self->events[place] = (gem_labelled_event){event, label_of(self, stream, span, i)};
        row->charge += event.charge;
        own->moment += (gem_u128)event.charge * (event.channel - row->first_channel);
    }
}

static gem_status find_in_packs(finder *self) {
    gem_span pack[GEM_MAX_STREAMS];
    gem_merge merge;
    gem_merge_start(&merge, &self->rest);
    for (;;) {
        memcpy(pack, self->rest.span, self->rest.count * sizeof *pack);
        if (!take_pack(self, &merge, &(size_t){SIZE_MAX}))
            return gem_fail_disorder();
        if (!gem_carry_is_open(&self->carry))
            return GEM_OK;
        gem_carry_close(&self->carry, &self->input->rule, hold_of_pack, self);
        GEM_TRY(self->status);
        for (size_t s = 0; s < self->rest.count; s++) {
            pack[s].events -= self->rest.span[s].events;
            add_up(self, s, &pack[s]);
        }
        GEM_TRY(hand_over(self));
    }
}

/* ---- The local rule ---- */

/* Two clusters may share a channel at different times, so their first ticks decide next. */
static int by_channel(const void *left, const void *right) {
    const gem_listed_cluster *a = &((const held *)left)->found.row,
                             *b = &((const held *)right)->found.row;
    return a->first_channel != b->first_channel ? (a->first_channel > b->first_channel ? 1 : -1)
                                                : (a->time > b->time) - (a->time < b->time);
}

/* Sorting keeps the order free of how the channels are divided among the streams. */
static gem_status hand_over_tick(finder *self) {
    if (self->count > 1)
        qsort(self->clusters, self->count, sizeof *self->clusters, by_channel);
    return hand_over(self);
}

static gem_status hold_linked(finder *self, const gem_cluster *cluster,
                              const gem_cluster_sums *sums) {
    const gem_listed_cluster *waiting = self->count ? &self->clusters->found.row : NULL;
    if (waiting && waiting->time + waiting->span != cluster->time + cluster->span)
        GEM_TRY(hand_over_tick(self));
    GEM_TRY(hold(self, cluster));
    held *own = &self->clusters[self->count - 1];
    gem_listed_cluster *row = &own->found.row;
    row->size = sums->size;
    row->charge = sums->charge;
    if (self->input->rule.readout.layout == GEM_ROW) {
        own->moment = (sums->moment - (gem_u128)sums->charge * (4 * cluster->channel + 2)) / 4;
    } else {
        row->position = centroid(-0.5, 0.25, sums->moment, sums->charge);
        row->y = centroid(-0.5, 0.25, sums->moment_y, sums->charge);
    }
    if (own->first_event < self->event_count)
        gem_linker_members(self->linker, self->events + own->first_event);
    return GEM_OK;
}

static void visit_linked(void *context, const gem_cluster *cluster, const gem_cluster_sums *sums) {
    finder *self = context;
    if (self->status == GEM_OK)
        self->status = hold_linked(self, cluster, sums);
}

/* Links the unmasked events of self->rest, or as many as `*most_events` allows. */
static gem_status link_events(finder *self, size_t *most_events, gem_linked_visitor *visit,
                              void *context) {
    gem_merge merge;
    gem_merge_start(&merge, &self->rest);
    gem_linker_begin(self->linker, &self->input->rule, &(gem_surroundings){0}, visit, context);
    for (uint64_t previous = 0; merge.heads && *most_events && self->status == GEM_OK;) {
        const gem_span *span = merge.heap[0].span;
        const uint64_t label = label_of(self, (size_t)(span - self->rest.span), span, 0);
        gem_event event = gem_merge_take(&merge);
        if (event.time < previous)
            return gem_fail_disorder();
        previous = event.time;
        if (calibrate(self->input->calibration, &event)) {
            GEM_TRY(self->with_events
                        ? gem_linker_add_labelled(self->linker, (gem_labelled_event){event, label})
                        : gem_linker_add(self->linker, &event, 1));
            --*most_events;
        }
        if (++self->unreleased_events == RELEASED_EVENTS)
            release_input(self);
    }
    GEM_TRY(gem_linker_leave(self->linker, NULL));
    return self->status;
}

static gem_status find_linked(finder *self) {
    GEM_TRY(link_events(self, &(size_t){SIZE_MAX}, visit_linked, self));
    return hand_over_tick(self);
}

/* ---- Either rule ---- */

gem_status gem_clusters_find(const gem_input *input, bool with_events, gem_found_handler *handle,
                             void *context) {
    finder *self;
    gem_status status = open_finder(input, true, &self);
    if (status == GEM_OK) {
        self->with_events = with_events;
        self->handle = handle;
        self->context = context;
        status = self->linker ? find_linked(self) : find_in_packs(self);
    }
    close_finder(self);
    return status;
}

typedef struct listing {
    gem_cluster_handler *handle;
    void *context;
} listing;

static gem_status list_row(void *context, const gem_found_cluster *cluster) {
    const listing *self = context;
    return self->handle(self->context, &cluster->row);
}

gem_status gem_clusters_list(const gem_input *input, gem_cluster_handler *handle, void *context) {
    return gem_clusters_find(input, false, list_row, &(listing){handle, context});
}

/* ---- Samples ---- */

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

static void count_linked(void *context, const gem_cluster *cluster, const gem_cluster_sums *sums) {
    (void)sums;
    count_cluster(context, cluster);
}

static void count_packs(finder *self, size_t *most_events, sampling *counted) {
    gem_merge merge;
    gem_merge_start(&merge, &self->rest);
    while (take_pack(self, &merge, most_events) && gem_carry_is_open(&self->carry)) {
        counted->sample->counters[GEM_PACKS]++;
        gem_carry_close(&self->carry, counted->rule, count_cluster, counted);
    }
}

/* Analyses the first unmasked events of self->rest. The analysis proper has checked their order. */
static gem_status take_sample(finder *self, size_t events, gem_sample *sample) {
    sampling counted = {&self->input->rule, sample};
    size_t left = events;
    *sample = (gem_sample){.time = gem_streams_earliest(&self->rest)};
    self->unreleased = self->rest;
    if (self->linker)
        GEM_TRY(link_events(self, &left, count_linked, &counted));
    else
        count_packs(self, &left, &counted);
    sample->counters[GEM_EVENTS] = events - left;
    gem_counters_sum_clusters(sample->counters);
    return GEM_OK;
}

static void take_events(gem_streams *streams, size_t events, gem_streams *front) {
    gem_edge edge;
    gem_edge_at_rank(streams, events, &edge);
    gem_streams_split(streams, &edge, front);
}

static gem_status take_samples(finder *self, size_t first, size_t events, size_t count,
                               gem_sample *samples) {
    gem_streams rest = self->input->streams;
    take_events(&rest, first, &self->rest);
    const size_t stride = GEM_MAX(gem_streams_events(&rest) / count, events);
    for (size_t i = 0; i < count; i++) {
        take_events(&rest, stride, &self->rest);
        GEM_TRY(take_sample(self, events, &samples[i]));
        gem_streams_release(&self->input->streams);
    }
    return GEM_OK;
}

gem_status gem_clusters_sample(const gem_input *input, size_t first, size_t events, size_t count,
                               gem_sample *samples) {
    finder *self;
    gem_status status = open_finder(input, false, &self);
    if (status == GEM_OK)
        status = take_samples(self, first, events, count, samples);
    close_finder(self);
    return status;
}
