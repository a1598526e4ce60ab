/* The rows of a result file that say how fast the tuned back ends are, and on what work. */
#ifndef GEM_PLAN_TIMINGS_H
#define GEM_PLAN_TIMINGS_H

#include "bench/summary.h"
#include "core/settings.h"

/* `cpu`; `cuda` from pinned memory and back; `cuda` with the data on the GPU. */
typedef enum gem_route { GEM_ROUTE_CPU, GEM_ROUTE_PINNED, GEM_ROUTE_RESIDENT } gem_route;

typedef struct gem_engine {
    gem_route route;
    unsigned threads; /* 0 on the GPU */
} gem_engine;

static inline bool gem_engines_agree(gem_engine a, gem_engine b) {
    return a.route == b.route && a.threads == b.threads;
}

/* "cpu, 16 threads" or "cuda pinned" */
gem_short_text gem_engine_name(gem_engine engine);

/* A batch, described by everything that its time is taken to depend on. */
typedef struct gem_work {
    double events, histogram_bytes;
    double cards, slice_bytes;
    double events_per_pack, clusters_per_pack;
    double max_size; /* clusters.max_size */
} gem_work;

typedef struct gem_timing {
    const gem_entry *entry;
    gem_engine engine;
    gem_work work;
    double seconds; /* the median */
} gem_timing;

/* It starts zeroed, and is released even after a failure. */
typedef struct gem_timings {
    gem_summary summary;
    size_t count;
    gem_timing *rows;
} gem_timings;

/* Picks from `timings->summary` the rows with the options that a server would use, and fails if
 * there are none. `name` is for messages. */
gem_status gem_timings_pick(gem_timings *timings, const char *name);

gem_status gem_timings_read(const char *path, gem_timings *timings);
void gem_timings_release(gem_timings *timings);

/* The settings that an entry was measured with. */
gem_status gem_timings_settings(const gem_timings *timings, const gem_entry *entry,
                                gem_settings *settings);

#endif
