/* What a card sends: a frame with this header, and a frame of records (docs/wire.md). */
#ifndef GEM_LIVE_WIRE_H
#define GEM_LIVE_WIRE_H

#include <stdint.h>

#include "core/record.h"

/* The format of every message, in or out, but for those of a card with wide records. */
enum { GEM_WIRE_FORMAT = 1, GEM_WIDE_WIRE_FORMAT = 2 };

static inline uint16_t gem_wire_format_of(gem_record record) {
    return record == GEM_WIDE ? GEM_WIDE_WIRE_FORMAT : GEM_WIRE_FORMAT;
}

#define GEM_WIRE_MAGIC "GEMC"

enum { GEM_WIRE_END = 1, GEM_WIRE_WANTS_RECEIPT = 2 };

typedef struct gem_wire_header {
    char magic[4];
    uint16_t format, flags;
    uint32_t card, first_channel;
    uint64_t epoch;    /* differs each time that the sender starts */
    uint64_t sequence; /* from 0 in each epoch */
    uint64_t clock;    /* no event of this message is later, and none of the next is earlier */
} gem_wire_header;

_Static_assert(sizeof(gem_wire_header) == 40, "the header is sent as it lies in memory");

/* The memory that a message costs its receiver, beside its records. Even a small one keeps a block
 * of this size allocated in ZeroMQ. */
enum { GEM_MESSAGE_OVERHEAD = 8192 };

#endif
