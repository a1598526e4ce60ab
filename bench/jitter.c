#include "bench/jitter.h"

#include "base/error.h"
#include "base/pool.h"
#include "base/system.h"
#include "base/trace.h"
#include "base/util.h"
#include "base/wait.h"
#include "kernels/cuda/device.h"

enum { INTERVAL_NS = 100000, FEWEST_TRIPS = 100, MOST_TRIPS = 2000 };

typedef struct meeting {
    atomic_uint missing;
    gem_bell complete;
} meeting;

static bool is_complete(void *context) {
    const meeting *self = context;
    return !self->missing;
}

/* Waiting for the others keeps one thread from answering for all. */
static gem_status answer(void *context, size_t index, unsigned worker) {
    meeting *self = context;
    (void)index, (void)worker;
    if (--self->missing == 0)
        gem_bell_ring(&self->complete);
    gem_bell_await(&self->complete, is_complete, self);
    return GEM_OK;
}

/* They last as long as the sample, within limits, so that a rare stall is as likely to hit them. */
size_t gem_jitter_trips(uint64_t sample_ns) {
    return GEM_MIN(GEM_MAX(sample_ns / INTERVAL_NS, FEWEST_TRIPS), MOST_TRIPS);
}

static gem_status make_trip(unsigned threads, bool uses_gpu) {
    GEM_TRY(gem_pool_run(threads, threads, answer, &(meeting){.missing = threads}));
    return uses_gpu ? gem_device_round_trip() : GEM_OK;
}

gem_status gem_jitter_measure(unsigned threads, bool uses_gpu, size_t trips, double *ns) {
    const unsigned cores = gem_host_cores();
    threads = (unsigned)gem_pool_threads(GEM_MIN(threads, cores));
    GEM_TRY(gem_pool_start(threads));
    GEM_TRY(make_trip(threads, uses_gpu)); /* wakes them */
    uint64_t due = gem_now_ns();
    for (size_t trip = 0; trip < trips; trip++, due += INTERVAL_NS) {
        while (gem_now_ns() < due) /* a sleep would end too late */
            continue;
        GEM_TRY(make_trip(threads, uses_gpu));
        ns[trip] = (double)(gem_now_ns() - due);
    }
    return GEM_OK;
}
