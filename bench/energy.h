/* The power that a configuration draws. A sample is too short for a meter, so this takes runs of
 * its own, back to back. */
#ifndef GEM_BENCH_ENERGY_H
#define GEM_BENCH_ENERGY_H

#include "bench/sensors.h"

typedef struct gem_energy {
    double watts[GEM_METERS]; /* 0 where there is no meter, or it did not move */
    double seconds;           /* of one of those runs */
} gem_energy;

/* How long to meter each configuration: GEMSXR_ENERGY, or half a second. 0 turns it off. */
gem_status gem_energy_seconds(double *seconds);

/* Calls `run` again and again, unless there is no meter. */
gem_status gem_energy_measure(bool with_gpu, gem_status (*run)(void *context), void *context,
                              gem_energy *energy);

/* Gives the row "power" and "energy", if anything was measured. */
void gem_energy_describe(const gem_energy *energy, size_t events, json_t **row);

#endif
