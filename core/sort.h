/* Events in memory before they are in order. */
#ifndef GEM_CORE_SORT_H
#define GEM_CORE_SORT_H

#include <stdbool.h>

#include "base/util.h"
#include "core/record.h"

enum { GEM_MAX_TAG = (1 << 28) - 1 };

/* It is packed into 16 bytes, since sorting is bound by memory. */
typedef struct gem_tagged_event {
    uint64_t time;
    uint64_t charge : 16, channel : 20;
    uint64_t tag : 28; /* the caller's */
} gem_tagged_event;

static inline gem_tagged_event gem_tagged(gem_event event, uint32_t tag) {
    return (gem_tagged_event){event.time, event.charge & UINT16_MAX,
                              event.channel & (GEM_MAX_LOCAL_CHANNELS - 1), tag & GEM_MAX_TAG};
}

static inline gem_event gem_untagged(gem_tagged_event event) {
    return (gem_event){event.time, event.channel, event.charge};
}

/* By time; equal times keep their order. The two buffers may change places. */
void gem_sort_by_time(gem_tagged_event **events, gem_tagged_event **spare, size_t count);

#endif
