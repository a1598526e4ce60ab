#include "core/driver.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/histogram.h"
#include "core/pack.h"

enum { MIN_CHUNK = 4096 };

/* Slices are counted from the window's start, except for `first`. */
typedef struct window_state {
    uint64_t first, slices;
    uint64_t cleared, fetched;
    uint64_t accepted_before;
} window_state;

struct gem_driver {
    gem_job job;
    gem_streams input;
    const gem_backend *backend;
    void *state;
    bool acquired;

    /* Of the current run. */
    const gem_sink *sink;
    uint64_t *counters;
    gem_streams rest;
    window_state window;
    gem_batch batch;

    /* The pack that the driver folds, and those of its bins that the window has yet to reach. */
    gem_pack pack;
    size_t held;
    uint64_t held_bins[GEM_MAX_CHANNELS / 2];
};

static size_t bins_of(const gem_driver *driver, uint64_t slices) {
    return slices * gem_rule_slice_bins(&driver->job.rule);
}

static bool window_is_last(const gem_driver *driver) {
    return driver->window.first + driver->window.slices == driver->job.rule.time_bins;
}

static gem_u128 slice_start(const gem_rule *rule, uint64_t slice) {
    return rule->time_start + (gem_u128)slice * rule->time_width;
}

static void place_window(gem_driver *driver, uint64_t first) {
    const gem_rule *rule = &driver->job.rule;
    driver->window = (window_state){
        .first = first,
        .slices = GEM_MIN(driver->job.window_slices, rule->time_bins - first),
        .accepted_before = driver->counters[GEM_ACCEPTED],
    };
    driver->batch.rule = *rule;
    driver->batch.rule.time_bins = (uint32_t)driver->window.slices;
    /* A window that starts past the last tick gets no events, so it does not matter if this wraps.
     */
    driver->batch.rule.time_start = (uint64_t)slice_start(rule, first);
}

/* How many of the window's slices end before every event that is left. */
static uint64_t slices_behind(const gem_driver *driver) {
    const window_state *window = &driver->window;
    if (!gem_streams_events(&driver->rest))
        return window->slices;
    const uint64_t next =
        gem_rule_nearest_slice(&driver->job.rule, gem_streams_earliest(&driver->rest));
    return next < window->first ? 0 : GEM_MIN(next - window->first, window->slices);
}

/* Adds driver->batch, whose events have just left driver->rest. */
static gem_status add_batch(gem_driver *driver) {
    window_state *window = &driver->window;
    const uint64_t behind = slices_behind(driver);
    const uint64_t reached = GEM_MIN(behind + 1, window->slices);
    driver->batch.clear_begin = bins_of(driver, window->cleared);
    window->cleared = GEM_MAX(window->cleared, reached);
    driver->batch.clear_end = bins_of(driver, window->cleared);
    return driver->backend->add(driver->state, &driver->batch, driver->counters);
}

static gem_status clear_ahead(gem_driver *driver) {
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
    return stays ? GEM_OK : fetch_up_to(driver, slices_behind(driver));
}

static gem_status wait_for_backend(gem_driver *driver) {
    return driver->backend->wait ? driver->backend->wait(driver->state, driver->counters) : GEM_OK;
}

static void hold_cluster(void *context, const gem_cluster *cluster) {
    gem_driver *driver = context;
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(&driver->job.rule, cluster, &bin);
    if (outcome == GEM_ACCEPTED)
        driver->held_bins[driver->held++] = bin;
    else
        driver->counters[outcome]++;
}

/* Counts the held bins that lie in the window. */
static gem_status release_held(gem_driver *driver) {
    if (!driver->held)
        return GEM_OK;
    GEM_TRY(clear_ahead(driver));
    const size_t origin = bins_of(driver, driver->window.first);
    const size_t size = bins_of(driver, driver->window.slices);
    uint64_t *bins = driver->held_bins;
    const size_t count = driver->held;
    for (size_t i = count; i-- > 0;)
        if (bins[i] - origin < size) {
            const uint64_t bin = bins[i] - origin;
            bins[i] = bins[--driver->held];
            bins[driver->held] = bin;
        }
    driver->counters[GEM_ACCEPTED] += count - driver->held;
    if (driver->backend->count)
        return driver->backend->count(driver->state, bins + driver->held, count - driver->held);
    for (size_t i = driver->held; i < count; i++)
        driver->job.window[bins[i]]++;
    return GEM_OK;
}

static gem_status fold_pack(gem_driver *driver) {
    /* In sorted input the window has passed all bins of one pack before the next pack begins. */
    if (driver->held)
        return gem_fail_disorder();
    gem_phase_begin(GEM_PHASE_ANALYSE);
    const bool ordered =
        gem_pack_take(&driver->pack, &driver->rest, &driver->job.rule, hold_cluster, driver);
    gem_phase_end(GEM_PHASE_ANALYSE, driver->job.times);
    driver->counters[GEM_PACKS]++;
    return ordered ? release_held(driver) : gem_fail_disorder();
}

/* Takes as many whole packs as the chunk and the window allow, or else folds one. */
static gem_status advance(gem_driver *driver) {
    const gem_rule *rule = &driver->job.rule;
    gem_cut cut;
    gem_cut_at_rank(&driver->rest, driver->job.options.chunk / GEM_RECORD_BYTES, &cut);
    const gem_u128 window_end = slice_start(rule, driver->window.first + driver->window.slices);
    if (!window_is_last(driver) && window_end <= UINT64_MAX)
        gem_cut_limit_time(&driver->rest, (uint64_t)window_end, &cut);
    gem_cut_to_pack_start(&driver->rest, rule, SIZE_MAX, &cut);
    if (!gem_streams_split(&driver->rest, &cut, &driver->batch.streams))
        return gem_fail_disorder();
    if (!gem_streams_events(&driver->batch.streams))
        return fold_pack(driver);
    GEM_TRY(add_batch(driver));
    return fetch_finished(driver);
}

gem_status gem_driver_window(gem_driver *driver, const uint32_t **bins) {
    uint64_t nothing_pending[GEM_COUNTERS] = {0};
    *bins = driver->job.window;
    if (!driver->backend->fetch || driver->window.fetched == driver->window.slices)
        return GEM_OK;
    GEM_TRY(fetch_up_to(driver, driver->window.slices));
    return driver->backend->wait(driver->state, nothing_pending);
}

/* No bin can have wrapped before 2^32 clusters were accepted; after that, the sum tells. */
static gem_status check_for_wrap(gem_driver *driver) {
    const uint64_t accepted = driver->counters[GEM_ACCEPTED] - driver->window.accepted_before;
    if (accepted <= UINT32_MAX)
        return GEM_OK;
    const uint32_t *bins;
    GEM_TRY(gem_driver_window(driver, &bins));
    uint64_t sum = 0;
    for (size_t i = bins_of(driver, driver->window.slices); i-- > 0;)
        sum += bins[i];
    if (sum != accepted)
        return gem_fail(GEM_FAILED, "a bin passed 4294967295 counts; lower histogram.time_width");
    return GEM_OK;
}

static gem_status fill_window(gem_driver *driver) {
    const window_state *window = &driver->window;
    GEM_TRY(release_held(driver));
    while (slices_behind(driver) < window->slices) {
        gem_range_push("chunk");
        const gem_status status = advance(driver);
        gem_range_pop();
        GEM_TRY(status);
    }
    if (window->cleared < window->slices)
        GEM_TRY(clear_ahead(driver));
    return fetch_finished(driver);
}

static gem_status finish_window(gem_driver *driver) {
    const gem_status filled = fill_window(driver);
    GEM_TRY(wait_for_backend(driver)); /* also after a failure, to leave nothing in flight */
    GEM_TRY(filled);
    GEM_TRY(check_for_wrap(driver));
    const gem_sink *sink = driver->sink;
    const window_state *window = &driver->window;
    return sink ? sink->take(sink->context, window->first, window->slices, driver->job.window)
                : GEM_OK;
}

static gem_status fill_windows(gem_driver *driver) {
    for (uint64_t first = 0; first < driver->job.rule.time_bins; first += driver->window.slices) {
        place_window(driver, first);
        GEM_TRY(finish_window(driver));
    }
    return GEM_OK;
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

gem_status gem_driver_run(gem_driver *driver, const gem_sink *sink,
                          uint64_t counters[GEM_COUNTERS]) {
    memset(counters, 0, GEM_COUNTERS * sizeof *counters);
    driver->sink = sink;
    driver->counters = counters;
    driver->rest = driver->input;
    driver->held = 0;
    GEM_TRY(acquire_buffers(driver));
    const gem_status status = fill_windows(driver);
    release_fresh_buffers(driver);
    GEM_TRY(status);
    counters[GEM_EVENTS] = gem_streams_events(&driver->input);
    for (int outcome = GEM_ACCEPTED; outcome < GEM_COUNTERS; outcome++)
        counters[GEM_CLUSTERS] += counters[outcome];
    return GEM_OK;
}

static gem_status open_backend(gem_driver *driver) {
    gem_job *job = &driver->job;
    GEM_TRY(gem_options_probe(&job->options));
    GEM_TRY(gem_histogram_allocate(&job->rule, job->window_slices, &job->window));
    if (job->options.chunk)
        job->options.chunk = GEM_MAX(job->options.chunk, MIN_CHUNK);
    GEM_TRY(driver->backend->open(job, &driver->state));
    /* Fresh buffers too, so that a lack of room shows now. The first run then finds them ready. */
    if (driver->backend->acquire)
        GEM_TRY(driver->backend->acquire(driver->state));
    driver->acquired = driver->backend->acquire != NULL;
    return GEM_OK;
}

gem_status gem_driver_open(const gem_streams *input, const gem_rule *rule,
                           const gem_options *options, uint64_t window_slices,
                           gem_phase_times *times, gem_driver **driver) {
    gem_driver *self = *driver = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->input = *input;
    self->backend = options->backend;
    self->job = (gem_job){.options = *options,
                          .input = &self->input,
                          .rule = *rule,
                          .window_slices = GEM_MIN(window_slices, rule->time_bins),
                          .times = times};
    gem_phase_begin(GEM_PHASE_ALLOCATE);
    const gem_status status = open_backend(self);
    gem_phase_end(GEM_PHASE_ALLOCATE, NULL);
    if (status != GEM_OK) {
        gem_driver_close(self);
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
    free(driver);
    gem_phase_end(GEM_PHASE_FREE, NULL);
}
