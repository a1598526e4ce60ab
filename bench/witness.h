/* When a back end disagrees with `seq`, this finds a witness: a few events on which it does too. */
#ifndef GEM_BENCH_WITNESS_H
#define GEM_BENCH_WITNESS_H

#include "bench/workload.h"

/* The driver's last run gave these counters, and was wrong. Fails, and adds to the message the
 * first bin that differs and the events behind it. Unless the experiment has no `witness_folder`,
 * those are also written there as a data set. */
gem_status gem_witness_explain(const gem_experiment *experiment, const gem_workload *workload,
                               gem_driver *driver, const uint64_t counters[GEM_COUNTERS]);

#endif
