/* A trial: one configuration, open and warm, with the samples taken of it so far. */
#ifndef GEM_BENCH_TRIAL_H
#define GEM_BENCH_TRIAL_H

#include "bench/energy.h"
#include "bench/statistics.h"
#include "bench/workload.h"

typedef struct gem_sample {
    uint64_t real_ns, cpu_ns;
    uint64_t phase_ns[GEM_ALL_PHASES];
    json_t *timeline;  /* if its phases overlap */
    gem_clocks clocks; /* right after it */
    /* Of a live one: */
    unsigned threads;
    gem_latency latency, jitter;
    uint64_t lag_ns, incidents;
} gem_sample;

typedef struct gem_trial {
    const gem_experiment *experiment;
    const gem_configuration *configuration;
    gem_workload *workload;
    gem_driver *driver; /* unless it is live */
    gem_phase_times phases;
    json_t *axes; /* those that were varied, and the options as the back end settled them */
    char name[512];
    size_t count;
    gem_sample *samples;
    double *sorted_ns;
    double *latency_ns; /* of each slice of each live sample */
    double *trip_ns;    /* of each empty round trip beside those (bench/jitter.h) */
    size_t trips;
    uint64_t spent_ns, latest_ns;
    gem_energy energy;
    bool failed;
} gem_trial;

/* Takes a share of the workload. The trial stays where it is until it is closed, which it is even
 * after a failure. */
gem_status gem_trial_open(gem_trial *trial, const gem_experiment *experiment,
                          const gem_configuration *configuration, gem_workload *workload);

/* One run that is checked, and keeps first-time costs out of the samples. */
gem_status gem_trial_warm_up(gem_trial *trial);

/* Takes one sample, and holds its counters against those of `seq`. `previous` ran last. */
gem_status gem_trial_sample(gem_trial *trial, const gem_trial *previous);

/* From 0 to 1, which means that no more samples are needed. */
double gem_trial_completion(const gem_trial *trial);

/* Measures its power, in runs that are no samples. */
gem_status gem_trial_meter(gem_trial *trial);

/* Holds the histogram of the last sample against that of `seq`, and adds a row for each sample. */
gem_status gem_trial_report(gem_trial *trial, size_t family, const json_t *ceilings, json_t **rows);

void gem_trial_close(gem_trial *trial);

/* ---- The pieces of those, for a trial that has no driver and fills in its own samples. ---- */

gem_status gem_trial_start(gem_trial *trial, const gem_experiment *experiment,
                           const gem_configuration *configuration, gem_workload *workload);

/* Sets the name and the axes, to which more may be added. */
gem_status gem_trial_describe(gem_trial *trial, const gem_options *settled);
void gem_trial_add_axis(gem_trial *trial, const char *name, gem_axis_kind kind, const char *value);

gem_status gem_trial_check_counters(const gem_trial *trial, const uint64_t counters[GEM_COUNTERS]);
json_t *gem_trial_row(const gem_trial *trial, size_t family, size_t index);

#endif
