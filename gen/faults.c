#include "gen/faults.h"

#include <stdlib.h>

#include "base/error.h"

gem_status gem_faults_open(const gem_config *config, gem_faults *faults) {
    const double clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    const uint64_t strips = config->detector.channels.value;
    bool is_hot[GEM_MAX_CHANNELS] = {false};
    if (gem_parse_channels(config->detector.hot_channels, strips, is_hot) != GEM_OK)
        return gem_fail(GEM_INVALID, "detector.hot_channels: %s", gem_error_message());
    faults->hot = malloc(strips * sizeof *faults->hot);
    if (!faults->hot)
        return gem_fail_memory();
    for (uint64_t strip = 0; strip < strips; strip++)
        if (is_hot[strip])
            faults->hot[faults->hot_count++] = (uint16_t)strip;
    faults->per_tick[GEM_NOISE] =
        gem_decimal_to_double(config->detector.noise_rate) * (double)strips / clock_hz;
    faults->per_tick[GEM_HOT_CHANNEL] =
        gem_decimal_to_double(config->detector.hot_rate) * faults->hot_count / clock_hz;
    faults->per_tick[GEM_SPARK] = gem_decimal_to_double(config->detector.spark_rate) / clock_hz;
    faults->noise_charge = gem_decimal_to_double(config->detector.noise_charge);
    faults->spark_width = (uint32_t)GEM_MIN(config->detector.spark_width, strips);
    return GEM_OK;
}

void gem_faults_close(gem_faults *faults) {
    free(faults->hot);
}

size_t gem_fault_draw(const gem_faults *faults, gem_fault fault, const gem_detector *detector,
                      gem_random *random, uint64_t start, uint64_t ticks,
                      gem_tagged_event *events) {
    const gsl_rng *position = &random->effect[GEM_EFFECT_POSITION];
    const size_t width = gem_fault_max_events(faults, fault);
    gem_photon moment;
    moment.tick = start + gem_random_tick(random, ticks, &moment.within_tick);
    const size_t first = fault == GEM_HOT_CHANNEL
                             ? faults->hot[gsl_rng_uniform_int(position, faults->hot_count)]
                             : gsl_rng_uniform_int(position, detector->strips - width + 1);
    const double charge =
        fault == GEM_SPARK
            ? detector->adc_max
            : detector->threshold + 0.5 +
                  gsl_ran_exponential(&random->effect[GEM_EFFECT_ENERGY], faults->noise_charge);
    size_t count = 0;
    for (size_t strip = first; strip < first + width; strip++)
        count +=
            gem_detector_fire(detector, random, &moment, (uint32_t)strip, charge, events + count);
    return count;
}
