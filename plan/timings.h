/* The rows of result files that say how fast the tuned back ends are, and on what work. */
#ifndef GEM_PLAN_TIMINGS_H
#define GEM_PLAN_TIMINGS_H

#include "bench/feeding.h"
#include "bench/summary.h"
#include "core/settings.h"
#include "plan/work.h"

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

typedef struct gem_timing {
    const gem_entry *entry;
    gem_engine engine;
    gem_work work;
    double seconds;           /* the median */
    const json_t *context;    /* of its result */
    double watts[GEM_METERS]; /* 0 or NaN where there was no meter */
} gem_timing;

/* A stretch of a detector's data that comes to `serve`, and what that does with it. */
typedef struct gem_traffic {
    gem_engine engine;
    gem_outputs outputs;
    gem_work work;                 /* all of it */
    double seconds, busiest_bytes; /* its length, and the most bytes that one card sends in it */
} gem_traffic;

/* The engine that `serve` runs with on a host of so many cores, unless it is told otherwise. */
gem_engine gem_engine_of_server(gem_route route, double cores, double cards);

/* A row of `serve` running flat out over TCP. */
typedef struct gem_served {
    gem_timing timing;
    gem_traffic traffic;
} gem_served;

enum { GEM_MAX_RESULTS = 64 };

/* Of one host. It starts zeroed, and is released even after a failure. */
typedef struct gem_timings {
    size_t results, count, served_count;
    gem_summary summaries[GEM_MAX_RESULTS];
    gem_timing *rows; /* offline */
    gem_served *served;
} gem_timings;

/* Adds the rows of a result that have the options that a server would use, and fails if there are
 * none. `name` is for messages. */
gem_status gem_timings_add(gem_timings *timings, json_t *result, const char *name);

/* The same for a file. */
gem_status gem_timings_read(const char *path, gem_timings *timings);
void gem_timings_release(gem_timings *timings);

double gem_timings_cores(const gem_timings *timings);

/* The settings that a row was measured with. */
gem_status gem_timing_settings(const gem_timing *row, gem_settings *settings);

/* How long the row's input lasted. An older result tells that only to within a slice. */
double gem_timing_input_seconds(const gem_timing *row, const gem_config *config);

#endif
