/* Random numbers for GSL's distributions, addressed by seed, cell of time and effect. No stream
 * depends on another, so threads may draw cells in any order, and a new effect leaves the numbers
 * of the old ones as they were. (GSL's own generators take only 32 bits of seed.) */
#ifndef GEM_GEN_RANDOM_H
#define GEM_GEN_RANDOM_H

#include <gsl/gsl_rng.h>
#include <stdint.h>

/* The values select the streams: add new effects at the end. */
typedef enum gem_effect {
    GEM_EFFECT_ARRIVAL,
    GEM_EFFECT_POSITION,
    GEM_EFFECT_ENERGY,
    GEM_EFFECT_GAIN,
    GEM_EFFECT_NOISE,
    GEM_EFFECT_JITTER,
    GEM_EFFECTS
} gem_effect;

/* Points into itself, so it is not to be copied. */
typedef struct gem_random {
    gsl_rng effect[GEM_EFFECTS];
    uint64_t counter[GEM_EFFECTS];
} gem_random;

void gem_random_start(gem_random *random, uint64_t seed, uint64_t cell);

/* 64 random bits. */
uint64_t gem_random_bits(const gsl_rng *effect);

#endif
