/* `seq`: the paper's sequential program. One thread merges the streams linearly, and clusters and
 * bins each pack as soon as it is found. */
#include <stdlib.h>

#include "base/error.h"
#include "kernels/backends.h"
#include "kernels/scan.h"

typedef struct seq {
    const gem_job *job;
    gem_scan scan;
} seq;

static gem_status seq_open(gem_job *job, void **state) {
    seq *self = *state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->job = job;
    if (!job->options.chunk)
        job->options.chunk = SIZE_MAX;
    return GEM_OK;
}

static gem_status seq_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    seq *self = state;
    gem_phase_begin(GEM_PHASE_ANALYSE);
    gem_streams streams = batch->streams;
    gem_scan_start(&self->scan, &batch->rule,
                   (gem_share){self->job->window, 0, batch->clear_begin, batch->clear_end});
    const bool ordered = gem_scan_streams(&self->scan, &streams, SIZE_MAX);
    gem_scan_finish(&self->scan);
    gem_counters_add(counters, self->scan.counters);
    gem_phase_end(GEM_PHASE_ANALYSE, self->job->times);
    return ordered ? GEM_OK : gem_fail_disorder();
}

const gem_backend gem_backend_seq = {
    .name = "seq",
    .summary = "the paper's sequential program: one thread, all stages fused",
    .uses = GEM_USES_CHUNK,
    .open = seq_open,
    .add = seq_add,
    .close = free};
