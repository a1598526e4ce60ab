#include "core/calibration.h"

#include <inttypes.h>
#include <stdlib.h>
#define XXH_INLINE_ALL /* for a state on the stack, which must match the code */
#include <xxhash.h>

#include "base/error.h"
#include "base/pool.h"
#include "core/plane_cells.h"
#include "core/units.h"

gem_status gem_calibration_new(gem_calibration **calibration) {
    *calibration = calloc(1, sizeof **calibration);
    return *calibration ? GEM_OK : gem_fail_memory();
}

uint32_t gem_calibration_channels(const gem_calibration *calibration) {
    uint32_t channels = GEM_MAX_LOCAL_CHANNELS;
    while (channels > GEM_MAX_CHANNELS && !calibration->gain_above_unit[channels - 1] &&
           !calibration->masked[channels - 1])
        channels--;
    return channels;
}

gem_status gem_calibration_copy(const gem_calibration *calibration, gem_calibration **copy) {
    *copy = NULL;
    if (!calibration)
        return GEM_OK;
    GEM_TRY(gem_calibration_new(copy));
    const size_t channels = gem_calibration_channels(calibration);
    memcpy((*copy)->gain_above_unit, calibration->gain_above_unit, channels * sizeof(int32_t));
    memcpy((*copy)->masked, calibration->masked, channels * sizeof(bool));
    return GEM_OK;
}

uint64_t gem_calibration_digest(const gem_calibration *calibration) {
    const uint32_t channels = gem_calibration_channels(calibration);
    XXH3_state_t hash = {0};
    XXH3_64bits_reset(&hash);
    for (uint32_t channel = 0; channel < channels; channel++)
        XXH3_64bits_update(&hash, &(uint32_t){gem_gain(calibration, channel)}, sizeof(uint32_t));
    XXH3_64bits_update(&hash, calibration->masked, channels);
    return XXH3_64bits_digest(&hash);
}

/* Six decimals are enough for each gain to be read back exactly. */
void gem_calibration_write(FILE *file, const gem_calibration *calibration, uint32_t channels) {
    fputs("channel,gain,mask\n", file);
    for (uint32_t channel = 0; channel < channels; channel++)
        fprintf(file, "%" PRIu32 ",%.6f,%d\n", channel,
                (double)gem_gain(calibration, channel) / GEM_UNIT_GAIN,
                calibration->masked[channel]);
}

enum { CHANNEL, GAIN, MASK, PLANE };

typedef struct reading {
    gem_calibration *calibration;
    uint32_t planes, strips;
    bool ignores_planes;
    uint8_t listed[GEM_MAX_LOCAL_CHANNELS / 8];
} reading;

static gem_status read_gain(const gem_cell *cell, gem_calibration *calibration, size_t channel) {
    gem_decimal factor;
    uint64_t halves;
    bool exact;
    if (gem_cell_decimal(cell, GEM_MAX_GAIN, &factor) != GEM_OK)
        return gem_fail(GEM_FAILED, "%s; a gain is a factor, such as 1.05", gem_error_message());
    gem_decimal_times(factor, (uint64_t)2 * GEM_UNIT_GAIN, &halves, &exact);
    gem_set_gain(calibration, channel, (uint32_t)((halves + 1) / 2));
    return GEM_OK;
}

static gem_status read_mask(const gem_cell *cell, bool *masked) {
    uint64_t number;
    if (gem_parse_flag(cell->text, masked) == GEM_OK)
        return GEM_OK;
    GEM_TRY(gem_cell_whole(cell, 1, &number));
    *masked = number;
    return GEM_OK;
}

/* Without strip planes, a column of that name may be a mere remark. */
static gem_status read_channel(reading *self, const gem_cell *cells, uint64_t *channel) {
    uint64_t plane;
    if (self->planes && cells[PLANE].column) {
        GEM_TRY(gem_cell_plane(&cells[PLANE], self->planes, &plane));
        return gem_cell_channel(&cells[CHANNEL], plane, self->strips, channel);
    }
    self->ignores_planes |=
        !gem_cell_is_empty(&cells[PLANE]) && gem_cell_plane(&cells[PLANE], 1, &plane) != GEM_OK;
    return gem_cell_whole(&cells[CHANNEL], GEM_MAX_LOCAL_CHANNELS - 1, channel);
}

static gem_status read_row(void *context, const gem_cell *cells) {
    reading *self = context;
    uint64_t channel;
    if (!cells[GAIN].column && !cells[MASK].column)
        return gem_fail(GEM_FAILED, "there is neither a column 'gain' nor a column 'mask'");
    GEM_TRY(read_channel(self, cells, &channel));
    if (self->listed[channel / 8] >> channel % 8 & 1)
        return gem_fail(GEM_FAILED, "channel %" PRIu64 " is listed twice", channel);
    self->listed[channel / 8] |= (uint8_t)(1u << channel % 8);
    if (!gem_cell_is_empty(&cells[MASK]))
        GEM_TRY(read_mask(&cells[MASK], &self->calibration->masked[channel]));
    if (!cells[GAIN].column || (self->calibration->masked[channel] && !*cells[GAIN].text))
        return GEM_OK;
    return read_gain(&cells[GAIN], self->calibration, channel);
}

static void tell_doubts(const reading *self, const char *path, const gem_config *config) {
    enum { FEW = 8 };
    const uint64_t channels =
        self->planes ? (uint64_t)self->planes * self->strips : config->detector.channels.value;
    const uint32_t end = gem_calibration_channels(self->calibration);
    uint32_t foreign = 0;
    for (uint64_t channel = channels; channels && channel < end; channel++)
        foreign +=
            self->calibration->gain_above_unit[channel] && !self->calibration->masked[channel];
    if (foreign > FEW)
        gem_warn(gem_tell_doubt,
                 "%s has gains for %" PRIu32 " channels beyond this detector's %" PRIu64
                 "; is it another detector's?",
                 path, foreign, channels);
    if (self->ignores_planes)
        gem_warn(gem_tell_doubt,
                 "%s: the column plane is ignored, since the settings have no strip planes; give "
                 "the detector's --profile, or count the channels through all planes",
                 path);
}

gem_status gem_calibration_read(const char *path, const gem_config *config,
                                gem_calibration **calibration) {
    *calibration = NULL;
    if (!*path)
        return GEM_OK;
    const uint32_t strips = config->readout.columns;
    reading self = {.planes = strips ? gem_layout_planes(config->readout.layout) : 0,
                    .strips = strips};
    GEM_TRY(gem_calibration_new(&self.calibration));
    const gem_query query = {.count = 4,
                             .names = {"channel", "gain", "mask", "plane"},
                             .optional = 1u << GAIN | 1u << MASK | 1u << PLANE,
                             .dispensable = 1u << PLANE,
                             .handle = read_row,
                             .context = &self,
                             .fears_misspelling = true};
    const gem_status status = gem_table_read(path, &query);
    if (status != GEM_OK) {
        free(self.calibration);
        return status;
    }
    tell_doubts(&self, path, config);
    *calibration = self.calibration;
    return GEM_OK;
}

/* Writes the span's calibrated events to `records`, and points the span at them. The time order is
 * checked here, since dropping the masked events could hide a fault in it. */
static bool calibrate_span(const gem_calibration *calibration, gem_span *span, uint8_t *records) {
    const gem_span raw = *span;
    gem_span kept = gem_span_like(&raw, records, 0);
    uint64_t previous = 0;
    for (size_t i = 0; i < raw.events; i++) {
        gem_event event = gem_span_event(&raw, i);
        if (event.time < previous)
            return false;
        previous = event.time;
        event.charge = gem_calibrated_charge(event.charge, gem_gain(calibration, event.channel));
        gem_span_put(&kept, kept.events, event);
        kept.events += !calibration->masked[event.channel];
    }
    *span = kept;
    return true;
}

typedef struct calibrating {
    const gem_calibration *calibration;
    gem_streams *streams;
    uint8_t *room[GEM_MAX_STREAMS];
} calibrating;

static gem_status calibrate_stream(void *context, size_t stream, unsigned worker) {
    const calibrating *self = context;
    (void)worker;
    return calibrate_span(self->calibration, &self->streams->span[stream], self->room[stream])
               ? GEM_OK
               : gem_fail_disorder();
}

bool gem_calibrate(const gem_calibration *calibration, gem_streams *streams, uint8_t *records,
                   unsigned threads) {
    enum { WORTH_THREADS = 1 << 13 };
    calibrating self = {calibration, streams, {0}};
    for (size_t s = 0; s < streams->count; records += gem_span_bytes(&streams->span[s++]))
        self.room[s] = records;
    streams->is_large_mapping = false;
    return gem_pool_run(gem_streams_events(streams) >= WORTH_THREADS ? threads : 1, streams->count,
                        calibrate_stream, &self) == GEM_OK;
}

static bool trim_span(const gem_calibration *calibration, const gem_streams *streams,
                      gem_span *span) {
    const gem_span whole = *span;
    while (span->events) {
        const size_t last = span->events - 1;
        const bool at_front = calibration->masked[gem_span_event(span, 0).channel];
        if (!at_front && !calibration->masked[gem_span_event(span, last).channel])
            break;
        if (last &&
            gem_span_time(span, at_front ? 0 : last - 1) > gem_span_time(span, at_front ? 1 : last))
            return false;
        if (at_front)
            gem_span_skip(span, 1);
        else
            span->events--;
        if ((whole.events - span->events) % GEM_CALIBRATED_EVENTS == 0)
            gem_span_release(streams, &whole); /* a whole card may be masked */
    }
    return true;
}

bool gem_trim_masked(const gem_calibration *calibration, gem_streams *streams) {
    bool ordered = true;
    for (size_t s = 0; calibration && s < streams->count; s++)
        ordered &= trim_span(calibration, streams, &streams->span[s]);
    return ordered;
}
