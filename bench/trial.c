#include "bench/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "bench/ceiling.h"
#include "bench/jitter.h"
#include "bench/live_run.h"
#include "bench/witness.h"
#include "core/histogram.h"
#include "kernels/cuda/device.h"

/* When the number of samples is left open: see "Sampling" in docs/benchmarks.md. */
enum { LEAST_SAMPLES = 3, STABLE_SAMPLES = 15, MOST_SAMPLES = 200 };
static const double stable_within = 0.01, time_budget_ns = 3e9, time_limit_ns = 15e9,
                    short_run_ns = 10e6;

static bool is_live(const gem_trial *trial) {
    return trial->configuration->feeding.link != GEM_OFFLINE;
}

/* Settings are strings, as they can pass 2^63; other values are numbers where they can be. */
void gem_trial_add_axis(gem_trial *trial, const char *name, gem_axis_kind kind, const char *value) {
    json_t *number = kind >= GEM_AXIS_FRACTION ? json_loads(value, JSON_DECODE_ANY, NULL) : NULL;
    gem_json_put(&trial->axes, name, number ? number : gem_json_text(value));
    const size_t length = strlen(trial->name);
    snprintf(trial->name + length, sizeof trial->name - length, "/%s:%s", name, value);
}

gem_status gem_trial_describe(gem_trial *trial, const gem_options *settled) {
    const gem_experiment *experiment = trial->experiment;
    const char *const *values = trial->configuration->point.value;
    trial->axes = json_object();
    snprintf(trial->name, sizeof trial->name, "%s", settled->backend->name);
    for (const gem_option *option = gem_known_options; option->name; option++) {
        /* These defaults are the back end's own affair, so rows still match when they change. */
        bool shown =
            !(option->use & (GEM_USES_CHUNK | GEM_USES_LAUNCH | GEM_USES_SMS)) && !is_live(trial);
        for (size_t a = 0; a < experiment->axis_count; a++)
            shown |= experiment->axes[a].option == option && (values[a] || !is_live(trial));
        if (shown && settled->backend->uses & option->use)
            gem_trial_add_axis(trial, option->name, GEM_AXIS_OPTION, option->format(settled).text);
    }
    const gem_plugin_axis *own = settled->backend->plugin ? settled->backend->plugin->axes : NULL;
    for (size_t a = 0; own && own[a].name; a++)
        gem_trial_add_axis(trial, own[a].name, GEM_AXIS_OPTION,
                           gem_format_decimal((gem_decimal){settled->own[a], 0}).text);
    for (size_t a = 0; a < experiment->axis_count; a++)
        if (experiment->axes[a].kind != GEM_AXIS_OPTION)
            gem_trial_add_axis(trial, experiment->axes[a].name, experiment->axes[a].kind,
                               values[a]);
    if (is_live(trial) && !json_object_get(trial->axes, "link"))
        gem_trial_add_axis(trial, "link", GEM_AXIS_FEEDING, "memory");
    return trial->axes ? GEM_OK : gem_fail_memory();
}

static const char *const *own_phases(const gem_trial *trial) {
    const gem_plugin *plugin = trial->configuration->options.backend->plugin;
    return plugin ? plugin->phases : NULL;
}

static bool on_gpu(const gem_trial *trial) {
    return gem_configuration_uses_gpu(trial->configuration);
}

gem_status gem_trial_start(gem_trial *trial, const gem_experiment *experiment,
                           const gem_configuration *configuration, gem_workload *workload) {
    const size_t capacity = experiment->samples ? experiment->samples : MOST_SAMPLES;
    workload->users++;
    *trial = (gem_trial){.experiment = experiment,
                         .configuration = configuration,
                         .workload = workload,
                         .samples = calloc(capacity, sizeof *trial->samples),
                         .sorted_ns = calloc(capacity, sizeof *trial->sorted_ns)};
    return trial->samples && trial->sorted_ns ? GEM_OK : gem_fail_memory();
}

gem_status gem_trial_open(gem_trial *trial, const gem_experiment *experiment,
                          const gem_configuration *configuration, gem_workload *workload) {
    GEM_TRY(gem_trial_start(trial, experiment, configuration, workload));
    /* The flush takes its buffer now, before trials fill the GPU. */
    if (on_gpu(trial))
        GEM_TRY(gem_device_flush_cache());
    if (is_live(trial))
        return gem_trial_describe(trial, &configuration->options);
    GEM_TRY(gem_driver_open(&workload->streams, &workload->rule, &configuration->options,
                            UINT64_MAX, &trial->phases, &trial->driver));
    return gem_trial_describe(trial, gem_driver_options(trial->driver));
}

void gem_trial_close(gem_trial *trial) {
    gem_driver_close(trial->driver);
    gem_workload_release(trial->workload);
    json_decref(trial->axes);
    for (size_t i = 0; i < trial->count; i++)
        json_decref(trial->samples[i].timeline);
    free(trial->samples);
    free(trial->sorted_ns);
    free(trial->latency_ns);
    free(trial->trip_ns);
}

/* Only overlapping phases need one: others follow each other in their usual order. */
static gem_status keep_timeline(const gem_phase_times *phases, uint64_t began, gem_sample *sample) {
    const uint64_t clock_slack_ns = 10000; /* the GPU's clock is only loosely tied to the host's */
    bool overlap = false;
    for (size_t i = 1; i < phases->intervals && phases->intervals <= GEM_MAX_INTERVALS; i++)
        overlap |= phases->interval[i].begin + clock_slack_ns < phases->interval[i - 1].end;
    if (!overlap)
        return GEM_OK;
    sample->timeline = json_array();
    for (const gem_interval *at = phases->interval; at < phases->interval + phases->intervals; at++)
        gem_json_append(&sample->timeline,
                        json_pack("[sII]", gem_phase_name(at->phase, phases->own_names),
                                  (json_int_t)(at->begin - began), (json_int_t)(at->end - began)));
    return sample->timeline ? GEM_OK : gem_fail_memory();
}

static gem_status time_run(gem_trial *trial, const char *range, uint64_t *counters,
                           gem_sample *sample) {
    const gem_phase_times *phases = memset(&trial->phases, 0, sizeof trial->phases);
    trial->phases.own_names = own_phases(trial);
    gem_range_push(range);
    const uint64_t cpu_began = gem_cpu_now_ns(), began = gem_now_ns();
    const gem_status status = gem_driver_run(trial->driver, NULL, counters);
    sample->real_ns = gem_now_ns() - began;
    sample->cpu_ns = gem_cpu_now_ns() - cpu_began;
    gem_range_pop();
    GEM_TRY(status);
    memcpy(sample->phase_ns, phases->ns, sizeof phases->ns);
    if (trial->configuration->options.backend->times_itself) {
        sample->cpu_ns = phases->helper_cpu_ns;
        sample->real_ns = 0;
        for (int p = 0; p < GEM_PHASES; p++)
            sample->real_ns += phases->ns[p];
    }
    return keep_timeline(phases, began, sample);
}

static gem_status time_live_run(gem_trial *trial, XXH3_state_t *hash, uint64_t *counters,
                                gem_sample *sample) {
    const size_t slices = trial->workload->rule.axes.time_bins;
    if (!gem_array_resize(&trial->latency_ns, (trial->count + 1) * slices, sizeof(double)))
        return gem_fail_memory();
    gem_live_run run = {.latency_ns = trial->latency_ns + trial->count * slices, .hash = hash};
    GEM_TRY(gem_live_run_once(trial->workload, trial->configuration, &run));
    if (run.slices != slices)
        return gem_fail(GEM_FAILED, "%s gave %" PRIu64 " slices, not %zu", trial->name, run.slices,
                        slices);
    memcpy(counters, run.counters, sizeof run.counters);
    *sample = (gem_sample){.real_ns = run.real_ns,
                           .cpu_ns = run.cpu_ns,
                           .threads = run.threads,
                           .latency = gem_latency_of(run.latency_ns, slices),
                           .lag_ns = run.lag_ns,
                           .incidents = run.incidents};
    return GEM_OK;
}

/* A live sample keeps no histogram, so this takes a run of its own. */
static gem_status digest_live_run(gem_trial *trial, uint64_t *digest) {
    gem_counters counters;
    XXH3_state_t *hash = XXH3_createState();
    if (!hash)
        return gem_fail_memory();
    XXH3_64bits_reset(hash);
    const gem_status status = time_live_run(trial, hash, counters, &(gem_sample){0});
    *digest = XXH3_64bits_digest(hash);
    XXH3_freeState(hash);
    return status;
}

gem_status gem_trial_check_counters(const gem_trial *trial, const uint64_t counters[GEM_COUNTERS]) {
    const uint64_t *expected = trial->workload->expected.counters;
    for (gem_counter c = 0; gem_counter_name(c); c++)
        if (counters[c] != expected[c])
            return gem_fail(GEM_FAILED, "%s disagrees with seq: %s is %" PRIu64 ", not %" PRIu64,
                            trial->name, gem_counter_name(c), counters[c], expected[c]);
    return GEM_OK;
}

/* Fails, with more to the message if the histogram is at hand. */
static gem_status explain(const gem_trial *trial, const uint64_t counters[GEM_COUNTERS]) {
    return is_live(trial)
               ? GEM_FAILED
               : gem_witness_explain(trial->experiment, trial->workload, trial->driver, counters);
}

static gem_status run_once(gem_trial *trial, bool is_sample, gem_sample *sample) {
    const bool profiled = is_sample && trial->experiment->once && on_gpu(trial);
    uint64_t counters[GEM_COUNTERS];
    if (on_gpu(trial))
        GEM_TRY(gem_device_flush_cache());
    if (profiled)
        GEM_TRY(gem_device_set_profiler(true));
    GEM_TRY(is_live(trial) ? time_live_run(trial, NULL, counters, sample)
                           : time_run(trial, is_sample ? "sample" : "warm-up", counters, sample));
    sample->clocks = gem_clocks_read(on_gpu(trial));
    if (profiled)
        GEM_TRY(gem_device_set_profiler(false));
    return gem_trial_check_counters(trial, counters) == GEM_OK ? GEM_OK : explain(trial, counters);
}

static gem_status check_histogram(gem_trial *trial) {
    const uint64_t expected = trial->workload->expected.digest;
    uint64_t digest;
    GEM_TRY(is_live(trial) ? digest_live_run(trial, &digest)
                           : gem_workload_digest(trial->workload, trial->driver, &digest));
    if (digest == expected)
        return GEM_OK;
    gem_error_set("%s disagrees with seq: its histogram's digest is %016" PRIx64
                  ", not %016" PRIx64,
                  trial->name, digest, expected);
    return explain(trial, trial->workload->expected.counters);
}

static void keep_sample(gem_trial *trial) {
    const uint64_t ns = trial->samples[trial->count].real_ns;
    trial->sorted_ns[trial->count++] = (double)ns;
    trial->spent_ns += trial->latest_ns = ns;
}

/* Leaves its times in the next sample's place, without counting it. */
static gem_status run_unkept(gem_trial *trial) {
    gem_sample *next = &trial->samples[trial->count];
    const gem_status status = run_once(trial, false, next);
    json_decref(next->timeline);
    next->timeline = NULL;
    trial->latest_ns = next->real_ns;
    return status;
}

gem_status gem_trial_warm_up(gem_trial *trial) {
    if (is_live(trial))
        return check_histogram(trial);
    GEM_TRY(run_unkept(trial));
    GEM_TRY(check_histogram(trial));
    /* First-time costs vanish in a run this long, and another would double the wait. */
    if (!trial->experiment->samples && (double)trial->latest_ns >= time_limit_ns)
        keep_sample(trial);
    return GEM_OK;
}

/* Whether a sample would measure what the previous trial left behind: on the host, cold caches and
 * sleeping threads; on the GPU, work on freed buffers, which goes on and slows the next upload. */
static bool is_disturbed(const gem_trial *trial, const gem_trial *previous) {
    if (previous == trial || trial->experiment->once || is_live(trial))
        return false;
    return on_gpu(trial) ? on_gpu(previous) && previous->configuration->options.fresh_buffers
                         : (double)trial->latest_ns < short_run_ns;
}

static gem_status measure_jitter(gem_trial *trial, gem_sample *sample) {
    const size_t trips = gem_jitter_trips(sample->real_ns);
    if (!gem_array_resize(&trial->trip_ns, trial->trips + trips, sizeof(double)))
        return gem_fail_memory();
    double *added = trial->trip_ns + trial->trips;
    GEM_TRY(gem_jitter_measure(sample->threads, on_gpu(trial), trips, added));
    sample->jitter = gem_latency_of(added, trips);
    trial->trips += trips;
    return GEM_OK;
}

gem_status gem_trial_sample(gem_trial *trial, const gem_trial *previous) {
    gem_status status = is_disturbed(trial, previous) ? run_unkept(trial) : GEM_OK;
    if (status == GEM_OK)
        status = run_once(trial, true, &trial->samples[trial->count]);
    if (status == GEM_OK && is_live(trial))
        status = measure_jitter(trial, &trial->samples[trial->count]);
    trial->failed = status != GEM_OK;
    keep_sample(trial);
    return status;
}

static gem_status run_untimed(void *context) {
    gem_trial *trial = context;
    gem_counters counters;
    GEM_TRY(gem_driver_run(trial->driver, NULL, counters));
    return gem_trial_check_counters(trial, counters) == GEM_OK ? GEM_OK : explain(trial, counters);
}

/* A live run spends energy on opening, and Octave on passing its arrays, which neither times. */
gem_status gem_trial_meter(gem_trial *trial) {
    if (is_live(trial) || trial->experiment->once ||
        trial->configuration->options.backend->times_itself)
        return GEM_OK;
    gem_range_push("energy");
    const gem_status status = gem_energy_measure(on_gpu(trial), run_untimed, trial, &trial->energy);
    gem_range_pop();
    trial->failed = status != GEM_OK;
    return status;
}

double gem_trial_completion(const gem_trial *trial) {
    const double count = (double)trial->count;
    if (trial->experiment->samples)
        return count / (double)trial->experiment->samples;
    double done = fmax(count / MOST_SAMPLES, (double)trial->spent_ns / time_budget_ns);
    if (trial->count > 0) {
        const gem_quartiles ns = gem_quartiles_of(trial->sorted_ns, trial->count);
        const double precision = stable_within / gem_quartiles_uncertainty(ns, trial->count);
        done = fmax(done, fmin(count / STABLE_SAMPLES, precision * precision));
    }
    const double least = fmax(count / LEAST_SAMPLES, (double)trial->spent_ns / time_limit_ns);
    return fmin(fmin(done, least), 1);
}

static void add_phases(const gem_trial *trial, const uint64_t *ns, gem_phase first, gem_phase end,
                       json_t **phases) {
    for (gem_phase p = first; p < end; p++)
        if (ns[p]) {
            const char *name = gem_phase_name(p, own_phases(trial));
            const json_int_t so_far = json_integer_value(json_object_get(*phases, name));
            gem_json_put(phases, name, json_integer(so_far + (json_int_t)ns[p]));
        }
}

/* In the order in which they run. */
static json_t *describe_phases(const gem_trial *trial, const uint64_t ns[GEM_ALL_PHASES]) {
    json_t *phases = json_object();
    add_phases(trial, ns, 0, GEM_PHASE_DOWNLOAD, &phases);
    add_phases(trial, ns, GEM_PHASES, GEM_ALL_PHASES, &phases);
    add_phases(trial, ns, GEM_PHASE_DOWNLOAD, GEM_PHASES, &phases);
    return phases;
}

/* From the first event to the last, both included. */
static double input_seconds(const gem_workload *workload) {
    const gem_streams *streams = &workload->streams;
    return gem_streams_events(streams)
               ? ((double)(gem_streams_latest(streams) - gem_streams_earliest(streams)) + 1) /
                     workload->clock_hz
               : 0;
}

static size_t busiest_bytes(const gem_streams *streams) {
    size_t most = 0;
    for (size_t s = 0; s < streams->count; s++)
        most = GEM_MAX(most, gem_span_bytes(&streams->span[s]));
    return most;
}

json_t *gem_trial_row(const gem_trial *trial, size_t family, size_t index) {
    const gem_workload *workload = trial->workload;
    const gem_sample *sample = &trial->samples[index];
    const double seconds = (double)sample->real_ns * 1e-9;
    const double bytes = (double)gem_workload_bytes(workload);
    uint64_t shape[3];
    gem_histogram_shape(&workload->rule, shape);

    json_t *row = json_object();
    gem_json_put(&row, "name", gem_json_text(trial->name));
    gem_json_put(&row, "run_name", gem_json_text(trial->name));
    gem_json_put(&row, "run_type", json_string("iteration"));
    gem_json_put(&row, "family_index", json_integer((json_int_t)family));
    gem_json_put(&row, "per_family_instance_index", json_integer(0));
    gem_json_put(&row, "repetitions", json_integer((json_int_t)trial->count));
    gem_json_put(&row, "repetition_index", json_integer((json_int_t)index));
    gem_json_put(&row, "iterations", json_integer(1));
    gem_json_put(&row, "real_time", json_real((double)sample->real_ns));
    gem_json_put(&row, "cpu_time", json_real((double)sample->cpu_ns));
    gem_json_put(&row, "time_unit", json_string("ns"));
    gem_json_put(&row, "input_bytes", json_integer((json_int_t)bytes));
    gem_json_put(&row, "busiest_stream_bytes",
                 json_integer((json_int_t)busiest_bytes(&workload->streams)));
    gem_json_put(&row, "input_seconds", json_real(input_seconds(workload)));
    gem_json_put(&row, "bytes_per_second", json_real(bytes / seconds));
    gem_json_put(&row, "items_per_second",
                 json_real((double)gem_streams_events(&trial->workload->streams) / seconds));
    gem_json_put(&row, "backend", json_string(trial->configuration->options.backend->name));
    gem_json_put(&row, "axes", json_incref(trial->axes));
    gem_json_put(&row, "phases", describe_phases(trial, sample->phase_ns));
    gem_json_put(&row, "counters",
                 gem_json_counters(workload->expected.counters, workload->rule.readout.layout));
    gem_json_put(
        &row, "shape",
        json_pack("[III]", (json_int_t)shape[0], (json_int_t)shape[1], (json_int_t)shape[2]));
    gem_json_put(&row, "digest", gem_json_digest(workload->expected.digest));
    gem_json_put(&row, "input_digest", gem_json_digest(workload->input_digest));
    gem_json_put(&row, "verified", json_true());
    return row;
}

static json_t *describe_latency(gem_latency ns) {
    return json_pack("{sf sf sf}", "p50", ns.p50, "p99", ns.p99, "max", ns.max);
}

/* The live figures of all samples together. */
static gem_sample pool_samples(const gem_trial *trial) {
    const size_t slices = trial->count * trial->workload->rule.axes.time_bins;
    gem_sample pooled = {.latency = gem_latency_of(trial->latency_ns, slices),
                         .jitter = gem_latency_of(trial->trip_ns, trial->trips)};
    for (size_t i = 0; i < trial->count; i++)
        pooled.incidents += trial->samples[i].incidents;
    return pooled;
}

static void add_live_keys(const gem_sample *sample, const gem_sample *pooled, json_t **row) {
    gem_json_put(row, "latency", describe_latency(sample->latency));
    gem_json_put(row, "jitter", describe_latency(sample->jitter));
    gem_json_put(row, "lag", json_integer((json_int_t)sample->lag_ns));
    gem_json_put(row, "pooled_latency", describe_latency(pooled->latency));
    gem_json_put(row, "pooled_jitter", describe_latency(pooled->jitter));
    gem_json_put(row, "pooled_incidents", json_integer((json_int_t)pooled->incidents));
}

gem_status gem_trial_report(gem_trial *trial, size_t family, const json_t *ceilings,
                            json_t **rows) {
    const gem_sample pooled = is_live(trial) ? pool_samples(trial) : (gem_sample){0};
    if (!is_live(trial))
        GEM_TRY(check_histogram(trial));
    gem_quartiles_of(trial->sorted_ns, trial->count);
    double middle_ns = trial->sorted_ns[trial->count / 2];
    unsigned throttled = 0;
    for (size_t i = 0; i < trial->count; i++)
        throttled |= trial->samples[i].clocks.throttled;
    for (size_t i = 0; i < trial->count; i++) {
        gem_sample *sample = &trial->samples[i];
        json_t *row = gem_trial_row(trial, family, i);
        sample->clocks.throttled = throttled;
        gem_clocks_describe(sample->clocks, &row);
        gem_energy_describe(&trial->energy, gem_streams_events(&trial->workload->streams), &row);
        gem_ceilings_add_share(ceilings, (double)sample->real_ns, &row);
        if (is_live(trial))
            add_live_keys(sample, &pooled, &row);
        if (sample->timeline && (double)sample->real_ns == middle_ns) {
            gem_json_put(&row, "timeline", json_incref(sample->timeline));
            middle_ns = 0;
        }
        gem_json_append(rows, row);
    }
    return *rows ? GEM_OK : gem_fail_memory();
}
