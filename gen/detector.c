#include "gen/detector.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

enum {
    TAIL_SIGMAS = 4,  /* where the jitter ends */
    NOISE_SIGMAS = 6, /* a strip this far below the threshold draws no noise: it will not fire */
};

static const double fwhm_per_sigma = 2.3548200450309493;

static const double argon_edge = 3.21, argon_line = 2.96; /* keV */

/* Beryllium's photoabsorption, 604 cm^2/g at 1 keV and falling as the cube, at 1.848 g/cm^3. */
static const double opacity_a_micrometre = 604 * 1.848e-4;

static double gaussian(gem_random *random, gem_effect effect, double sigma) {
    return gsl_ran_gaussian_ziggurat(&random->effect[effect], sigma);
}

uint32_t gem_detector_max_delay(const gem_config *config) {
    return 2 * (uint32_t)ceil(TAIL_SIGMAS * gem_decimal_to_double(config->detector.jitter));
}

static gem_status open_strips(const gem_config *config, gem_detector *detector) {
    const double spread = gem_decimal_to_double(config->detector.gain_spread), most_sigmas = 3;
    detector->responses = calloc(detector->strips, sizeof *detector->responses);
    detector->is_dead = calloc(detector->strips, sizeof *detector->is_dead);
    if (!detector->responses || !detector->is_dead)
        return gem_fail_memory();
    gem_random random;
    gem_random_start(&random, config->detector.seed, GEM_DETECTOR_PROCESS, 0);
    double sum = 0;
    for (uint32_t strip = 0; strip < detector->strips; strip++)
        sum += detector->responses[strip] =
            (float)(1 + spread * fmax(fmin(gaussian(&random, GEM_EFFECT_GAIN, 1), most_sigmas),
                                      -most_sigmas));
    for (uint32_t strip = 0; strip < detector->strips; strip++)
        detector->responses[strip] /= (float)(sum / detector->strips);
    if (gem_parse_channels(config->detector.dead_channels, detector->strips, detector->is_dead) !=
        GEM_OK)
        return gem_fail(GEM_INVALID, "detector.dead_channels: %s", gem_error_message());
    return GEM_OK;
}

gem_status gem_detector_open(const gem_config *config, gem_detector *detector) {
    *detector = (gem_detector){
        .strips = (uint32_t)config->detector.channels.value,
        .grid = gem_grid_of(config),
        .max_delay = gem_detector_max_delay(config),
        .opacity = opacity_a_micrometre * gem_decimal_to_double(config->detector.window),
        .escape = gem_decimal_to_double(config->detector.escape),
        .resolution_at = gem_decimal_to_double(config->detector.resolution_at),
        .gain = gem_decimal_to_double(config->dataset.counts_per_kev),
        .gain_sigma = gem_decimal_to_double(config->detector.resolution) / fwhm_per_sigma,
        .noise = gem_decimal_to_double(config->detector.noise),
        .threshold = (double)config->detector.threshold,
        .adc_max = (double)config->detector.adc_max,
        .jitter = gem_decimal_to_double(config->detector.jitter),
    };
    GEM_TRY(gem_cloud_open(config->readout.layout,
                           gem_decimal_to_double(config->detector.cloud_width), &detector->cloud));
    return open_strips(config, detector);
}

void gem_detector_close(gem_detector *detector) {
    gem_cloud_close(&detector->cloud);
    free(detector->responses);
    free(detector->is_dead);
}

bool gem_detector_admits(const gem_detector *detector, gem_random *random,
                         const gem_photon *photon) {
    const double energy = photon->energy;
    return detector->opacity == 0 ||
           gem_random_chance(random, GEM_EFFECT_WINDOW,
                             (float)exp(-detector->opacity / (energy * energy * energy)));
}

static uint64_t event_time(const gem_detector *detector, gem_random *random,
                           const gem_photon *photon) {
    const double longest = detector->max_delay;
    double delay = longest / 2 + gaussian(random, GEM_EFFECT_JITTER, detector->jitter);
    delay = GEM_MAX(delay, 0);
    delay = GEM_MIN(delay, longest);
    return photon->tick + (uint32_t)(photon->within_tick + delay);
}

bool gem_detector_fire(const gem_detector *detector, gem_random *random, const gem_photon *photon,
                       uint32_t strip, double charge, gem_tagged_event *event) {
    const uint64_t time = event_time(detector, random, photon);
    *event = gem_tagged((gem_event){time, strip, (uint16_t)GEM_MIN(charge, detector->adc_max)},
                        GEM_NO_PHOTON);
    return !detector->is_dead[strip];
}

/* In ADC counts. */
static double cloud_charge(const gem_detector *detector, gem_random *random, double energy) {
    if (energy > argon_edge && gem_random_chance(random, GEM_EFFECT_ESCAPE, detector->escape))
        energy -= argon_line;
    const double scale =
        detector->resolution_at > 0 && energy > 0 ? sqrt(detector->resolution_at / energy) : 1;
    return energy * detector->gain *
           (1 + gaussian(random, GEM_EFFECT_GAIN, detector->gain_sigma * scale));
}

double gem_detector_mean_charge(const gem_detector *detector, const gem_photon *photon,
                                uint32_t strip) {
    return photon->energy * detector->gain * detector->responses[strip] *
           gem_cloud_shares(&detector->cloud,
                            photon)[strip + detector->cloud.reach - photon->strip];
}

/* `signal` is the charge that the cloud puts on the strip. */
static bool read_out(const gem_detector *detector, gem_random *random, const gem_photon *photon,
                     uint32_t strip, double signal, gem_tagged_event *event) {
    signal = signal * detector->responses[strip] + 0.5; /* the ADC rounds */
    if (signal + NOISE_SIGMAS * detector->noise < detector->threshold)
        return false;
    const double charge = signal + gaussian(random, GEM_EFFECT_NOISE, detector->noise);
    return charge >= detector->threshold &&
           gem_detector_fire(detector, random, photon, strip, charge, event);
}

size_t gem_detector_respond(const gem_detector *detector, gem_random *random,
                            const gem_photon *photon, gem_tagged_event *events) {
    const gem_grid *grid = &detector->grid;
    const gem_cloud *cloud = &detector->cloud;
    const float *shares = gem_cloud_shares(cloud, photon);
    const double charge = cloud_charge(detector, random, photon->energy);
    const gem_place own = {photon->strip % grid->columns, photon->strip / grid->columns};
    const uint32_t width = 2 * cloud->reach + 1;
    size_t count = 0;
    for (uint32_t row = 0; row <= 2 * cloud->reach_y; row++, shares += width) {
        const uint32_t y = own.y + row - cloud->reach_y; /* wraps below 0, as x does */
        if (y >= grid->rows)
            continue;
        const bool lies_left = grid->layout == GEM_HEXAGONAL && own.y % 2 > y % 2;
        const uint32_t left = own.x + lies_left - cloud->reach, first = y * grid->columns;
        const uint32_t columns = GEM_MIN(grid->columns, detector->strips - first);
        for (uint32_t i = 0; i < width; i++)
            if (left + i < columns)
                count += read_out(detector, random, photon, first + left + i, charge * shares[i],
                                  events + count);
    }
    return count;
}
