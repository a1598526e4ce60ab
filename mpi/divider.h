/* Divides the events into parts that follow each other in time, each with a bounded number of
 * events and of slices. It divides at the edges of slices where it can, and pays no heed to packs.
 */
#ifndef GEM_MPI_DIVIDER_H
#define GEM_MPI_DIVIDER_H

#include "core/input.h"
#include "mpi/team.h"

typedef struct gem_part {
    gem_streams events;        /* not yet calibrated */
    uint64_t earliest, latest; /* of its unmasked events, on any rank */
    gem_optional before,
        after; /* the ticks of the unmasked events next to it, where there are any */
} gem_part;

/* The streams may be spread over a team. Its ranks then make each call together, get the same
 * status, and get their own streams' share of each part. */
typedef struct gem_divider {
    gem_team team;
    const gem_input *input;
    uint64_t most_slices;
    gem_streams rest;
    gem_optional before, next; /* the latest tick that was taken, and the earliest that is left */
} gem_divider;

void gem_divider_start(gem_divider *divider, gem_team team, const gem_input *input,
                       uint64_t most_slices);

/* While there is a `next` tick, takes a part with at most `most_events` of each rank's events. */
gem_status gem_divider_take(gem_divider *divider, size_t most_events, gem_part *part);

#endif
