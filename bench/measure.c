/* Drift in a host's speed would favour whatever ran first, so configurations take turns, a sample
 * at a time. That needs them open together: they go in waves of as many as memory holds. */
#include "bench/measure.h"

#include <stdlib.h>
#include <time.h>

#include "bench/host.h"
#include "bench/statistics.h"
#include "bench/trial.h"
#include "core/error.h"
#include "core/histogram.h"
#include "kernels/cuda/device.h"

enum { MAX_WAVE = 128, UPLOAD_SAMPLES = 15 };

typedef struct measurement {
    const gem_experiment *experiment;
    const gem_plan *plan;
    gem_workload *workload; /* the latest */
    size_t finished;        /* configurations before this wave */
    size_t wave_size, wave_bytes;
    gem_trial wave[MAX_WAVE];
    size_t upload_bytes; /* the largest input of a GPU back end */
    json_t *input, *rows;
} measurement;

static void show_progress(const measurement *self) {
    if (!self->experiment->progress)
        return;
    double done = (double)self->finished;
    for (size_t i = 0; i < self->wave_size; i++)
        done += gem_trial_completion(&self->wave[i]);
    self->experiment->progress(done / (double)self->plan->count);
}

static gem_status sample_wave(measurement *self) {
    for (size_t i = 0; i < self->wave_size; i++)
        GEM_TRY(gem_trial_warm_up(&self->wave[i]));
    for (bool sampled = true; sampled;) {
        sampled = false;
        for (size_t i = 0; i < self->wave_size; i++) {
            if (gem_trial_completion(&self->wave[i]) >= 1)
                continue;
            GEM_TRY(gem_trial_sample(&self->wave[i]));
            show_progress(self);
            sampled = true;
        }
    }
    for (size_t i = 0; i < self->wave_size; i++)
        GEM_TRY(gem_trial_report(&self->wave[i], self->finished + i, &self->rows));
    return GEM_OK;
}

static void close_wave(measurement *self) {
    self->finished += self->wave_size;
    while (self->wave_size > 0)
        gem_trial_close(&self->wave[--self->wave_size]);
    self->wave_bytes = 0;
}

static json_t *describe_input(const gem_workload *workload) {
    const gem_streams *all = &workload->data->streams;
    return json_pack("{sb sI sI so}", "generated", workload->generated != NULL, "streams",
                     (json_int_t)all->count, "events", (json_int_t)gem_streams_events(all),
                     "digest", gem_json_digest(gem_streams_digest(all)));
}

static gem_status move_to_workload(measurement *self, const gem_point *point) {
    gem_workload *next;
    GEM_TRY(gem_workload_get(self->experiment, point, self->workload, &next));
    const bool is_new = !self->workload || next != self->workload;
    if (is_new && next->generated)
        self->wave_bytes += gem_streams_events(&next->data->streams) * GEM_RECORD_BYTES;
    if (!self->input)
        self->input = describe_input(next);
    gem_workload_release(self->workload);
    self->workload = next;
    return GEM_OK;
}

/* Opens configurations until host memory is half full, or one does not fit beside the others. */
static gem_status fill_wave(measurement *self) {
    while (self->finished + self->wave_size < self->plan->count && self->wave_size < MAX_WAVE) {
        const gem_configuration *next =
            &self->plan->configurations[self->finished + self->wave_size];
        GEM_TRY(move_to_workload(self, &next->point));
        const bool transfers = next->options.backend->uses & GEM_USES_TRANSFER;
        const size_t input_bytes = transfers ? gem_workload_bytes(self->workload) : 0;
        self->upload_bytes = GEM_MAX(self->upload_bytes, input_bytes);
        self->wave_bytes += input_bytes + gem_workload_histogram_bytes(self->workload);
        if (self->wave_size > 0 && self->wave_bytes > gem_host_memory() / 2)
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

static gem_status measure_ceilings(const measurement *self, json_t **ceilings) {
    if (!self->upload_bytes)
        return GEM_OK;
    double ns[UPLOAD_SAMPLES];
    GEM_TRY(gem_device_time_upload(self->upload_bytes, UPLOAD_SAMPLES, ns));
    gem_json_put(ceilings, "upload",
                 json_pack("{sI sf}", "bytes", (json_int_t)self->upload_bytes, "real_time",
                           gem_quartiles_of(ns, UPLOAD_SAMPLES).median));
    return GEM_OK;
}

static json_t *describe_context(const measurement *self, const gem_config *config,
                                char *const *command_line) {
    char date[32];
    struct tm now;
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &now));
    json_t *words = json_array(), *varied = json_array();
    for (; *command_line; command_line++)
        gem_json_append(&words, gem_json_text(*command_line));
    for (size_t a = 0; a < self->experiment->axis_count; a++)
        gem_json_append(&varied, json_string(self->experiment->axes[a].name));

    json_t *context = gem_host_describe();
    gem_json_put(&context, "format", json_integer(GEM_RESULT_FORMAT));
    gem_json_put(&context, "date", json_string(date));
    gem_json_put(&context, "command_line", words);
    gem_json_put(&context, "axes", varied);
    gem_json_put(&context, "left_out", json_incref(self->plan->left_out));
    gem_json_put(&context, "input", json_incref(self->input));
    gem_json_put(&context, "settings", gem_json_settings(config));
    return context;
}

static gem_status measure_all(measurement *self, char *const *command_line, json_t **result) {
    gem_settings settings;
    gem_config config;
    GEM_TRY(gem_point_settings(self->experiment, &self->plan->configurations[0].point, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    while (self->finished < self->plan->count) {
        GEM_TRY(fill_wave(self));
        GEM_TRY(sample_wave(self));
        close_wave(self);
    }
    json_t *ceilings = json_object(), *context = describe_context(self, &config, command_line);
    const gem_status status = measure_ceilings(self, &ceilings);
    gem_json_put(&context, "ceilings", ceilings);
    *result = json_pack("{so sO}", "context", context, "benchmarks", self->rows);
    return status == GEM_OK && !*result ? gem_fail_memory() : status;
}

gem_status gem_measure(const gem_experiment *experiment, const gem_plan *plan,
                       char *const *command_line, json_t **result) {
    *result = NULL;
    measurement self = {.experiment = experiment, .plan = plan, .rows = json_array()};
    const gem_status status = measure_all(&self, command_line, result);
    close_wave(&self);
    gem_workload_release(self.workload);
    json_decref(self.input);
    json_decref(self.rows);
    return status;
}
