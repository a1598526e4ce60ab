#include "plan/pulse.h"

#include <math.h>

#include "base/error.h"
#include "base/util.h"
#include "gen/block.h"

enum { INSTANTS = 1 << 20, PEAK_INTERVALS = 1 << 14 };

/* The highest rates between two ticks, with the sawteeth at their top. */
static gem_stage highest_between(const gem_photon_source *source, double from, double to) {
    const double depth = source->sawtooth.depth;
    return (gem_stage){
        .plasma = gem_photon_bound(source, GEM_PLASMA, from, to) / (1 + depth) * source->clock_hz,
        .influx = gem_photon_bound(source, GEM_IMPURITY, from, to) * source->clock_hz,
        .swing = depth};
}

static gem_stage stage_at(const gem_photon_source *source, double tick) {
    gem_stage stage = highest_between(source, tick, tick);
    if (source->sawtooth.period) {
        const double periods = tick / (double)source->sawtooth.period;
        stage.swing *= gem_sawtooth_swing(source, periods - floor(periods));
    }
    return stage;
}

static gem_stage find_peak(const gem_photon_source *source, double ticks) {
    gem_stage peak = {0};
    for (int i = 0; i < PEAK_INTERVALS; i++) {
        const gem_stage here =
            highest_between(source, ticks * i / PEAK_INTERVALS, ticks * (i + 1) / PEAK_INTERVALS);
        peak = gem_stage_rate(&here) > gem_stage_rate(&peak) ? here : peak;
    }
    return peak;
}

/* Instants with about the same rate, and the same sign of the swing, make a stage. */
static void find_stages(const gem_photon_source *source, double ticks, gem_pulse *pulse) {
    const double golden = 0.6180339887498949; /* keeps the instants out of step with any period */
    const double highest = gem_stage_rate(&pulse->peak);
    gem_stage sums[GEM_MAX_STAGES] = {{0}};
    for (int i = 0; i < INSTANTS; i++) {
        const double within = i * golden - floor(i * golden);
        const gem_stage now = stage_at(source, ticks * (i + within) / INSTANTS);
        const double level = highest > 0 ? GEM_STAGE_LEVELS * gem_stage_rate(&now) / highest : 0;
        gem_stage *sum = &sums[2 * GEM_MIN((int)level, GEM_STAGE_LEVELS - 1) + (now.swing > 0)];
        sum->share++;
        sum->plasma += now.plasma;
        sum->influx += now.influx;
        sum->swing += now.swing;
    }
    for (const gem_stage *sum = sums; sum < sums + GEM_MAX_STAGES; sum++)
        if (sum->share > 0)
            pulse->stages[pulse->count++] =
                (gem_stage){sum->share / INSTANTS, sum->plasma / sum->share,
                            sum->influx / sum->share, sum->swing / sum->share};
}

gem_status gem_pulse_divide(const gem_config *config, double seconds, gem_pulse *pulse) {
    const double ticks = seconds * gem_decimal_to_double(config->dataset.clock_hz);
    *pulse = (gem_pulse){.is_steady = !*config->source.rates && !config->source.sawtooth_period &&
                                      !config->source.influx_rate.digits};
    if (pulse->is_steady) {
        pulse->peak = (gem_stage){1, gem_decimal_to_double(config->source.photon_rate), 0, 0};
        pulse->stages[pulse->count++] = pulse->peak;
        return GEM_OK;
    }
    gem_model model = {0};
    const gem_status status = gem_model_open(config, false, &model);
    if (status == GEM_OK) {
        pulse->peak = find_peak(&model.source, ticks);
        find_stages(&model.source, ticks, pulse);
    }
    gem_model_close(&model);
    return status;
}

static gem_status set_number(gem_settings *settings, const char *key, double value) {
    char text[64];
    snprintf(text, sizeof text, "%.4f", value);
    return gem_settings_set(settings, key, text);
}

/* A sawtooth is frozen by giving it an endless period. It then stays at its top if the whole period
 * is its crash, and at its foot if it has no crash. */
gem_status gem_stage_freeze(const gem_stage *stage, gem_settings *settings) {
    const double least_rate = 0.001;
    const char *const fixed[][2] = {{"source.rates", ""},
                                    {"source.start", "0"},
                                    {"source.influx_start", "0"},
                                    {"source.influx_rise", "0"},
                                    {"source.influx_decay", "0"},
                                    {"source.sawtooth_period", stage->swing != 0 ? "1e19" : "0"},
                                    {"source.sawtooth_crash", stage->swing > 0 ? "1" : "0"}};
    for (size_t i = 0; i < GEM_COUNT(fixed); i++)
        GEM_TRY(gem_settings_set(settings, fixed[i][0], fixed[i][1]));
    GEM_TRY(set_number(settings, "source.sawtooth_depth", fabs(stage->swing)));
    GEM_TRY(set_number(settings, "source.influx_rate", stage->influx));
    return set_number(settings, "source.photon_rate", fmax(stage->plasma, least_rate));
}
