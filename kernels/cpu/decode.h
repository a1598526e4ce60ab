/* The first stage of a tile turns records into keys and readings (see tile.h). Each stream is
 * decoded for as long as its times rise and lie in the tile. So finding the tile's end takes no
 * search, and checking the order takes no extra pass: disorder shows as a stream that stopped
 * early. */
#ifndef GEM_KERNELS_CPU_DECODE_H
#define GEM_KERNELS_CPU_DECODE_H

#include "kernels/cpu/tile.h"

enum {
    /* The last lane's 16-byte load reaches into the record after it. */
    DECODE_RECORDS = LANES + 1,
    DECODE_BYTES = DECODE_RECORDS * GEM_MOST_RECORD_BYTES
};

typedef struct decoder {
    vec start_low, start_high, last_tick, first_reading;
    vec slots, previous_keys;
} decoder;

/* Decodes a vector of records, and returns how many of them, from the first on, are in the tile. */
GEM_INLINE int32_t decode_vector(decoder *d, gem_record record, const uint8_t *records,
                                 int32_t *keys, int32_t *readings) {
    vec low, high, reading;
    v_load_records(record, records, &low, &high, &reading);
    const vec tick = v_sub(low, d->start_low);
    /* The slot is added, not or-ed, so that keys still rise when the slots run out. A full tile is
     * then not mistaken for disorder. */
    const vec key = v_add(v_shl(tick, SLOT_BITS), d->slots);
    v_store(keys, key);
    v_store(readings, v_add(reading, d->first_reading));

    const mask inside = m_and(v_equal(high, d->start_high), v_within(tick, d->last_tick));
    const mask rising = v_greater(key, v_shift_in(d->previous_keys, key));
    d->previous_keys = key;
    d->slots = v_add(d->slots, v_all(LANES));
    return __builtin_ctz(~m_bits(m_and(inside, rising)));
}

/* Returns the number of events decoded, which is more than `room` if they do not all fit. */
GEM_INLINE int32_t decode_span(decoder d, gem_record record, const gem_span *span, int32_t room,
                               int32_t *keys, int32_t *readings) {
    int32_t count = 0;
    for (; count <= room && (size_t)count + DECODE_RECORDS <= span->events; count += LANES) {
        const uint8_t *records = span->records + (size_t)count * gem_record_bytes(record);
        const int32_t taken = decode_vector(&d, record, records, keys + count, readings + count);
        if (taken < LANES)
            return count + taken;
    }
    if (count > room)
        return count;
    const int32_t left = (int32_t)span->events - count;
    uint8_t padded[DECODE_BYTES] = {0};
    memcpy(padded, span->records + (size_t)count * gem_record_bytes(record),
           (size_t)left * gem_record_bytes(record));
    const int32_t taken = decode_vector(&d, record, padded, keys + count, readings + count);
    return count + GEM_MIN(taken, left);
}

GEM_INLINE void fence_run(int32_t *space, run fenced) {
#pragma GCC unroll 2
    for (int i = 0; i < STEP; i += LANES) {
        v_store(space + fenced.begin - STEP + i, v_all(BELOW_KEYS));
        v_store(space + fenced.begin + fenced.length + i, v_all(ABOVE_KEYS));
    }
}

/* Decodes the `ticks` ticks from t->start, which all have the same upper 32 bits. Returns false if
 * they hold too many events. */
static __attribute__((noinline)) bool decode_tile(tile *t, const gem_streams *streams,
                                                  int32_t ticks, bool adds_first_channels) {
    decoder d = {.start_low = v_all((int32_t)t->start),
                 .start_high = v_all((int32_t)(t->start >> 32)),
                 .last_tick = v_all(ticks - 1),
                 .previous_keys = v_all(BELOW_KEYS)};
    int32_t begin = STEP;
    t->events = t->run_count = 0;
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        t->end.before[s] = 0;
        if (!span->events || gem_span_time(span, 0) - t->start >= (uint64_t)ticks)
            continue;
        d.first_reading = v_all(adds_first_channels ? (int32_t)(span->first_channel << 16) : 0);
        d.slots = v_add(v_lanes(), v_all(t->events));
        const int32_t room = TILE_EVENTS - t->events;
        int32_t *keys = t->run_space[0] + begin, *readings = t->slot_readings + t->events;
        const run decoded = {begin, span->record == GEM_NARROW
                                        ? decode_span(d, GEM_NARROW, span, room, keys, readings)
                                        : decode_span(d, GEM_WIDE, span, room, keys, readings)};
        if (decoded.length > room)
            return false;
        fence_run(t->run_space[0], decoded);
        t->runs[t->run_count++] = decoded;
        t->events += decoded.length;
        begin += decoded.length + 2 * STEP;
        t->end.before[s] = (size_t)decoded.length;
    }
    return true;
}

/* Whether no stream goes on, after the tile, with a time before `time`. */
static bool none_left_before(const tile *t, const gem_streams *streams, gem_u128 time) {
    bool none = true;
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        none &= t->end.before[s] == span->events || gem_span_time(span, t->end.before[s]) >= time;
    }
    return none;
}

#endif
