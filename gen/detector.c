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

GEM_INLINE double gaussian(gem_random *random, gem_effect effect, double sigma) {
    return sigma * gem_random_gaussian(random, effect);
}

static uint32_t max_jitter(const gem_config *config) {
    return 2 * (uint32_t)ceil(TAIL_SIGMAS * gem_decimal_to_double(config->detector.jitter));
}

uint32_t gem_detector_max_delay(const gem_config *config) {
    uint32_t delays[GEM_MOST_PLANES];
    return max_jitter(config) + gem_planes_delays(config, delays);
}

static gem_status open_strips(const gem_config *config, gem_detector *detector) {
    const double spread = gem_decimal_to_double(config->detector.gain_spread);
    detector->responses = calloc(detector->strips, sizeof *detector->responses);
    detector->is_dead = calloc(detector->strips, sizeof *detector->is_dead);
    if (!detector->responses || !detector->is_dead)
        return gem_fail_memory();
    gem_random random;
    gem_random_start(&random, config->detector.seed, GEM_DETECTOR_PROCESS, 0);
    double sum = 0;
    for (uint32_t strip = 0; strip < detector->strips; strip++)
        sum += detector->responses[strip] =
            (float)gem_random_factor(&random, GEM_EFFECT_GAIN, spread);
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
        .max_jitter = max_jitter(config),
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
    if (gem_layout_planes(config->readout.layout))
        GEM_TRY(gem_planes_open(config, &detector->planes));
    else
        GEM_TRY(gem_cloud_open(config->readout.layout,
                               gem_decimal_to_double(config->detector.cloud_width),
                               &detector->cloud));
    return open_strips(config, detector);
}

void gem_detector_close(gem_detector *detector) {
    gem_cloud_close(&detector->cloud);
    gem_planes_close(&detector->planes);
    free(detector->responses);
    free(detector->is_dead);
}

size_t gem_detector_admit(const gem_detector *detector, gem_random *random, gem_photon *photons,
                          size_t count) {
    if (detector->opacity == 0)
        return count;
    size_t admitted = 0;
    for (size_t i = 0; i < count; i++) {
        const double energy = photons[i].energy;
        if (gem_random_chance(random, GEM_EFFECT_WINDOW,
                              (float)exp(-detector->opacity / (energy * energy * energy))))
            photons[admitted++] = photons[i];
    }
    return admitted;
}

GEM_INLINE uint64_t event_time(const gem_detector *detector, gem_random *random,
                               const gem_photon *photon) {
    const double longest = detector->max_jitter;
    double delay = longest / 2 + gaussian(random, GEM_EFFECT_JITTER, detector->jitter);
    delay = GEM_MAX(delay, 0);
    delay = GEM_MIN(delay, longest);
    return photon->tick + (uint32_t)(photon->within_tick + delay);
}

GEM_INLINE bool fire(const gem_detector *detector, gem_random *random, const gem_photon *photon,
                     uint32_t strip, double charge, uint32_t tag, gem_tagged_event *event) {
    const gem_planes *planes = &detector->planes;
    const uint64_t time = event_time(detector, random, photon) +
                          (planes->count ? planes->delays[strip / planes->strips] : 0);
    *event =
        gem_tagged((gem_event){time, strip, (uint16_t)GEM_MIN(charge, detector->adc_max)}, tag);
    return !detector->is_dead[strip];
}

bool gem_detector_fire(const gem_detector *detector, gem_random *random, const gem_photon *photon,
                       uint32_t strip, double charge, gem_tagged_event *event) {
    return fire(detector, random, photon, strip, charge, GEM_NO_PHOTON, event);
}

/* In ADC counts. */
static double cloud_charge(const gem_detector *detector, gem_random *random, double energy) {
    if (detector->escape > 0 && energy > argon_edge &&
        gem_random_chance(random, GEM_EFFECT_ESCAPE, detector->escape))
        energy -= argon_line;
    const double scale =
        detector->resolution_at > 0 && energy > 0 ? sqrt(detector->resolution_at / energy) : 1;
    return energy * detector->gain *
           (1 + gaussian(random, GEM_EFFECT_GAIN, detector->gain_sigma * scale));
}

/* Gets `count` neighbouring strips, and the share of the charge that falls on each. */
typedef void run_handler(void *context, uint32_t first, uint32_t count, double charge,
                         const float *shares);

/* Hands over the part of a cloud's row that lies on a line of `strips`, which begins at `first`. */
GEM_INLINE void spread_on_line(uint32_t first, uint32_t strips, int64_t left, uint32_t width,
                               double charge, const float *shares, run_handler *handle,
                               void *context) {
    const int64_t from = GEM_MAX(left, 0), to = GEM_MIN(left + width, (int64_t)strips);
    if (from < to)
        handle(context, first + (uint32_t)from, (uint32_t)(to - from), charge,
               shares + (from - left));
}

/* These are inlined, and the handler with them. */
GEM_INLINE void spread_on_cells(const gem_detector *detector, const gem_photon *photon,
                                double charge, run_handler *handle, void *context) {
    const gem_grid *grid = &detector->grid;
    const gem_cloud *cloud = &detector->cloud;
    const float *shares = gem_cloud_shares(cloud, photon);
    const gem_place own = {photon->strip % grid->columns, photon->strip / grid->columns};
    const uint32_t width = 2 * cloud->reach + 1;
    for (uint32_t row = 0; row <= 2 * cloud->reach_y; row++, shares += width) {
        const uint32_t y = own.y + row - cloud->reach_y; /* wraps below 0 */
        if (y >= grid->rows)
            continue;
        const bool lies_left = grid->layout == GEM_HEXAGONAL && own.y % 2 > y % 2;
        const uint32_t first = y * grid->columns;
        spread_on_line(first, GEM_MIN(grid->columns, detector->strips - first),
                       (int64_t)own.x + lies_left - cloud->reach, width, charge, shares, handle,
                       context);
    }
}

GEM_INLINE void spread_on_plane(const gem_detector *detector, const gem_photon *photon,
                                uint32_t plane, double charge, run_handler *handle, void *context) {
    const gem_planes *planes = &detector->planes;
    const gem_cloud *cloud = &planes->clouds[plane];
    const double place =
        gem_planes_project(planes, plane, gem_photon_spot(&detector->grid, photon)) + 0.5;
    /* Just below 0, the difference from the floor would round up to 1. */
    const gem_photon on_plane = {.within_strip = fmin(place - floor(place), 1 - 0x1p-53)};
    spread_on_line(plane * planes->strips, planes->strips, (int64_t)floor(place) - cloud->reach,
                   2 * cloud->reach + 1, charge, gem_cloud_shares(cloud, &on_plane), handle,
                   context);
}

typedef struct receiver {
    gem_signal_handler *handle;
    void *context;
} receiver;

static void hand_over_each(void *context, uint32_t first, uint32_t count, double charge,
                           const float *shares) {
    const receiver *self = context;
    for (uint32_t i = 0; i < count; i++)
        self->handle(self->context, first + i, charge * shares[i]);
}

void gem_detector_mean_signals(const gem_detector *detector, const gem_photon *photon,
                               gem_signal_handler *handle, void *context) {
    const uint32_t planes = detector->planes.count;
    const double charge = photon->energy * detector->gain;
    receiver to = {handle, context};
    if (!planes)
        spread_on_cells(detector, photon, charge, hand_over_each, &to);
    for (uint32_t plane = 0; plane < planes; plane++)
        spread_on_plane(detector, photon, plane, charge / planes, hand_over_each, &to);
}

enum { SIGNALS_A_BATCH = 512 }; /* more than a row of any cloud has */

typedef struct strip_signal {
    double charge;
    uint32_t strip, photon;
} strip_signal;

/* Signals are read out in batches, one effect at a time. Each effect has its own random numbers, so
 * that changes none of them, and the processor need not guess which strips fire. */
typedef struct response {
    const gem_detector *detector;
    gem_random *random;
    const gem_photon *photons;
    uint32_t first_tag, photon;
    gem_tagged_event *next;
    strip_signal *signals, *end;
} response;

static void read_out(response *self) {
    const gem_detector copy = *self->detector, *detector = &copy; /* so it can stay in registers */
    gem_random *random = self->random;
    gem_tagged_event *next = self->next;
    strip_signal *const end = self->end, *firing = self->signals;
    for (const strip_signal *signal = firing; signal < end; signal++) {
        const double charge = signal->charge + gaussian(random, GEM_EFFECT_NOISE, detector->noise);
        *firing = *signal;
        firing->charge = charge;
        firing += charge >= detector->threshold;
    }
    for (const strip_signal *signal = self->signals; signal < firing; signal++)
        if (fire(detector, random, &self->photons[signal->photon], signal->strip, signal->charge,
                 self->first_tag + signal->photon, next))
            next++;
    self->next = next;
    self->end = self->signals;
}

GEM_INLINE void add_signals(void *context, uint32_t first, uint32_t count, double charge,
                            const float *shares) {
    response *self = context;
    const float *responses = self->detector->responses + first;
    const double most_noise = NOISE_SIGMAS * self->detector->noise,
                 threshold = self->detector->threshold;
    if (self->end - self->signals + count > SIGNALS_A_BATCH)
        read_out(self);
    strip_signal *end = self->end;
    const uint32_t photon = self->photon;
    for (uint32_t i = 0; i < count; i++) {
        const double signal = charge * shares[i] * responses[i] + 0.5; /* the ADC rounds */
        *end = (strip_signal){signal, first + i, photon};
        end += signal + most_noise >= threshold;
    }
    self->end = end;
}

size_t gem_detector_respond(const gem_detector *detector, gem_random *random,
                            const gem_photon *photons, size_t count, uint32_t first_tag,
                            gem_tagged_event *events) {
    strip_signal signals[SIGNALS_A_BATCH];
    response self = {detector, random, photons, first_tag, 0, events, signals, signals};
    for (; self.photon < count; self.photon++) {
        const gem_photon *photon = &photons[self.photon];
        const double charge = cloud_charge(detector, random, photon->energy);
        double shares[GEM_MOST_PLANES] = {0};
        if (detector->planes.count)
            gem_planes_share(&detector->planes, random, shares);
        else
            spread_on_cells(detector, photon, charge, add_signals, &self);
        for (uint32_t plane = 0; plane < detector->planes.count; plane++)
            spread_on_plane(detector, photon, plane, charge * shares[plane], add_signals, &self);
    }
    read_out(&self);
    return (size_t)(self.next - events);
}
