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
} gem_streams;

typedef struct gem_cut {
    size_t before[GEM_MAX_STREAMS];
} gem_cut;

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

/* The index of the first event that is earlier than the one before it, or 0 if there is none. */
size_t gem_span_find_disorder(const gem_span *span);

/* Counts the events on each of the card's channels. */
void gem_span_occupancy(const gem_span *span, uint64_t events[GEM_CARD_CHANNELS]);

size_t gem_streams_events(const gem_streams *streams);
bool gem_streams_are_ordered(const gem_streams *streams);

/* The earliest and latest time; UINT64_MAX and 0 when there are no events. */
uint64_t gem_streams_earliest(const gem_streams *streams);
uint64_t gem_streams_latest(const gem_streams *streams);

/* Cuts after the first `events` events by (time, stream, index), or after all there are. */
void gem_cut_at_rank(const gem_streams *streams, size_t events, gem_cut *cut);

/* Moves the cut back until only events earlier than `time` lie before it. */
void gem_cut_limit_time(const gem_streams *streams, uint64_t time, gem_cut *cut);

/* Moves the cut back to the start of the pack that it divides, if it divides one. Gives up, and
 * returns false, after passing more than `reach` events. */
bool gem_cut_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                           gem_cut *cut);

/* Moves what lies before the cut from `streams` to `front`. Returns false if time goes backwards
 * across the cut, which neither part can see afterwards. */
bool gem_streams_split(gem_streams *streams, const gem_cut *cut, gem_streams *front);

#endif
