#include "core/driver.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"
#include "base/pool.h"
#include "base/system.h"
#include "core/driver_parts.h"
#include "core/histogram.h"

enum { MIN_CHUNK = 4096, PART_BINS = 1 << 16, BUFFER_ALIGNMENT = 256 };

static bool window_is_last(const gem_driver *driver) {
    return driver->window.first + (driver->window.slices - 1) >= driver->last_slice;
}

uint64_t gem_driver_slice_of(const gem_driver *driver, uint64_t time) {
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

uint64_t gem_driver_passed_slices(const gem_driver *driver) {
    const window_state *window = &driver->window;
    uint64_t time = driver->clock;
    if (gem_carry_is_open(&driver->carry))
        time = driver->carry_start;
    else if (gem_streams_events(&driver->rest))
        time = GEM_MIN(time, gem_streams_earliest(&driver->rest));
    else if (driver->is_finishing)
        return window->slices;
    const uint64_t next = gem_driver_slice_of(driver, time);
    return next < window->first ? 0 : GEM_MIN(next - window->first, window->slices);
}

/* The matcher counts in host memory, whichever back end feeds it. */
static bool window_is_remote(const gem_driver *driver) {
    return driver->backend->fetch && !driver->batch.matcher;
}

static gem_status clear_part(void *context, size_t part, unsigned worker) {
    const gem_driver *driver = context;
    const size_t bin = driver->batch.clear_begin + part * PART_BINS;
    (void)worker;
    memset(driver->job.window + bin, 0,
           GEM_MIN(driver->batch.clear_end - bin, PART_BINS) * sizeof(uint32_t));
    return GEM_OK;
}

/* For a plug-in, or in place of a back end that would zero its own copy of the window. */
static void clear_on_host(gem_driver *driver) {
    const size_t bins = driver->batch.clear_end - driver->batch.clear_begin;
    gem_pool_run(gem_job_threads(&driver->job), (bins + PART_BINS - 1) / PART_BINS, clear_part,
                 driver);
    driver->batch.clear_begin = driver->batch.clear_end = 0;
}

static gem_status add_batch(gem_driver *driver) {
    window_state *window = &driver->window;
    const uint64_t complete = gem_driver_passed_slices(driver);
    const uint64_t reached = GEM_MIN(complete + 1, window->slices);
    driver->batch.clear_begin = bins_of(driver, window->cleared);
    window->cleared = GEM_MAX(window->cleared, reached);
    driver->batch.clear_end = bins_of(driver, window->cleared);
    if (driver->backend->fetch ? driver->batch.matcher != NULL : driver->backend->plugin != NULL)
        clear_on_host(driver);
    return driver->backend->add(driver->state, &driver->batch, driver->counters);
}

gem_status gem_driver_clear_ahead(gem_driver *driver) {
    const uint64_t cleared = driver->window.cleared;
    if (cleared == driver->window.slices || cleared > gem_driver_passed_slices(driver))
        return GEM_OK;
    driver->batch.streams.count = 0;
    return add_batch(driver);
}

static gem_status fetch_up_to(gem_driver *driver, uint64_t slices) {
    const uint64_t fetched = driver->window.fetched;
    if (!window_is_remote(driver) || slices <= fetched)
        return GEM_OK;
    driver->window.fetched = slices;
    return driver->backend->fetch(driver->state, bins_of(driver, fetched), bins_of(driver, slices));
}

static gem_status fetch_finished(gem_driver *driver) {
    const bool stays = driver->job.options.transfer == GEM_RESIDENT && !driver->sink;
    return stays ? GEM_OK : fetch_up_to(driver, gem_driver_passed_slices(driver));
}

gem_status gem_driver_add_batch(gem_driver *driver) {
    GEM_TRY(add_batch(driver));
    return fetch_finished(driver);
}

gem_status gem_driver_wait(gem_driver *driver) {
    return driver->backend->wait ? driver->backend->wait(driver->state, driver->counters) : GEM_OK;
}

size_t gem_driver_step_events(const gem_driver *driver) {
    const size_t events = gem_job_chunk_events(&driver->job);
    return driver->sink && driver->sink->passed && !driver->backend->plugin
               ? GEM_MIN(events, GEM_STRIDE_EVENTS)
               : events;
}

gem_u128 gem_driver_window_end(const gem_driver *driver) {
    const window_state *window = &driver->window;
    return window_is_last(driver)
               ? GEM_AFTER_ALL_TICKS
               : gem_axes_slice_start(&driver->rule.axes, window->first + window->slices);
}

void gem_driver_furthest_edge(const gem_driver *driver, gem_edge *edge) {
    const gem_u128 end = gem_driver_window_end(driver);
    gem_edge_at_rank(&driver->rest, gem_driver_step_events(driver), edge);
    if (end <= UINT64_MAX)
        gem_edge_limit_time(&driver->rest, (uint64_t)end, edge);
}

gem_status gem_driver_step(gem_driver *driver, gem_status (*advance)(gem_driver *)) {
    gem_range_push("chunk");
    const gem_status status = advance(driver);
    gem_range_pop();
    if (status == GEM_OK && driver->sink && driver->sink->passed)
        driver->sink->passed(driver->sink->context, &driver->rest);
    return status;
}

gem_status gem_driver_count(gem_driver *driver, const uint64_t *bins, size_t count) {
    if (!count)
        return GEM_OK;
    GEM_TRY(gem_driver_clear_ahead(driver));
    driver->counters[GEM_ACCEPTED] += count;
    const size_t in_host_memory =
        driver->backend->count ? bins_of(driver, driver->window.fetched) : SIZE_MAX;
    for (size_t i = 0; i < count; i++)
        if (bins[i] < in_host_memory)
            driver->job.window[bins[i]]++;
    return driver->backend->count ? driver->backend->count(driver->state, bins, count) : GEM_OK;
}

static bool is_local(const gem_driver *driver) {
    return driver->job.rule.linking.kind == GEM_LOCAL_RULE;
}

static gem_status fill_window(gem_driver *driver) {
    GEM_TRY(is_local(driver) ? gem_driver_take_linked(driver) : gem_driver_take_packs(driver));
    GEM_TRY(gem_driver_clear_ahead(driver));
    return fetch_finished(driver);
}

gem_status gem_driver_window(gem_driver *driver, const uint32_t **bins) {
    window_state *window = &driver->window;
    const uint64_t fetched = window->fetched;
    *bins = driver->job.window;
    if (!window_is_remote(driver) || fetched == window->cleared)
        return GEM_OK;
    GEM_TRY(fetch_up_to(driver, window->cleared));
    window->fetched = GEM_MAX(fetched, window->handed); /* open slices are fetched again later */
    return gem_driver_wait(driver);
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
    const uint64_t begin = window->handed, end = is_local(driver)
                                                     ? gem_driver_settled_slices(driver)
                                                     : gem_driver_passed_slices(driver);
    if (end <= begin)
        return GEM_OK;
    window->handed = end;
    GEM_TRY(check_for_wrap(driver));
    for (uint64_t row = begin; driver->batch.by_slice && row < end; row++)
        gem_counters_sum_clusters(driver->batch.by_slice[row], driver->rule.readout.layout);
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
        GEM_TRY(gem_driver_wait(driver)); /* also after a failure, to leave nothing in flight */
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
    if (is_local(driver))
        gem_driver_begin_linking(driver);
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
    driver->last_slice = gem_driver_slice_of(driver, driver->latest);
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
    gem_counters_sum_clusters(driver->counters, driver->rule.readout.layout);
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
    if (is_local(driver))
        gem_linker_change_rule(driver->linker, rule, driver->clock);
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
    GEM_TRY(gem_driver_close_carry(driver));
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
    if (is_local(driver) && !driver->backend->runs_local)
        return gem_fail(GEM_UNAVAILABLE,
                        "%s has only the pack rule; for clusters.rule=local, use cpu or cuda",
                        driver->backend->name);
    if (gem_job_has_planes(job) && !driver->backend->runs_planes)
        return gem_fail(GEM_UNAVAILABLE,
                        "%s cannot match strip planes; for this readout.layout, use cpu or cuda",
                        driver->backend->name);
    if (gem_job_has_planes(job))
        GEM_TRY(gem_matcher_open(gem_job_threads(job), &driver->batch.matcher));
    if (is_local(driver))
        GEM_TRY(gem_linker_open(job->inflow.channels, false, &driver->linker));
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

/* Analyses some made-up events. */
static gem_status rehearse(gem_driver *driver, size_t events) {
    enum { TICKS_APART = 8, SLICES = 16 };
    const gem_job *job = &driver->job;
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
    gem_counters counters;
    gem_status status = gem_driver_begin(driver, &rule, NULL);
    if (status == GEM_OK)
        status = gem_driver_finish(driver, &(gem_streams){1, {span}, false}, counters);
    free(records);
    return status;
}

/* The first use of memory, threads and kernels takes milliseconds, which would delay the first real
 * slice. A back end may take other paths for a small batch than for a large one. */
static gem_status warm_up(gem_driver *driver) {
    enum { EVENTS_A_THREAD = 16384, FEW_EVENTS = 256 };
    const gem_job *job = &driver->job;
    memset(job->window, 0,
           job->window_slices * gem_axes_slice_bins(&job->rule.axes) * sizeof *job->window);
    GEM_TRY(rehearse(driver, (size_t)GEM_MIN(job->options.threads, 64) * EVENTS_A_THREAD));
    return rehearse(driver, FEW_EVENTS);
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
    const gem_status status = warm_up(*driver);
    if (status != GEM_OK) {
        gem_driver_close(*driver);
        *driver = NULL;
    }
    return status;
}

gem_status gem_driver_lend(gem_driver *driver, size_t stream, size_t bytes, void **memory) {
    void **lent = &driver->lent[stream];
    if (*lent)
        return gem_fail(GEM_INVALID, "stream %zu has a buffer already", stream);
    if (!bytes || bytes > gem_host_memory())
        return gem_fail(GEM_INVALID,
                        "a buffer takes from 1 byte to the %s that the process may use",
                        gem_format_bytes((double)gem_host_memory()).text);
    if (driver->backend->lend)
        GEM_TRY(driver->backend->lend(driver->state, stream, bytes, lent));
    else if (posix_memalign(lent, BUFFER_ALIGNMENT, bytes) != 0)
        return gem_fail_memory();
    *memory = memset(*lent, 0, bytes); /* or page faults would delay a slice */
    return GEM_OK;
}

const gem_options *gem_driver_options(const gem_driver *driver) {
    return &driver->job.options;
}

void gem_driver_close(gem_driver *driver) {
    if (!driver)
        return;
    gem_phase_begin(GEM_PHASE_FREE);
    for (size_t s = 0; s < driver->job.inflow.streams && !driver->backend->lend; s++)
        free(driver->lent[s]);
    if (driver->state)
        driver->backend->close(driver->state);
    gem_histogram_release(&driver->job.rule, driver->job.window_slices, driver->job.window);
    gem_linker_close(driver->linker);
    gem_matcher_close(driver->batch.matcher);
    free(driver->leftovers.of);
    free(driver->deferred.of);
    free(driver->batch.by_slice);
    free(driver);
    gem_phase_end(GEM_PHASE_FREE, NULL);
}
