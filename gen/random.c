#include "gen/random.h"

#include <math.h>

#include "base/error.h"
#include "base/util.h"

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

void gem_random_start(gem_random *random, uint64_t seed, unsigned process, uint64_t cell) {
    enum { EFFECTS_A_PROCESS = 256 };
    const uint64_t key = mix(mix(seed + step) + cell * step);
    for (uint64_t effect = 0; effect < GEM_EFFECTS; effect++) {
        random->counter[effect] =
            mix(key + ((uint64_t)process * EFFECTS_A_PROCESS + effect + 1) * step);
        random->effect[effect] = (gsl_rng){&counter_type, &random->counter[effect]};
    }
}

double gem_random_factor(gem_random *random, gem_effect effect, double sigma) {
    const double most_sigmas = 3, drawn = gsl_ran_gaussian_ziggurat(&random->effect[effect], 1);
    return 1 + sigma * fmax(fmin(drawn, most_sigmas), -most_sigmas);
}

uint64_t gem_random_tick(gem_random *random, uint64_t ticks, double *within_tick) {
    const gem_u128 time = (gem_u128)next(&random->counter[GEM_EFFECT_ARRIVAL]) * ticks;
    *within_tick = (double)((uint64_t)time >> 32) * 0x1p-32;
    return (uint64_t)(time >> 64);
}

gem_status gem_random_tabulate(double *weights, size_t count, gsl_ran_discrete_t **chances) {
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)weights[i];
    *chances = gsl_ran_discrete_preproc(count, weights);
    return *chances ? GEM_OK : gem_fail_memory();
}
