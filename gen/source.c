#include "gen/source.h"

#include <gsl/gsl_cdf.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "gen/cameras.h"
#include "gen/image.h"
#include "plasma/sight.h"

gem_grid gem_grid_of(const gem_config *config) {
    const uint32_t channels = (uint32_t)config->detector.channels.value;
    const uint32_t side = config->readout.columns;
    if (gem_layout_planes(config->readout.layout))
        return (gem_grid){config->readout.layout, side, side, side * side};
    const uint32_t columns = config->readout.layout == GEM_ROW ? channels : GEM_MIN(side, channels);
    return (gem_grid){config->readout.layout, columns, (channels + columns - 1) / columns,
                      channels};
}

/* Where a cell begins in its row, in pitches. */
static double left_edge(gem_grid grid, size_t column, size_t row) {
    const double shift = row % 2 ? 0.25 : -0.25;
    return (double)column + (grid.layout == GEM_HEXAGONAL ? shift : 0);
}

gem_spot gem_photon_spot(const gem_grid *grid, const gem_photon *photon) {
    const uint32_t row = photon->strip / grid->columns;
    return (gem_spot){left_edge(*grid, photon->strip % grid->columns, row) + photon->within_strip -
                          0.5,
                      grid->layout == GEM_ROW ? 0 : row + photon->within_row - 0.5};
}

bool gem_photon_land(const gem_grid *grid, gem_spot at, gem_photon *photon) {
    const double down = grid->layout == GEM_ROW ? 0 : at.y + 0.5;
    if (!(down >= 0 && down < grid->rows))
        return false;
    const uint32_t first = (uint32_t)down * grid->columns;
    const double across = at.x + 0.5 - left_edge(*grid, 0, (size_t)down);
    if (!(across >= 0 && across < GEM_MIN(grid->columns, grid->cells - first)))
        return false;
    photon->strip = first + (uint32_t)across;
    photon->within_strip = across - floor(across);
    photon->within_row = down - floor(down);
    return true;
}

/* A Gaussian along one side of the detector. `inside` is the share of it that hits the detector. */
typedef struct peak {
    double centre, sigma, inside;
} peak;

static peak peak_along(double side, gem_decimal centre, gem_decimal width) {
    peak self = {gem_decimal_to_double(centre) * side, gem_decimal_to_double(width) * side, 0};
    self.inside = gsl_cdf_gaussian_P(side - self.centre, self.sigma) -
                  gsl_cdf_gaussian_P(-self.centre, self.sigma);
    return self;
}

static double share_of_pitch(peak self, double from) {
    const double edge = from - self.centre;
    return fmax(gsl_cdf_gaussian_P(edge + 1, self.sigma) - gsl_cdf_gaussian_P(edge, self.sigma), 0);
}

static gem_status tabulate_strips(const gem_config *config, gem_decimal width, double background,
                                  gsl_ran_discrete_t **chances) {
    const gem_grid grid = gem_grid_of(config);
    const size_t strips = grid.cells;
    const peak across = peak_along(grid.columns, config->source.centre, width);
    const peak down = peak_along(grid.rows, config->source.centre, width);
    double *weights = malloc(strips * sizeof *weights);
    if (!weights)
        return gem_fail_memory();
    double sum = 0;
    for (size_t y = 0, i = 0; y < grid.rows; y++) {
        const double in_row = grid.rows == 1 ? 1 : share_of_pitch(down, (double)y) / down.inside;
        for (; i < GEM_MIN((y + 1) * grid.columns, strips); i++)
            sum += weights[i] =
                (1 - background) *
                    share_of_pitch(across, left_edge(grid, i - y * grid.columns, y)) /
                    across.inside * in_row +
                background / (double)strips;
    }
    const gem_status status =
        sum > 1e-30 ? gem_random_tabulate(weights, strips, chances)
                    : gem_fail(GEM_INVALID, "the source misses every pad; move source.centre");
    free(weights);
    return status;
}

static gem_status tabulate_image(const char *path, gem_grid grid, gsl_ran_discrete_t **chances) {
    double *weights = calloc(grid.cells, sizeof *weights);
    gem_status status = weights ? gem_source_image_read(path, grid, weights) : gem_fail_memory();
    if (status == GEM_OK)
        status = gem_random_tabulate(weights, grid.cells, chances);
    free(weights);
    return status;
}

static void shape_sawteeth(const gem_config *config, gem_grid grid, float *shape) {
    const double centre = gem_decimal_to_double(config->source.centre);
    const double radius = gem_decimal_to_double(config->source.sawtooth_radius);
    for (size_t i = 0; i < grid.cells; i++) {
        const size_t y = i / grid.columns;
        const double u =
            ((left_edge(grid, i - y * grid.columns, y) + 0.5) / grid.columns - centre) / radius;
        const double v = grid.rows == 1 ? 0 : (((double)y + 0.5) / grid.rows - centre) / radius;
        const double square = u * u + v * v;
        shape[i] = (float)((1 - square) * exp(-square / 2));
    }
}

/* Without lines of sight, the source is drawn on the detector itself. */
static gem_status lay_on_detector(const gem_config *config, gem_photon_source *source) {
    if (config->source.emissivity != GEM_PEAKED || *config->source.emissivity_table)
        return gem_fail(GEM_INVALID, "an emissivity needs lines of sight; set detector.sight, or "
                                     "use the profile two-cameras");
    if (source->sawtooth.period)
        shape_sawteeth(config, source->grid, source->sawtooth.shape);
    if (config->source.influx_rate.digits)
        GEM_TRY(
            tabulate_strips(config, config->source.influx_width, 0, &source->strips[GEM_IMPURITY]));
    if (*config->source.image)
        return tabulate_image(config->source.image, source->grid, &source->strips[GEM_PLASMA]);
    return tabulate_strips(config, config->source.width,
                           gem_decimal_to_double(config->source.background),
                           &source->strips[GEM_PLASMA]);
}

static gem_status open_sawtooth(const gem_config *config, gem_photon_source *source) {
    source->sawtooth.period = config->source.sawtooth_period;
    source->sawtooth.depth = gem_decimal_to_double(config->source.sawtooth_depth);
    source->sawtooth.crash = gem_decimal_to_double(config->source.sawtooth_crash);
    source->sawtooth.shape = calloc(source->grid.cells, sizeof *source->sawtooth.shape);
    return source->sawtooth.shape ? GEM_OK : gem_fail_memory();
}

static gem_status open_influx(const gem_config *config, gem_photon_source *source) {
    source->per_tick[GEM_IMPURITY] =
        gem_decimal_to_double(config->source.influx_rate) / source->clock_hz;
    source->influx.start = (double)config->source.influx_start;
    source->influx.rise = (double)config->source.influx_rise;
    source->influx.decay =
        config->source.influx_decay ? (double)config->source.influx_decay : INFINITY;
    GEM_TRY(gem_spectrum_open_lines(config->source.influx_lines, &source->spectra[GEM_IMPURITY]));
    if (!source->spectra[GEM_IMPURITY].lines.count)
        return gem_fail(GEM_INVALID, "source.influx_rate needs source.influx_lines");
    return GEM_OK;
}

gem_status gem_photon_source_open(const gem_config *config, gem_photon_source *source) {
    source->grid = gem_grid_of(config);
    source->clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    source->per_tick[GEM_PLASMA] =
        gem_decimal_to_double(config->source.photon_rate) / source->clock_hz;
    if (*config->source.rates)
        GEM_TRY(gem_curve_read(config->source.rates, (gem_curve_column){"time", 1e18},
                               (gem_curve_column){"rate", 1e12}, &source->rates));
    if (config->source.sawtooth_period)
        GEM_TRY(open_sawtooth(config, source));
    if (config->source.influx_rate.digits)
        GEM_TRY(open_influx(config, source));
    GEM_TRY(gem_spectrum_open(config, &source->spectra[GEM_PLASMA]));
    return gem_config_has_sight(config) ? gem_cameras_view(config, source)
                                        : lay_on_detector(config, source);
}

void gem_photon_source_close(gem_photon_source *source) {
    for (int emitter = 0; emitter < GEM_EMITTERS; emitter++) {
        gem_spectrum_close(&source->spectra[emitter]);
        gsl_ran_discrete_free(source->strips[emitter]);
    }
    gem_curve_release(&source->rates);
    free(source->sawtooth.shape);
}

static double influx_at(const gem_photon_source *source, double tick) {
    const double since = tick - source->influx.start, rise = source->influx.rise;
    if (since < 0 || source->per_tick[GEM_IMPURITY] == 0)
        return 0;
    return source->per_tick[GEM_IMPURITY] *
           (since < rise ? since / rise : (float)exp((rise - since) / source->influx.decay));
}

double gem_photon_bound(const gem_photon_source *source, gem_emitter emitter, double from,
                        double to) {
    if (emitter == GEM_IMPURITY)
        return influx_at(source, fmin(fmax(source->influx.start + source->influx.rise, from), to));
    const double clock_hz = source->clock_hz;
    return (1 + source->sawtooth.depth) *
           (source->rates.count
                ? gem_curve_max(&source->rates, from / clock_hz, to / clock_hz) / clock_hz
                : source->per_tick[GEM_PLASMA]);
}

/* The core's rate climbs from 1 - depth to 1 + depth, and crashes back. */
double gem_sawtooth_swing(const gem_photon_source *source, double phase) {
    const double crash = source->sawtooth.crash;
    return 2 * (phase < 1 - crash ? phase / (1 - crash) : (1 - phase) / crash) - 1;
}

static double sawtooth_at(const gem_photon_source *source, const gem_photon *photon) {
    const uint64_t period = source->sawtooth.period;
    const double phase = ((double)(photon->tick % period) + photon->within_tick) / (double)period;
    return 1 + source->sawtooth.depth * gem_sawtooth_swing(source, phase) *
                   source->sawtooth.shape[photon->strip];
}

static double rate_at(const gem_photon_source *source, gem_emitter emitter,
                      const gem_photon *photon) {
    const double tick = (double)photon->tick + photon->within_tick;
    if (emitter == GEM_IMPURITY)
        return influx_at(source, tick);
    const double level =
        source->rates.count
            ? gem_curve_at(&source->rates, tick / source->clock_hz) / source->clock_hz
            : source->per_tick[GEM_PLASMA];
    return source->sawtooth.period ? level * sawtooth_at(source, photon) : level;
}

/* Short loops, one for each effect, let the processor work on several photons at once. */
size_t gem_photons_draw(const gem_photon_source *source, gem_emitter emitter, double bound,
                        gem_random *random, uint64_t start, uint64_t ticks, gem_photon *photons,
                        size_t count) {
    gem_photon *const end = photons + count, *kept = photons;
    for (gem_photon *photon = photons; photon < end; photon++) {
        photon->tick = start + gem_random_tick(random, ticks, &photon->within_tick);
        photon->strip = gem_random_pick(random, GEM_EFFECT_POSITION, source->strips[emitter]);
        photon->within_strip = gem_random_uniform(random, GEM_EFFECT_POSITION);
        photon->within_row =
            source->grid.layout == GEM_ROW ? 0 : gem_random_uniform(random, GEM_EFFECT_POSITION);
    }
    for (gem_photon *photon = photons; photon < end; photon++)
        photon->energy = gem_spectrum_draw(&source->spectra[emitter], random);
    for (gem_photon *photon = photons; photon < end; photon++)
        if (gem_random_chance(random, GEM_EFFECT_THINNING,
                              rate_at(source, emitter, photon) / bound))
            *kept++ = *photon;
    return (size_t)(kept - photons);
}
