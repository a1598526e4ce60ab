/* Cuts the events into parts that follow each other in time, each with a bounded number of events
 * and of slices. It cuts at slice edges where it can, and pays no heed to packs. */
#ifndef GEM_LIVE_MPI_CUTTER_H
#define GEM_LIVE_MPI_CUTTER_H

#include "core/config.h"
#include "live/mpi/team.h"

typedef struct gem_part {
    gem_streams events;
    gem_optional before, after; /* the ticks of the events next to it, where there are any */
} gem_part;

/* The streams may be spread over a team. Its ranks then make each call together, get the same
 * status, and get their own streams' share of each part. */
typedef struct gem_cutter {
    gem_team team;
    const gem_rule *rule;
    uint64_t most_slices;
    gem_streams rest;
    gem_optional before, next; /* the latest tick that was taken, and the earliest that is left */
} gem_cutter;

void gem_cutter_start(gem_cutter *cutter, gem_team team, const gem_streams *streams,
                      const gem_rule *rule, uint64_t most_slices);

/* While there is a `next` tick, takes a part with at most `most_events` of each rank's events. */
gem_status gem_cutter_take(gem_cutter *cutter, size_t most_events, gem_part *part);

#endif
