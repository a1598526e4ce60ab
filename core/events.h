/* Decoded events on the heap, as one part of the work passes them to another. */
#ifndef GEM_CORE_EVENTS_H
#define GEM_CORE_EVENTS_H

#include "core/record.h"
#include "gemsxr.h"

/* A list of events in time order. It starts zeroed; free() `of`. */
typedef struct gem_events {
    gem_event *of;
    size_t count, room;
} gem_events;

/* Makes room for `more` events, and gives their place at the end; NULL if there is no memory. */
gem_event *gem_events_extend(gem_events *events, size_t more);
gem_status gem_events_add(gem_events *events, const gem_event *more, size_t count);

/* Puts the events from this index on in time order. */
void gem_events_sort(gem_events *events, size_t from);

#endif
