/* `seq`: the paper's sequential program. One thread merges the streams linearly, and clusters and
 * bins each pack as soon as it is found. */
#include <stdlib.h>

#include "base/error.h"
#include "core/linker.h"
#include "kernels/backends.h"
#include "kernels/local_scan.h"

typedef struct seq {
    const gem_job *job;
    gem_scan scan;
    gem_local_scan local;
} seq;

static gem_status seq_open(gem_job *job, void **state) {
    seq *self = *state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->job = job;
    if (!job->options.chunk)
        job->options.chunk = gem_job_largest_chunk(job);
    self->local.scan = &self->scan;
    return job->rule.linking.kind == GEM_LOCAL_RULE
               ? gem_linker_open(job->inflow.channels, false, &self->local.linker)
               : GEM_OK;
}

static void seq_close(void *state) {
    gem_linker_close(((seq *)state)->local.linker);
    free(state);
}

static gem_status scan_batch(seq *self, const gem_batch *batch) {
    gem_streams streams = batch->streams;
    if (!self->local.linker)
        return gem_scan_streams(&self->scan, &streams, SIZE_MAX) ? GEM_OK : gem_fail_disorder();
    self->local.strips = batch->matcher ? gem_matcher_list(batch->matcher) : NULL;
    gem_local_scan_start(&self->local, batch, batch->around);
    GEM_TRY(gem_linker_add_streams(self->local.linker, &streams, SIZE_MAX));
    return gem_linker_leave(self->local.linker, batch->leftovers);
}

static gem_status seq_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    seq *self = state;
    gem_phase_begin(GEM_PHASE_ANALYSE);
    gem_scan_start(&self->scan, &batch->rule,
                   (gem_share){self->job->window, 0, batch->clear_begin, batch->clear_end});
    const gem_status status = scan_batch(self, batch);
    gem_scan_finish(&self->scan);
    gem_counters_add(counters, self->scan.counters);
    gem_phase_end(GEM_PHASE_ANALYSE, self->job->times);
    return status;
}

const gem_backend gem_backend_seq = {
    .name = "seq",
    .summary = "the paper's sequential program: one thread, all stages fused",
    .uses = GEM_USES_CHUNK,
    .runs_local = true,
    .runs_planes = true,
    .open = seq_open,
    .add = seq_add,
    .close = seq_close};
