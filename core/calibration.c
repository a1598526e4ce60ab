#include "core/calibration.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/table.h"

gem_status gem_calibration_new(gem_calibration **calibration) {
    *calibration = calloc(1, sizeof **calibration);
    if (!*calibration)
        return gem_fail_memory();
    for (size_t channel = 0; channel < GEM_MAX_CHANNELS; channel++)
        (*calibration)->gain[channel] = GEM_UNIT_GAIN;
    return GEM_OK;
}

/* Six decimals come back as the same 65536ths. */
void gem_calibration_write(FILE *file, const gem_calibration *calibration, uint32_t channels) {
    fputs("channel,gain,mask\n", file);
    for (uint32_t channel = 0; channel < channels; channel++)
        fprintf(file, "%" PRIu32 ",%.6f,%d\n", channel,
                (double)calibration->gain[channel] / GEM_UNIT_GAIN, calibration->masked[channel]);
}

enum { CHANNEL, GAIN, MASK };

typedef struct reading {
    gem_calibration *calibration;
    bool listed[GEM_MAX_CHANNELS];
} reading;

static gem_status read_gain(const gem_cell *cell, uint32_t *gain) {
    gem_decimal factor;
    uint64_t halves;
    bool exact;
    if (gem_cell_decimal(cell, GEM_MAX_GAIN, &factor) != GEM_OK)
        return gem_fail(GEM_FAILED, "%s; a gain is a factor, such as 1.05", gem_error_message());
    gem_decimal_times(factor, (uint64_t)2 * GEM_UNIT_GAIN, &halves, &exact);
    *gain = (uint32_t)((halves + 1) / 2);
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

static gem_status read_row(void *context, const gem_cell *cells) {
    reading *self = context;
    uint64_t channel;
    if (!cells[GAIN].column && !cells[MASK].column)
        return gem_fail(GEM_FAILED, "there is neither a column 'gain' nor a column 'mask'");
    GEM_TRY(gem_cell_whole(&cells[CHANNEL], GEM_MAX_CHANNELS - 1, &channel));
    if (self->listed[channel])
        return gem_fail(GEM_FAILED, "channel %" PRIu64 " is listed twice", channel);
    self->listed[channel] = true;
    if (!gem_cell_is_empty(&cells[MASK]))
        GEM_TRY(read_mask(&cells[MASK], &self->calibration->masked[channel]));
    if (!cells[GAIN].column || (self->calibration->masked[channel] && !*cells[GAIN].text))
        return GEM_OK;
    return read_gain(&cells[GAIN], &self->calibration->gain[channel]);
}

gem_status gem_calibration_read(const char *path, gem_calibration **calibration) {
    *calibration = NULL;
    if (!*path)
        return GEM_OK;
    reading self = {0};
    GEM_TRY(gem_calibration_new(&self.calibration));
    const gem_query query = {.count = 3,
                             .names = {"channel", "gain", "mask"},
                             .optional = 1u << GAIN | 1u << MASK,
                             .handle = read_row,
                             .context = &self,
                             .fears_misspelling = true};
    const gem_status status = gem_table_read(path, &query);
    if (status == GEM_OK)
        *calibration = self.calibration;
    else
        free(self.calibration);
    return status;
}

/* Makes the span one of its calibrated events, in `records`. Order is checked here, since masking
 * can hide disorder. */
static bool calibrate_span(const gem_calibration *calibration, gem_span *span, uint8_t *records,
                           uint64_t previous) {
    const gem_span raw = *span;
    *span = gem_span_like(&raw, records, 0);
    for (size_t i = 0; i < raw.events; i++) {
        gem_event event = gem_span_event(&raw, i);
        if (event.time < previous)
            return false;
        previous = event.time;
        event.charge = gem_calibrated_charge(event.charge, calibration->gain[event.channel]);
        gem_span_put(span, span->events, event);
        span->events += !calibration->masked[event.channel];
    }
    return true;
}

bool gem_calibrate(const gem_calibration *calibration, gem_streams *streams, uint8_t *records) {
    bool ordered = true;
    for (gem_span *span = streams->span; span < streams->span + streams->count; span++) {
        const size_t bytes = gem_span_bytes(span);
        ordered &= calibrate_span(calibration, span, records, 0);
        records += bytes;
    }
    streams->is_large_mapping = false;
    return ordered;
}

static const char copy_name[] = "the calibrated copy of the data, in $TMPDIR or /tmp";

/* Appends a stream to the copy, which has `written` events. */
static gem_status copy_stream(const gem_input *input, size_t s, int descriptor, size_t *written) {
    enum { AT_A_TIME = 8192, KEPT_EVENTS = 1 << 22 };
    uint8_t records[AT_A_TIME * GEM_MOST_RECORD_BYTES];
    uint64_t previous = 0;
    gem_span kept = input->streams.span[s];
    for (gem_span rest = kept; rest.events;) {
        const gem_span raw = gem_span_take(&rest, AT_A_TIME);
        gem_span part = raw;
        if (!calibrate_span(input->calibration, &part, records, previous))
            return gem_fail_disorder();
        previous = gem_span_time(&raw, raw.events - 1);
        if (kept.events - rest.events >= KEPT_EVENTS || !rest.events) {
            const gem_span passed = gem_span_take(&kept, kept.events - rest.events);
            gem_span_release(&input->streams, &passed);
        }
        GEM_TRY(gem_write_at(descriptor, copy_name, records, gem_span_bytes(&part),
                             *written * gem_record_bytes(part.record)));
        *written += part.events;
    }
    return GEM_OK;
}

static gem_status copy_streams(int descriptor, gem_input *input) {
    gem_streams *streams = &input->streams;
    size_t ends[GEM_MAX_STREAMS], written = 0;
    const size_t count = streams->count;
    for (size_t s = 0; s < count; s++) {
        GEM_TRY(copy_stream(input, s, descriptor, &written));
        ends[s] = written;
    }
    GEM_TRY(gem_map_descriptor(descriptor, copy_name, &input->copy));
    input->masked = gem_streams_events(streams) - written;
    for (size_t s = 0, begin = 0; s < count; begin = ends[s++]) {
        streams->span[s].events = ends[s] - begin;
        if (written)
            streams->span[s].records =
                input->copy.bytes + begin * gem_record_bytes(streams->span[s].record);
    }
    return GEM_OK;
}

gem_status gem_input_calibrate(const gem_streams *raw, gem_calibration *calibration,
                               gem_input *input) {
    int descriptor;
    *input = (gem_input){.streams = *raw, .calibration = calibration};
    GEM_TRY(gem_scratch_open(NULL, &descriptor));
    const gem_status status = copy_streams(descriptor, input);
    close(descriptor);
    return status;
}

gem_status gem_input_open(const gem_streams *raw, const char *calibration_path, gem_input *input) {
    *input = (gem_input){.streams = *raw};
    GEM_TRY(gem_calibration_read(calibration_path, &input->calibration));
    return input->calibration ? gem_input_calibrate(raw, input->calibration, input) : GEM_OK;
}

void gem_input_close(gem_input *input) {
    free(input->calibration);
    gem_unmap(&input->copy);
}
