#include "core/input.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/system.h"
#include "core/histogram.h"

gem_status gem_input_check_pack_channels(const gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        if (span->first_channel + gem_record_channels(span->record) <= GEM_MAX_CHANNELS)
            continue;
        const uint32_t limit = gem_stream_channel_limit(streams, s, NULL);
        if (limit > GEM_MAX_CHANNELS || span->first_channel >= GEM_MAX_CHANNELS)
            return gem_fail(GEM_FAILED,
                            "stream %zu has channel %" PRIu32 ", above 65535, where the pack rule "
                            "ends; clusters.rule=local takes 1048576 channels",
                            s, limit ? limit - 1 : span->first_channel);
    }
    return GEM_OK;
}

gem_status gem_input_check_record(const gem_streams *streams, const gem_config *config) {
    const gem_record record = gem_streams_record(streams);
    if (streams->count && config->dataset.is_record_given && config->dataset.record != record)
        return gem_fail(GEM_INVALID,
                        "dataset.record is set to %s, but these data have %s records; leave it "
                        "out, or rewrite the data with `gemsxr import`",
                        gem_record_name(config->dataset.record), gem_record_name(record));
    return GEM_OK;
}

gem_status gem_input_open_unfitted(const gem_streams *raw, const gem_config *config,
                                   gem_input *input) {
    *input = (gem_input){.streams = *raw};
    GEM_TRY(gem_input_check_record(raw, config));
    if (config->packs.kind == GEM_PACK_RULE)
        GEM_TRY(gem_input_check_pack_channels(raw));
    GEM_TRY(gem_calibration_read(config->dataset.calibration, config, &input->calibration));
    return gem_trim_masked(input->calibration, &input->streams) ? GEM_OK : gem_fail_disorder();
}

gem_status gem_input_fit(gem_input *input, const gem_config *config) {
    return gem_histogram_fit_unmasked(config, &input->streams, input->calibration, &input->rule);
}

gem_status gem_input_open(const gem_streams *raw, const gem_config *config, gem_input *input) {
    GEM_TRY(gem_input_open_unfitted(raw, config, input));
    return gem_input_fit(input, config);
}

void gem_input_close(gem_input *input) {
    free(input->calibration);
    free(input->copy);
}

/* Gives the times of up to `most` unmasked events, from the earliest on or from the latest back,
 * and returns their number. */
static size_t outermost_times(const gem_input *input, bool latest, uint64_t *times, size_t most) {
    gem_streams rest = input->streams;
    size_t count = 0;
    for (; count < most && gem_streams_events(&rest); count++) {
        times[count] = latest ? gem_streams_latest(&rest) : gem_streams_earliest(&rest);
        gem_span *span = rest.span;
        while (!span->events || gem_span_time(span, latest ? span->events - 1 : 0) != times[count])
            span++;
        if (latest)
            span->events--;
        else
            gem_span_skip(span, 1);
        gem_trim_masked(input->calibration, &rest);
    }
    return count;
}

gem_status gem_input_check_strays(const gem_input *input, const gem_config *config) {
    enum { MOST_STRAYS = 8, EVENTS_A_STRAY = 16, VAST_GIB = 16, STRETCH = 10 };
    const gem_axes *axes = &input->rule.axes;
    const double bytes = (double)axes->time_bins * (double)gem_axes_slice_bins(axes) * 4;
    if (config->histogram.time_bins.given || bytes < (double)(VAST_GIB * GEM_GIB))
        return GEM_OK;
    uint64_t early[MOST_STRAYS * EVENTS_A_STRAY] = {0}, late[MOST_STRAYS + 1] = {0};
    const size_t few = outermost_times(input, false, early, GEM_COUNT(early)) / EVENTS_A_STRAY;
    outermost_times(input, true, late, GEM_COUNT(late));

    /* Leave out a few events at each fitted end, then take back those that lie near the rest. */
    const bool fits_start = !config->histogram.time_start.given;
    size_t too_early = fits_start ? few : 0, too_late = few;
    const uint64_t from = fits_start ? early[few] : axes->time_start, to = GEM_MAX(late[few], from);
    if ((to - from) / axes->time_width >= axes->time_bins / STRETCH)
        return GEM_OK;
    const gem_u128 near = (gem_u128)(to - from) + axes->time_width;
    while (too_early && early[too_early - 1] + near >= from)
        too_early--;
    while (too_late && late[too_late - 1] <= to + near)
        too_late--;
    const size_t strays = too_early + too_late;
    if (!strays)
        return GEM_OK;
    const uint64_t start = fits_start ? early[too_early] : from;
    const uint64_t end = GEM_MAX(late[too_late], start);
    return gem_fail(GEM_INVALID,
                    "%zu stray event%s at tick %" PRIu64 ", would stretch the histogram to %" PRIu32
                    " time bins (%s), though the others lie within ticks %" PRIu64 " to %" PRIu64
                    "; to leave strays out, set histogram.time_start=%" PRIu64
                    " and histogram.time_bins=%" PRIu64
                    "; to keep them, set histogram.time_bins=%" PRIu32,
                    strays, strays == 1 ? "," : "s, one of them", too_late ? late[0] : early[0],
                    axes->time_bins, gem_format_bytes(bytes).text, start, end, start,
                    (end - start) / axes->time_width + 1, axes->time_bins);
}

gem_status gem_input_calibrate_all(gem_input *input, unsigned threads) {
    if (!input->calibration)
        return GEM_OK;
    const gem_streams raw = input->streams;
    const size_t bytes = gem_streams_bytes(&raw);
    if (bytes > gem_host_memory_available() || !(input->copy = malloc(bytes + 1)))
        return gem_fail(GEM_INVALID,
                        "a calibrated copy of the data (%s) does not fit in memory; a run on cpu, "
                        "or on cuda with pageable transfer, needs none",
                        gem_format_bytes((double)bytes).text);
    const bool ordered = gem_calibrate(input->calibration, &input->streams, input->copy, threads);
    gem_streams_release(&raw);
    free(input->calibration);
    input->calibration = NULL;
    return ordered ? GEM_OK : gem_fail_disorder();
}

bool gem_input_is_needed_whole(const gem_options *options) {
    const gem_backend *backend = options->backend;
    return !backend->runs_live ||
           (backend->uses & GEM_USES_GPU && options->transfer != GEM_PAGEABLE);
}

gem_status gem_input_open_driver(gem_input *input, const gem_options *options,
                                 uint64_t window_slices, gem_driver **driver) {
    if (gem_input_is_needed_whole(options))
        GEM_TRY(gem_input_calibrate_all(input, options->threads));
    if (!input->calibration)
        return gem_driver_open(&input->streams, &input->rule, options, window_slices, NULL, driver);
    const gem_inflow inflow = gem_inflow_of(&input->streams);
    return gem_driver_open_live(&inflow, &input->rule, options, window_slices, driver);
}

static gem_status feed_calibrated(const gem_input *input, gem_driver *driver, const gem_sink *sink,
                                  uint8_t *room) {
    for (gem_streams rest = input->streams, batch; gem_streams_events(&rest);) {
        gem_edge edge;
        gem_edge_at_rank(&rest, GEM_CALIBRATED_EVENTS, &edge);
        if (!gem_streams_split(&rest, &edge, &batch) || !gem_streams_events(&batch))
            return gem_fail_disorder();
        const uint64_t clock = gem_streams_latest(&batch);
        if (!gem_calibrate(input->calibration, &batch, room, gem_driver_options(driver)->threads))
            return gem_fail_disorder();
        GEM_TRY(gem_driver_feed(driver, &batch, clock));
        if (sink->passed)
            sink->passed(sink->context, &rest);
    }
    return GEM_OK;
}

gem_status gem_input_run(const gem_input *input, gem_driver *driver, const gem_sink *sink,
                         uint64_t counters[GEM_COUNTERS]) {
    if (!input->calibration)
        return gem_driver_run(driver, sink, counters);
    /* The driver sees only batches, so it cannot tell the sink what is left of the input. */
    const gem_sink for_driver = {.take = sink->take, .context = sink->context};
    GEM_TRY(gem_driver_begin(driver, &input->rule, &for_driver));
    uint8_t *room = malloc((size_t)GEM_CALIBRATED_EVENTS * GEM_MOST_RECORD_BYTES);
    const gem_status status = room ? feed_calibrated(input, driver, sink, room) : gem_fail_memory();
    free(room);
    return status == GEM_OK ? gem_driver_finish(driver, NULL, counters) : status;
}
