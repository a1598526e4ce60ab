#include "gen/detector.h"

#include <gsl/gsl_cdf.h>
#include <math.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"

enum {
    PLACES = 256,     /* within a strip, at which the cloud is tabulated */
    CUT_SIGMAS = 4,   /* where the cloud and the jitter end */
    NOISE_SIGMAS = 6, /* a strip this far below the threshold draws no noise: it will not fire */
};

static const double fwhm_per_sigma = 2.3548200450309493;

gem_status gem_detector_open(const gem_config *config, gem_detector *detector) {
    const double cloud = gem_decimal_to_double(config->detector.cloud_width);
    const double jitter = gem_decimal_to_double(config->detector.jitter);
    *detector = (gem_detector){
        .strips = (uint32_t)config->detector.channels.value,
        .reach = (uint32_t)ceil(CUT_SIGMAS * cloud),
        .max_delay = 2 * (uint32_t)ceil(CUT_SIGMAS * jitter),
        .gain = gem_decimal_to_double(config->dataset.counts_per_kev),
        .gain_sigma = gem_decimal_to_double(config->detector.resolution) / fwhm_per_sigma,
        .noise = gem_decimal_to_double(config->detector.noise),
        .threshold = (double)config->detector.threshold,
        .adc_max = (double)config->detector.adc_max,
        .jitter = jitter,
    };
    const size_t width = gem_detector_max_events(detector);
    detector->shares = malloc(PLACES * width * sizeof *detector->shares);
    if (!detector->shares)
        return gem_fail_memory();
    for (size_t place = 0; place < PLACES; place++)
        for (size_t i = 0; i < width; i++) {
            const double edge = (double)i - detector->reach - ((double)place + 0.5) / PLACES;
            /* Rounded, to hide the last bits of libm, which differ from host to host. */
            const double share =
                gsl_cdf_gaussian_P(edge + 1, cloud) - gsl_cdf_gaussian_P(edge, cloud);
            detector->shares[place * width + i] = (float)(rint(share * 0x1p20) * 0x1p-20);
        }
    return GEM_OK;
}

void gem_detector_close(gem_detector *detector) {
    free(detector->shares);
}

static double gaussian(gem_random *random, gem_effect effect, double sigma) {
    return gsl_ran_gaussian_ziggurat(&random->effect[effect], sigma);
}

static uint64_t event_time(const gem_detector *detector, gem_random *random,
                           const gem_photon *photon) {
    const double longest = detector->max_delay;
    double delay = longest / 2 + gaussian(random, GEM_EFFECT_JITTER, detector->jitter);
    delay = GEM_MAX(delay, 0);
    delay = GEM_MIN(delay, longest);
    return photon->tick + (uint32_t)(photon->within_tick + delay);
}

size_t gem_detector_respond(const gem_detector *detector, gem_random *random,
                            const gem_photon *photon, gem_event *events) {
    const size_t width = gem_detector_max_events(detector);
    const float *shares = detector->shares + (size_t)(photon->within_strip * PLACES) * width;
    const double cloud = photon->energy * detector->gain *
                         (1 + gaussian(random, GEM_EFFECT_GAIN, detector->gain_sigma));
    size_t count = 0;
    for (uint32_t i = 0; i < width; i++) {
        const uint32_t strip = photon->strip + i - detector->reach; /* wraps below strip 0 */
        const double signal = cloud * shares[i] + 0.5;              /* so that the ADC rounds */
        if (strip >= detector->strips ||
            signal + NOISE_SIGMAS * detector->noise < detector->threshold)
            continue;
        const double charge = signal + gaussian(random, GEM_EFFECT_NOISE, detector->noise);
        if (charge >= detector->threshold)
            events[count++] = (gem_event){event_time(detector, random, photon), strip,
                                          (uint32_t)GEM_MIN(charge, detector->adc_max)};
    }
    return count;
}
