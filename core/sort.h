/* Events in memory before they are in order. */
#ifndef GEM_CORE_SORT_H
#define GEM_CORE_SORT_H

#include <stdbool.h>

#include "core/record.h"
#include "core/util.h"

typedef struct gem_hit {
    uint64_t time;
    uint16_t channel, charge;
    uint32_t tag; /* the caller's */
} gem_hit;

static inline gem_event gem_hit_event(gem_hit hit) {
    return (gem_event){hit.time, hit.channel, hit.charge};
}

/* By time; equal times keep their order. The two buffers may change places. */
void gem_hits_sort(gem_hit **hits, gem_hit **spare, size_t count);

#endif
