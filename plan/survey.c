#include "plan/survey.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "bench/measure.h"
#include "gen/in_memory.h"

/* The photons and the events bound the time, and the histogram the memory. */
enum {
    MOST_PHOTONS = 3000000,
    MOST_EVENTS = 6000000,
    HISTOGRAM_BYTES = 128 << 20,
    SAMPLES = 5,
    SERVED_SAMPLES = 3
};

static gem_status set_rounded_up(gem_settings *settings, const char *key, double value) {
    return gem_settings_set_whole(settings, key, (uint64_t)fmin(ceil(value), 0x1p63));
}

static gem_status choose_workload(const gem_demand *demand, gem_settings *settings) {
    gem_config config;
    GEM_TRY(gem_stage_freeze(&demand->peak_stage, settings));
    GEM_TRY(gem_settings_resolve(settings, &config));
    const double seconds =
        fmin(MOST_EVENTS / demand->peak.events, MOST_PHOTONS / gem_stage_rate(&demand->peak_stage));
    const double width =
        fmax(demand->slice_seconds, seconds * demand->slice_bytes / HISTOGRAM_BYTES);
    GEM_TRY(set_rounded_up(settings, "source.events", seconds * demand->peak.events));
    GEM_TRY(set_rounded_up(settings, "histogram.time_width",
                           width * gem_decimal_to_double(config.dataset.clock_hz)));
    GEM_TRY(gem_settings_set(settings, "histogram.time_start", "0"));
    return gem_settings_set(settings, "histogram.time_bins", "auto");
}

static gem_status measure(gem_experiment *experiment, const char *const axes[][2],
                          gem_timings *timings) {
    experiment->axis_count = 0;
    for (; **axes; axes++)
        GEM_TRY(gem_experiment_add_axis(experiment, (*axes)[0], (*axes)[1]));
    gem_schedule schedule;
    json_t *result = NULL;
    gem_status status = gem_schedule_make(experiment, &schedule);
    if (status == GEM_OK)
        status = gem_measure(experiment, &schedule, (char *const[]){NULL}, &result);
    if (status == GEM_OK)
        status = gem_timings_add(timings, result, "the measurement");
    json_decref(result);
    gem_schedule_release(&schedule);
    return status;
}

static gem_status survey(const gem_capacity *plan, gem_experiment *experiment, gem_data **data,
                         gem_timings *timings) {
    /* Each output is added in turn, so that the fit can tell their costs apart. */
    static const char *const outputs[] = {"none", "none, publish", "none, record",
                                          "none, publish, both"};
    static const char *const offline[][2] = {{"fraction", "0.004, 0.06, 1"},
                                             {"threads", "1, cores"},
                                             {"transfer", "pinned, resident"},
                                             {NULL}};
    const char *const served[][2] = {
        {"link", "tcp"}, {"outputs", outputs[gem_assumed_outputs(&plan->assumptions)]}, {NULL}};
    GEM_TRY(choose_workload(&plan->demand, &experiment->settings));
    GEM_TRY(gem_generate_data(&experiment->settings, gem_options_default().threads, data));
    GEM_TRY(gem_experiment_add_backends(experiment, "cpu, cuda"));
    experiment->data = *data;
    experiment->samples = SAMPLES;
    GEM_TRY(measure(experiment, offline, timings));
    experiment->samples = SERVED_SAMPLES;
    return measure(experiment, served, timings);
}

gem_status gem_survey(const gem_settings *settings, const gem_capacity *plan,
                      gem_progress *progress, gem_timings *timings) {
    gem_experiment *experiment = calloc(1, sizeof *experiment);
    if (!experiment)
        return gem_fail_memory();
    experiment->settings = *settings;
    experiment->progress = progress;
    gem_data *data = NULL;
    const gem_status status = survey(plan, experiment, &data, timings);
    gem_data_free(data);
    free(experiment);
    return status;
}
