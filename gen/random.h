/* Random numbers for GSL's distributions, addressed by seed, process, cell of time and effect. No
 * stream depends on another, so threads may draw cells in any order, and a new effect leaves the
 * numbers of the old ones as they were. (GSL's own generators take only 32 bits of seed.) */
#ifndef GEM_GEN_RANDOM_H
#define GEM_GEN_RANDOM_H

#include <gsl/gsl_randist.h>
#include <stdbool.h>

#include "gemsxr.h"

/* The values select the streams: add new effects at the end. */
typedef enum gem_effect {
    GEM_EFFECT_ARRIVAL,
    GEM_EFFECT_POSITION,
    GEM_EFFECT_ENERGY,
    GEM_EFFECT_GAIN,
    GEM_EFFECT_NOISE,
    GEM_EFFECT_JITTER,
    GEM_EFFECT_LINE,
    GEM_EFFECT_THINNING,
    GEM_EFFECT_WINDOW,
    GEM_EFFECT_ESCAPE,
    GEM_EFFECT_SHARING,
    GEM_EFFECTS
} gem_effect;

/* It points into itself, so it must not be copied. */
typedef struct gem_random {
    gsl_rng effect[GEM_EFFECTS];
    uint64_t counter[GEM_EFFECTS];
} gem_random;

/* A process is an independent source of randomness. The emitters of photons are numbered from 0,
 * and the other processes from these values. */
enum { GEM_FAULT_PROCESSES = 16, GEM_DETECTOR_PROCESS = 32 };

void gem_random_start(gem_random *random, uint64_t seed, unsigned process, uint64_t cell);

/* Draws nothing where the outcome is certain. */
static inline bool gem_random_chance(gem_random *random, gem_effect effect, double chance) {
    return chance >= 1 || (chance > 0 && gsl_rng_uniform(&random->effect[effect]) < chance);
}

/* A Gaussian about 1, cut at 3 sigma. */
double gem_random_factor(gem_random *random, gem_effect effect, double sigma);

/* A uniform moment of arrival: its tick, and how far into that it is. */
uint64_t gem_random_tick(gem_random *random, uint64_t ticks, double *within_tick);

/* Prepares weights for gsl_ran_discrete. It rounds them, to hide the last bits of libm, which
 * differ from host to host. */
gem_status gem_random_tabulate(double *weights, size_t count, gsl_ran_discrete_t **chances);

#endif
