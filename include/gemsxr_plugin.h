/* The interface of a plug-in: your own implementation of the analysis, in a shared library that
 * `--backend ./mine.so` loads. It defines `gemsxr_plugin`, and links nothing of gemsxr.
 * docs/plugins.md is the guide, and docs/rule.md says what to compute.
 *
 * Structs only ever grow at their end, so a plug-in keeps working in later releases. */
#ifndef GEMSXR_PLUGIN_H
#define GEMSXR_PLUGIN_H

#include <string.h>

#include "gemsxr.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It rises whenever a struct grows. */
#define GEM_PLUGIN_VERSION 1

/* ---- What a plug-in is given ---- */

/* One card's events, in time order. This struct never grows, since it lies in an array. */
typedef struct gem_plugin_stream {
    const uint8_t *records; /* at any alignment */
    uint64_t events;
    uint32_t first_channel, record_bytes; /* 11, or 12 for wide records */
} gem_plugin_stream;

typedef struct gem_plugin_event {
    uint64_t time;
    uint32_t channel, charge;
} gem_plugin_event;

/* The plainest way to decode a record. Its channel is that of the whole detector. */
#ifdef __CUDACC__
__host__ __device__
#endif
    static inline gem_plugin_event
    gem_plugin_read(const gem_plugin_stream *stream, uint64_t index) {
    const uint8_t *record = stream->records + index * stream->record_bytes;
    const uint32_t wide = stream->record_bytes - 11;
    gem_plugin_event event = {0, stream->first_channel + record[0] + 256 * wide * record[1],
                              record[wide + 1] + 256u * record[wide + 2]};
    memcpy(&event.time, record + wide + 3, sizeof event.time);
    return event;
}

/* Each field is the setting of that name, in ticks, channels and ADC counts, with no `auto` left.
 */
typedef struct gem_plugin_settings {
    uint64_t time_start, time_width;
    uint32_t max_gap, channel_gap;
    uint32_t min_size, max_size, allow_repeats, max_span, max_valley;
    uint32_t time_bins, first_channel, channels, subdivisions;
    uint32_t charge_min, charge_width, charge_bins;

    /* These matter only with GEM_PLUGIN_LOCAL_RULE. */
    uint32_t is_local; /* whether clusters.rule is `local` */
    uint32_t layout;   /* 0 for `row`, 1 for `square`, 2 for `hexagonal` */
    uint32_t columns, group;
    uint32_t x_bins, y_bins; /* on pads, the positions are y_bins rows of x_bins; else both are 0 */
} gem_plugin_settings;

/* With GEM_PLUGIN_GPU, the records, `bins` and `counters` are in device memory. */
typedef struct gem_plugin_work {
    const gem_plugin_settings *settings;
    const gem_plugin_stream *streams; /* in host memory; some may be empty */
    size_t stream_count;              /* at most 256 */
    uint64_t events;                  /* of all streams together */

    /* Add to these. They have been zeroed for you. */
    uint32_t *bins;               /* time x position x charge, in C order */
    unsigned long long *counters; /* by gem_counter; GEM_EVENTS and GEM_CLUSTERS are done for you */

    const uint64_t *axes; /* the value of each axis that the plug-in declares */
    unsigned threads;     /* with GEM_PLUGIN_THREADS, how many to use; else 1 */

    /* Ends the current phase, and begins the declared one with this index. A run starts in phase 0.
     * Call it on the thread of `run`. */
    void (*begin_phase)(const struct gem_plugin_work *work, unsigned index);

    /* With GEM_PLUGIN_GPU: the cudaStream_t to enqueue all work in, and `streams` on the device. */
    void *cuda_stream;
    const gem_plugin_stream *device_streams;
} gem_plugin_work;

/* ---- What a plug-in defines ---- */

#define GEM_PLUGIN_GPU 1u        /* its input and output are on the GPU */
#define GEM_PLUGIN_THREADS 2u    /* it takes the axis `threads` */
#define GEM_PLUGIN_LOCAL_RULE 4u /* it has the local rule too, on a row and on pads */

#define GEM_PLUGIN_MOST_AXES 8
#define GEM_PLUGIN_MOST_PHASES 8

/* A whole number that `--axis NAME=VALUES` varies. This struct never grows either. */
typedef struct gem_plugin_axis {
    const char *name;
    uint32_t usual, least, most;
} gem_plugin_axis;

/* Names have 1 to 31 small letters, digits, '-' and '_', and begin with a letter. The functions
 * return NULL, or else a message that says why they failed. */
typedef struct gem_plugin {
    unsigned version; /* GEM_PLUGIN_VERSION */
    const char *name;
    unsigned flags;
    const gem_plugin_axis *axes; /* NULL, or a list that ends with a NULL name */
    const char *const *phases;   /* NULL, or a list that ends with NULL */

    /* Allocates, and is not timed. So it gets no streams, bins or counters, only the most `events`
     * that a run will have. Several states may be open at once. It may be NULL. */
    const char *(*open)(const gem_plugin_work *work, void **state);

    /* Analyses at least one event. On the GPU it may return as soon as the work is enqueued. It
     * must keep nothing that it computed for the next run. */
    const char *(*run)(const gem_plugin_work *work, void *state);

    /* Called for each `open` that succeeded. It may be NULL. */
    void (*close)(void *state);
} gem_plugin;

extern __attribute__((visibility("default"))) const gem_plugin gemsxr_plugin;

#ifdef __cplusplus
}
#endif

#endif
