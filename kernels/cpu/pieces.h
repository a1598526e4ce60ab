/* How `cpu` divides a batch into pieces, which follow each other in time. The edges are searched
 * for side by side, and a short step on one thread then picks those that make pieces. */
#ifndef GEM_KERNELS_CPU_PIECES_H
#define GEM_KERNELS_CPU_PIECES_H

#include "base/error.h"
#include "base/pool.h"
#include "core/backend.h"

enum {
    ROUNDS = 6,               /* in each round, there is a piece for every thread */
    MIN_THREAD_EVENTS = 2048, /* fewer are not worth another thread */
    MIN_PIECE_EVENTS = 4096,  /* fewer are not worth another round */
    EDGE_REACH = 1 << 13      /* an edge that is more events than this into a pack stays there */
};

/* Each round takes half of what is left, and the last all of it: the large pieces keep the edges
 * few, and the small ones let the threads finish together. */
typedef struct schedule {
    size_t events, threads, rounds;
} schedule;

/* An edge, with what the pieces on its two sides need to know of it. */
typedef struct border {
    _Alignas(64) size_t rank; /* the events before it */
    uint64_t before, after;   /* the ticks of the nearest events */
    bool is_in_pack;
    gem_edge edge;
} border;

typedef struct division {
    const gem_batch *batch;
    schedule schedule;
    border *tried;          /* has room for one more than the schedule has pieces, like the next */
    const border **borders; /* piece p lies between those at p and p + 1 */
    size_t pieces;
    bool has_seams; /* some border lies within a pack */
} division;

static schedule schedule_for(size_t threads, size_t events) {
    schedule s = {events, GEM_MIN(threads, events / MIN_THREAD_EVENTS + 1), 1};
    while (s.threads > 1 && s.rounds < ROUNDS && events / s.threads >> s.rounds >= MIN_PIECE_EVENTS)
        s.rounds++;
    return s;
}

static size_t events_up_to_end(const schedule *s, size_t piece) {
    const size_t round = piece / s->threads, left = s->events >> round;
    const size_t taken = round + 1 < s->rounds ? left - left / 2 : left;
    return s->events - left + taken * (piece % s->threads + 1) / s->threads;
}

static void describe_border(const gem_streams *streams, border *b) {
    b->rank = b->before = 0;
    b->after = UINT64_MAX;
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        const size_t taken = b->edge.before[s];
        b->rank += taken;
        if (taken > 0)
            b->before = GEM_MAX(b->before, gem_span_time(span, taken - 1));
        if (taken < span->events)
            b->after = GEM_MIN(b->after, gem_span_time(span, taken));
    }
}

/* Under the pack rule, an edge moves back to the start of its pack if that is near. */
static gem_status try_border(void *context, size_t piece, unsigned worker) {
    const division *d = context;
    const gem_batch *batch = d->batch;
    border *b = &d->tried[piece + 1];
    (void)worker;
    const size_t rank = events_up_to_end(&d->schedule, piece);
    gem_edge_near_rank(&batch->streams, rank,
                       (events_up_to_end(&d->schedule, piece + 1) - rank) / 8, &b->edge);
    b->is_in_pack = false;
    if (batch->rule.linking.kind != GEM_LOCAL_RULE) {
        gem_edge pack_start;
        const size_t bytes = batch->streams.count * sizeof *pack_start.before;
        memcpy(pack_start.before, b->edge.before, bytes);
        b->is_in_pack =
            !gem_edge_to_pack_start(&batch->streams, &batch->rule, EDGE_REACH, &pack_start);
        if (!b->is_in_pack)
            memcpy(b->edge.before, pack_start.before, bytes);
    }
    describe_border(&batch->streams, b);
    return GEM_OK;
}

/* In sorted streams, it always does. No piece would notice that it does not. */
static bool follows(const border *b, const border *earlier, size_t streams) {
    bool is_ordered = b->before <= b->after && earlier->after <= b->after;
    for (size_t s = 0; s < streams; s++)
        is_ordered &= earlier->edge.before[s] <= b->edge.before[s];
    return is_ordered;
}

/* There is always a piece, and no piece is empty unless the batch is. */
static gem_status divide(division *d, const gem_batch *batch, size_t threads) {
    const gem_streams *streams = &batch->streams;
    d->batch = batch;
    d->schedule = schedule_for(threads, gem_streams_events(streams));
    border *const end = d->tried + d->schedule.threads * d->schedule.rounds;
    GEM_TRY(gem_pool_run(d->schedule.threads, (size_t)(end - d->tried) - 1, try_border, d));
    for (size_t s = 0; s < streams->count; s++) {
        d->tried->edge.before[s] = 0;
        end->edge.before[s] = streams->span[s].events;
    }
    describe_border(streams, d->tried);
    describe_border(streams, end);

    d->borders[0] = d->tried;
    d->pieces = 0;
    d->has_seams = false;
    for (const border *b = d->tried + 1; b < end; b++) {
        const border *last = d->borders[d->pieces];
        /* A seam cannot keep counters for each slice. */
        if (b->rank <= last->rank || b->rank == end->rank || (b->is_in_pack && batch->by_slice))
            continue;
        if (!follows(b, last, streams->count))
            return gem_fail_disorder();
        d->has_seams |= b->is_in_pack;
        d->borders[++d->pieces] = b;
    }
    d->borders[++d->pieces] = end;
    return GEM_OK;
}

static void view_piece(const division *d, size_t p, gem_streams *piece) {
    const gem_streams *whole = &d->batch->streams;
    piece->count = whole->count;
    piece->is_large_mapping = whole->is_large_mapping;
    for (size_t s = 0; s < whole->count; s++) {
        const size_t begin = d->borders[p]->edge.before[s], end = d->borders[p + 1]->edge.before[s];
        piece->span[s] =
            gem_span_like(&whole->span[s], gem_span_at(&whole->span[s], begin), end - begin);
    }
}

static gem_surroundings surroundings_of(const division *d, size_t p) {
    gem_surroundings around = d->batch->around;
    if (p > 0) {
        around.has_before = true;
        around.before = d->borders[p]->before;
    }
    if (p + 1 < d->pieces) {
        around.has_after = true;
        around.after = d->borders[p + 1]->after;
    }
    return around;
}

/* The first bin of the slice in which a piece starts. */
static size_t first_bin_of(const division *d, size_t p) {
    const gem_axes *axes = &d->batch->rule.axes;
    return gem_axes_nearest_slice(axes, d->borders[p]->after) * gem_axes_slice_bins(axes);
}

#endif
