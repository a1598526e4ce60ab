#include "gen/random.h"

/* SplitMix64 (Steele, Lea and Flood, 2014): a counter in odd steps, through a bijective mix. */
static const uint64_t step = 0x9E3779B97F4A7C15;

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
}

static uint64_t next(void *state) {
    uint64_t *counter = state;
    return mix(*counter += step);
}

static unsigned long next_word(void *state) {
    return (unsigned long)(next(state) >> 32);
}

static double next_uniform(void *state) {
    return (double)(next(state) >> 11) * 0x1p-53;
}

static const gsl_rng_type counter_type = {.name = "splitmix64",
                                          .max = UINT32_MAX,
                                          .size = sizeof(uint64_t),
                                          .get = next_word,
                                          .get_double = next_uniform};

void gem_random_start(gem_random *random, uint64_t seed, uint64_t cell) {
    const uint64_t key = mix(mix(seed + step) + cell * step);
    for (uint64_t effect = 0; effect < GEM_EFFECTS; effect++) {
        random->counter[effect] = mix(key + (effect + 1) * step);
        random->effect[effect] = (gsl_rng){&counter_type, &random->counter[effect]};
    }
}

uint64_t gem_random_bits(const gsl_rng *effect) {
    return next(effect->state);
}
