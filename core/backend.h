/* What the driver asks of a back end. */
#ifndef GEM_CORE_BACKEND_H
#define GEM_CORE_BACKEND_H

#include "base/trace.h"
#include "core/edge.h"
#include "core/events.h"
#include "core/matcher.h"
#include "gemsxr_plugin.h"

typedef enum gem_isa { GEM_ISA_SCALAR, GEM_ISA_AVX2, GEM_ISA_AVX512, GEM_ISA_BEST } gem_isa;
typedef enum gem_transfer { GEM_PAGEABLE, GEM_PINNED, GEM_RESIDENT } gem_transfer;
typedef enum gem_launch { GEM_LAUNCH_STREAM, GEM_LAUNCH_GRAPH, GEM_LAUNCH_DEVICE } gem_launch;

/* The options that mean something to a back end. */
enum {
    GEM_USES_CHUNK = 1,
    GEM_USES_THREADS = 2,
    GEM_USES_ISA = 4,
    GEM_USES_GPU = 8, /* transfer and buffers */
    GEM_USES_BLOCK = 16,
    GEM_USES_EVENTS_PER_THREAD = 32,
    GEM_USES_LAUNCH = 64,
    GEM_USES_SMS = 128,
};

typedef struct gem_backend gem_backend;

struct gem_options {
    const gem_backend *backend;
    unsigned threads;
    size_t chunk;  /* bytes; 0 leaves it to the back end */
    size_t buffer; /* bytes for each live stream; 0 for the default */
    gem_isa isa;
    gem_transfer transfer;
    gem_launch launch;
    bool fresh_buffers; /* acquired and released in every run */
    unsigned block, events_per_thread;
    unsigned sms;                       /* the GPU's multiprocessors to use; 0 for all */
    uint64_t own[GEM_PLUGIN_MOST_AXES]; /* the values of a plug-in's axes */
};

/* The limits of the streams that a back end will get, so that it can allocate for them. */
typedef struct gem_inflow {
    size_t streams;
    uint32_t channels;    /* every channel that a stream could name is below this */
    bool counts_by_slice; /* batches come with `by_slice` */
    gem_record record;
    /* NULL, or a flag for each channel. Under the local rule, an event on a flagged one may be
     * linked to events that lie with somebody else, so its whole cluster is left over. */
    const bool *is_border;
} gem_inflow;

static inline gem_inflow gem_inflow_of(const gem_streams *streams) {
    const uint32_t on_a_card = gem_record_channels(gem_streams_record(streams));
    gem_inflow inflow = {streams->count, on_a_card, false, gem_streams_record(streams), NULL};
    for (size_t s = 0; s < streams->count; s++)
        inflow.channels = GEM_MAX(inflow.channels, streams->span[s].first_channel + on_a_card);
    return inflow;
}

/* What stays the same from one batch to the next. */
typedef struct gem_job {
    gem_options options;
    gem_inflow inflow;
    /* All events, of which every batch is a part. If it is NULL, they are not known beforehand, and
     * a batch's records are valid only until the next `wait`. */
    const gem_streams *input;
    gem_rule rule;    /* of the whole histogram */
    uint32_t *window; /* the slices being filled, in host memory */
    uint64_t window_slices;
    gem_phase_times *times; /* where the time of each phase is added up, or NULL */
} gem_job;

/* At most one chunk of events, and perhaps none; under the pack rule, whole packs. Batches come in
 * time order. */
typedef struct gem_batch {
    gem_streams streams;
    /* Its time axis is the window's, so a bin under this rule is an index into the window. */
    gem_rule rule;
    /* The window's bins to zero first. Lower ones are in use, and the batch needs no higher one. */
    size_t clear_begin, clear_end;
    /* NULL, or a row for each of the window's slices. A pack, its events and its outcomes also
     * count in the row that is nearest to its first tick. Under the local rule, only outcomes do,
     * at their gem_rule_counting_time. */
    gem_counters *by_slice;

    /* Under the local rule, a back end counts no cluster that may go on in the surroundings or
     * that has an event at the inflow's border. It adds the events of those, and of any others that
     * it likes, to `leftovers`, in time order. It may put that off until a later `add`, or `wait`.
     */
    gem_surroundings around;
    gem_events *leftovers;

    /* NULL except on strip planes. There, a back end gives it the clusters that pass the cuts, by
     * the end of the next `wait`, but may count a photon itself if no other cluster is near it. The
     * window is then the host's, so a back end that has a `fetch` gets nothing to zero, count or
     * fetch. */
    gem_matcher *matcher;
} gem_batch;

struct gem_backend {
    const char *name, *summary;
    unsigned uses;
    bool times_itself; /* a benchmark takes the sum of its phases for its time */
    bool runs_live;    /* it needs no `input`, and can count by slice */
    bool runs_local;   /* it has the local rule too */
    bool runs_planes;  /* and can feed a matcher */

    /* Fails with GEM_UNAVAILABLE and the reason if it cannot run here. NULL: it always can. */
    gem_status (*probe)(const gem_options *options);

    /* Allocates, and copies the input to pinned or GPU memory if the options ask for that. Chooses
     * options.chunk if it is 0 or too large. The job outlives the state, and `close` is called even
     * if this fails. */
    gem_status (*open)(gem_job *job, void **state);

    /* Adds a batch to the window, and its packs and outcomes to `counters`. It may return as soon
     * as that work is queued. Unsorted input is safe, and ends in gem_fail_disorder, here or in
     * `wait`; a baseline may check in `open` instead. */
    gem_status (*add)(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]);

    /* The next five are NULL where `add` works on job->window and is done when it returns. */

    /* Adds 1 to each of these bins of the window. */
    gem_status (*count)(void *state, const uint64_t *bins, size_t count);
    /* Starts bringing bins [begin, end), which no later batch touches, to job->window. */
    gem_status (*fetch)(void *state, size_t begin, size_t end);
    /* Waits for all that was enqueued, and adds its share to `counters`. */
    gem_status (*wait)(void *state, uint64_t counters[GEM_COUNTERS]);
    /* Allocates the device buffers that a run needs, and frees them. */
    gem_status (*acquire)(void *state);
    void (*release)(void *state);

    void (*close)(void *state);

    /* NULL, or allocates memory from which `add` takes a live stream's records faster than from any
     * other. It is called at most once for a stream, and the memory lasts until `close`. */
    gem_status (*lend)(void *state, size_t stream, size_t bytes, void **memory);

    /* NULL, or the user's code that it runs, whose file `summary` names. That takes all the events
     * at once, with the whole histogram, and on the host the driver zeroes the bins for it. */
    const gem_plugin *plugin;
};

static inline size_t gem_job_most_events(const gem_job *job) {
    return job->input ? gem_streams_events(job->input) : SIZE_MAX;
}

/* The bytes that this many of the job's events take, and the events that its chunk holds. */
static inline size_t gem_job_bytes(const gem_job *job, size_t events) {
    return events * gem_record_bytes(job->inflow.record);
}

static inline size_t gem_job_chunk_events(const gem_job *job) {
    return job->options.chunk / gem_job_bytes(job, 1);
}

static inline bool gem_job_has_planes(const gem_job *job) {
    return gem_layout_planes(job->rule.readout.layout);
}

/* The threads that the host may work with for this back end. */
static inline unsigned gem_job_threads(const gem_job *job) {
    return job->options.backend->uses & (GEM_USES_THREADS | GEM_USES_GPU) ? job->options.threads
                                                                          : 1;
}

/* A batch of the local rule may be left over whole, which takes memory. On strip planes, its
 * clusters should still be in the cache when they are matched. */
static inline size_t gem_job_largest_chunk(const gem_job *job) {
    if (gem_job_has_planes(job))
        return 4 * GEM_MIB * GEM_MIN(gem_job_threads(job), 64);
    return job->rule.linking.kind == GEM_LOCAL_RULE ? 256 * GEM_MIB : SIZE_MAX;
}

static inline gem_status gem_options_probe(const gem_options *options) {
    return options->backend->probe ? options->backend->probe(options) : GEM_OK;
}

#endif
