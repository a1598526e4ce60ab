/* A workload: an input, a rule, and the answer that `seq` gives. Configurations share workloads,
 * and workloads share generated data, for as long as one of them is in use. */
#ifndef GEM_BENCH_WORKLOAD_H
#define GEM_BENCH_WORKLOAD_H

#include "bench/experiment.h"
#include "core/histogram.h"

typedef struct gem_answer {
    uint64_t counters[GEM_COUNTERS];
    uint64_t digest;
} gem_answer;

typedef struct gem_workload {
    size_t users;
    struct gem_workload *lender; /* the workload that generated the data, if another did */
    gem_data *generated;
    gem_point point;
    gem_settings settings;
    const gem_data *data;
    gem_input input;
    gem_streams streams; /* the fraction of the calibrated data that is used */
    uint64_t input_digest;
    double clock_hz;
    gem_rule rule;
    gem_answer expected;
    gem_warning warning;
} gem_workload;

/* Gives the caller a share of the point's workload. `previous` may be NULL; as much of it is used
 * again as the point allows. */
gem_status gem_workload_get(const gem_experiment *experiment, const gem_point *point,
                            gem_workload *previous, gem_workload **workload);

void gem_workload_release(gem_workload *workload);

size_t gem_workload_bytes(const gem_workload *workload);
size_t gem_workload_histogram_bytes(const gem_workload *workload);

/* The digest of the histogram that the driver's last run left. */
gem_status gem_workload_digest(const gem_workload *workload, gem_driver *driver, uint64_t *digest);

#endif
