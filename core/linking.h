/* Which events form a cluster, and so where work may be divided and what is carried over an edge.
 *
 * Under the pack rule, events that follow each other closely in time are a pack, and a pack's
 * neighbouring channels are a cluster. Work is divided between packs (core/edge.h), and what is
 * carried over any other edge is one open pack (core/carry.h).
 *
 * Under the local rule, two events are linked if they are close in time and on neighbouring
 * channels, and a cluster is all that is linked together. Work is divided anywhere. A part judges
 * the clusters that cannot reach beyond it, and leaves the events of the others over, for a linker
 * that sees the leftovers of all parts (core/linker.h). */
#ifndef GEM_CORE_LINKING_H
#define GEM_CORE_LINKING_H

#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

typedef enum gem_linking_kind { GEM_PACK_RULE, GEM_LOCAL_RULE } gem_linking_kind;

typedef struct gem_linking {
    uint32_t max_gap;
    gem_linking_kind kind;
} gem_linking;

/* Whether two events are close enough in time. */
GEM_INLINE bool gem_linking_joins(const gem_linking *linking, uint64_t earlier, uint64_t later) {
    return later - earlier <= linking->max_gap;
}

/* What lies around a part of the events: the latest tick before it, and the earliest after it. */
typedef struct gem_surroundings {
    uint64_t before, after;
    bool has_before, has_after;
} gem_surroundings;

/* Whether a cluster from tick `first` to `last` may go on outside its part. */
GEM_INLINE bool gem_linking_reaches_out(const gem_linking *linking, const gem_surroundings *around,
                                        uint64_t first, uint64_t last) {
    return (around->has_before && gem_linking_joins(linking, around->before, first)) ||
           (around->has_after && gem_linking_joins(linking, last, around->after));
}

#endif
