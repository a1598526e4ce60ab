#include "core/driver.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/carry.h"
#include "core/histogram.h"

enum { MIN_CHUNK = 4096 };

/* The window is the run of slices that is in memory. `first` is a slice of the histogram, and the
 * other slice numbers count from it. */
typedef struct window_state {
    uint64_t first, slices;
    uint64_t cleared, fetched, handed; /* how many were zeroed, copied to the host, and passed on */
    /* The count of accepted clusters when the window was placed, and at the last two hand-overs. */
    uint64_t accepted_before, accepted_when_handing[2];
} window_state;

struct gem_driver {
    gem_job job;
    gem_streams input;
    const gem_backend *backend;
    void *state;
    bool acquired;

    /* The state of the current pass. */
    gem_rule rule;
    uint64_t last_slice;
    const gem_sink *sink;
    gem_counters counters;
    gem_streams rest; /* what is left of the current feed */
    uint64_t clock;   /* no event of a later feed is earlier */
    uint64_t latest;  /* the time of the latest event so far */
    bool is_finishing;
    window_state window;
    gem_batch batch;

    /* The pack that fits in no batch. */
    gem_rule carry_rule; /* the rule that was in force at its first tick */
    uint64_t carry_start, carry_events;
    gem_carry carry;
    gem_waiting_bins waiting;
};

static size_t bins_of(const gem_driver *driver, uint64_t slices) {
    return slices * gem_axes_slice_bins(&driver->rule.axes);
}

static bool window_is_last(const gem_driver *driver) {
    return driver->window.first + (driver->window.slices - 1) >= driver->last_slice;
}

/* The slice that holds `time`, or the nearest one. */
static uint64_t slice_of(const gem_driver *driver, uint64_t time) {
    return GEM_MIN(gem_axes_open_slice(&driver->rule.axes, time), driver->last_slice);
}

static void fit_batch_to_window(gem_driver *driver) {
    driver->batch.rule = driver->rule;
    driver->batch.rule.axes.time_bins = (uint32_t)driver->window.slices;
    /* A window past the last tick gets no events, so it does not matter if this wraps. */
    driver->batch.rule.axes.time_start =
        (uint64_t)gem_axes_slice_start(&driver->rule.axes, driver->window.first);
}

static void place_window(gem_driver *driver, uint64_t first) {
    const uint64_t accepted = driver->counters[GEM_ACCEPTED];
    driver->window = (window_state){
        .first = first,
        .slices = GEM_MIN(driver->job.window_slices - 1, driver->last_slice - first) + 1,
        .accepted_before = accepted,
        .accepted_when_handing = {accepted, accepted}};
    fit_batch_to_window(driver);
    if (driver->batch.by_slice)
        memset(driver->batch.by_slice, 0, driver->window.slices * sizeof(gem_counters));
}

/* How many of the window's slices are complete, because no cluster can still fall into them. */
static uint64_t complete_slices(const gem_driver *driver) {
    const window_state *window = &driver->window;
    uint64_t time = driver->clock;
    if (gem_carry_is_open(&driver->carry))
        time = driver->carry_start;
    else if (gem_streams_events(&driver->rest))
        time = GEM_MIN(time, gem_streams_earliest(&driver->rest));
    else if (driver->is_finishing)
        return window->slices;
    const uint64_t next = slice_of(driver, time);
    return next < window->first ? 0 : GEM_MIN(next - window->first, window->slices);
}

/* Adds driver->batch, whose events have just left driver->rest. */
static gem_status add_batch(gem_driver *driver) {
    window_state *window = &driver->window;
    const uint64_t complete = complete_slices(driver);
    const uint64_t reached = GEM_MIN(complete + 1, window->slices);
    driver->batch.clear_begin = bins_of(driver, window->cleared);
    window->cleared = GEM_MAX(window->cleared, reached);
    driver->batch.clear_end = bins_of(driver, window->cleared);
    return driver->backend->add(driver->state, &driver->batch, driver->counters);
}

/* Has the back end zero the slices that the pass has reached, by adding an empty batch. */
static gem_status clear_ahead(gem_driver *driver) {
    const uint64_t cleared = driver->window.cleared;
    if (cleared == driver->window.slices || cleared > complete_slices(driver))
        return GEM_OK;
    driver->batch.streams.count = 0;
    return add_batch(driver);
}

static gem_status fetch_up_to(gem_driver *driver, uint64_t slices) {
    const uint64_t fetched = driver->window.fetched;
    if (!driver->backend->fetch || slices <= fetched)
        return GEM_OK;
    driver->window.fetched = slices;
    return driver->backend->fetch(driver->state, bins_of(driver, fetched), bins_of(driver, slices));
}

static gem_status fetch_finished(gem_driver *driver) {
    const bool stays = driver->job.options.transfer == GEM_RESIDENT && !driver->sink;
    return stays ? GEM_OK : fetch_up_to(driver, complete_slices(driver));
}

static gem_status wait_for_backend(gem_driver *driver) {
    return driver->backend->wait ? driver->backend->wait(driver->state, driver->counters) : GEM_OK;
}

/* Counts those bins of the last carried pack that lie in the window. */
static gem_status count_waiting_bins(gem_driver *driver) {
    const uint64_t *bins = driver->waiting.released;
    const size_t count = gem_waiting_bins_release(&driver->waiting, driver->window.first,
                                                  driver->window.slices, bins_of(driver, 1));
    if (!count)
        return GEM_OK;
    GEM_TRY(clear_ahead(driver));
    driver->counters[GEM_ACCEPTED] += count;
    if (driver->backend->count)
        return driver->backend->count(driver->state, bins, count);
    for (size_t i = 0; i < count; i++)
        driver->job.window[bins[i]]++;
    return GEM_OK;
}

/* Judges the carried pack. The window still holds the slice of the pack's first tick. */
static gem_status close_carry(gem_driver *driver) {
    gem_counters counters = {[GEM_EVENTS] = driver->carry_events};
    const uint64_t row = complete_slices(driver);
    gem_carry_judge(&driver->carry, &driver->carry_rule, driver->last_slice, &driver->waiting,
                    counters);
    if (driver->batch.by_slice)
        gem_counters_add(driver->batch.by_slice[row], counters);
    /* The totals got the events when they were fed, and get each accepted cluster once its bin is
     * in the window. */
    counters[GEM_EVENTS] = counters[GEM_ACCEPTED] = 0;
    gem_counters_add(driver->counters, counters);
    return count_waiting_bins(driver);
}

static size_t most_events_a_step(const gem_driver *driver) {
    const size_t events = gem_job_chunk_events(&driver->job);
    return driver->sink && driver->sink->passed ? GEM_MIN(events, GEM_STRIDE_EVENTS) : events;
}

static bool carry_has_ended(const gem_driver *driver) {
    const bool has_more = gem_streams_events(&driver->rest) > 0;
    const uint64_t next = has_more ? gem_streams_earliest(&driver->rest) : driver->clock;
    return (!has_more && driver->is_finishing) ||
           !gem_carry_goes_on(&driver->carry, &driver->carry_rule, next);
}

static gem_status extend_carry(gem_driver *driver) {
    if (!gem_carry_is_open(&driver->carry)) {
        /* In sorted input the window has passed all bins of one pack before the next begins. */
        if (driver->waiting.count)
            return gem_fail_disorder();
        driver->carry_rule = driver->rule;
        driver->carry_start = gem_streams_earliest(&driver->rest);
        driver->carry_events = 0;
    }
    const size_t before = gem_streams_events(&driver->rest);
    gem_phase_begin(GEM_PHASE_ANALYSE);
    const bool ordered = gem_carry_extend(&driver->carry, &driver->rest, &driver->carry_rule,
                                          most_events_a_step(driver));
    driver->carry_events += before - gem_streams_events(&driver->rest);
    gem_phase_end(GEM_PHASE_ANALYSE, driver->job.times);
    /* No stream ends after the clock, so an event after the clock shows that time goes back. */
    if (!ordered || driver->carry.last_time > driver->clock)
        return gem_fail_disorder();
    return carry_has_ended(driver) ? close_carry(driver) : GEM_OK;
}

/* Takes as many whole packs as the chunk, the window and the clock allow, or else carries one. */
static gem_status advance(gem_driver *driver) {
    const gem_rule *rule = &driver->rule;
    if (gem_carry_is_open(&driver->carry))
        return extend_carry(driver);
    gem_edge edge;
    gem_edge_at_rank(&driver->rest, most_events_a_step(driver), &edge);
    if (!window_is_last(driver)) {
        const gem_u128 end =
            gem_axes_slice_start(&rule->axes, driver->window.first + driver->window.slices);
        if (end <= UINT64_MAX)
            gem_edge_limit_time(&driver->rest, (uint64_t)end, &edge);
    }
    if (driver->is_finishing)
        gem_edge_to_pack_start(&driver->rest, rule, SIZE_MAX, &edge);
    else
        gem_edge_to_open_pack(&driver->rest, rule, driver->clock, &edge);
    if (!gem_streams_split(&driver->rest, &edge, &driver->batch.streams))
        return gem_fail_disorder();
    if (!gem_streams_events(&driver->batch.streams))
        return extend_carry(driver);
    GEM_TRY(add_batch(driver));
    return fetch_finished(driver);
}

static bool can_advance(const gem_driver *driver) {
    const bool has_work = gem_streams_events(&driver->rest) ||
                          (gem_carry_is_open(&driver->carry) && carry_has_ended(driver));
    return has_work && complete_slices(driver) < driver->window.slices;
}

static gem_status fill_window(gem_driver *driver) {
    GEM_TRY(count_waiting_bins(driver));
    while (can_advance(driver)) {
        gem_range_push("chunk");
        const gem_status status = advance(driver);
        gem_range_pop();
        GEM_TRY(status);
        if (driver->sink && driver->sink->passed)
            driver->sink->passed(driver->sink->context, &driver->rest);
    }
    GEM_TRY(clear_ahead(driver));
    return fetch_finished(driver);
}

gem_status gem_driver_window(gem_driver *driver, const uint32_t **bins) {
    window_state *window = &driver->window;
    const uint64_t fetched = window->fetched;
    *bins = driver->job.window;
    if (!driver->backend->fetch || fetched == window->cleared)
        return GEM_OK;
    GEM_TRY(fetch_up_to(driver, window->cleared));
    window->fetched = GEM_MAX(fetched, window->handed); /* open slices are fetched again later */
    return wait_for_backend(driver);
}

/* Fails if a 32-bit bin has overflowed. The slices to be handed over were still empty two
 * hand-overs ago, so that takes 2^32 accepted clusters since then. Only in that rare case are the
 * bins added up and compared with the counter. */
static gem_status check_for_wrap(gem_driver *driver) {
    window_state *window = &driver->window;
    const uint64_t accepted = driver->counters[GEM_ACCEPTED];
    const uint64_t recent = accepted - window->accepted_when_handing[0];
    window->accepted_when_handing[0] = window->accepted_when_handing[1];
    window->accepted_when_handing[1] = accepted;
    if (recent <= UINT32_MAX)
        return GEM_OK;
    const uint32_t *bins;
    GEM_TRY(gem_driver_window(driver, &bins));
    uint64_t sum = 0;
    for (size_t i = bins_of(driver, window->cleared); i-- > 0;)
        sum += bins[i];
    if (sum != accepted - window->accepted_before)
        return gem_fail(GEM_FAILED, "a bin passed 4294967295 counts; lower histogram.time_width");
    return GEM_OK;
}

static gem_status hand_over(gem_driver *driver) {
    window_state *window = &driver->window;
    const uint64_t begin = window->handed, end = complete_slices(driver);
    if (end <= begin)
        return GEM_OK;
    window->handed = end;
    GEM_TRY(check_for_wrap(driver));
    for (uint64_t row = begin; driver->batch.by_slice && row < end; row++)
        gem_counters_sum_clusters(driver->batch.by_slice[row]);
    const gem_sink *sink = driver->sink;
    return sink ? sink->take(sink->context, window->first + begin, end - begin,
                             driver->job.window + bins_of(driver, begin))
                : GEM_OK;
}

/* Works through driver->rest, a window at a time. */
static gem_status fill_windows(gem_driver *driver) {
    const window_state *window = &driver->window;
    for (;; place_window(driver, window->first + window->slices)) {
        const gem_status filled = fill_window(driver);
        GEM_TRY(wait_for_backend(driver)); /* also after a failure, to leave nothing in flight */
        GEM_TRY(filled);
        GEM_TRY(hand_over(driver));
        if (window->handed < window->slices || window_is_last(driver))
            return GEM_OK;
    }
}

static gem_status acquire_buffers(gem_driver *driver) {
    if (!driver->backend->acquire || driver->acquired)
        return GEM_OK;
    gem_phase_begin(GEM_PHASE_ALLOCATE);
    const gem_status status = driver->backend->acquire(driver->state);
    gem_phase_end(GEM_PHASE_ALLOCATE, driver->job.times);
    driver->acquired = status == GEM_OK;
    return status;
}

static void release_fresh_buffers(gem_driver *driver) {
    if (!driver->acquired || !driver->job.options.fresh_buffers)
        return;
    gem_phase_begin(GEM_PHASE_FREE);
    driver->backend->release(driver->state);
    gem_phase_end(GEM_PHASE_FREE, driver->job.times);
    driver->acquired = false;
}

gem_status gem_driver_begin(gem_driver *driver, const gem_rule *rule, const gem_sink *sink) {
    memset(driver->counters, 0, sizeof driver->counters);
    driver->rule = *rule;
    driver->last_slice = rule->axes.time_bins ? rule->axes.time_bins - 1
                                              : gem_axes_open_slice(&rule->axes, UINT64_MAX);
    driver->sink = sink;
    driver->rest.count = 0;
    driver->clock = driver->latest = 0;
    driver->is_finishing = false;
    gem_carry_discard(&driver->carry);
    driver->waiting.count = 0;
    place_window(driver, 0);
    return acquire_buffers(driver);
}

static gem_status take_in(gem_driver *driver, const gem_streams *events, uint64_t clock) {
    if (events)
        driver->rest = *events;
    const uint64_t latest = gem_streams_latest(&driver->rest);
    if (gem_streams_earliest(&driver->rest) < driver->clock || latest > clock)
        return gem_fail_disorder();
    driver->clock = GEM_MAX(driver->clock, clock);
    driver->latest = GEM_MAX(driver->latest, latest);
    driver->counters[GEM_EVENTS] += gem_streams_events(&driver->rest);
    return GEM_OK;
}

gem_status gem_driver_feed(gem_driver *driver, const gem_streams *events, uint64_t clock) {
    GEM_TRY(take_in(driver, events, clock));
    return fill_windows(driver);
}

/* Ends an open time axis. Returns false if all its slices have been handed over already. */
static bool close_axis(gem_driver *driver) {
    window_state *window = &driver->window;
    driver->last_slice = slice_of(driver, driver->latest);
    if (driver->last_slice < window->first + window->handed)
        return false;
    window->slices = GEM_MIN(window->slices - 1, driver->last_slice - window->first) + 1;
    fit_batch_to_window(driver);
    return true;
}

gem_status gem_driver_finish(gem_driver *driver, const gem_streams *events,
                             uint64_t counters[GEM_COUNTERS]) {
    gem_status status = take_in(driver, events, UINT64_MAX);
    driver->is_finishing = true;
    if (status == GEM_OK && (driver->rule.axes.time_bins || close_axis(driver)))
        status = fill_windows(driver);
    release_fresh_buffers(driver);
    gem_counters_sum_clusters(driver->counters);
    memcpy(counters, driver->counters, sizeof driver->counters);
    return status;
}

gem_status gem_driver_run(gem_driver *driver, const gem_sink *sink,
                          uint64_t counters[GEM_COUNTERS]) {
    GEM_TRY(gem_driver_begin(driver, &driver->job.rule, sink));
    return gem_driver_finish(driver, &driver->input, counters);
}

void gem_driver_change_rule(gem_driver *driver, const gem_rule *rule) {
    driver->rule = *rule;
    fit_batch_to_window(driver);
}

bool gem_driver_open_pack(const gem_driver *driver, uint64_t *first, uint64_t *latest) {
    *first = driver->carry_start;
    *latest = driver->carry.last_time;
    return gem_carry_is_open(&driver->carry);
}

gem_status gem_driver_shut_pack(gem_driver *driver) {
    if (!gem_carry_is_open(&driver->carry))
        return GEM_OK;
    GEM_TRY(close_carry(driver));
    return fill_windows(driver);
}

const uint64_t *gem_driver_slice_counters(const gem_driver *driver, uint64_t slice) {
    return driver->batch.by_slice[slice - driver->window.first];
}

gem_status gem_driver_count_by_slice(gem_driver *driver) {
    driver->batch.by_slice = calloc(driver->job.window_slices, sizeof(gem_counters));
    return driver->batch.by_slice ? GEM_OK : gem_fail_memory();
}

static gem_status open_backend(gem_driver *driver) {
    gem_job *job = &driver->job;
    if (job->rule.axes.time_bins)
        job->window_slices = GEM_MIN(job->window_slices, job->rule.axes.time_bins);
    driver->backend = job->options.backend;
    GEM_TRY(gem_options_probe(&job->options));
    GEM_TRY(gem_histogram_allocate(&job->rule, job->window_slices, &job->window));
    if (job->inflow.counts_by_slice)
        GEM_TRY(gem_driver_count_by_slice(driver));
    if (job->options.chunk)
        job->options.chunk = GEM_MAX(job->options.chunk, MIN_CHUNK);
    GEM_TRY(driver->backend->open(job, &driver->state));
    /* Even buffers that each run allocates anew are allocated here once, so that a lack of memory
     * shows on opening. The first run uses them. */
    if (driver->backend->acquire)
        GEM_TRY(driver->backend->acquire(driver->state));
    driver->acquired = driver->backend->acquire != NULL;
    return GEM_OK;
}

static gem_status open_job(gem_job job, gem_driver **driver) {
    gem_driver *self = *driver = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->job = job;
    if (job.input) {
        self->input = *job.input;
        self->job.input = &self->input;
    }
    gem_phase_begin(GEM_PHASE_ALLOCATE);
    const gem_status status = open_backend(self);
    gem_phase_end(GEM_PHASE_ALLOCATE, NULL);
    if (status != GEM_OK) {
        gem_driver_close(self);
        *driver = NULL;
    }
    return status;
}

gem_status gem_driver_open(const gem_streams *input, const gem_rule *rule,
                           const gem_options *options, uint64_t window_slices,
                           gem_phase_times *times, gem_driver **driver) {
    return open_job((gem_job){.options = *options,
                              .inflow = gem_inflow_of(input),
                              .input = input,
                              .rule = *rule,
                              .window_slices = window_slices,
                              .times = times},
                    driver);
}

/* The first use of memory, threads and kernels takes milliseconds, which would delay the first real
 * slice. So this touches the window, and analyses some made-up events. */
static gem_status rehearse(gem_driver *driver) {
    enum { TICKS_APART = 8, SLICES = 16, EVENTS_A_THREAD = 16384 };
    const gem_job *job = &driver->job;
    const size_t events = (size_t)GEM_MIN(job->options.threads, 64) * EVENTS_A_THREAD;
    uint8_t *records = malloc(gem_job_bytes(job, events));
    if (!records)
        return gem_fail_memory();
    const gem_span span = {records, events, 0, job->inflow.record};
    gem_rule rule = job->rule;
    rule.linking.max_gap = 1;
    rule.axes.time_start = 0;
    rule.axes.time_bins = (uint32_t)GEM_MIN(job->window_slices, SLICES);
    rule.axes.time_width = events * TICKS_APART / rule.axes.time_bins + 1;
    rule.axes.first_channel = 0;
    for (size_t i = 0; i < events; i++)
        gem_span_put(&span, i, (gem_event){i * TICKS_APART, 0, 1});
    memset(job->window, 0,
           job->window_slices * gem_axes_slice_bins(&rule.axes) * sizeof *job->window);
    gem_counters counters;
    gem_status status = gem_driver_begin(driver, &rule, NULL);
    if (status == GEM_OK)
        status = gem_driver_finish(driver, &(gem_streams){1, {span}, false}, counters);
    free(records);
    return status;
}

gem_status gem_driver_open_live(const gem_inflow *inflow, const gem_rule *rule,
                                const gem_options *options, uint64_t window_slices,
                                gem_driver **driver) {
    *driver = NULL;
    GEM_TRY(gem_options_probe(options));
    if (!options->backend->runs_live)
        return gem_fail(GEM_INVALID, "%s needs all its input beforehand; use cpu or cuda",
                        options->backend->name);
    gem_job job = {
        .options = *options, .inflow = *inflow, .rule = *rule, .window_slices = window_slices};
    job.options.transfer = GEM_PAGEABLE;
    job.options.fresh_buffers = false;
    GEM_TRY(open_job(job, driver));
    const gem_status status = rehearse(*driver);
    if (status != GEM_OK) {
        gem_driver_close(*driver);
        *driver = NULL;
    }
    return status;
}

const gem_options *gem_driver_options(const gem_driver *driver) {
    return &driver->job.options;
}

void gem_driver_close(gem_driver *driver) {
    if (!driver)
        return;
    gem_phase_begin(GEM_PHASE_FREE);
    if (driver->state)
        driver->backend->close(driver->state);
    gem_histogram_release(&driver->job.rule, driver->job.window_slices, driver->job.window);
    free(driver->batch.by_slice);
    free(driver);
    gem_phase_end(GEM_PHASE_FREE, NULL);
}
