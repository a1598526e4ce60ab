/* Events in memory before they are in order. */
#ifndef GEM_CORE_SORT_H
#define GEM_CORE_SORT_H

#include <stdbool.h>

#include "base/util.h"
#include "core/record.h"

typedef struct gem_tagged_event {
    uint64_t time;
    uint16_t channel, charge;
    uint32_t tag; /* the caller's */
} gem_tagged_event;

static inline gem_event gem_untagged(gem_tagged_event event) {
    return (gem_event){event.time, event.channel, event.charge};
}

/* By time; equal times keep their order. The two buffers may change places. */
void gem_sort_by_time(gem_tagged_event **events, gem_tagged_event **spare, size_t count);

#endif
