/* How bytes become events. A record is one event in a stream: its channel on the card, its charge
 * (u16) and its time (u64), little-endian. Only this file and the vector decoders know the layout.
 */
#ifndef GEM_CORE_RECORD_H
#define GEM_CORE_RECORD_H

#include <stdint.h>
#include <string.h>

#include "base/util.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "records and histograms are used in place, which needs a little-endian host"
#endif

/* A narrow record has one byte for the channel, and a wide one two. */
typedef enum gem_record { GEM_NARROW, GEM_WIDE } gem_record;

enum {
    GEM_NARROW_BYTES = 11,
    GEM_WIDE_BYTES = 12,
    GEM_MOST_RECORD_BYTES = GEM_WIDE_BYTES,
    GEM_CARD_CHANNELS = 256, /* with narrow records */
    GEM_WIDE_CARD_CHANNELS = 65536,
    GEM_MAX_CHANNELS = 65536, /* of the pack rule */
    GEM_MAX_LOCAL_CHANNELS = 1 << 20,
    GEM_MAX_STREAMS = 256
};

typedef struct gem_event {
    uint64_t time;
    uint32_t channel, charge;
} gem_event;

GEM_INLINE size_t gem_record_bytes(gem_record record) {
    return GEM_NARROW_BYTES + (size_t)record;
}

/* How many channels a card can have. */
GEM_INLINE uint32_t gem_record_channels(gem_record record) {
    return record == GEM_WIDE ? GEM_WIDE_CARD_CHANNELS : GEM_CARD_CHANNELS;
}

static inline const char *gem_record_name(gem_record record) {
    return record == GEM_WIDE ? "wide" : "narrow";
}

static inline uint64_t gem_record_time(gem_record record, const uint8_t *bytes) {
    uint64_t time;
    memcpy(&time, bytes + gem_record_bytes(record) - sizeof time, sizeof time);
    return time;
}

static inline gem_event gem_record_read(gem_record record, const uint8_t *bytes,
                                        uint32_t first_channel) {
    uint16_t channel, charge;
    memcpy(&channel, bytes, sizeof channel);
    memcpy(&charge, bytes + 1 + record, sizeof charge);
    const gem_event event = {gem_record_time(record, bytes),
                             first_channel + (channel & (gem_record_channels(record) - 1)), charge};
    return event;
}

static inline void gem_record_write(gem_record record, uint8_t *bytes, gem_event event,
                                    uint32_t first_channel) {
    const uint16_t channel = (uint16_t)(event.channel - first_channel),
                   charge = (uint16_t)event.charge;
    memcpy(bytes, &channel,
           sizeof channel); /* in a narrow record, the charge covers its upper byte */
    memcpy(bytes + 1 + record, &charge, sizeof charge);
    memcpy(bytes + gem_record_bytes(record) - sizeof event.time, &event.time, sizeof event.time);
}

#endif
