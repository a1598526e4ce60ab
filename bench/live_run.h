/* One sample of a live benchmark: the whole workload, batch by batch, through the push API. */
#ifndef GEM_BENCH_LIVE_RUN_H
#define GEM_BENCH_LIVE_RUN_H

#include <xxhash.h>

#include "bench/workload.h"

/* The caller sets the first two fields, and zeroes the rest. */
typedef struct gem_live_run {
    double *latency_ns; /* has room for a value for each slice */
    XXH3_state_t *hash; /* if not NULL, hashes the slices, which is too slow for a timed sample */

    unsigned threads; /* of the analysis, which a server may have chosen */
    uint64_t slices;
    gem_counters counters;
    uint64_t real_ns, cpu_ns;
    uint64_t lag_ns;    /* the most that a paced batch left after it was due */
    uint64_t incidents; /* that the server counted */
} gem_live_run;

gem_status gem_live_run_once(const gem_workload *workload, const gem_configuration *configuration,
                             gem_live_run *run);

#endif
