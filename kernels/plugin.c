#include "kernels/plugin.h"

#include <stdlib.h>

#include "base/error.h"

_Static_assert(GEM_PHASES + GEM_PLUGIN_MOST_PHASES == GEM_ALL_PHASES, "each phase has a place");

static const gem_plugin *plugin_of(const gem_plugin_call *call) {
    return call->job->options.backend->plugin;
}

static gem_status judge(const gem_plugin_call *call, const char *message) {
    return message ? gem_fail(GEM_FAILED, "%s: %s", plugin_of(call)->name, message) : GEM_OK;
}

static gem_plugin_settings settings_of(const gem_rule *rule) {
    const gem_axes *axes = &rule->axes;
    _Static_assert(GEM_SQUARE == 1 && GEM_HEXAGONAL == 2, "the public header numbers the layouts");
    return (gem_plugin_settings){.time_start = axes->time_start,
                                 .time_width = axes->time_width,
                                 .max_gap = rule->linking.max_gap,
                                 .channel_gap = rule->readout.channel_gap,
                                 .min_size = rule->cuts.min_size,
                                 .max_size = rule->cuts.max_size,
                                 .allow_repeats = rule->cuts.allow_repeats,
                                 .max_span = rule->cuts.max_span,
                                 .max_valley = rule->cuts.max_valley,
                                 .time_bins = axes->time_bins,
                                 .first_channel = axes->first_channel,
                                 .channels = axes->channels,
                                 .subdivisions = axes->subdivisions,
                                 .charge_min = axes->charge_min,
                                 .charge_width = axes->charge_width,
                                 .charge_bins = axes->charge_bins,
                                 .is_local = rule->linking.kind == GEM_LOCAL_RULE,
                                 .layout = rule->readout.layout,
                                 .columns = rule->readout.columns,
                                 .group = axes->group,
                                 .x_bins = axes->x_bins,
                                 .y_bins = axes->y_bins};
}

static gem_status end_phase(gem_plugin_call *call) {
    const gem_phase phase = call->phase;
    call->phase = GEM_ALL_PHASES;
    return phase == GEM_ALL_PHASES ? GEM_OK : call->end(call->owner, phase);
}

/* One that declares no phases has a single one, `analyse`. */
static gem_status change_phase(gem_plugin_call *call, unsigned index) {
    const char *const *names = plugin_of(call)->phases;
    unsigned count = 0;
    while (names && names[count])
        count++;
    if (index >= GEM_MAX(count, 1))
        return gem_fail(GEM_FAILED, "%s began phase %u, but declares %u", plugin_of(call)->name,
                        index, count);
    const gem_phase phase = count ? GEM_PHASES + index : GEM_PHASE_ANALYSE;
    GEM_TRY(end_phase(call));
    GEM_TRY(call->begin(call->owner, phase, gem_phase_name(phase, names)));
    call->phase = phase;
    return GEM_OK;
}

static void begin_phase(const gem_plugin_work *work, unsigned index) {
    gem_plugin_call *call = (gem_plugin_call *)work;
    if (call->status == GEM_OK)
        call->status = change_phase(call, index);
}

static void ignore_phase(const gem_plugin_work *work, unsigned index) {
    (void)work, (void)index;
}

gem_status gem_plugin_open(gem_plugin_call *call, gem_job *job) {
    const gem_backend *backend = job->options.backend;
    if (!gem_streams_are_ordered(job->input))
        return gem_fail_disorder();
    job->options.chunk = SIZE_MAX;
    call->job = job;
    call->phase = GEM_ALL_PHASES;
    call->settings = settings_of(&job->rule);
    call->work.settings = &call->settings;
    call->work.stream_count = job->input->count;
    call->work.events = gem_streams_events(job->input);
    call->work.axes = job->options.own;
    call->work.threads = backend->uses & GEM_USES_THREADS ? job->options.threads : 1;
    call->work.begin_phase = ignore_phase;
    if (backend->plugin->open)
        GEM_TRY(judge(call, backend->plugin->open(&call->work, &call->state)));
    call->work.begin_phase = begin_phase;
    call->is_open = true;
    return GEM_OK;
}

gem_status gem_plugin_prepare(gem_plugin_call *call, const gem_batch *batch) {
    if (batch->around.has_before || batch->around.has_after || call->job->inflow.is_border)
        return gem_fail(GEM_UNAVAILABLE, "under the local rule, %s needs all the events at once",
                        plugin_of(call)->name);
    call->settings = settings_of(&batch->rule);
    call->work.streams = call->streams;
    call->work.stream_count = batch->streams.count;
    call->work.events = gem_streams_events(&batch->streams);
    for (size_t s = 0; s < batch->streams.count; s++) {
        const gem_span *span = &batch->streams.span[s];
        call->streams[s] = (gem_plugin_stream){span->records, span->events, span->first_channel,
                                               (uint32_t)gem_record_bytes(span->record)};
    }
    return GEM_OK;
}

gem_status gem_plugin_run(gem_plugin_call *call) {
    if (!call->work.events)
        return GEM_OK;
    call->status = GEM_OK;
    GEM_TRY(change_phase(call, 0));
    const gem_status ran = judge(call, plugin_of(call)->run(&call->work, call->state));
    const gem_status ended = end_phase(call);
    return ran != GEM_OK ? ran : call->status != GEM_OK ? call->status : ended;
}

void gem_plugin_close(gem_plugin_call *call) {
    if (call->is_open && plugin_of(call)->close)
        plugin_of(call)->close(call->state);
}

void gem_plugin_add_counters(uint64_t *sums, const unsigned long long counted[GEM_COUNTERS]) {
    for (int c = GEM_PACKS; c < GEM_COMMON_COUNTERS; c++)
        sums[c] += c == GEM_CLUSTERS ? 0 : counted[c];
}

/* ---- On the host ---- */

static gem_status begin_on_host(void *owner, gem_phase phase, const char *name) {
    (void)owner, (void)phase;
    gem_range_push(name);
    return GEM_OK;
}

static gem_status end_on_host(void *call, gem_phase phase) {
    gem_phase_end(phase, ((gem_plugin_call *)call)->job->times);
    return GEM_OK;
}

static gem_status host_open(gem_job *job, void **state) {
    gem_plugin_call *call = *state = malloc(sizeof *call);
    if (!call)
        return gem_fail_memory();
    *call = (gem_plugin_call){.begin = begin_on_host, .end = end_on_host, .owner = call};
    return gem_plugin_open(call, job);
}

static gem_status host_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    gem_plugin_call *call = state;
    unsigned long long counted[GEM_COUNTERS] = {0};
    GEM_TRY(gem_plugin_prepare(call, batch));
    call->work.bins = call->job->window;
    call->work.counters = counted;
    const gem_status status = gem_plugin_run(call);
    call->work.counters = NULL;
    gem_plugin_add_counters(counters, counted);
    return status;
}

static void host_close(void *state) {
    gem_plugin_close(state);
    free(state);
}

const gem_backend gem_backend_host_plugin = {
    .open = host_open, .add = host_add, .close = host_close};
