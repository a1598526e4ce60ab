/* The 11-byte event record: channel on its card (u8), charge (u16), time (u64); little-endian. */
#ifndef GEM_CORE_RECORD_H
#define GEM_CORE_RECORD_H

#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "records and histograms are used in place, which needs a little-endian host"
#endif

enum {
    GEM_RECORD_BYTES = 11,
    GEM_CARD_CHANNELS = 256,
    GEM_MAX_CHANNELS = 65536,
    GEM_MAX_STREAMS = 256
};

typedef struct gem_event {
    uint64_t time;
    uint32_t channel, charge;
} gem_event;

static inline uint64_t gem_record_time(const uint8_t *record) {
    uint64_t time;
    memcpy(&time, record + 3, sizeof time);
    return time;
}

static inline gem_event gem_record_read(const uint8_t *record, uint32_t first_channel) {
    uint16_t charge;
    memcpy(&charge, record + 1, sizeof charge);
    const gem_event event = {gem_record_time(record), first_channel + record[0], charge};
    return event;
}

static inline void gem_record_write(uint8_t *record, gem_event event, uint32_t first_channel) {
    const uint16_t charge = (uint16_t)event.charge;
    record[0] = (uint8_t)(event.channel - first_channel);
    memcpy(record + 1, &charge, sizeof charge);
    memcpy(record + 3, &event.time, sizeof event.time);
}

#endif
