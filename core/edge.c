#include "core/edge.h"

/* The first index in [low, high] whose event is not earlier than `time`. */
static size_t first_from(const gem_span *span, size_t low, size_t high, uint64_t time) {
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (gem_span_time(span, middle) < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Bisects on time, keeping one edge with at most `events` before it and one with at least that. */
void gem_edge_at_rank(const gem_streams *streams, size_t events, gem_edge *edge) {
    const size_t count = streams->count;
    size_t *low = edge->before, high[GEM_MAX_STREAMS], probe[GEM_MAX_STREAMS];
    size_t below = 0, above = 0;
    for (size_t s = 0; s < count; s++) {
        low[s] = 0;
        high[s] = GEM_MIN(streams->span[s].events, events);
        above += high[s];
    }
    uint64_t early = gem_streams_earliest(streams), late = gem_streams_latest(streams);
    while (below < events && above > events && early < late) {
        const uint64_t middle = early + (late - early) / 2;
        size_t rank = 0;
        for (size_t s = 0; s < count; s++) {
            probe[s] = first_from(&streams->span[s], low[s], high[s], middle + 1);
            rank += probe[s];
        }
        memcpy(rank <= events ? low : high, probe, count * sizeof *probe);
        if (rank <= events) {
            below = rank;
            early = middle + 1;
        } else {
            above = rank;
            late = middle;
        }
    }
    /* What lies between the two edges is all wanted, or all on one tick, where streams go in turn.
     */
    for (size_t s = 0; s < count; s++) {
        const size_t taken = GEM_MIN(high[s] - low[s], events - below);
        low[s] += taken;
        below += taken;
    }
}

/* Tries the tick at which the longest stream has given its share. */
void gem_edge_near_rank(const gem_streams *streams, size_t events, size_t tolerance,
                        gem_edge *edge) {
    const gem_span *longest = streams->span;
    const size_t all = gem_streams_events(streams);
    for (size_t s = 0; s < streams->count; s++)
        longest = streams->span[s].events > longest->events ? &streams->span[s] : longest;
    if (events < all && all / 4 < longest->events) {
        const uint64_t time =
            gem_span_time(longest, (size_t)((gem_u128)longest->events * events / all));
        size_t rank = 0;
        for (size_t s = 0; s < streams->count; s++)
            rank += edge->before[s] =
                first_from(&streams->span[s], 0, streams->span[s].events, time);
        if (rank <= events + tolerance && events <= rank + tolerance)
            return;
    }
    gem_edge_at_rank(streams, events, edge);
}

void gem_edge_limit_time(const gem_streams *streams, uint64_t time, gem_edge *edge) {
    for (size_t s = 0; s < streams->count; s++)
        edge->before[s] = first_from(&streams->span[s], 0, edge->before[s], time);
}

void gem_edge_after_time(const gem_streams *streams, uint64_t time, gem_edge *edge) {
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        const bool takes_all = !span->events || gem_span_time(span, span->events - 1) <= time;
        edge->before[s] = takes_all ? span->events : first_from(span, 0, span->events, time + 1);
    }
}

/* If `growing`, the pack at the edge has an event at `start`, or may get one. */
static bool move_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                               bool growing, uint64_t start, gem_edge *edge) {
    for (size_t s = 0; s < streams->count; s++)
        if (edge->before[s] < streams->span[s].events) {
            start = GEM_MIN(start, gem_span_time(&streams->span[s], edge->before[s]));
            growing = true;
        }
    while (growing) {
        growing = false;
        for (size_t s = 0; s < streams->count; s++)
            for (; edge->before[s] > 0; edge->before[s]--) {
                const uint64_t time = gem_span_time(&streams->span[s], edge->before[s] - 1);
                if (time < start && !gem_linking_joins(&rule->linking, time, start))
                    break;
                if (reach-- == 0)
                    return false;
                growing |= time < start;
                start = GEM_MIN(start, time);
            }
    }
    return true;
}

bool gem_edge_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                            gem_edge *edge) {
    return move_to_pack_start(streams, rule, reach, false, UINT64_MAX, edge);
}

void gem_edge_to_open_pack(const gem_streams *streams, const gem_rule *rule, uint64_t clock,
                           gem_edge *edge) {
    move_to_pack_start(streams, rule, SIZE_MAX, true, clock, edge);
}

/* Moves an edge that has events before it forward, to the end of the pack that it divides. */
static void move_to_pack_end(const gem_streams *streams, const gem_rule *rule, gem_edge *edge) {
    uint64_t end = 0;
    for (size_t s = 0; s < streams->count; s++)
        if (edge->before[s] > 0)
            end = GEM_MAX(end, gem_span_time(&streams->span[s], edge->before[s] - 1));
    for (bool growing = true; growing;) {
        growing = false;
        for (size_t s = 0; s < streams->count; s++)
            for (; edge->before[s] < streams->span[s].events; edge->before[s]++) {
                const uint64_t time = gem_span_time(&streams->span[s], edge->before[s]);
                if (time > end && !gem_linking_joins(&rule->linking, end, time))
                    break;
                growing |= time > end;
                end = GEM_MAX(end, time);
            }
    }
}

bool gem_streams_split(gem_streams *streams, const gem_edge *edge, gem_streams *front) {
    bool ordered = true;
    front->count = streams->count;
    front->is_large_mapping = streams->is_large_mapping;
    for (size_t s = 0; s < streams->count; s++) {
        gem_span *span = &streams->span[s];
        const size_t before = edge->before[s];
        if (before > 0 && before < span->events)
            ordered &= gem_span_time(span, before - 1) <= gem_span_time(span, before);
        front->span[s] = gem_span_like(span, span->records, before);
        gem_span_skip(span, before);
    }
    return ordered;
}

bool gem_streams_take_slice(gem_streams *streams, const gem_rule *rule, gem_streams *front,
                            uint64_t *slice) {
    *slice = gem_axes_nearest_slice(&rule->axes, gem_streams_earliest(streams));
    const gem_u128 last_tick = gem_axes_slice_start(&rule->axes, *slice + 1) - 1;
    const bool is_last = *slice + 1 == rule->axes.time_bins || last_tick > UINT64_MAX;
    gem_edge edge;
    gem_edge_after_time(streams, is_last ? UINT64_MAX : (uint64_t)last_tick, &edge);
    move_to_pack_end(streams, rule, &edge);
    return gem_streams_split(streams, &edge, front) && gem_streams_events(front) > 0;
}
