#include "api/inlet.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/number.h"

static size_t record_bytes(const gem_inlet *inlet) {
    return gem_record_bytes(inlet->record);
}

gem_status gem_inlet_open(gem_inlet *inlet, gem_record record, uint32_t channel_limit,
                          size_t capacity) {
    const size_t bytes = gem_record_bytes(record), records = (capacity - 1) / bytes + 1;
    *inlet = (gem_inlet){.memory = calloc(records, 2 * bytes),
                         .capacity = records * bytes,
                         .record = record,
                         .channel_limit = channel_limit};
    return inlet->memory ? GEM_OK
                         : gem_fail(GEM_INVALID, "buffers of %s do not fit in memory",
                                    gem_format_bytes((double)capacity).text);
}

void gem_inlet_close(gem_inlet *inlet) {
    free(inlet->memory);
}

size_t gem_inlet_missing(const gem_inlet *inlet) {
    return (record_bytes(inlet) - inlet->size % record_bytes(inlet)) % record_bytes(inlet);
}

/* One of the records that the piece completes. */
static gem_event completed_event(const gem_inlet *inlet, const gem_piece *piece, size_t index) {
    const size_t begun = inlet->size % record_bytes(inlet);
    const uint8_t *bytes = piece->bytes;
    if (index > 0)
        return gem_record_read(inlet->record, bytes + index * record_bytes(inlet) - begun,
                               inlet->first_channel);
    uint8_t record[GEM_MOST_RECORD_BYTES];
    memcpy(record, inlet->memory + inlet->begin + inlet->size - begun, begun);
    memcpy(record + begun, bytes, record_bytes(inlet) - begun);
    return gem_record_read(inlet->record, record, inlet->first_channel);
}

gem_status gem_inlet_check(const gem_inlet *inlet, const gem_piece *piece) {
    if (piece->size && !piece->bytes)
        return gem_fail(GEM_INVALID, "the bytes are NULL");
    if (piece->size && inlet->has_ended)
        return gem_fail(GEM_INVALID, "it has ended");
    const size_t events = (inlet->size % record_bytes(inlet) + piece->size) / record_bytes(inlet);
    const uint64_t before = inlet->consumed + inlet->size / record_bytes(inlet);
    if (events && completed_event(inlet, piece, 0).time < inlet->clock)
        return gem_fail(GEM_FAILED,
                        "time goes backwards at event %" PRIu64 ", from %" PRIu64 " to %" PRIu64,
                        before, inlet->clock, completed_event(inlet, piece, 0).time);
    if (inlet->first_channel + gem_record_channels(inlet->record) <= inlet->channel_limit)
        return GEM_OK;
    for (size_t i = 0; i < events; i++)
        if (completed_event(inlet, piece, i).channel >= inlet->channel_limit)
            return gem_fail(
                GEM_FAILED, "event %" PRIu64 " is on channel %" PRIu32 ", above %" PRIu32,
                before + i, completed_event(inlet, piece, i).channel, inlet->channel_limit - 1);
    return GEM_OK;
}

static gem_span stored_span(const gem_inlet *inlet) {
    return (gem_span){inlet->memory + inlet->begin, inlet->size / record_bytes(inlet),
                      inlet->first_channel, inlet->record};
}

static uint64_t clock_after(uint64_t clock, const gem_span *span, size_t events) {
    return events ? GEM_MAX(clock, gem_span_time(span, events - 1)) : clock;
}

static void skip(gem_piece *piece, size_t bytes) {
    piece->bytes = (const uint8_t *)piece->bytes + bytes;
    piece->size -= bytes;
}

void gem_inlet_store(gem_inlet *inlet, gem_piece *piece, size_t bytes) {
    bytes = GEM_MIN(GEM_MIN(bytes, piece->size), inlet->capacity - inlet->size);
    if (bytes) {
        /* Moving them costs no more than consuming did. */
        if (inlet->begin >= inlet->size) {
            memcpy(inlet->memory, inlet->memory + inlet->begin, inlet->size);
            inlet->begin = 0;
        }
        memcpy(inlet->memory + inlet->begin + inlet->size, piece->bytes, bytes);
        inlet->size += bytes;
        skip(piece, bytes);
        const gem_span stored = stored_span(inlet);
        inlet->clock = clock_after(inlet->clock, &stored, stored.events);
    }
    if (piece->size)
        return;
    inlet->has_ended |= piece->clock == GEM_END_OF_STREAM;
    inlet->clock = GEM_MAX(inlet->clock, piece->clock);
}

gem_view gem_inlet_view(const gem_inlet *inlet, const gem_piece *piece) {
    const gem_span offered = {piece->bytes, piece->size / record_bytes(inlet), inlet->first_channel,
                              inlet->record};
    if (inlet->size && offered.events)
        return (gem_view){stored_span(inlet), gem_span_time(&offered, 0), false};
    const gem_span span = offered.events ? offered : stored_span(inlet);
    const bool ends = inlet->has_ended || piece->clock == GEM_END_OF_STREAM;
    return (gem_view){span, clock_after(GEM_MAX(inlet->clock, piece->clock), &span, span.events),
                      ends};
}

void gem_inlet_consume(gem_inlet *inlet, gem_piece *piece, size_t events) {
    const size_t bytes = events * record_bytes(inlet);
    inlet->consumed += events;
    if (inlet->size) {
        inlet->begin += bytes;
        inlet->size -= bytes;
    } else if (events) {
        inlet->clock =
            clock_after(inlet->clock, &(gem_span){piece->bytes, events, 0, inlet->record}, events);
        skip(piece, bytes);
    }
}
