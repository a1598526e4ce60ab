/* Which events form a cluster. Events that follow each other closely in time are a pack, and a
 * pack's neighbouring channels are a cluster. So work may be divided between any two packs
 * (core/edge.h), and what has to be carried over any other edge is one open pack (core/carry.h). */
#ifndef GEM_CORE_LINKING_H
#define GEM_CORE_LINKING_H

#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

typedef struct gem_linking {
    uint32_t max_gap;
} gem_linking;

/* Whether an event at `later` is in the pack of the event just before it, at `earlier`. */
GEM_INLINE bool gem_linking_joins(const gem_linking *linking, uint64_t earlier, uint64_t later) {
    return later - earlier <= linking->max_gap;
}

#endif
