#include "live/batcher.h"

#include <math.h>

static uint64_t saturate(double value) {
    return value < 0x1p63 ? (uint64_t)value : UINT64_MAX / 2;
}

void gem_batcher_start(gem_batcher *batcher, const gem_streams *streams, double clock_hz,
                       const gem_pace *pace) {
    const size_t cards = GEM_MAX(streams->count, 1);
    size_t bytes = gem_pace_batch_bytes(pace, cards);
    if (pace->bits_per_second > 0 && pace->interval_ns) {
        const uint64_t filled =
            saturate(pace->bits_per_second / 8 * (double)pace->interval_ns * 1e-9) / cards;
        bytes = GEM_MIN(bytes, filled);
    }
    const uint64_t latest = gem_streams_latest(streams), first = gem_streams_earliest(streams);
    *batcher = (gem_batcher){.rest = *streams,
                             .pace = *pace,
                             .clock_hz = clock_hz,
                             .batch_events =
                                 GEM_MAX(bytes / gem_record_bytes(gem_streams_record(streams)), 1),
                             .earliest = GEM_MIN(first, latest),
                             .latest = latest,
                             .clock = GEM_MIN(first, latest)};
}

/* A batch lasts an interval, or else up to a second from its first event. */
static uint64_t time_limit(const gem_batcher *self) {
    const double interval = self->pace.speed * (double)self->pace.interval_ns * 1e-9;
    const uint64_t from = interval > 0 ? self->clock : gem_streams_earliest(&self->rest);
    const uint64_t ticks = saturate(ceil((interval > 0 ? interval : 1) * self->clock_hz));
    return from < self->latest && ticks < self->latest - from ? from + ticks : self->latest;
}

static uint64_t due_ns(const gem_batcher *self) {
    const gem_pace *pace = &self->pace;
    if (pace->speed > 0)
        return saturate((double)(self->clock - self->earliest) / self->clock_hz / pace->speed *
                        1e9);
    if (pace->bits_per_second > 0)
        return saturate((double)(self->events * gem_record_bytes(gem_streams_record(&self->rest))) *
                        8 / pace->bits_per_second * 1e9);
    return 0;
}

bool gem_batcher_next(gem_batcher *batcher, gem_streams *batch) {
    if (batcher->is_last)
        return false;
    gem_edge edge;
    uint64_t clock = time_limit(batcher);
    for (size_t s = 0; s < batcher->rest.count; s++) {
        const gem_span *span = &batcher->rest.span[s];
        edge.before[s] = GEM_MIN(span->events, batcher->batch_events);
        if (edge.before[s] < span->events)
            clock = GEM_MIN(clock, gem_span_time(span, edge.before[s]));
    }
    /* Batches end between two ticks, unless one tick fills them. */
    if (clock < batcher->latest)
        gem_edge_limit_time(&batcher->rest, clock + (clock == batcher->clock), &edge);
    gem_streams_split(&batcher->rest, &edge, batch);
    batcher->clock = clock;
    batcher->events += gem_streams_events(batch);
    batcher->due_ns = due_ns(batcher);
    batcher->is_last = !gem_streams_events(&batcher->rest);
    return true;
}
