/* Nsight Compute's counters, as `ncu --csv --print-units base` prints them. */
#ifndef GEM_BENCH_NCU_H
#define GEM_BENCH_NCU_H

#include "gemsxr.h"

/* A percentage is of what the card could have done during the launch. Instructions are warps'. */
typedef enum gem_ncu_metric {
    GEM_NCU_NS,
    GEM_NCU_BYTES,
    GEM_NCU_BYTES_PERCENT,
    GEM_NCU_INSTRUCTIONS,
    GEM_NCU_INSTRUCTIONS_PERCENT,
    GEM_NCU_OCCUPANCY_PERCENT,
    GEM_NCU_ACTIVE_LANES,
    GEM_NCU_METRICS
} gem_ncu_metric;

typedef struct gem_ncu_launch {
    uint64_t id;
    char kernel[128];
    unsigned long block;            /* its threads along x */
    double metric[GEM_NCU_METRICS]; /* NAN for those that the file lacks */
} gem_ncu_launch;

typedef struct gem_ncu_capture {
    size_t count, capacity;
    gem_ncu_launch *launches;
} gem_ncu_capture;

/* Fails unless there is a launch, and each has all metrics up to `last_needed`. Release the capture
 * even after a failure. */
gem_status gem_ncu_read(const char *path, gem_ncu_metric last_needed, gem_ncu_capture *capture);
void gem_ncu_release(gem_ncu_capture *capture);

#endif
