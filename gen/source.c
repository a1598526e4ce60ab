#include "gen/source.h"

#include <gsl/gsl_cdf.h>
#include <math.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"

enum { ENERGY_BINS = 4096 };

/* Rounding to a float hides the last bits of libm, which differ from host to host. */
static gem_status tabulate(double *weights, size_t count, gsl_ran_discrete_t **table) {
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)weights[i];
    *table = gsl_ran_discrete_preproc(count, weights);
    return *table ? GEM_OK : gem_fail_memory();
}

static gem_status tabulate_spectrum(const gem_config *config, gem_photon_source *source) {
    const double temperature = gem_decimal_to_double(config->source.temperature);
    const double energy_max = gem_decimal_to_double(config->source.energy_max);
    source->energy_min = gem_decimal_to_double(config->source.energy_min);
    if (source->energy_min > energy_max)
        return gem_fail(GEM_INVALID, "source.energy_min is above source.energy_max");
    source->energy_step = (energy_max - source->energy_min) / ENERGY_BINS;
    double weights[ENERGY_BINS];
    for (int i = 0; i < ENERGY_BINS; i++)
        weights[i] = exp(-i * source->energy_step / temperature);
    return tabulate(weights, ENERGY_BINS, &source->spectrum);
}

static gem_status tabulate_profile(const gem_config *config, gem_photon_source *source) {
    const size_t strips = config->detector.channels.value;
    const double row = (double)strips;
    const double centre = gem_decimal_to_double(config->source.centre) * row;
    const double sigma = gem_decimal_to_double(config->source.width) * row;
    const double background = gem_decimal_to_double(config->source.background);
    double *weights = malloc(strips * sizeof *weights);
    if (!weights)
        return gem_fail_memory();
    const double on_row =
        gsl_cdf_gaussian_P(row - centre, sigma) - gsl_cdf_gaussian_P(-centre, sigma);
    for (size_t i = 0; i < strips; i++) {
        const double edge = (double)i - centre;
        const double peak = gsl_cdf_gaussian_P(edge + 1, sigma) - gsl_cdf_gaussian_P(edge, sigma);
        weights[i] = (1 - background) * fmax(peak, 0) / on_row + background / row;
    }
    const gem_status status = tabulate(weights, strips, &source->profile);
    free(weights);
    return status;
}

gem_status gem_photon_source_open(const gem_config *config, gem_photon_source *source) {
    source->photons_per_tick = gem_decimal_to_double(config->source.photon_rate) /
                               gem_decimal_to_double(config->dataset.clock_hz);
    GEM_TRY(tabulate_spectrum(config, source));
    return tabulate_profile(config, source);
}

void gem_photon_source_close(gem_photon_source *source) {
    if (source->spectrum)
        gsl_ran_discrete_free(source->spectrum);
    if (source->profile)
        gsl_ran_discrete_free(source->profile);
}

size_t gem_photon_count(const gem_photon_source *source, gem_random *random, uint64_t ticks) {
    return gsl_ran_poisson(&random->effect[GEM_EFFECT_ARRIVAL],
                           source->photons_per_tick * (double)ticks);
}

gem_photon gem_photon_draw(const gem_photon_source *source, gem_random *random, uint64_t start,
                           uint64_t ticks) {
    const gsl_rng *position = &random->effect[GEM_EFFECT_POSITION];
    const gsl_rng *energy = &random->effect[GEM_EFFECT_ENERGY];
    const gem_u128 time = (gem_u128)gem_random_bits(&random->effect[GEM_EFFECT_ARRIVAL]) * ticks;
    gem_photon photon = {.tick = start + (uint64_t)(time >> 64),
                         .within_tick = (double)((uint64_t)time >> 32) * 0x1p-32};
    photon.strip = (uint32_t)gsl_ran_discrete(position, source->profile);
    photon.within_strip = gsl_rng_uniform(position);
    const double bin = (double)gsl_ran_discrete(energy, source->spectrum);
    photon.energy = source->energy_min + (bin + gsl_rng_uniform(energy)) * source->energy_step;
    return photon;
}
