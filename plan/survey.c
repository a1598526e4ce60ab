#include "plan/survey.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "bench/measure.h"

/* The photons and the events bound the time, and the histogram the memory. */
enum { MOST_PHOTONS = 3000000, MOST_EVENTS = 6000000, HISTOGRAM_BYTES = 128 << 20, SAMPLES = 5 };

static gem_status set_rounded_up(gem_settings *settings, const char *key, double value) {
    return gem_settings_set_whole(settings, key, (uint64_t)fmin(ceil(value), 0x1p63));
}

static gem_status design(const gem_demand *demand, gem_experiment *experiment) {
    gem_settings *settings = &experiment->settings;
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
    GEM_TRY(gem_settings_set(settings, "histogram.time_bins", "auto"));
    GEM_TRY(gem_experiment_add_backends(experiment, "cpu, cuda"));
    GEM_TRY(gem_experiment_add_axis(experiment, "fraction", "0.004, 0.06, 1"));
    GEM_TRY(gem_experiment_add_axis(experiment, "threads", "1, cores"));
    return gem_experiment_add_axis(experiment, "transfer", "pinned, resident");
}

gem_status gem_survey(const gem_settings *settings, const gem_demand *demand,
                      gem_progress *progress, gem_timings *timings) {
    gem_experiment *experiment = calloc(1, sizeof *experiment);
    if (!experiment)
        return gem_fail_memory();
    experiment->settings = *settings;
    experiment->samples = SAMPLES;
    experiment->progress = progress;
    gem_schedule schedule = {0};
    json_t *result = NULL;
    gem_status status = design(demand, experiment);
    if (status == GEM_OK)
        status = gem_schedule_make(experiment, &schedule);
    if (status == GEM_OK)
        status = gem_measure(experiment, &schedule, (char *const[]){NULL}, &result);
    if (status == GEM_OK)
        status = gem_timings_add(timings, result, "the measurement");
    json_decref(result);
    gem_schedule_release(&schedule);
    free(experiment);
    return status;
}
