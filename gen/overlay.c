#include "gen/overlay.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "detector/occupancy.h"
#include "gen/planes.h"

/* The generator's own keys stay as they are unless the data's file gives them. */
static void take_over(const gem_settings *from, gem_settings *to) {
    for (size_t k = 0; k < GEM_KEYS; k++) {
        if (*from->value[k].origin || !(gem_keys[k].meaning & GEM_OF_GENERATOR))
            to->value[k] = from->value[k];
    }
}

/* Measured data tell of their planes' delays only by the match.delays that undo them. */
gem_status gem_overlay_delay_planes(gem_settings *settings) {
    uint32_t own[GEM_MOST_PLANES];
    gem_config config;
    const gem_key *key;
    GEM_TRY(gem_key_find("detector.plane_delays", &key));
    GEM_TRY(gem_settings_resolve(settings, &config));
    if (!gem_layout_planes(config.readout.layout) || gem_planes_delays(&config, own) ||
        settings->value[key - gem_keys].is_given)
        return GEM_OK;
    const gem_matching matching = gem_config_rule(&config).matching;
    char delays[GEM_VALUE_BYTES];
    snprintf(delays, sizeof delays, "%d %d %d", -matching.delays[0], -matching.delays[1],
             -matching.delays[2]);
    return gem_settings_set(settings, key->name, delays);
}

gem_status gem_overlay_settings(const gem_data *data, gem_settings *settings) {
    enum { EVENTS_A_PHOTON = 300 }; /* the data's events for each added photon; adds about 1 % */
    static const char *const quiet[][2] = {{"detector.noise_rate", "0"},
                                           {"detector.hot_channels", ""},
                                           {"detector.spark_rate", "0"},
                                           {"source.rates", ""},
                                           {"source.influx_rate", "0"}};
    const gem_streams *streams = &data->streams;
    gem_config config;
    gem_occupancy *occupancy;
    if (!gem_streams_events(streams))
        return gem_fail(GEM_FAILED, "the data to overlay have no events");
    GEM_TRY(gem_data_check_order(data));
    GEM_TRY(gem_settings_resolve(&data->settings, &config));
    GEM_TRY(gem_occupancy_measure(streams, &config, &occupancy));
    const uint32_t planes = gem_layout_planes(config.readout.layout);
    const uint32_t channels = planes ? planes * config.readout.columns : occupancy->channels;
    free(occupancy);

    take_over(&data->settings, settings);
    for (size_t i = 0; i < GEM_COUNT(quiet); i++)
        GEM_TRY(gem_settings_set(settings, quiet[i][0], quiet[i][1]));
    const uint64_t start = gem_streams_earliest(streams);
    const double seconds = ((double)(gem_streams_latest(streams) - start) + 1) /
                           gem_decimal_to_double(config.dataset.clock_hz);
    char rate[32];
    snprintf(
        rate, sizeof rate, "%.2e",
        fmin(fmax((double)gem_streams_events(streams) / EVENTS_A_PHOTON / seconds, 1e-3), 1e12));
    GEM_TRY(gem_settings_set(settings, "source.photon_rate", rate));
    GEM_TRY(gem_settings_set_whole(settings, "source.start", start));
    GEM_TRY(gem_settings_set_whole(settings, "source.seed", config.source.seed + 1));
    return gem_settings_set_whole(settings, "detector.channels", channels);
}

gem_status gem_overlay_copy_streams(const gem_data *data, gem_dataset_writer *writer) {
    for (const gem_span *span = data->streams.span; span < data->streams.span + data->streams.count;
         span++) {
        FILE *file;
        if (span->record != writer->record)
            return gem_fail(GEM_INVALID,
                            "an overlay keeps the data's records; leave dataset.record and "
                            "detector.channels_per_card as the data have them");
        GEM_TRY(gem_dataset_writer_add_stream(writer, span->first_channel, &file));
        fwrite(span->records, 1, gem_span_bytes(span), file);
        GEM_TRY(gem_dataset_writer_take_stock(writer, writer->streams - 1));
    }
    return GEM_OK;
}
