/* The pack that the driver folds itself. It may span any number of feeds and windows, so once it is
 * judged, its bins wait here until a window reaches them. It starts zeroed. */
#ifndef GEM_CORE_HELD_PACK_H
#define GEM_CORE_HELD_PACK_H

#include "core/pack.h"

typedef struct gem_held_pack {
    gem_rule rule; /* as at its first tick */
    uint64_t first_time, last_time, events;
    size_t waiting;
    uint64_t slices[GEM_MAX_CHANNELS / 2], bins[GEM_MAX_CHANNELS / 2]; /* the second within that */
    gem_pack pack;
} gem_held_pack;

/* Takes up to `limit` events of the open pack off the streams, or begins a pack under `rule`.
 * Returns false if time goes backwards. */
bool gem_held_pack_extend(gem_held_pack *held, gem_streams *streams, const gem_rule *rule,
                          size_t limit);

/* Judges the open pack on a time axis that ends with this slice, and gives its own counters. */
void gem_held_pack_close(gem_held_pack *held, uint64_t last_slice, gem_counters counters);

/* Lets go of the bins that wait for these slices. It gives them as indices from the first of those,
 * valid until the next call, and returns their number. */
size_t gem_held_pack_release(gem_held_pack *held, uint64_t first_slice, uint64_t slices,
                             const uint64_t **bins);

/* Forgets what a failed pass left. */
void gem_held_pack_discard(gem_held_pack *held);

#endif
