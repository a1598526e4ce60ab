/* Drift in a host's speed would favour whatever ran first, so configurations take turns, a sample
 * at a time. That needs them open together: they go in waves of as many as memory holds. */
#include "bench/measure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/error.h"
#include "base/system.h"
#include "bench/ceiling.h"
#include "bench/host.h"
#include "bench/sweep.h"
#include "bench/trial.h"

enum { MAX_WAVE = 128 };

typedef struct measurement {
    const gem_experiment *experiment;
    const gem_schedule *schedule;
    gem_workload *workload; /* the latest */
    size_t finished;        /* configurations before this wave */
    size_t wave_size, wave_bytes;
    bool has_wide_records;
    gem_trial wave[MAX_WAVE];
    json_t *input, *ceilings, *warnings, *rows;
} measurement;

static gem_status carry_on(const measurement *self) {
    const gem_experiment *experiment = self->experiment;
    double done = (double)self->finished;
    for (size_t i = 0; i < self->wave_size; i++)
        done += gem_trial_completion(&self->wave[i]);
    if (experiment->progress)
        experiment->progress(done / (double)self->schedule->count);
    return experiment->interrupted && experiment->interrupted()
               ? gem_fail(GEM_FAILED, "interrupted")
               : GEM_OK;
}

static gem_status sample_wave(measurement *self) {
    for (size_t i = 0; i < self->wave_size; i++) {
        GEM_TRY(carry_on(self));
        GEM_TRY(gem_trial_warm_up(&self->wave[i]));
    }
    size_t previous = self->wave_size - 1;
    for (bool sampled = true; sampled;) {
        sampled = false;
        for (size_t i = 0; i < self->wave_size; i++) {
            if (gem_trial_completion(&self->wave[i]) >= 1)
                continue;
            GEM_TRY(carry_on(self));
            GEM_TRY(gem_trial_sample(&self->wave[i], &self->wave[previous]));
            previous = i;
            sampled = true;
        }
    }
    for (size_t i = 0; i < self->wave_size; i++) {
        GEM_TRY(carry_on(self));
        GEM_TRY(gem_trial_meter(&self->wave[i]));
    }
    return GEM_OK;
}

/* Also after a failure, every trial that has good samples gets its rows. */
static gem_status close_wave(measurement *self, gem_status status) {
    for (size_t i = 0; i < self->wave_size; i++) {
        gem_trial *trial = &self->wave[i];
        if (trial->count && !trial->failed &&
            gem_trial_report(trial, self->finished + i, self->ceilings, &self->rows) != GEM_OK)
            status = GEM_FAILED;
        gem_trial_close(trial);
    }
    self->finished += self->wave_size;
    self->wave_size = self->wave_bytes = 0;
    return status;
}

json_t *gem_measure_input(const gem_workload *workload, uint64_t digest) {
    const gem_streams *all = &workload->data->streams;
    return json_pack("{sb sI sI so}", "generated", workload->generated != NULL, "streams",
                     (json_int_t)all->count, "events", (json_int_t)gem_streams_events(all),
                     "digest", gem_json_digest(digest));
}

/* What is done once, as soon as there is an input. */
static gem_status begin_with(measurement *self, const gem_workload *workload) {
    const gem_streams *all = &workload->data->streams;
    const size_t events = gem_streams_events(all);
    const uint64_t digest = gem_streams_digest(all);
    const gem_optional expected = self->experiment->input_digest;
    if (expected.given && digest != expected.value)
        return gem_fail(GEM_FAILED,
                        "the input's digest is %016" PRIx64
                        ", but the result was measured on %016" PRIx64 "%s",
                        digest, expected.value,
                        workload->generated ? "; if `gen` did not make that, give it as DATA" : "");
    self->input = gem_measure_input(workload, digest);
    bool with_gpu = false, with_tcp = false;
    for (size_t i = 0; i < self->schedule->count; i++) {
        with_gpu |= gem_configuration_uses_gpu(&self->schedule->configurations[i]);
        with_tcp |= self->schedule->configurations[i].feeding.link == GEM_LINK_TCP;
    }
    if (with_tcp)
        gem_thread_unbind(); /* The threads of the sender and of ZeroMQ inherit this one's cores. */
    if (!self->experiment->once)
        return gem_ceilings_measure(events * gem_record_bytes(gem_streams_record(all)), with_gpu,
                                    with_tcp ? all->count : 0, &self->ceilings);
    self->ceilings = json_object();
    return GEM_OK;
}

static gem_status move_to_workload(measurement *self, const gem_point *point) {
    gem_workload *next;
    GEM_TRY(gem_workload_get(self->experiment, point, self->workload, &next));
    const bool is_first = !self->workload, is_new = is_first || next != self->workload;
    gem_workload_release(self->workload);
    self->workload = next;
    if (is_new && next->generated)
        self->wave_bytes += gem_streams_bytes(&next->data->streams);
    if (is_new && next->warning.text[0])
        gem_json_append(&self->warnings, json_string(next->warning.text));
    return is_first ? begin_with(self, next) : GEM_OK;
}

/* Opens configurations until host memory is half full, or one does not fit beside the others. */
static gem_status fill_wave(measurement *self) {
    const size_t budget = gem_host_memory_available() / 2;
    while (self->finished + self->wave_size < self->schedule->count && self->wave_size < MAX_WAVE) {
        const gem_configuration *next =
            &self->schedule->configurations[self->finished + self->wave_size];
        GEM_TRY(carry_on(self));
        GEM_TRY(move_to_workload(self, &next->point));
        self->has_wide_records |= self->workload->data->record == GEM_WIDE;
        self->wave_bytes +=
            gem_workload_histogram_bytes(self->workload) +
            (gem_configuration_uses_gpu(next) ? gem_workload_bytes(self->workload) : 0);
        if (self->wave_size > 0 && self->wave_bytes > budget)
            break;
        gem_trial *trial = &self->wave[self->wave_size];
        const gem_status status = gem_trial_open(trial, self->experiment, next, self->workload);
        if (status != GEM_OK) {
            gem_trial_close(trial);
            return self->wave_size > 0 ? GEM_OK : status; /* it gets another try on its own */
        }
        self->wave_size++;
    }
    return GEM_OK;
}

/* A rerun sets every key that is recorded. So this leaves out a record that only followed from the
 * cards, and the defaults that an older release would not know. */
static json_t *describe_settings(const gem_config *config) {
    json_t *settings = gem_json_settings(config);
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++)
        if (key->meaning & GEM_NEEDS_FORMAT_2 &&
            !strcmp(gem_json_string_at(settings, key->name), key->fallback))
            json_object_del(settings, key->name);
    if (!config->dataset.is_record_given)
        json_object_del(settings, "dataset.record");
    return settings;
}

json_t *gem_measure_context(const gem_experiment *experiment, const gem_config *config,
                            char *const *command_line, bool incomplete) {
    char date[32];
    struct tm now;
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &now));

    json_t *context = gem_host_describe();
    gem_json_put(&context, "format",
                 json_integer(config->dataset.record == GEM_WIDE ? GEM_FORMAT_OF_WIDE : 1));
    gem_json_put(&context, "date", json_string(date));
    gem_json_put(&context, "command_line", gem_json_words(command_line));
    gem_json_put(&context, "incomplete", json_boolean(incomplete));
    gem_sweep_record(experiment, &context);
    gem_json_put(&context, "settings", describe_settings(config));
    return context;
}

static json_t *describe_context(const measurement *self, const gem_config *config,
                                char *const *command_line, bool incomplete) {
    json_t *context = gem_measure_context(self->experiment, config, command_line, incomplete);
    if (self->has_wide_records)
        gem_json_put(&context, "format", json_integer(GEM_FORMAT_OF_WIDE));
    gem_json_put(&context, "warnings", json_incref(self->warnings));
    gem_json_put(&context, "left_out", json_incref(self->schedule->left_out));
    gem_json_put(&context, "ceilings", json_incref(self->ceilings));
    gem_json_put(&context, "input", json_incref(self->input));
    return context;
}

gem_status gem_measure(const gem_experiment *experiment, const gem_schedule *schedule,
                       char *const *command_line, json_t **result) {
    gem_settings settings;
    gem_config config;
    *result = NULL;
    GEM_TRY(gem_energy_seconds(&(double){0}));
    /* The result records the first point's settings, but without the profile that an axis may give
     * it, because a rerun could not take that profile off again. */
    gem_point first = schedule->configurations[0].point;
    if (experiment->axis_count && experiment->axes[0].kind == GEM_AXIS_PROFILE)
        first.value[0] = NULL;
    GEM_TRY(gem_point_settings(experiment, &first, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    measurement self = {.experiment = experiment,
                        .schedule = schedule,
                        .warnings = json_array(),
                        .rows = json_array()};
    gem_status status = GEM_OK;
    while (status == GEM_OK && self.finished < schedule->count) {
        status = fill_wave(&self);
        status = close_wave(&self, status == GEM_OK ? sample_wave(&self) : status);
    }
    /* The reason for a failure is saved, because describing a host with no GPU sets a message of
     * its own. */
    char reason[GEM_MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "%s", gem_error_message());
    if (json_array_size(self.rows))
        *result = json_pack("{so sO}", "context",
                            describe_context(&self, &config, command_line, status != GEM_OK),
                            "benchmarks", self.rows);
    gem_workload_release(self.workload);
    json_decref(self.input);
    json_decref(self.ceilings);
    json_decref(self.warnings);
    json_decref(self.rows);
    if (status != GEM_OK)
        return gem_fail(status, "%s", reason);
    return *result ? GEM_OK : gem_fail_memory();
}
