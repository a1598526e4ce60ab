/* The back end `cpu` divides each batch into a few pieces for each thread, with the edges between
 * packs, and runs the best pass that the host has over each piece. Where a pack is too long for an
 * edge to avoid it, seam.h joins the pieces.
 *
 * Pieces follow each other in time, so two of them meet only in the slice at their common edge.
 * Those slices are zeroed first, and counted in copies (copies.h) or else atomically. Every other
 * slice belongs to one piece alone. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/system.h"
#include "kernels/backends.h"
#include "kernels/cpu/pass.h"
#include "kernels/cpu/seam.h"

enum {
    ROUNDS = 6,                    /* in each round, every thread gets one piece */
    MIN_PIECE_EVENTS = 4096,       /* fewer are not worth waking a thread for */
    MIN_LIVE_PIECE_EVENTS = 16384, /* higher, as nearly all of a live piece lies in shared slices */
    EDGE_REACH = 1 << 13 /* an edge that is more events than this into a pack stays there */
};

typedef struct piece {
    gem_edge end;
    gem_streams streams;
    gem_surroundings around; /* this and the next two are for the local rule */
    gem_events leftovers;
    gem_strips strips;
    size_t first_bin; /* of the slice in which it starts */
} piece;

/* What one thread keeps. Most of it is never touched, and so takes no memory. */
typedef struct worker {
    gem_scan scan;
    gem_carry first_pack;
    gem_local_scan local;
    gem_strips linked;
    copies copies;
    char scratch[]; /* for the pass, and then the copies' bins */
} worker;

typedef struct cpu {
    const gem_job *job;
    const gem_pass *pass;
    size_t threads;
    worker **workers;
    piece *pieces;
    size_t most_pieces;
    char failure[GEM_MESSAGE_BYTES]; /* of a thread, under the local rule */
    shared_window window;
    seam seam;
} cpu;

static bool scalar_pass(void *scratch, gem_scan *scan, gem_streams *streams, gem_extent extent) {
    (void)scratch;
    if (extent == GEM_ALL_PACKS)
        return gem_scan_streams(scan, streams, SIZE_MAX);
    scan->counters[GEM_PACKS]++;
    return gem_carry_extend(&scan->carry, streams, &scan->rule, SIZE_MAX);
}

static gem_status scalar_local_pass(void *scratch, gem_local_scan *local, gem_streams *streams) {
    (void)scratch;
    return gem_linker_add_streams(local->linker, streams, SIZE_MAX);
}

static const gem_pass pass_scalar = {0, scalar_pass, NULL, scalar_local_pass};

#ifdef __x86_64__
static const gem_pass *const passes[] = {&pass_scalar, &gem_pass_avx2, &gem_pass_avx512};

static gem_isa host_isa(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2"))
        return GEM_ISA_SCALAR;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512vbmi"))
        return GEM_ISA_AVX2;
    return GEM_ISA_AVX512;
}
#else
static const gem_pass *const passes[] = {&pass_scalar};

static gem_isa host_isa(void) {
    return GEM_ISA_SCALAR;
}
#endif

gem_status gem_cpu_choose_isa(gem_isa wanted, gem_isa *isa) {
    *isa = host_isa();
    if (wanted != GEM_ISA_BEST) {
        if (wanted > *isa)
            return gem_fail(GEM_UNAVAILABLE, "this processor has no %s", gem_isa_names[wanted]);
        *isa = wanted;
        return GEM_OK;
    }
    const char *text = getenv("GEMSXR_ISA");
    unsigned cap;
    if (!text || !*text)
        return GEM_OK;
    if (gem_parse_choice(text, gem_isa_names, &cap) != GEM_OK)
        return gem_fail(GEM_INVALID, "GEMSXR_ISA: %s", gem_error_message());
    *isa = GEM_MIN(*isa, (gem_isa)cap);
    return GEM_OK;
}

static gem_status cpu_probe(const gem_options *options) {
    gem_isa isa;
    return gem_cpu_choose_isa(options->isa, &isa);
}

/* How a batch is divided. Each round takes half of what is left, and the last all of it: the large
 * pieces keep the edges few, and the small ones let the threads finish together. */
typedef struct division {
    size_t events, threads, rounds;
} division;

static division divide(const gem_job *job, size_t threads, size_t events) {
    const size_t least = job->input ? MIN_PIECE_EVENTS : MIN_LIVE_PIECE_EVENTS;
    division d = {events, GEM_MIN(threads, events / least + 1), 1};
    while (d.threads > 1 && d.rounds < ROUNDS && events / d.threads >> d.rounds >= least)
        d.rounds++;
    return d;
}

static size_t events_up_to_end(const division *d, size_t round, size_t turn) {
    const size_t left = d->events >> round;
    const size_t taken = round + 1 < d->rounds ? left - left / 2 : left;
    return d->events - left + taken * (turn + 1) / d->threads;
}

static void *scratch_of(worker *w) {
    return w->scratch + -(uintptr_t)w->scratch % GEM_SCRATCH_ALIGNMENT;
}

static bool is_local(const cpu *self) {
    return self->job->rule.linking.kind == GEM_LOCAL_RULE;
}

static size_t scratch_bytes_of(const cpu *self) {
    return is_local(self) && self->pass->local_scratch_bytes
               ? self->pass->local_scratch_bytes(&self->job->rule.readout,
                                                 self->job->inflow.channels)
               : self->pass->scratch_bytes;
}

static worker *new_worker(cpu *self) {
    const size_t slice_bins = self->window.slice_bins, scratch_bytes = scratch_bytes_of(self);
    const size_t copy_bins = self->threads > 1 && slice_bins <= MAX_COPY_BINS ? slice_bins : 0;
    worker *w = calloc(1, sizeof *w + GEM_SCRATCH_ALIGNMENT + scratch_bytes +
                              COPIES * copy_bins * sizeof(uint32_t));
    if (!w)
        return NULL;
    uint32_t *bins = (uint32_t *)scratch_of(w) + scratch_bytes / sizeof *bins;
    for (size_t i = 0; i < COPIES; i++)
        w->copies.of[i].bins = bins + i * copy_bins;
    w->copies.window = self->seam.window = &self->window;
    w->scan.lend_context = &w->copies;
    w->local.scan = &w->scan;
    w->local.is_border = self->job->inflow.is_border;
    return w;
}

static gem_status cpu_open(gem_job *job, void **state) {
    cpu *self = *state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    for (int i = 0; i < STRIPE_LOCKS; i++)
        omp_init_lock(&self->window.locks[i]);
    GEM_TRY(gem_cpu_choose_isa(job->options.isa, &job->options.isa));
    if (!job->options.chunk)
        job->options.chunk = gem_job_largest_chunk(job);
    const division most = divide(job, job->options.threads, gem_job_most_events(job));
    self->job = job;
    self->pass = passes[job->options.isa];
    self->window.bins = job->window;
    self->window.slice_bins = gem_axes_slice_bins(&job->rule.axes);
    if (self->window.slice_bins > INT32_MAX) /* more than a lane can number */
        self->pass = &pass_scalar;
    self->workers = calloc(most.threads, sizeof(worker *));
    self->pieces = calloc(most.threads * most.rounds, sizeof *self->pieces);
    if (!self->workers || !self->pieces)
        return gem_fail_memory();
    self->threads = most.threads;
    self->most_pieces = most.threads * most.rounds;
    for (size_t i = 0; i < self->threads; i++) {
        self->workers[i] = new_worker(self);
        if (!self->workers[i])
            return gem_fail_memory();
        if (is_local(self))
            GEM_TRY(gem_linker_open(job->inflow.channels, false, &self->workers[i]->local.linker));
    }
    return GEM_OK;
}

static void cpu_close(void *state) {
    cpu *self = state;
    for (int i = 0; i < STRIPE_LOCKS; i++)
        omp_destroy_lock(&self->window.locks[i]);
    for (size_t i = 0; i < self->threads && self->workers[i]; i++) {
        gem_linker_close(self->workers[i]->local.linker);
        free(self->workers[i]->linked.of);
        free(self->workers[i]);
    }
    for (size_t p = 0; p < self->most_pieces; p++) {
        free(self->pieces[p].leftovers.of);
        free(self->pieces[p].strips.of);
    }
    free(self->workers);
    free(self->pieces);
    free(self);
}

/* Places an edge near the event number `rank`, at the start of a pack. Returns false if the edge
 * has to stay within a pack. A seam cannot keep counters for each slice, so a batch that needs
 * those gives up such an edge instead. */
static bool place_edge(const gem_batch *batch, size_t rank, gem_edge *edge) {
    gem_edge_at_rank(&batch->streams, rank, edge);
    if (batch->rule.linking.kind == GEM_LOCAL_RULE)
        return true;
    gem_edge pack_start = *edge;
    if (gem_edge_to_pack_start(&batch->streams, &batch->rule, EDGE_REACH, &pack_start))
        *edge = pack_start;
    else if (batch->by_slice)
        *edge = (gem_edge){{0}};
    else
        return false;
    return true;
}

/* Splits the batch at the pieces' edges, and drops the empty pieces. Returns false if time goes
 * backwards at an edge. */
static bool split_into_pieces(const gem_batch *batch, piece *pieces, size_t *count) {
    gem_streams rest = batch->streams;
    size_t kept = 0;
    bool ordered = true;
    for (size_t p = 0; p < *count; p++) {
        gem_edge edge;
        for (size_t s = 0; s < rest.count; s++) {
            const size_t taken = batch->streams.span[s].events - rest.span[s].events;
            edge.before[s] = GEM_MAX(pieces[p].end.before[s], taken) - taken;
        }
        const uint64_t slice =
            gem_axes_nearest_slice(&batch->rule.axes, gem_streams_earliest(&rest));
        const size_t first_bin = slice * gem_axes_slice_bins(&batch->rule.axes);
        ordered &= kept == 0 || first_bin >= pieces[kept - 1].first_bin;
        pieces[kept].first_bin = first_bin;
        ordered &= gem_streams_split(&rest, &edge, &pieces[kept].streams);
        kept += gem_streams_events(&pieces[kept].streams) > 0;
    }
    *count = GEM_MAX(kept, 1);
    return ordered;
}

static gem_share share_between(const cpu *self, const gem_batch *batch, size_t begin, size_t end) {
    end = GEM_MIN(end, batch->clear_end);
    begin = GEM_MIN(begin, end);
    const size_t cleared = GEM_MAX(begin, batch->clear_begin);
    return (gem_share){self->job->window, begin, GEM_MIN(cleared, end), end};
}

/* Zeroes the slice in which piece `p` meets the one before, unless an earlier edge lies there too.
 */
static void clear_edge(const cpu *self, const gem_batch *batch, size_t p) {
    const size_t begin = self->pieces[p].first_bin;
    if (p > 1 && begin == self->pieces[p - 1].first_bin)
        return;
    gem_share edge =
        share_between(self, batch, begin, begin + gem_axes_slice_bins(&batch->rule.axes));
    gem_share_clear(&edge, edge.end);
}

static worker *start_piece(const cpu *self, const gem_batch *batch, size_t p, size_t count) {
    const piece *own = &self->pieces[p];
    worker *w = self->workers[omp_get_thread_num()];
    const size_t begin = p == 0 ? 0 : own->first_bin + self->window.slice_bins;
    const size_t end = p + 1 == count ? SIZE_MAX : own[1].first_bin;
    gem_trace_name_worker(omp_get_thread_num());
    gem_range_push("piece");
    gem_scan_start(&w->scan, &batch->rule, share_between(self, batch, begin, end));
    return w;
}

static void finish_piece(worker *w, uint64_t *counters) {
    gem_scan_finish(&w->scan);
    gem_range_pop();
    gem_counters_add(counters, w->scan.counters);
}

static bool run_slice_by_slice(const cpu *self, const gem_batch *batch, worker *w,
                               gem_streams *streams) {
    gem_counters before = {0};
    while (gem_streams_events(streams)) {
        gem_streams part;
        uint64_t slice;
        if (!gem_streams_take_slice(streams, &batch->rule, &part, &slice))
            return false;
#pragma omp atomic
        batch->by_slice[slice][GEM_EVENTS] += gem_streams_events(&part);
        if (!self->pass->run(scratch_of(w), &w->scan, &part, GEM_ALL_PACKS))
            return false;
        gem_scan_close_pack(&w->scan);
        for (int c = 0; c < GEM_COUNTERS; c++) {
#pragma omp atomic
            batch->by_slice[slice][c] += w->scan.counters[c] - before[c];
            before[c] = w->scan.counters[c];
        }
    }
    return true;
}

/* Every thread of the team calls this or run_seamed_pieces, and takes its part of the loop. */
static bool run_whole_pieces(const cpu *self, const gem_batch *batch, size_t count,
                             uint64_t *counters) {
    bool ordered = true;
#pragma omp for schedule(dynamic) nowait
    for (size_t p = 0; p < count; p++) {
        worker *w = start_piece(self, batch, p, count);
        gem_streams *streams = &self->pieces[p].streams;
        ordered &= batch->by_slice
                       ? run_slice_by_slice(self, batch, w, streams)
                       : self->pass->run(scratch_of(w), &w->scan, streams, GEM_ALL_PACKS);
        finish_piece(w, counters);
    }
    return ordered;
}

/* Returns false if time goes backwards from one piece to the next. */
static bool surround_pieces(const gem_batch *batch, piece *pieces, size_t count) {
    bool ordered = true;
    pieces[0].around = batch->around;
    for (size_t p = 1; p < count; p++) {
        gem_surroundings *last = &pieces[p - 1].around, *own = &pieces[p].around;
        *own = batch->around;
        last->after = gem_streams_earliest(&pieces[p].streams);
        own->before = gem_streams_latest(&pieces[p - 1].streams);
        last->has_after = own->has_before = true;
        ordered &= own->before <= last->after;
    }
    return ordered;
}

static bool run_local_pieces(cpu *self, const gem_batch *batch, size_t count, uint64_t *counters) {
    bool has_failed = false;
#pragma omp for schedule(dynamic) nowait
    for (size_t p = 0; p < count; p++) {
        piece *own = &self->pieces[p];
        worker *w = start_piece(self, batch, p, count);
        own->leftovers.count = own->strips.count = w->linked.count = 0;
        w->local.strips = batch->matcher ? &w->linked : NULL;
        w->local.sifted = batch->matcher ? &own->strips : NULL;
        w->local.leftovers = &own->leftovers;
        gem_local_scan_start(&w->local, batch, own->around);
        if (self->pass->run_local(scratch_of(w), &w->local, &own->streams) != GEM_OK ||
            gem_linker_leave(w->local.linker, &own->leftovers) != GEM_OK ||
            gem_strips_sort(&w->linked) != GEM_OK ||
            gem_strips_merge(&own->strips, &w->linked) != GEM_OK) {
            has_failed = true;
#pragma omp critical
            snprintf(self->failure, sizeof self->failure, "%s", gem_error_message());
        }
        finish_piece(w, counters);
    }
    return !has_failed;
}

static gem_status gather_leftovers(const cpu *self, const gem_batch *batch, size_t count) {
    for (const piece *own = self->pieces; own < self->pieces + count; own++) {
        GEM_TRY(gem_events_add(batch->leftovers, own->leftovers.of, own->leftovers.count));
        if (own->strips.count)
            GEM_TRY(gem_matcher_lend(batch->matcher, own->strips.of, own->strips.count));
    }
    return GEM_OK;
}

static bool run_seamed_pieces(cpu *self, const gem_batch *batch, size_t count, uint64_t *counters) {
    bool ordered = true;
#pragma omp for schedule(dynamic) ordered nowait
    for (size_t p = 0; p < count; p++) {
        worker *w = start_piece(self, batch, p, count);
        gem_streams *streams = &self->pieces[p].streams;
        const uint64_t first_time = gem_streams_earliest(streams);
        ordered &= self->pass->run(scratch_of(w), &w->scan, streams, GEM_FIRST_PACK);
        gem_carry_append(&w->first_pack, &w->scan.carry);
        const bool more_packs = gem_streams_events(streams) > 0;
        ordered &= self->pass->run(scratch_of(w), &w->scan, streams, GEM_ALL_PACKS);
        gem_share_clear(&w->scan.share, w->scan.share.end);
#pragma omp ordered
        {
            join_seam(&self->seam, &w->first_pack, first_time);
            if (more_packs)
                close_seam(&self->seam);
            gem_carry_append(&self->seam.carry, &w->scan.carry);
        }
        finish_piece(w, counters);
    }
    return ordered;
}

/* Adding one bin of a copy to the window costs about as much as counting one event atomically. In a
 * live batch many threads contend for one slice, which makes the atomics dearer. */
static bool copies_pay(const cpu *self, const division *d) {
    const size_t worth = d->events / d->threads * (self->job->input ? 1 : 8);
    return d->threads > 1 && self->window.slice_bins <= GEM_MIN(MAX_COPY_BINS, worth);
}

/* OpenMP ends the threads that a team leaves out, and starting them again would delay a slice. */
static int team_size(const cpu *self, const division *d) {
    return (int)(self->job->input || d->threads == 1 ? d->threads : self->threads);
}

static gem_status cpu_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    cpu *self = state;
    gem_phase_begin(GEM_PHASE_ANALYSE);
    const division d = divide(self->job, self->threads, gem_streams_events(&batch->streams));
    const bool use_copies = copies_pay(self, &d);
    size_t pieces = d.threads * d.rounds;
    bool between_packs = true, split_in_order = true, ordered = true;
    self->seam.rule = &batch->rule;
    memset(self->seam.counters, 0, sizeof self->seam.counters);
#pragma omp parallel num_threads(team_size(self, &d)) reduction(&& : ordered) reduction(+ : counters[:GEM_COUNTERS])
    {
        gem_worker_settle();
#pragma omp for collapse(2) reduction(& : between_packs)
        for (size_t round = 0; round < d.rounds; round++)
            for (size_t turn = 0; turn < d.threads; turn++)
                between_packs &= place_edge(batch, events_up_to_end(&d, round, turn),
                                            &self->pieces[round * d.threads + turn].end);
#pragma omp single
        split_in_order = split_into_pieces(batch, self->pieces, &pieces) &&
                         (!is_local(self) || surround_pieces(batch, self->pieces, pieces));
        if (split_in_order) {
#pragma omp for
            for (size_t p = 1; p < pieces; p++)
                clear_edge(self, batch, p);
            worker *w = self->workers[omp_get_thread_num()];
            w->scan.lend = use_copies ? lend_copy : NULL;
            ordered = is_local(self)  ? run_local_pieces(self, batch, pieces, counters)
                      : between_packs ? run_whole_pieces(self, batch, pieces, counters)
                                      : run_seamed_pieces(self, batch, pieces, counters);
            return_copies(&w->copies);
        }
    }
    close_seam(&self->seam);
    gem_counters_add(counters, self->seam.counters);
    gem_phase_end(GEM_PHASE_ANALYSE, self->job->times);
    if (!split_in_order || !ordered)
        return split_in_order && is_local(self) ? gem_fail(GEM_FAILED, "%s", self->failure)
                                                : gem_fail_disorder();
    return is_local(self) ? gather_leftovers(self, batch, pieces) : GEM_OK;
}

const gem_backend gem_backend_cpu = {.name = "cpu",
                                     .summary = "tuned: SIMD and threads",
                                     .uses = GEM_USES_CHUNK | GEM_USES_THREADS | GEM_USES_ISA,
                                     .runs_live = true,
                                     .runs_local = true,
                                     .runs_planes = true,
                                     .probe = cpu_probe,
                                     .open = cpu_open,
                                     .add = cpu_add,
                                     .close = cpu_close};
