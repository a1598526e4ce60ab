#include "gen/faults.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"

static gem_status list_hot(const char *list, uint32_t strips, bool *is_hot, gem_faults *faults) {
    if (gem_parse_channels(list, strips, is_hot) != GEM_OK)
        return gem_fail(GEM_INVALID, "detector.hot_channels: %s", gem_error_message());
    for (uint32_t strip = 0; strip < strips; strip++)
        if (is_hot[strip])
            faults->hot[faults->hot_count++] = strip;
    return GEM_OK;
}

gem_status gem_faults_open(const gem_config *config, gem_faults *faults) {
    const double clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    const uint32_t strips = (uint32_t)config->detector.channels.value;
    const gem_grid grid = gem_grid_of(config);
    bool *is_hot = calloc(strips, sizeof *is_hot);
    faults->hot = malloc(strips * sizeof *faults->hot);
    const gem_status status = is_hot && faults->hot
                                  ? list_hot(config->detector.hot_channels, strips, is_hot, faults)
                                  : gem_fail_memory();
    free(is_hot);
    GEM_TRY(status);
    faults->per_tick[GEM_NOISE] =
        gem_decimal_to_double(config->detector.noise_rate) * (double)strips / clock_hz;
    faults->per_tick[GEM_HOT_CHANNEL] =
        gem_decimal_to_double(config->detector.hot_rate) * faults->hot_count / clock_hz;
    faults->per_tick[GEM_SPARK] = gem_decimal_to_double(config->detector.spark_rate) / clock_hz;
    faults->noise_charge = gem_decimal_to_double(config->detector.noise_charge);
    faults->spark_width = (uint32_t)GEM_MIN(config->detector.spark_width, grid.columns);
    faults->spark_height = (uint32_t)GEM_MIN(config->detector.spark_width, grid.rows);
    const uint32_t planes = gem_layout_planes(grid.layout);
    faults->spark_events = faults->spark_width * (planes ? planes : faults->spark_height);
    return GEM_OK;
}

void gem_faults_close(gem_faults *faults) {
    free(faults->hot);
}

/* Saturates the channels from `first` to before `end`, and returns the number of events. */
static size_t saturate(const gem_detector *detector, gem_random *random, const gem_photon *moment,
                       int64_t first, int64_t end, gem_tagged_event *events) {
    size_t count = 0;
    for (int64_t strip = first; strip < end; strip++)
        count += gem_detector_fire(detector, random, moment, (uint32_t)strip, detector->adc_max,
                                   events + count);
    return count;
}

/* A spark covers a square of the area. Each plane has as many strips saturated as that is wide,
 * about the square's centre. */
static size_t draw_spark(const gem_faults *faults, const gem_detector *detector, gem_random *random,
                         const gem_photon *moment, gem_tagged_event *events) {
    const gem_planes *planes = &detector->planes;
    const int64_t columns = detector->grid.columns, width = faults->spark_width,
                  height = faults->spark_height, corners_a_row = columns - width + 1;
    const int64_t corner =
        (int64_t)gsl_rng_uniform_int(&random->effect[GEM_EFFECT_POSITION],
                                     (size_t)(corners_a_row * (detector->grid.rows - height + 1)));
    const int64_t x = corner % corners_a_row, y = corner / corners_a_row;
    size_t count = 0;
    for (int64_t row = y; !planes->count && row < y + height; row++)
        count += saturate(detector, random, moment, row * columns + x,
                          GEM_MIN(row * columns + x + width, detector->strips), events + count);
    const double half = (double)(width - 1) / 2;
    const gem_spot centre = {(double)x + half, (double)y + half};
    for (uint32_t plane = 0; plane < planes->count; plane++) {
        const int64_t left = (int64_t)floor(gem_planes_project(planes, plane, centre) - half + 0.5);
        count += saturate(detector, random, moment, plane * columns + GEM_MAX(left, 0),
                          plane * columns + GEM_MIN(left + width, columns), events + count);
    }
    return count;
}

size_t gem_fault_draw(const gem_faults *faults, gem_fault fault, const gem_detector *detector,
                      gem_random *random, uint64_t start, uint64_t ticks,
                      gem_tagged_event *events) {
    const gsl_rng *position = &random->effect[GEM_EFFECT_POSITION];
    gem_photon moment;
    moment.tick = start + gem_random_tick(random, ticks, &moment.within_tick);
    if (fault == GEM_SPARK)
        return draw_spark(faults, detector, random, &moment, events);
    const uint32_t strip = fault == GEM_HOT_CHANNEL
                               ? faults->hot[gsl_rng_uniform_int(position, faults->hot_count)]
                               : (uint32_t)gsl_rng_uniform_int(position, detector->strips);
    const double charge =
        detector->threshold + 0.5 +
        gsl_ran_exponential(&random->effect[GEM_EFFECT_ENERGY], faults->noise_charge);
    return gem_detector_fire(detector, random, &moment, strip, charge, events);
}
