/* Views of streams, and the one primitive that divides all work: a cut between two packs.
 *
 * A cut gives, for each stream, the number of events before it. Time order is not checked before
 * these functions run, so on unsorted input they return some cut within the streams, and end. */
#ifndef GEM_CORE_STREAMS_H
#define GEM_CORE_STREAMS_H

#include <stdbool.h>

#include "core/record.h"
#include "core/rule.h"

typedef struct gem_span {
    const uint8_t *records;
    size_t events;
    uint32_t first_channel;
} gem_span;

typedef struct gem_streams {
    size_t count;
    gem_span span[GEM_MAX_STREAMS];
    bool is_large_mapping; /* they are part of more than GEM_STRIDE bytes of mapped files */
} gem_streams;

/* A pass over mapped files keeps at most this much of them in memory. */
#define GEM_STRIDE (600 * GEM_MIB)

typedef struct gem_edge {
    size_t before[GEM_MAX_STREAMS];
} gem_edge;

static inline uint64_t gem_span_time(const gem_span *span, size_t index) {
    return gem_record_time(span->records + index * GEM_RECORD_BYTES);
}

static inline gem_event gem_span_event(const gem_span *span, size_t index) {
    return gem_record_read(span->records + index * GEM_RECORD_BYTES, span->first_channel);
}

static inline void gem_span_skip(gem_span *span, size_t events) {
    span->records += events * GEM_RECORD_BYTES;
    span->events -= events;
}

/* Takes up to `events` events off the front. */
static inline gem_span gem_span_take(gem_span *span, size_t events) {
    const gem_span front = {span->records, GEM_MIN(events, span->events), span->first_channel};
    gem_span_skip(span, front.events);
    return front;
}

/* If the streams are a large mapping, gives back the memory that this part of them takes. It can
 * still be read, from the system's cache or the disk. */
void gem_span_release(const gem_streams *streams, const gem_span *part);

/* The same for all of them. */
void gem_streams_release(const gem_streams *streams);

/* The index of the first event that is earlier than the one before it, or 0 if there is none. */
size_t gem_span_find_disorder(const gem_span *span);

/* Counts the events on each of the card's channels. */
void gem_stream_occupancy(const gem_streams *streams, size_t stream,
                          uint64_t events[GEM_CARD_CHANNELS]);

size_t gem_streams_events(const gem_streams *streams);
bool gem_streams_are_ordered(const gem_streams *streams);

/* The earliest and latest time; UINT64_MAX and 0 when there are no events. */
uint64_t gem_streams_earliest(const gem_streams *streams);
uint64_t gem_streams_latest(const gem_streams *streams);

/* Cuts after the first `events` events by (time, stream, index), or after all there are. */
void gem_edge_at_rank(const gem_streams *streams, size_t events, gem_edge *cut);

/* Moves the cut back until only events earlier than `time` lie before it. */
void gem_edge_limit_time(const gem_streams *streams, uint64_t time, gem_edge *cut);

/* Moves the cut back to the start of the pack that it divides, if it divides one. Gives up, and
 * returns false, after passing more than `reach` events. */
bool gem_edge_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                            gem_edge *cut);

/* The same, where an event may yet come at `clock`, which is not before any of these. */
void gem_edge_to_open_pack(const gem_streams *streams, const gem_rule *rule, uint64_t clock,
                           gem_edge *cut);

/* Cuts after all events up to and including this tick. */
void gem_edge_after_time(const gem_streams *streams, uint64_t time, gem_edge *cut);

/* Moves what lies before the cut from `streams` to `front`. Returns false if time goes backwards
 * across the cut, which neither part can see afterwards. */
bool gem_streams_split(gem_streams *streams, const gem_edge *cut, gem_streams *front);

/* Moves to `front` the packs whose first tick is nearest to the same slice as the earliest event's,
 * and gives that slice. The streams hold events. Returns false if it finds time going backwards. */
bool gem_streams_take_slice(gem_streams *streams, const gem_rule *rule, gem_streams *front,
                            uint64_t *slice);

#endif
