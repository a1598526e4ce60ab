/* One live stream's way in: its clock, and the bytes that cannot be analysed yet. They lie in one
 * run, which ends within a record if the last piece did. */
#ifndef GEM_API_INLET_H
#define GEM_API_INLET_H

#include "core/streams.h"
#include "gemsxr.h"

typedef struct gem_inlet {
    uint8_t *memory; /* twice the capacity, so that moving the bytes back is rare */
    size_t capacity, begin, size;
    gem_record record;
    uint32_t first_channel, channel_limit;
    uint64_t clock;
    uint64_t consumed; /* events */
    bool has_ended;
} gem_inlet;

/* `capacity` is rounded up to whole records. Close the inlet even after a failure. */
gem_status gem_inlet_open(gem_inlet *inlet, gem_record record, uint32_t channel_limit,
                          size_t capacity);
void gem_inlet_close(gem_inlet *inlet);

/* Refuses a piece that cannot follow what came before. It looks at the times of its ends only. */
gem_status gem_inlet_check(const gem_inlet *inlet, const gem_piece *piece);

/* Copies up to `bytes` bytes off the piece, as far as there is room. With the last of them, the
 * piece's clock takes effect. */
void gem_inlet_store(gem_inlet *inlet, gem_piece *piece, size_t bytes);

/* The bytes that would complete the last record. */
size_t gem_inlet_missing(const gem_inlet *inlet);

/* The stream's next whole records that lie together: those stored, or else the piece's. No record
 * after them is earlier than `clock`, which means nothing if the stream ends with them. */
typedef struct gem_view {
    gem_span span;
    uint64_t clock;
    bool is_last;
} gem_view;

gem_view gem_inlet_view(const gem_inlet *inlet, const gem_piece *piece);

/* Lets go of the first events of that view. */
void gem_inlet_consume(gem_inlet *inlet, gem_piece *piece, size_t events);

#endif
