/* Takes out of a message the events that would end the analysis. */
#ifndef GEM_LIVE_CLEAN_H
#define GEM_LIVE_CLEAN_H

#include "core/streams.h"
#include "live/incidents.h"

typedef struct gem_dropped {
    uint64_t events;
    gem_ticks ticks; /* the stretch of time from which they are missing */
} gem_dropped;

typedef struct gem_cleaning {
    size_t kept;
    gem_dropped late, unsorted, bad_channel;
} gem_cleaning;

/* Leaves at the front of the span's memory the events that are in order, within `allowed`, and on a
 * channel below the limit. A clean message is only read. */
gem_cleaning gem_clean(gem_span span, gem_ticks allowed, uint32_t channel_limit);

/* The time of the first event that gem_clean would keep, or UINT64_MAX. */
uint64_t gem_clean_start(gem_span span, gem_ticks allowed, uint32_t channel_limit);

#endif
