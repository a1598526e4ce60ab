/* What is carried over an edge that lies within a pack: the part of that pack so far. The driver
 * carries it from one batch to the next, `cpu` from one thread's piece to the next, and MPI from
 * one rank's part to the next. kernels/cuda/carry.cuh is the same in device memory. */
#ifndef GEM_CORE_CARRY_H
#define GEM_CORE_CARRY_H

#include "core/pack.h"

/* It starts zeroed. */
typedef struct gem_carry {
    uint64_t last_time;
    gem_pack pack;
} gem_carry;

GEM_INLINE bool gem_carry_is_open(const gem_carry *carry) {
    return gem_pack_is_open(&carry->pack);
}

/* Whether an event at this tick, which is not before any that is carried, would go on with them. */
GEM_INLINE bool gem_carry_goes_on(const gem_carry *carry, const gem_rule *rule, uint64_t time) {
    return gem_carry_is_open(carry) && gem_linking_joins(&rule->linking, carry->last_time, time);
}

GEM_INLINE void gem_carry_add(gem_carry *carry, gem_event event) {
    carry->last_time = event.time;
    gem_pack_add(&carry->pack, event);
}

/* Takes up to `limit` events off the streams, for as long as they go on with what is carried. An
 * empty carry takes the first in any case. Returns false if time goes backwards on the way. */
bool gem_carry_extend(gem_carry *carry, gem_streams *streams, const gem_rule *rule, size_t limit);

/* Moves a later part, which goes on with what is carried or begins it, and leaves that empty. */
void gem_carry_append(gem_carry *carry, gem_carry *later);

/* The same by way of a message, which has a row for each fired channel. */
typedef struct gem_carried_row {
    gem_pack_row sums;
    uint32_t channel;
} gem_carried_row;

uint32_t gem_carry_export(gem_carry *carry, gem_carried_row *rows);
void gem_carry_import(gem_carry *carry, const gem_carried_row *rows, size_t count);

/* Hands each cluster to `visit`, and leaves the carry empty. */
GEM_INLINE void gem_carry_close(gem_carry *carry, const gem_rule *rule, gem_cluster_visitor *visit,
                                void *context) {
    if (gem_carry_is_open(carry))
        gem_pack_close(&carry->pack, rule, visit, context);
}

/* Forgets what a failed pass left. */
void gem_carry_discard(gem_carry *carry);

/* A carried pack may span any number of slices, so once it is judged, the bins of its clusters wait
 * until their slices are being filled. It starts zeroed. */
typedef struct gem_waiting_bins {
    size_t count;
    struct gem_waiting_bin {
        uint64_t slice, bin;    /* the second within the first */
    } of[GEM_MAX_CHANNELS / 2]; /* the earliest last */
    uint64_t released[GEM_MAX_CHANNELS / 2];
} gem_waiting_bins;

/* Closes the carry, on a time axis that ends with `last_slice`. Adds its pack and its outcomes to
 * `counters`. No bins may be waiting yet. */
void gem_carry_judge(gem_carry *carry, const gem_rule *rule, uint64_t last_slice,
                     gem_waiting_bins *waiting, uint64_t *counters);

/* Moves the bins that wait for these slices to `released`, as indices from the first of those, and
 * returns their number. None may wait for an earlier slice. */
size_t gem_waiting_bins_release(gem_waiting_bins *waiting, uint64_t first_slice, uint64_t slices,
                                uint64_t slice_bins);

#endif
