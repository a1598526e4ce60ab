/* What the hardware tells of its energy, clocks and throttling: the GPU through NVML, which is
 * opened at run time, and the processors through Linux's /sys, or GEMSXR_SYSFS in its place. */
#ifndef GEM_BENCH_SENSORS_H
#define GEM_BENCH_SENSORS_H

#include "io/json.h"

typedef enum gem_meter { GEM_METER_GPU, GEM_METER_HOST, GEM_METERS } gem_meter;
extern const char *const gem_meter_names[GEM_METERS];

/* The joules used since some earlier time; false if the meter cannot be read. The GPU's moves about
 * ten times a second, and takes milliseconds to read. The host's must be read every few minutes.
 * Call it on one thread at a time, and first on the one that uses the GPU. */
bool gem_meter_read(gem_meter meter, double *joules);

typedef struct gem_clocks {
    unsigned gpu_mhz, gpu_memory_mhz, cpu_mhz; /* 0 where they cannot be read */
    unsigned throttled;                        /* a bit for each reason */
} gem_clocks;

/* The processor counts as throttled if it has been since the last call. */
gem_clocks gem_clocks_read(bool with_gpu);

/* Gives the row "clocks" and "throttled", each only if there is something to put in it. */
void gem_clocks_describe(gem_clocks clocks, json_t **row);

#endif
