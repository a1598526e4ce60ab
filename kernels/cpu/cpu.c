/* The back end `cpu` divides each batch into a few pieces for each thread (pieces.h), and runs the
 * best pass that the host has over each piece. Where a pack is too long for an edge to avoid it,
 * seam.h joins the pieces.
 *
 * Two pieces meet only in the slice at their common edge, and every other slice belongs to one
 * piece alone. In a small batch, the pieces note their counts for the shared slices, which are
 * added afterwards (shared.h). In a large one, the shared slices are zeroed first, and counted in
 * copies (copies.h) or else atomically. */
#include <stdlib.h>

#include "base/error.h"
#include "kernels/backends.h"
#include "kernels/cpu/pass.h"
#include "kernels/cpu/seam.h"
#include "kernels/cpu/shared.h"

enum { MOST_NOTED_EVENTS = 1 << 20 };

typedef enum sharing { BY_NOTES, BY_COPIES, BY_ATOMICS } sharing;

/* A piece's counters for a slice to which other pieces may add too. */
typedef struct shared_row {
    uint64_t slice;
    gem_counters counters;
} shared_row;

/* What a piece leaves behind. */
typedef struct piece {
    _Alignas(64) dealt_notes notes[GEM_SHARED_SLICES];
    _Alignas(64) gem_counters counters;
    size_t row_count;
    shared_row rows[GEM_SHARED_SLICES];
    gem_events leftovers; /* this and the next are for the local rule */
    gem_strips strips;
} piece;

/* What one thread keeps. Most of it is never touched, and so takes no memory. */
typedef struct worker {
    gem_scan scan;
    gem_notes notes[GEM_SHARED_SLICES];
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
    shared_slice *shared; /* by border */
    /* Room for `noted_events` for each of a piece's shared slices, and once more for dealing both.
     */
    uint32_t *notes;
    size_t noted_events;
    shared_window window;
    seam seam;

    /* These are of the current batch. */
    division division;
    sharing sharing;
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

static void *zeroed_lines(size_t count, size_t bytes) {
    void *memory = aligned_alloc(64, count * bytes);
    return memory ? memset(memory, 0, count * bytes) : NULL;
}

static gem_status open_pieces(cpu *self, const schedule *most) {
    const size_t count = most->threads * most->rounds;
    self->pieces = zeroed_lines(count, sizeof *self->pieces);
    self->division.tried = zeroed_lines(count + 1, sizeof(border));
    self->division.borders = calloc(count + 1, sizeof(border *));
    self->noted_events = most->threads > 1 ? GEM_MIN(most->events, MOST_NOTED_EVENTS) : 0;
    self->shared = calloc(count + 1, sizeof *self->shared);
    const size_t note_bytes = (GEM_SHARED_SLICES + 1) * self->noted_events * sizeof *self->notes;
    self->notes = note_bytes ? malloc(note_bytes) : NULL;
    if (!self->pieces || !self->division.tried || !self->division.borders || !self->shared ||
        (note_bytes && !self->notes))
        return gem_fail_memory();
    self->most_pieces = count;
    if (!self->job->input && note_bytes) /* Page faults would delay a live slice. */
        explicit_bzero(self->notes, note_bytes);
    return GEM_OK;
}

static gem_status cpu_open(gem_job *job, void **state) {
    cpu *self = *state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    GEM_TRY(gem_cpu_choose_isa(job->options.isa, &job->options.isa));
    if (!job->options.chunk)
        job->options.chunk = gem_job_largest_chunk(job);
    const schedule most = schedule_for(job->options.threads, gem_job_most_events(job));
    self->job = job;
    self->pass = passes[job->options.isa];
    self->window.bins = job->window;
    self->window.slice_bins = gem_axes_slice_bins(&job->rule.axes);
    if (self->window.slice_bins > INT32_MAX) /* more than a lane can number */
        self->pass = &pass_scalar;
    GEM_TRY(gem_pool_start(most.threads));
    GEM_TRY(open_pieces(self, &most));
    if (!(self->workers = calloc(most.threads, sizeof(worker *))))
        return gem_fail_memory();
    self->threads = most.threads;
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
    free(self->division.tried);
    free(self->division.borders);
    free(self->shared);
    free(self->notes);
    free(self);
}

/* ---- The shared slices ---- */

/* Of the pieces that lie wholly in one slice, for the slice in which they have the most. */
static size_t most_events_within_a_slice(const cpu *self) {
    const division *d = &self->division;
    size_t most = 0;
    for (size_t b = 1; b < d->pieces; b++)
        most = GEM_MAX(most, d->borders[b]->rank - d->borders[self->shared[b].first_border]->rank);
    return most;
}

/* A copy costs about as much for each of its bins as an event costs if it is counted atomically,
 * and an eighth of that if it is noted. In a live batch many threads contend for one slice, which
 * makes the atomics dearer. */
static sharing choose_sharing(const cpu *self) {
    const division *d = &self->division;
    const size_t slice_bins = self->window.slice_bins, events = d->schedule.events;
    if (d->pieces == 1)
        return BY_ATOMICS; /* of which there are none */
    if (events <= self->noted_events && slice_bins <= UINT32_MAX && !d->has_seams &&
        most_events_within_a_slice(self) <= 8 * slice_bins)
        return BY_NOTES;
    const size_t worth = events / d->schedule.threads * (self->job->input ? 1 : 8);
    return slice_bins <= GEM_MIN(MAX_COPY_BINS, worth) ? BY_COPIES : BY_ATOMICS;
}

static gem_share share_between(const cpu *self, size_t begin, size_t end) {
    const gem_batch *batch = self->division.batch;
    end = GEM_MIN(end, batch->clear_end);
    begin = GEM_MIN(begin, end);
    const size_t cleared = GEM_MAX(begin, batch->clear_begin);
    return (gem_share){self->job->window, begin, GEM_MIN(cleared, end), end};
}

/* The task of the border between piece `index` and the next. */
static gem_status settle_lane(void *context, size_t index, unsigned number) {
    const cpu *self = context;
    const gem_batch *batch = self->division.batch;
    const shared_slice *slice = &self->shared[index + 1];
    const uint32_t lane = (uint32_t)index + 1 - slice->first_border;
    (void)number;
    if (lane >= lanes_of(slice))
        return GEM_OK;
    const piece *first = &self->pieces[slice->first_border - 1];
    const piece *end = first + (self->sharing == BY_NOTES ? slice->borders : 0);
    for (const piece *before = first; before < end; before++) {
        prefetch_lane(&before[0].notes[GEM_LAST_SLICE], lane);
        prefetch_lane(&before[1].notes[GEM_FIRST_SLICE], lane);
    }
    if (slice->first_bin >= batch->clear_begin && slice->first_bin < batch->clear_end)
        clear_lane(slice, self->window.slice_bins, lane, self->job->window);
    for (const piece *before = first; before < end; before++) {
        count_lane(&before[0].notes[GEM_LAST_SLICE], lane, self->job->window + slice->first_bin);
        count_lane(&before[1].notes[GEM_FIRST_SLICE], lane, self->job->window + slice->first_bin);
    }
    return GEM_OK;
}

static gem_status settle_shared_slices(cpu *self) {
    return gem_pool_run(self->division.schedule.threads, self->division.pieces - 1, settle_lane,
                        self);
}

/* ---- The pieces ---- */

/* A piece has no more counts than events, so its notes fit where its events lie in the batch. */
static void start_piece(const cpu *self, worker *w, size_t p) {
    const division *d = &self->division;
    const size_t first_bin = p == 0 ? SIZE_MAX : self->shared[p].first_bin;
    const size_t end = p + 1 == d->pieces ? SIZE_MAX : self->shared[p + 1].first_bin;
    gem_scan_start(&w->scan, &d->batch->rule,
                   share_between(self, p == 0 ? 0 : first_bin + self->window.slice_bins, end));
    w->scan.lend = self->sharing == BY_COPIES ? lend_copy : NULL;
    w->scan.notes = self->sharing == BY_NOTES ? w->notes : NULL;
    if (self->sharing != BY_NOTES)
        return;
    uint32_t *room = self->notes + d->borders[p]->rank;
    w->scan.notes[GEM_FIRST_SLICE] = (gem_notes){first_bin, room, 0};
    w->scan.notes[GEM_LAST_SLICE] = (gem_notes){end, room + self->noted_events, 0};
}

static void deal_piece(const cpu *self, const worker *w, size_t p) {
    uint32_t *room =
        self->notes + GEM_SHARED_SLICES * self->noted_events + self->division.borders[p]->rank;
    for (size_t side = 0; side < GEM_SHARED_SLICES; room += w->notes[side++].count)
        self->pieces[p].notes[side] =
            deal_notes(&w->notes[side], &self->shared[p + side], self->window.slice_bins, room);
}

/* The rows of a piece's first slice and its last are added later, since atomics would queue up. */
static bool run_slice_by_slice(const cpu *self, worker *w, piece *own, gem_streams *streams) {
    const gem_batch *batch = self->division.batch;
    while (gem_streams_events(streams)) {
        gem_streams part;
        shared_row row;
        if (!gem_streams_take_slice(streams, &batch->rule, &part, &row.slice))
            return false;
        const size_t events = gem_streams_events(&part);
        memcpy(row.counters, w->scan.counters, sizeof row.counters);
        if (!self->pass->run(scratch_of(w), &w->scan, &part, GEM_ALL_PACKS))
            return false;
        gem_scan_close_pack(&w->scan);
        for (int c = 0; c < GEM_COUNTERS; c++)
            row.counters[c] = w->scan.counters[c] - row.counters[c];
        row.counters[GEM_EVENTS] += events;
        if (!own->row_count || !gem_streams_events(streams))
            own->rows[own->row_count++] = row;
        else
            gem_counters_add(batch->by_slice[row.slice], row.counters);
    }
    return true;
}

static bool run_seamed(cpu *self, worker *w, size_t p, gem_streams *streams) {
    bool ordered = self->pass->run(scratch_of(w), &w->scan, streams, GEM_FIRST_PACK);
    gem_carry_append(&w->first_pack, &w->scan.carry);
    const bool more_packs = gem_streams_events(streams) > 0;
    ordered &= self->pass->run(scratch_of(w), &w->scan, streams, GEM_ALL_PACKS);
    gem_share_clear(&w->scan.share, w->scan.share.end);
    gem_turns_await(&self->seam.turns, p);
    join_seam(&self->seam, &w->first_pack, self->division.borders[p]->after);
    if (more_packs)
        close_seam(&self->seam);
    gem_carry_append(&self->seam.carry, &w->scan.carry);
    gem_turns_pass(&self->seam.turns);
    return ordered;
}

static gem_status run_packs(cpu *self, worker *w, size_t p, gem_streams *streams) {
    const division *d = &self->division;
    const bool ordered = d->has_seams ? run_seamed(self, w, p, streams)
                         : d->batch->by_slice
                             ? run_slice_by_slice(self, w, &self->pieces[p], streams)
                             : self->pass->run(scratch_of(w), &w->scan, streams, GEM_ALL_PACKS);
    return ordered ? GEM_OK : gem_fail_disorder();
}

static gem_status run_local(cpu *self, worker *w, size_t p, gem_streams *streams) {
    const gem_batch *batch = self->division.batch;
    piece *own = &self->pieces[p];
    own->leftovers.count = own->strips.count = w->linked.count = 0;
    w->local.strips = batch->matcher ? &w->linked : NULL;
    w->local.sifted = batch->matcher ? &own->strips : NULL;
    w->local.leftovers = &own->leftovers;
    gem_local_scan_start(&w->local, batch, surroundings_of(&self->division, p));
    GEM_TRY(self->pass->run_local(scratch_of(w), &w->local, streams));
    GEM_TRY(gem_linker_leave(w->local.linker, &own->leftovers));
    GEM_TRY(gem_strips_sort(&w->linked));
    return gem_strips_merge(&own->strips, &w->linked);
}

static gem_status run_piece(void *context, size_t p, unsigned number) {
    cpu *self = context;
    worker *w = self->workers[number];
    gem_streams streams;
    gem_trace_name_worker((int)number);
    gem_range_push("piece");
    self->pieces[p].row_count = 0;
    view_piece(&self->division, p, &streams);
    start_piece(self, w, p);
    const gem_status status = (is_local(self) ? run_local : run_packs)(self, w, p, &streams);
    gem_scan_finish(&w->scan);
    memcpy(self->pieces[p].counters, w->scan.counters, sizeof w->scan.counters);
    if (self->sharing == BY_NOTES)
        deal_piece(self, w, p);
    gem_range_pop();
    return status;
}

/* A thread keeps its copies from one piece to the next. */
static gem_status return_copies_of(void *context, size_t index, unsigned number) {
    const cpu *self = context;
    (void)number;
    return_copies(&self->workers[index]->copies);
    return GEM_OK;
}

static gem_status gather_pieces(const cpu *self, uint64_t counters[GEM_COUNTERS]) {
    const gem_batch *batch = self->division.batch;
    gem_counters_add(counters, self->seam.counters);
    for (const piece *own = self->pieces; own < self->pieces + self->division.pieces; own++) {
        gem_counters_add(counters, own->counters);
        for (const shared_row *row = own->rows; row < own->rows + own->row_count; row++)
            gem_counters_add(batch->by_slice[row->slice], row->counters);
        if (is_local(self))
            GEM_TRY(gem_events_add(batch->leftovers, own->leftovers.of, own->leftovers.count));
        if (own->strips.count)
            GEM_TRY(gem_matcher_lend(batch->matcher, own->strips.of, own->strips.count));
    }
    return GEM_OK;
}

static gem_status analyse_batch(cpu *self, const gem_batch *batch) {
    division *d = &self->division;
    GEM_TRY(gem_pool_start(self->threads)); /* again, after a fork or on another thread */
    GEM_TRY(divide(d, batch, self->threads));
    find_shared_slices(d, self->shared);
    self->sharing = choose_sharing(self);
    if (self->sharing != BY_NOTES)
        GEM_TRY(settle_shared_slices(self));
    start_seam(&self->seam, &batch->rule);
    const size_t threads = d->schedule.threads;
    const gem_status status = gem_pool_run(threads, d->pieces, run_piece, self);
    if (self->sharing == BY_COPIES)
        gem_pool_run(threads, threads, return_copies_of, self);
    close_seam(&self->seam);
    return status == GEM_OK && self->sharing == BY_NOTES ? settle_shared_slices(self) : status;
}

static gem_status cpu_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    cpu *self = state;
    gem_phase_begin(GEM_PHASE_ANALYSE);
    const gem_status status = analyse_batch(self, batch);
    gem_phase_end(GEM_PHASE_ANALYSE, self->job->times);
    return status == GEM_OK ? gather_pieces(self, counters) : status;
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
