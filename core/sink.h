/* Where the finished slices of a histogram go. */
#ifndef GEM_CORE_SINK_H
#define GEM_CORE_SINK_H

#include "core/streams.h"

typedef struct gem_sink {
    /* Takes every slice once, in order. `bins` is valid during the call. */
    gem_status (*take)(void *context, uint64_t first_slice, uint64_t slices, const uint32_t *bins);
    void *context;
    /* May be NULL. Hears what is left of a feed, at least every GEM_STRIDE bytes. */
    void (*passed)(void *context, const gem_streams *rest);
} gem_sink;

#endif
