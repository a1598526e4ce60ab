#include "gen/faults.h"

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
    return GEM_OK;
}

void gem_faults_close(gem_faults *faults) {
    free(faults->hot);
}

size_t gem_fault_draw(const gem_faults *faults, gem_fault fault, const gem_detector *detector,
                      gem_random *random, uint64_t start, uint64_t ticks,
                      gem_tagged_event *events) {
    const gsl_rng *position = &random->effect[GEM_EFFECT_POSITION];
    const size_t columns = detector->grid.columns;
    const size_t width = fault == GEM_SPARK ? faults->spark_width : 1;
    const size_t height = fault == GEM_SPARK ? faults->spark_height : 1;
    gem_photon moment;
    moment.tick = start + gem_random_tick(random, ticks, &moment.within_tick);
    size_t first;
    if (fault == GEM_SPARK) {
        const size_t corners_a_row = columns - width + 1;
        const size_t corner =
            gsl_rng_uniform_int(position, corners_a_row * (detector->grid.rows - height + 1));
        first = corner / corners_a_row * columns + corner % corners_a_row;
    } else if (fault == GEM_HOT_CHANNEL)
        first = faults->hot[gsl_rng_uniform_int(position, faults->hot_count)];
    else
        first = gsl_rng_uniform_int(position, detector->strips);
    const double charge =
        fault == GEM_SPARK
            ? detector->adc_max
            : detector->threshold + 0.5 +
                  gsl_ran_exponential(&random->effect[GEM_EFFECT_ENERGY], faults->noise_charge);
    size_t count = 0;
    for (size_t row = 0; row < height; row++, first += columns)
        for (size_t strip = first; strip < GEM_MIN(first + width, detector->strips); strip++)
            count += gem_detector_fire(detector, random, &moment, (uint32_t)strip, charge,
                                       events + count);
    return count;
}
