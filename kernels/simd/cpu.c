/* `cpu`: cuts each batch between packs into a few pieces for each thread, and runs the best pass
 * that the host has over each piece.
 *
 * Pieces follow each other in time, so two of them meet only in the slice at their common edge.
 * Those slices are zeroed first and counted atomically; every other slice is one piece's own. */
#include <omp.h>
#include <stdlib.h>

#include "core/error.h"
#include "kernels/backends.h"
#include "kernels/simd/pass.h"

enum {
    PIECES_A_THREAD = 4,     /* lets fast threads make up for slow ones */
    MIN_PIECE_EVENTS = 4096, /* less is not worth waking a thread for */
    EDGE_REACH = 1 << 16     /* an edge deeper than this in a pack is given up */
};

typedef struct piece {
    gem_cut end;
    gem_streams streams;
    size_t first_bin; /* of the slice in which it starts */
} piece;

typedef struct cpu {
    const gem_job *job;
    gem_pass *pass;
    gem_scan *scans; /* one a thread */
    piece *pieces;
} cpu;

static bool scalar_pass(gem_scan *scan, gem_streams *streams) {
    return gem_scan_streams(scan, streams, SIZE_MAX);
}

#ifdef __x86_64__
static gem_pass *const passes[] = {scalar_pass, gem_pass_avx2, gem_pass_avx512};

static gem_isa host_isa(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2"))
        return GEM_ISA_SCALAR;
    return __builtin_cpu_supports("avx512f") ? GEM_ISA_AVX512 : GEM_ISA_AVX2;
}
#else
static gem_pass *const passes[] = {scalar_pass};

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

static size_t count_pieces(const gem_options *options, size_t events) {
    const size_t most = options->threads == 1 ? 1 : (size_t)options->threads * PIECES_A_THREAD;
    return GEM_MIN(most, events / MIN_PIECE_EVENTS + 1);
}

static gem_status cpu_open(gem_job *job, void **state) {
    cpu *self = *state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    GEM_TRY(gem_cpu_choose_isa(job->options.isa, &job->options.isa));
    if (!job->options.chunk)
        job->options.chunk = SIZE_MAX;
    const size_t pieces = count_pieces(&job->options, gem_streams_events(job->input));
    self->job = job;
    self->pass = passes[job->options.isa];
    self->scans = calloc(GEM_MIN(job->options.threads, pieces), sizeof *self->scans);
    self->pieces = calloc(pieces, sizeof *self->pieces);
    return self->scans && self->pieces ? GEM_OK : gem_fail_memory();
}

static void cpu_close(void *state) {
    cpu *self = state;
    free(self->scans);
    free(self->pieces);
    free(self);
}

/* An edge that cannot be placed goes to the very start, which leaves its piece empty. */
static void place_edge(const gem_batch *batch, size_t rank, gem_cut *edge) {
    gem_cut_at_rank(&batch->streams, rank, edge);
    if (!gem_cut_to_pack_start(&batch->streams, &batch->rule, EDGE_REACH, edge))
        memset(edge, 0, sizeof *edge);
}

/* Cuts at the edges, and drops the empty pieces. Returns false on disorder at an edge. */
static bool cut_pieces(const gem_batch *batch, piece *pieces, size_t *count) {
    gem_streams rest = batch->streams;
    size_t kept = 0;
    bool ordered = true;
    for (size_t p = 0; p < *count; p++) {
        gem_cut cut;
        for (size_t s = 0; s < rest.count; s++) {
            const size_t taken = batch->streams.span[s].events - rest.span[s].events;
            cut.before[s] = GEM_MAX(pieces[p].end.before[s], taken) - taken;
        }
        const uint64_t slice = gem_rule_nearest_slice(&batch->rule, gem_streams_earliest(&rest));
        const size_t first_bin = slice * gem_rule_slice_bins(&batch->rule);
        ordered &= kept == 0 || first_bin >= pieces[kept - 1].first_bin;
        pieces[kept].first_bin = first_bin;
        ordered &= gem_streams_split(&rest, &cut, &pieces[kept].streams);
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
    gem_share edge = share_between(self, batch, begin, begin + gem_rule_slice_bins(&batch->rule));
    gem_share_clear(&edge, edge.end);
}

static bool run_piece(const cpu *self, const gem_batch *batch, size_t p, size_t count,
                      uint64_t *counters) {
    piece *own = &self->pieces[p];
    gem_scan *scan = &self->scans[omp_get_thread_num()];
    const size_t begin = p == 0 ? 0 : own->first_bin + gem_rule_slice_bins(&batch->rule);
    const size_t end = p + 1 == count ? SIZE_MAX : own[1].first_bin;
    gem_trace_name_worker(omp_get_thread_num());
    gem_range_push("piece");
    gem_scan_start(scan, &batch->rule, share_between(self, batch, begin, end));
    const bool ordered = self->pass(scan, &own->streams);
    gem_scan_finish(scan);
    gem_range_pop();
    for (int c = 0; c < GEM_COUNTERS; c++)
        counters[c] += scan->counters[c];
    return ordered;
}

static gem_status cpu_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    cpu *self = state;
    gem_phase_begin(GEM_PHASE_ANALYSE);
    const size_t events = gem_streams_events(&batch->streams);
    const size_t edges = count_pieces(&self->job->options, events);
    size_t pieces = edges;
    bool cut_in_order = true, ordered = true;
#pragma omp parallel num_threads((int)GEM_MIN(self->job->options.threads, edges))
    {
#pragma omp for
        for (size_t p = 0; p < edges; p++)
            place_edge(batch, events * (p + 1) / edges, &self->pieces[p].end);
#pragma omp single
        cut_in_order = cut_pieces(batch, self->pieces, &pieces);
        if (cut_in_order) {
#pragma omp for
            for (size_t p = 1; p < pieces; p++)
                clear_edge(self, batch, p);
#pragma omp for schedule(dynamic) reduction(&& : ordered) reduction(+ : counters[:GEM_COUNTERS])
            for (size_t p = 0; p < pieces; p++)
                ordered = run_piece(self, batch, p, pieces, counters) && ordered;
        }
    }
    gem_phase_end(GEM_PHASE_ANALYSE, self->job->times);
    return cut_in_order && ordered ? GEM_OK : gem_fail_disorder();
}

const gem_backend gem_backend_cpu = {.name = "cpu",
                                     .summary = "tuned: SIMD and threads",
                                     .uses = GEM_USES_CHUNK | GEM_USES_THREADS | GEM_USES_ISA,
                                     .probe = cpu_probe,
                                     .open = cpu_open,
                                     .add = cpu_add,
                                     .close = cpu_close};
