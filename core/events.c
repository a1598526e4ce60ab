#include "core/events.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"

gem_event *gem_events_extend(gem_events *events, size_t more) {
    gem_event *of =
        gem_array_with_room(events->of, events->count + more, &events->room, sizeof *of);
    if (!of)
        return NULL;
    events->of = of;
    events->count += more;
    return events->of + events->count - more;
}

gem_status gem_events_add(gem_events *events, const gem_event *more, size_t count) {
    gem_event *room = gem_events_extend(events, count);
    if (room && count)
        memcpy(room, more, count * sizeof *more);
    return room ? GEM_OK : gem_fail_memory();
}

static int by_time(const void *left, const void *right) {
    const gem_event *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

void gem_events_sort(gem_events *events, size_t from) {
    if (from < events->count)
        qsort(events->of + from, events->count - from, sizeof *events->of, by_time);
}
