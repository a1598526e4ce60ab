/* The push API. The horizon is the slowest stream's clock. Each call feeds the driver all events up
 * to it, from the streams' inlets or straight from the caller's pieces, and stores the rest. */
#include "api/push.h"

#include <inttypes.h>
#include <stdlib.h>

#include "api/inlet.h"
#include "api/revisions.h"
#include "api/slices.h"
#include "base/error.h"
#include "core/driver.h"
#include "core/histogram.h"
#include "core/settings.h"
#include "kernels/backends.h"

enum {
    WINDOW_BYTES = 64 << 20,
    ALL_BUFFERS = 256 << 20,
    LARGEST_BUFFER = 64 << 20,
    SMALL_PIECE = 32 << 10,   /* a smaller piece is cheaper to copy than to feed */
    WORTH_A_FEED = 256 << 10, /* fewer bytes wait, unless they complete a slice */
};

struct gem_live {
    gem_driver *driver;
    gem_sink sink;
    gem_slice_handler *handler;
    void *context;
    gem_rule rule;
    gem_inflow inflow;
    bool start_is_given, has_begun, is_over;
    uint64_t horizon; /* of the last feed */
    uint64_t next_slice, masked;
    gem_pileup pileup;
    gem_warnings warnings; /* from the finish on */
    gem_revisions revisions;
    uint8_t *calibrated;
    gem_inlet inlets[GEM_MAX_STREAMS];
};

static gem_status hand_over(void *context, uint64_t first, uint64_t slices, const uint32_t *bins) {
    gem_live *live = context;
    gem_error_set("the slice handler ended the live analysis"); /* for one that fails silently */
    for (uint64_t i = 0; i < slices; i++) {
        gem_slice slice = gem_slice_among(&live->rule.axes, first, slices, bins, i);
        slice.version = gem_revisions_version_of(&live->revisions, slice.number);
        slice.counters = gem_driver_slice_counters(live->driver, slice.number);
        GEM_TRY(live->handler(live->context, &slice));
        gem_pileup_add(&live->pileup, slice.start, slice.counters);
    }
    live->next_slice = first + slices;
    return GEM_OK;
}

static gem_rule rule_in_force(const gem_live *live) {
    gem_rule rule = live->revisions.of[live->revisions.in_force].rule;
    rule.axes = live->rule.axes;
    return rule;
}

static gem_status begin(gem_live *live) {
    const gem_rule rule = rule_in_force(live);
    live->has_begun = true;
    return gem_driver_begin(live->driver, &rule, &live->sink);
}

/* Feeds the events up to the horizon, or as many as one revision and the room for calibrating
 * allow. Says whether that was all. */
static gem_status feed_step(gem_live *live, gem_streams *events, uint64_t horizon, bool *is_done) {
    const gem_calibration *calibration = live->revisions.of[live->revisions.in_force].calibration;
    const gem_revision *next = live->has_begun ? gem_revisions_next(&live->revisions) : NULL;
    const gem_u128 change =
        next ? gem_axes_slice_start(&live->rule.axes, next->slice) : (gem_u128)-1;
    const size_t waiting = gem_streams_events(events);
    gem_edge edge;
    gem_edge_at_rank(events, calibration ? GEM_CALIBRATED_EVENTS : waiting, &edge);
    if (change <= horizon)
        gem_edge_limit_time(events, (uint64_t)change, &edge);
    gem_streams rest = *events, step;
    if (!gem_streams_split(&rest, &edge, &step))
        return gem_fail_disorder();
    const size_t taken = gem_streams_events(&step);
    const uint64_t reach = GEM_MIN(horizon, gem_streams_earliest(&rest));
    const uint64_t clock = (uint64_t)GEM_MIN(change, reach);
    if ((calibration && !gem_calibrate(calibration, &step, live->calibrated,
                                       gem_driver_options(live->driver)->threads)) ||
        (waiting && !taken && clock != change))
        return gem_fail_disorder();

    if (!live->has_begun && (live->start_is_given || gem_streams_events(&step))) {
        if (!live->start_is_given)
            live->rule.axes.time_start = gem_streams_earliest(&step);
        return begin(live); /* and this step again, now that the slices' edges are known */
    }
    *events = rest;
    *is_done = taken == waiting && clock == horizon;
    live->masked += taken - gem_streams_events(&step);
    if (live->has_begun)
        GEM_TRY(gem_driver_feed(live->driver, &step, clock));
    if (clock == change) {
        live->revisions.in_force++;
        const gem_rule rule = rule_in_force(live);
        gem_driver_change_rule(live->driver, &rule);
    }
    return GEM_OK;
}

/* Passes a status on. A failure ends the analysis, and disorder is put into words. */
static gem_status explain(gem_live *live, const gem_streams *streams, gem_status status) {
    live->is_over = status != GEM_OK;
    for (size_t s = 0; status == GEM_FAILED && s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        const bool begins_early = span->events && gem_span_time(span, 0) < live->horizon;
        const size_t i = begins_early ? 0 : gem_span_find_disorder(span);
        if (begins_early || i)
            return gem_fail(GEM_FAILED,
                            "stream %zu: time goes backwards at event %" PRIu64 ", from %" PRIu64
                            " to %" PRIu64,
                            s, live->inlets[s].consumed + i,
                            i ? gem_span_time(span, i - 1) : live->horizon, gem_span_time(span, i));
    }
    return status;
}

static gem_status feed_up_to(gem_live *live, gem_streams rest, uint64_t horizon, gem_edge *edge) {
    gem_streams due;
    gem_edge_after_time(&rest, horizon, edge);
    if (!gem_streams_split(&rest, edge, &due))
        return gem_fail_disorder();
    for (bool is_done = false; !is_done;)
        GEM_TRY(feed_step(live, &due, horizon, &is_done));
    live->horizon = horizon;
    return GEM_OK;
}

/* Once all streams have ended, the horizon is their latest event. */
static uint64_t look_ahead(const gem_live *live, const gem_piece *pieces, gem_streams *streams) {
    uint64_t horizon = UINT64_MAX;
    bool all_end = true;
    *streams = (gem_streams){.count = live->inflow.streams};
    for (size_t s = 0; s < streams->count; s++) {
        const gem_view view = gem_inlet_view(&live->inlets[s], &pieces[s]);
        streams->span[s] = view.span;
        horizon = GEM_MIN(horizon, view.clock);
        all_end &= view.is_last;
    }
    return GEM_MAX(all_end ? gem_streams_latest(streams) : horizon, live->horizon);
}

static bool can_wait(const gem_live *live, const gem_piece *pieces, const gem_streams *streams,
                     uint64_t horizon) {
    for (size_t s = 0; s < streams->count; s++)
        if (pieces[s].size)
            return false;
    return live->has_begun && gem_streams_bytes(streams) < WORTH_A_FEED &&
           gem_axes_open_slice(&live->rule.axes, horizon) <= live->next_slice;
}

/* An inlet that runs empty brings its piece into view, and so may move the horizon on. */
static gem_status analyse(gem_live *live, gem_piece *pieces, bool may_wait) {
    for (bool has_more_in_view = true; has_more_in_view;) {
        gem_streams streams;
        gem_edge edge;
        const uint64_t horizon = look_ahead(live, pieces, &streams);
        if ((!horizon && !gem_streams_events(&streams)) ||
            (may_wait && can_wait(live, pieces, &streams, horizon)))
            break;
        GEM_TRY(explain(live, &streams, feed_up_to(live, streams, horizon, &edge)));
        has_more_in_view = false;
        for (size_t s = 0; s < streams.count; s++) {
            gem_inlet *inlet = &live->inlets[s];
            const bool was_stored = inlet->size > 0;
            gem_inlet_consume(inlet, &pieces[s], edge.before[s]);
            inlet->clock = GEM_MAX(inlet->clock, horizon);
            has_more_in_view |= was_stored && !inlet->size && pieces[s].size;
        }
    }
    return GEM_OK;
}

static gem_status check_is_running(const gem_live *live) {
    return live->is_over ? gem_fail(GEM_INVALID, "the live analysis has finished or failed")
                         : GEM_OK;
}

gem_status gem_live_push_all(gem_live *live, gem_piece *pieces) {
    const size_t streams = live->inflow.streams;
    GEM_TRY(check_is_running(live));
    for (size_t s = 0; s < streams; s++) {
        const gem_status status = gem_inlet_check(&live->inlets[s], &pieces[s]);
        if (status != GEM_OK)
            return gem_fail(status, "stream %zu: %s", s, gem_error_message());
    }
    for (size_t s = 0; s < streams; s++) {
        gem_inlet *inlet = &live->inlets[s];
        const bool is_small = pieces[s].size <= SMALL_PIECE;
        gem_inlet_store(inlet, &pieces[s], is_small ? SIZE_MAX : gem_inlet_missing(inlet));
    }
    GEM_TRY(analyse(live, pieces, true));
    gem_status status = GEM_OK;
    for (size_t s = 0; s < streams; s++) {
        gem_inlet_store(&live->inlets[s], &pieces[s], SIZE_MAX);
        if (pieces[s].size)
            status = gem_fail(
                GEM_WOULD_BLOCK,
                "stream %zu is a whole buffer ahead of another; see the option \"buffer\"", s);
    }
    return status;
}

static gem_status check_stream(const gem_live *live, size_t stream) {
    if (stream >= live->inflow.streams)
        return gem_fail(GEM_INVALID, "there is no stream %zu; the last is %zu", stream,
                        live->inflow.streams - 1);
    return GEM_OK;
}

gem_status gem_live_buffer(gem_live *live, size_t stream, size_t bytes, void **memory) {
    *memory = NULL;
    GEM_TRY(check_is_running(live));
    GEM_TRY(check_stream(live, stream));
    return gem_driver_lend(live->driver, stream, bytes, memory);
}

static gem_status push_one(gem_live *live, size_t stream, gem_piece *piece) {
    gem_piece pieces[GEM_MAX_STREAMS];
    GEM_TRY(check_stream(live, stream));
    memset(pieces, 0, live->inflow.streams * sizeof *pieces);
    pieces[stream] = *piece;
    const gem_status status = gem_live_push_all(live, pieces);
    *piece = pieces[stream];
    return status;
}

gem_status gem_live_push(gem_live *live, size_t stream, const void *bytes, size_t size,
                         size_t *taken) {
    gem_piece piece = {bytes, size, 0};
    const gem_status status = push_one(live, stream, &piece);
    *taken = size - piece.size;
    return status;
}

gem_status gem_live_advance(gem_live *live, size_t stream, uint64_t clock) {
    return push_one(live, stream, &(gem_piece){.clock = clock});
}

/* Analyses what was waiting for more, so that the driver's state is that of the clocks. */
static gem_status catch_up(gem_live *live) {
    gem_piece nothing[GEM_MAX_STREAMS] = {{0}};
    GEM_TRY(check_is_running(live));
    return analyse(live, nothing, false);
}

gem_status gem_live_finish(gem_live *live) {
    gem_counters totals;
    for (size_t s = 0; s < live->inflow.streams; s++)
        live->inlets[s].has_ended = true;
    GEM_TRY(catch_up(live));
    live->is_over = true;
    if (!live->has_begun)
        GEM_TRY(begin(live));
    GEM_TRY(gem_driver_finish(live->driver, NULL, totals));
    live->warnings =
        (gem_warnings){gem_out_of_range_warning(live->rule.readout.layout, totals, NULL),
                       gem_unmatched_warning(totals), gem_pileup_warning(&live->pileup)};
    for (size_t s = 0; s < live->inflow.streams; s++)
        if (live->inlets[s].size)
            return gem_fail(GEM_FAILED, "stream %zu ends with %zu stray byte(s)", s,
                            live->inlets[s].size);
    return GEM_OK;
}

void gem_live_start_at(gem_live *live, uint64_t tick) {
    live->rule.axes.time_start = tick;
    live->start_is_given = true;
}

void gem_live_number_versions_from(gem_live *live, uint64_t version) {
    live->revisions.versions = version;
}

static const char *fixed_key_that_differs(const gem_rule *running, const gem_rule *next) {
    if (next->linking.kind != running->linking.kind)
        return "clusters.rule";
    if (next->readout.layout != running->readout.layout)
        return "readout.layout";
    if (running->readout.layout != GEM_ROW && next->readout.columns != running->readout.columns)
        return "readout.columns";
    const bool matches = gem_layout_planes(running->readout.layout);
    return matches && memcmp(&next->matching, &running->matching, sizeof next->matching) != 0
               ? "[match]"
               : NULL;
}

static gem_status check_change(const gem_rule *running, const gem_config *config) {
    const gem_rule next = gem_config_rule(config);
    const char *key = fixed_key_that_differs(running, &next);
    return key ? gem_fail(GEM_INVALID, "%s cannot change while the analysis runs", key) : GEM_OK;
}

gem_status gem_live_change_to(gem_live *live, const gem_config *config,
                              gem_calibration *calibration, uint64_t *slice, uint64_t *version) {
    gem_status status = check_change(&live->rule, config);
    if (status == GEM_OK)
        status = catch_up(live);
    if (status != GEM_OK) {
        free(calibration);
        return status;
    }
    if (live->has_begun) {
        const uint64_t current = gem_axes_open_slice(&live->rule.axes, live->horizon);
        *slice = GEM_MAX(*slice, current + (current < UINT64_MAX));
    }
    const gem_rule rule = gem_config_rule(config);
    return gem_revisions_add(&live->revisions, *slice, &rule, calibration, version);
}

gem_status gem_live_change(gem_live *live, const gem_settings *settings, uint64_t *slice,
                           uint64_t *version) {
    gem_config config;
    gem_calibration *calibration;
    GEM_TRY(gem_settings_resolve(settings, &config));
    GEM_TRY(gem_calibration_read(config.dataset.calibration, &config, &calibration));
    return gem_live_change_to(live, &config, calibration, slice, version);
}

gem_status gem_live_shut_pack(gem_live *live) {
    GEM_TRY(catch_up(live));
    const gem_status status = gem_driver_shut_pack(live->driver);
    live->is_over = status != GEM_OK;
    return status;
}

bool gem_live_open_pack(const gem_live *live, uint64_t *first, uint64_t *latest) {
    return gem_driver_open_pack(live->driver, first, latest);
}

const gem_rule *gem_live_rule(const gem_live *live) {
    return &live->rule;
}

uint64_t gem_live_clock(const gem_live *live, size_t stream) {
    return stream < live->inflow.streams ? live->inlets[stream].clock : 0;
}

const gem_pileup *gem_live_pileup(const gem_live *live) {
    return &live->pileup;
}

const char *gem_live_warning(const gem_live *live, size_t index) {
    return gem_warnings_at(&live->warnings, index);
}

uint64_t gem_live_masked(const gem_live *live) {
    return live->masked;
}

uint32_t gem_live_highest_first_channel(const gem_live *live) {
    return live->inflow.channels - gem_record_channels(live->inflow.record);
}

gem_status gem_live_move_stream(gem_live *live, size_t stream, uint32_t first_channel) {
    GEM_TRY(check_stream(live, stream));
    gem_inlet *inlet = &live->inlets[stream];
    const uint32_t highest = gem_live_highest_first_channel(live);
    if (first_channel > highest)
        return gem_fail(GEM_INVALID, "stream %zu: first channel %" PRIu32 " is above %" PRIu32,
                        stream, first_channel, highest);
    if (inlet->size && first_channel != inlet->first_channel)
        return gem_fail(GEM_INVALID, "stream %zu still holds events from first channel %" PRIu32,
                        stream, inlet->first_channel);
    inlet->first_channel = first_channel;
    return GEM_OK;
}

static gem_status open_inlets(gem_live *live, const gem_config *config,
                              const uint32_t *first_channels, size_t streams, size_t buffer) {
    const gem_axes *axes = &live->rule.axes;
    const gem_record record = config->dataset.record;
    const uint32_t limit = gem_config_most_channels(config);
    const size_t on_a_card = GEM_MAX(config->detector.channels_per_card, GEM_CARD_CHANNELS);
    size_t highest = GEM_MAX(axes->first_channel + axes->channels, streams * on_a_card);
    for (size_t s = 0; s < streams; s++)
        highest = GEM_MAX(highest, first_channels[s]);
    live->inflow =
        (gem_inflow){streams, (uint32_t)GEM_MIN(highest, limit - 1) + gem_record_channels(record),
                     true, record, NULL};
    for (size_t s = 0; s < streams; s++) {
        GEM_TRY(gem_inlet_open(&live->inlets[s], record, limit,
                               buffer ? buffer : GEM_MIN(ALL_BUFFERS / streams, LARGEST_BUFFER)));
        GEM_TRY(gem_live_move_stream(live, s, first_channels[s]));
    }
    return GEM_OK;
}

/* An `auto` time axis stays open: it starts with the first event, and has no end. */
static gem_status fit_without_events(gem_live *live, const gem_config *config) {
    gem_input input;
    const gem_status status = gem_input_open(&(gem_streams){0}, config, &input);
    if (status != GEM_OK) {
        gem_input_close(&input);
        return status;
    }
    live->rule = input.rule;
    live->rule.axes.time_bins = (uint32_t)config->histogram.time_bins.value;
    live->start_is_given = config->histogram.time_start.given;
    return gem_revisions_add(&live->revisions, 0, &live->rule, input.calibration, &(uint64_t){0});
}

static gem_status prepare(gem_live *live, const uint32_t *first_channels, size_t streams,
                          const gem_settings *settings, const gem_options *options) {
    gem_config config;
    GEM_TRY(gem_settings_resolve(settings, &config));
    if (!config.histogram.channels.given && !config.detector.channels.given)
        return gem_fail(GEM_INVALID, "a live analysis cannot fit its position axis to the data; "
                                     "set histogram.channels or detector.channels");
    live->pileup = gem_pileup_start(&config);
    GEM_TRY(fit_without_events(live, &config));
    GEM_TRY(open_inlets(live, &config, first_channels, streams, options->buffer));
    if (!(live->calibrated = calloc(GEM_CALIBRATED_EVENTS, GEM_MOST_RECORD_BYTES)))
        return gem_fail_memory();
    return gem_driver_open_live(&live->inflow, &live->rule, options,
                                gem_histogram_slices_in(&live->rule, WINDOW_BYTES), &live->driver);
}

gem_status gem_live_open(const uint32_t *first_channels, size_t streams,
                         const gem_settings *settings, const gem_options *options,
                         gem_slice_handler *handler, void *context, gem_live **live) {
    *live = NULL;
    if (!streams || streams > GEM_MAX_STREAMS || !first_channels || !settings || !handler)
        return gem_fail(GEM_INVALID,
                        "a live analysis needs 1 to %d streams, settings and a handler",
                        GEM_MAX_STREAMS);
    gem_live *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->sink = (gem_sink){.take = hand_over, .context = self};
    self->handler = handler;
    self->context = context;
    const gem_options chosen = options ? *options : gem_options_default();
    const gem_status status = prepare(self, first_channels, streams, settings, &chosen);
    if (status == GEM_OK)
        *live = self;
    else
        gem_live_free(self);
    return status;
}

void gem_live_free(gem_live *live) {
    if (!live)
        return;
    gem_driver_close(live->driver);
    for (size_t s = 0; s < live->inflow.streams; s++)
        gem_inlet_close(&live->inlets[s]);
    gem_revisions_release(&live->revisions);
    free(live->calibrated);
    free(live);
}
