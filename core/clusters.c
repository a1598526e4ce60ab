#include "core/clusters.h"

#include "base/array.h"
#include "base/error.h"
#include "core/carry.h"
#include "core/match.h"
#include "core/merge.h"

enum { RELEASED_EVENTS = 1 << 20 };

/* A cluster that waits for the others of its pack, or of its last tick. */
typedef struct held {
    gem_found_cluster found;
    gem_u128 moment;    /* under the pack rule: about its lowest channel */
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

static finder *new_finder(const gem_input *input, const gem_streams *streams) {
    finder *self = calloc(1, sizeof *self);
    if (self) {
        self->input = input;
        self->rest = self->unreleased = *streams;
    }
    return self;
}

static gem_status open_finder(const gem_input *input, bool measures_all, finder **opened) {
    finder *self = *opened = new_finder(input, &input->streams);
    if (!self)
        return gem_fail_memory();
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

/* Keeps room for the cluster's events too, if they are wanted. */
static gem_status hold(finder *self, gem_listed_cluster row, uint32_t size) {
    held *clusters =
        gem_array_with_room(self->clusters, self->count, &self->room, sizeof *clusters);
    if (!clusters)
        return gem_fail_memory();
    self->clusters = clusters;
    self->clusters[self->count++] = (held){.found.row = row, .first_event = self->event_count};
    self->event_count += self->with_events && size <= GEM_MAX_CLUSTER_SIZE ? size : 0;
    gem_labelled_event *events =
        gem_array_with_room(self->events, self->event_count, &self->event_room, sizeof *events);
    if (!events)
        return gem_fail_memory();
    self->events = events;
    return GEM_OK;
}

static gem_status hand_over(finder *self) {
    for (held *own = self->clusters; own < self->clusters + self->count; own++) {
        gem_listed_cluster *row = &own->found.row;
        if (!self->linker)
            gem_row_locate(row, &self->input->rule, (double)own->moment, 0);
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
        self->status = hold(self, gem_row_begin(&self->input->rule, cluster), cluster->size);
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

static gem_status find_in_packs(finder *self, size_t least_events) {
    gem_span pack[GEM_MAX_STREAMS];
    gem_merge merge;
    gem_merge_start(&merge, &self->rest);
    for (size_t taken = 0; taken < least_events;) {
        memcpy(pack, self->rest.span, self->rest.count * sizeof *pack);
        if (!take_pack(self, &merge, &(size_t){SIZE_MAX}))
            return gem_fail_disorder();
        if (!gem_carry_is_open(&self->carry))
            return GEM_OK;
        gem_carry_close(&self->carry, &self->input->rule, hold_of_pack, self);
        GEM_TRY(self->status);
        for (size_t s = 0; s < self->rest.count; s++) {
            pack[s].events -= self->rest.span[s].events;
            taken += pack[s].events;
            add_up(self, s, &pack[s]);
        }
        GEM_TRY(hand_over(self));
    }
    return GEM_OK;
}

/* ---- The local rule ---- */

/* Sorting keeps the order free of how the channels are divided among the streams. */
static gem_status hand_over_tick(finder *self) {
    if (self->count > 1)
        qsort(self->clusters, self->count, sizeof *self->clusters, gem_row_compare);
    return hand_over(self);
}

static gem_status hold_linked(finder *self, const gem_cluster *cluster,
                              const gem_cluster_sums *sums) {
    const gem_listed_cluster *waiting = self->count ? &self->clusters->found.row : NULL;
    if (waiting && waiting->time + waiting->span != cluster->time + cluster->span)
        GEM_TRY(hand_over_tick(self));
    GEM_TRY(hold(self, gem_row_of_linked(&self->input->rule, cluster, sums), cluster->size));
    const held *own = &self->clusters[self->count - 1];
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
        status = self->linker ? find_linked(self) : find_in_packs(self, SIZE_MAX);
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

gem_status gem_clusters_list_packs(const gem_input *input, gem_streams *streams, size_t events,
                                   gem_cluster_handler *handle, void *context) {
    finder *self = new_finder(input, streams);
    if (!self)
        return gem_fail_memory();
    self->handle = list_row;
    self->context = &(listing){handle, context};
    const gem_status status = find_in_packs(self, events);
    *streams = self->rest;
    close_finder(self);
    return status;
}

/* ---- Samples ---- */

typedef struct sampling {
    const gem_rule *rule;
    gem_sample *sample;
    gem_strips strips;
} sampling;

static void count_placed(gem_sample *sample, gem_placement placement) {
    sample->placed[placement]++;
    sample->counters[placement == GEM_INSIDE ? GEM_ACCEPTED : GEM_OUT_OF_RANGE]++;
}

static void count_cluster(void *context, const gem_cluster *cluster) {
    sampling *self = context;
    uint64_t bin;
    const gem_counter outcome = gem_cuts_apply(&self->rule->cuts, cluster);
    if (outcome != GEM_ACCEPTED)
        self->sample->counters[outcome]++;
    else if (gem_layout_planes(self->rule->readout.layout))
        gem_strips_judge(&self->strips, self->rule, cluster);
    else
        count_placed(self->sample, gem_axes_place(&self->rule->axes, cluster, &bin));
}

static gem_status count_matched(sampling *self) {
    gem_match match = {0};
    GEM_TRY(gem_strips_sort(&self->strips));
    GEM_TRY(gem_match_clusters(&match, self->rule, self->strips.of, self->strips.count));
    for (size_t plane = 0; plane < GEM_COUNT(match.planes); plane++)
        for (const gem_entrant *own = match.planes[plane]; own->time < INT64_MAX; own++)
            if (!own->is_in_photon)
                self->sample->counters[gem_entrant_failure(own)]++;
            else if (plane == 0)
                count_placed(self->sample,
                             gem_match_place(&match, self->rule, self->strips.of, own));
    free(match.memory);
    return GEM_OK;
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
    sampling counted = {.rule = &self->input->rule, .sample = sample};
    gem_status status = GEM_OK;
    size_t left = events;
    *sample = (gem_sample){.time = gem_streams_earliest(&self->rest)};
    self->unreleased = self->rest;
    if (self->linker)
        status = link_events(self, &left, count_linked, &counted);
    else
        count_packs(self, &left, &counted);
    if (status == GEM_OK && gem_layout_planes(counted.rule->readout.layout))
        status = count_matched(&counted);
    free(counted.strips.of);
    sample->counters[GEM_EVENTS] = events - left;
    gem_counters_sum_clusters(sample->counters, counted.rule->readout.layout);
    return status;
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
