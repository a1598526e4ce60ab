/* The host's own jitter: how late a batch with no work in it is done. A latency that is no higher
 * tells about the host, and not about the analysis. */
#ifndef GEM_BENCH_JITTER_H
#define GEM_BENCH_JITTER_H

#include <stdbool.h>

#include "gemsxr.h"

/* How many round trips to make beside a sample of this length. */
size_t gem_jitter_trips(uint64_t sample_ns);

/* Times each round trip from when it is due until all the threads have answered, and then the GPU
 * if it is used. */
gem_status gem_jitter_measure(unsigned threads, bool uses_gpu, size_t trips, double *ns);

#endif
