#include "gen/random.h"

#include <math.h>
#include <pthread.h>

#include "base/error.h"

static unsigned long next_word(void *counter) {
    return gem_splitmix_next(counter) >> 32;
}

static double next_uniform(void *counter) {
    return gem_splitmix_uniform(counter);
}

static const gsl_rng_type counter_type = {.name = "splitmix64",
                                          .max = UINT32_MAX,
                                          .size = sizeof(uint64_t),
                                          .get = next_word,
                                          .get_double = next_uniform};

gem_gaussian_layer gem_gaussian_layers[GEM_GAUSSIAN_LAYERS];

/* A generator that starts with a chosen word. Its counter moves only if more is drawn. */
typedef struct probe {
    uint64_t counter;
    uint32_t word;
    bool has_started;
} probe;

static unsigned long next_probe_word(void *state) {
    probe *self = state;
    const bool is_first = !self->has_started;
    self->has_started = true;
    return is_first ? self->word : next_word(&self->counter);
}

static bool is_one_word_enough(uint32_t layer, uint32_t steps, double *gaussian) {
    gsl_rng_type type = counter_type;
    type.get = next_probe_word;
    probe state = {.word = steps * GEM_GAUSSIAN_LAYERS + layer};
    *gaussian = gsl_ran_gaussian_ziggurat(&(gsl_rng){&type, &state}, 1);
    return state.counter == 0;
}

/* GSL keeps its layers private, so they are measured from its answers. */
static void measure_layers(void) {
    for (uint32_t layer = 0; layer < GEM_GAUSSIAN_LAYERS; layer++) {
        gem_gaussian_layer *self = &gem_gaussian_layers[layer];
        double unused;
        for (uint32_t more = UINT32_MAX / GEM_GAUSSIAN_LAYERS / 2 + 1; more; more /= 2)
            if (is_one_word_enough(layer, self->sure_steps + more - 1, &unused))
                self->sure_steps += more;
        is_one_word_enough(layer, 1, &self->step);
    }
}

void gem_random_start(gem_random *random, uint64_t seed, unsigned process, uint64_t cell) {
    enum { EFFECTS_A_PROCESS = 256 };
    static pthread_once_t measured = PTHREAD_ONCE_INIT;
    pthread_once(&measured, measure_layers);
    const uint64_t step = GEM_SPLITMIX_STEP;
    const uint64_t key = gem_splitmix(gem_splitmix(seed + step) + cell * step);
    for (uint64_t effect = 0; effect < GEM_EFFECTS; effect++) {
        random->counter[effect] =
            gem_splitmix(key + ((uint64_t)process * EFFECTS_A_PROCESS + effect + 1) * step);
        random->effect[effect] = (gsl_rng){&counter_type, &random->counter[effect]};
    }
}

double gem_random_factor(gem_random *random, gem_effect effect, double sigma) {
    const double most_sigmas = 3, drawn = gem_random_gaussian(random, effect);
    return 1 + sigma * fmax(fmin(drawn, most_sigmas), -most_sigmas);
}

gem_status gem_random_tabulate(double *weights, size_t count, gsl_ran_discrete_t **chances) {
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)weights[i];
    *chances = gsl_ran_discrete_preproc(count, weights);
    return *chances ? GEM_OK : gem_fail_memory();
}
