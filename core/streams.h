/* Views of streams: a span is a run of one card's records, in time order. */
#ifndef GEM_CORE_STREAMS_H
#define GEM_CORE_STREAMS_H

#include <stdbool.h>

#include "base/util.h"
#include "core/record.h"

typedef struct gem_span {
    const uint8_t *records;
    size_t events;
    uint32_t first_channel;
    gem_record record; /* the same in all streams of one analysis */
} gem_span;

typedef struct gem_streams {
    size_t count;
    gem_span span[GEM_MAX_STREAMS];
    bool is_large_mapping; /* they are part of more than GEM_STRIDE bytes of mapped files */
} gem_streams;

/* A pass over mapped files keeps at most this much of them in memory. */
#define GEM_STRIDE (600 * GEM_MIB)
#define GEM_STRIDE_EVENTS (GEM_STRIDE / GEM_MOST_RECORD_BYTES)

static inline size_t gem_span_bytes(const gem_span *span) {
    return span->events * gem_record_bytes(span->record);
}

static inline const uint8_t *gem_span_at(const gem_span *span, size_t index) {
    return span->records + index * gem_record_bytes(span->record);
}

static inline uint64_t gem_span_time(const gem_span *span, size_t index) {
    return gem_record_time(span->record, gem_span_at(span, index));
}

static inline gem_event gem_span_event(const gem_span *span, size_t index) {
    return gem_record_read(span->record, gem_span_at(span, index), span->first_channel);
}

/* Other records of the same card. */
static inline gem_span gem_span_like(const gem_span *span, const uint8_t *records, size_t events) {
    const gem_span other = {records, events, span->first_channel, span->record};
    return other;
}

/* Stores an event as the record of that index. The span's memory must be the caller's own. */
static inline void gem_span_put(const gem_span *span, size_t index, gem_event event) {
    gem_record_write(span->record, (uint8_t *)gem_span_at(span, index), event, span->first_channel);
}

/* The index at which a part of the span begins. */
static inline size_t gem_span_index_of(const gem_span *span, const gem_span *part) {
    return (size_t)(part->records - span->records) / gem_record_bytes(span->record);
}

static inline void gem_span_skip(gem_span *span, size_t events) {
    span->records = gem_span_at(span, events);
    span->events -= events;
}

/* Takes up to `events` events off the front. */
static inline gem_span gem_span_take(gem_span *span, size_t events) {
    const gem_span front = gem_span_like(span, span->records, GEM_MIN(events, span->events));
    gem_span_skip(span, front.events);
    return front;
}

static inline gem_record gem_streams_record(const gem_streams *streams) {
    return streams->count ? streams->span[0].record : GEM_NARROW;
}

/* If the streams are a large mapping, gives back the memory that this part of them takes. It can
 * still be read, from the system's cache or the disk. */
void gem_span_release(const gem_streams *streams, const gem_span *part);

/* The same for all of them. */
void gem_streams_release(const gem_streams *streams);

/* The index of the first event that is earlier than the one before it, or 0 if there is none. */
size_t gem_span_find_disorder(const gem_span *span);

/* Counts the events on each of the card's channels, of which there are gem_record_channels. */
void gem_stream_occupancy(const gem_streams *streams, size_t stream, uint64_t *events);

/* One more than the stream's highest channel that has an event, or 0. The channels that have their
 * flag set in `masked` are passed over, unless that is NULL. */
uint32_t gem_stream_channel_limit(const gem_streams *streams, size_t stream, const bool *masked);

/* Copies the streams end to end. It uses several threads, because one cannot copy as fast as PCIe
 * uploads. */
void gem_streams_gather(const gem_streams *streams, unsigned threads, uint8_t *to);

size_t gem_streams_events(const gem_streams *streams);
size_t gem_streams_bytes(const gem_streams *streams);
bool gem_streams_are_ordered(const gem_streams *streams);

/* The earliest and latest time; UINT64_MAX and 0 when there are no events. */
uint64_t gem_streams_earliest(const gem_streams *streams);
uint64_t gem_streams_latest(const gem_streams *streams);

#endif
