/* Random numbers for GSL's distributions, addressed by seed, process, cell of time and effect. No
 * stream depends on another, so threads may draw cells in any order, and a new effect leaves the
 * numbers of the old ones as they were. (GSL's own generators take only 32 bits of seed.) */
#ifndef GEM_GEN_RANDOM_H
#define GEM_GEN_RANDOM_H

#include <gsl/gsl_randist.h>
#include <stdbool.h>

#include "base/util.h"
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

/* SplitMix64 (Steele, Lea and Flood, 2014): a counter in odd steps, through a bijective mix. */
#define GEM_SPLITMIX_STEP UINT64_C(0x9E3779B97F4A7C15)

static inline uint64_t gem_splitmix(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
}

static inline uint64_t gem_splitmix_next(uint64_t *counter) {
    return gem_splitmix(*counter += GEM_SPLITMIX_STEP);
}

static inline double gem_splitmix_uniform(uint64_t *counter) {
    return (double)(gem_splitmix_next(counter) >> 11) * 0x1p-53;
}

/* The next three give the very numbers of gsl_rng_uniform, gsl_ran_discrete and
 * gsl_ran_gaussian_ziggurat. Calls to those, for every number, would be the generator's largest
 * cost. */
static inline double gem_random_uniform(gem_random *random, gem_effect effect) {
    return gem_splitmix_uniform(&random->counter[effect]);
}

/* Walker's alias method. It picks by arithmetic, since a branch here could not be predicted. */
static inline uint32_t gem_random_pick(gem_random *random, gem_effect effect,
                                       const gsl_ran_discrete_t *chances) {
    const double drawn = gem_random_uniform(random, effect);
    const uint32_t own = (uint32_t)(drawn * (uint32_t)chances->K),
                   alias = (uint32_t)chances->A[own];
    return alias + (own - alias) * (drawn < chances->F[own]);
}

/* In the ziggurat method, a random word selects a layer under the bell curve, and a number of steps
 * along it. Nearly always the point is sure to lie under the curve, and is the result. */
typedef struct gem_gaussian_layer {
    double step;
    uint32_t sure_steps;
} gem_gaussian_layer;

enum { GEM_GAUSSIAN_LAYERS = 256 };
extern gem_gaussian_layer gem_gaussian_layers[GEM_GAUSSIAN_LAYERS];

/* About 0, with a sigma of 1. */
static inline double gem_random_gaussian(gem_random *random, gem_effect effect) {
    uint64_t counter = random->counter[effect];
    const uint32_t word = (uint32_t)(gem_splitmix_next(&counter) >> 32);
    const uint32_t steps = word / GEM_GAUSSIAN_LAYERS;
    const gem_gaussian_layer *layer = &gem_gaussian_layers[word % GEM_GAUSSIAN_LAYERS];
    if (__builtin_expect(steps >= layer->sure_steps, false))
        return gsl_ran_gaussian_ziggurat(&random->effect[effect], 1);
    random->counter[effect] = counter;
    return steps * layer->step;
}

/* Draws nothing where the outcome is certain. */
static inline bool gem_random_chance(gem_random *random, gem_effect effect, double chance) {
    return chance >= 1 || (chance > 0 && gem_random_uniform(random, effect) < chance);
}

/* A Gaussian about 1, cut at 3 sigma. */
double gem_random_factor(gem_random *random, gem_effect effect, double sigma);

/* A uniform moment of arrival: its tick, and how far into that it is. */
static inline uint64_t gem_random_tick(gem_random *random, uint64_t ticks, double *within_tick) {
    const gem_u128 time = (gem_u128)gem_splitmix_next(&random->counter[GEM_EFFECT_ARRIVAL]) * ticks;
    *within_tick = (double)((uint64_t)time >> 32) * 0x1p-32;
    return (uint64_t)(time >> 64);
}

/* Prepares weights for gem_random_pick. It rounds them, to hide the last bits of libm, which
 * differ from host to host. */
gem_status gem_random_tabulate(double *weights, size_t count, gsl_ran_discrete_t **chances);

#endif
