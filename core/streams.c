#include "core/streams.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/system.h"

void gem_span_release(const gem_streams *streams, const gem_span *part) {
    if (!streams->is_large_mapping || !part->events)
        return;
    const size_t into_page = (uintptr_t)part->records % (size_t)sysconf(_SC_PAGESIZE);
    /* If this fails, the pages only stay for longer. */
    madvise((void *)(part->records - into_page), into_page + part->events * GEM_RECORD_BYTES,
            MADV_DONTNEED);
}

void gem_streams_release(const gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++)
        gem_span_release(streams, &streams->span[s]);
}

size_t gem_span_find_disorder(const gem_span *span) {
    for (size_t i = 1; i < span->events; i++)
        if (gem_span_time(span, i) < gem_span_time(span, i - 1))
            return i;
    return 0;
}

void gem_stream_occupancy(const gem_streams *streams, size_t stream,
                          uint64_t events[GEM_CARD_CHANNELS]) {
    memset(events, 0, GEM_CARD_CHANNELS * sizeof *events);
    for (gem_span rest = streams->span[stream]; rest.events;) {
        const gem_span part = gem_span_take(&rest, GEM_STRIDE / GEM_RECORD_BYTES);
#pragma omp parallel for reduction(+ : events[:GEM_CARD_CHANNELS]) num_threads(part.events > GEM_MIB ? gem_host_threads() : 1)
        for (size_t i = 0; i < part.events; i++)
            events[part.records[i * GEM_RECORD_BYTES]]++;
        gem_span_release(streams, &part);
    }
}

size_t gem_streams_events(const gem_streams *streams) {
    size_t events = 0;
    for (size_t s = 0; s < streams->count; s++)
        events += streams->span[s].events;
    return events;
}

bool gem_streams_are_ordered(const gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++)
        if (gem_span_find_disorder(&streams->span[s]))
            return false;
    return true;
}

uint64_t gem_streams_earliest(const gem_streams *streams) {
    uint64_t earliest = UINT64_MAX;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        if (span->events)
            earliest = GEM_MIN(earliest, gem_span_time(span, 0));
    return earliest;
}

uint64_t gem_streams_latest(const gem_streams *streams) {
    uint64_t latest = 0;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        if (span->events)
            latest = GEM_MAX(latest, gem_span_time(span, span->events - 1));
    return latest;
}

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

/* Bisects on time, keeping one cut with at most `events` before it and one with at least that. */
void gem_edge_at_rank(const gem_streams *streams, size_t events, gem_edge *cut) {
    const size_t count = streams->count;
    size_t *low = cut->before, high[GEM_MAX_STREAMS], probe[GEM_MAX_STREAMS];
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
    /* What lies between the two cuts is all wanted, or all on one tick, where streams go in turn.
     */
    for (size_t s = 0; s < count; s++) {
        const size_t taken = GEM_MIN(high[s] - low[s], events - below);
        low[s] += taken;
        below += taken;
    }
}

void gem_edge_limit_time(const gem_streams *streams, uint64_t time, gem_edge *cut) {
    for (size_t s = 0; s < streams->count; s++)
        cut->before[s] = first_from(&streams->span[s], 0, cut->before[s], time);
}

void gem_edge_after_time(const gem_streams *streams, uint64_t time, gem_edge *cut) {
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        const bool takes_all = !span->events || gem_span_time(span, span->events - 1) <= time;
        cut->before[s] = takes_all ? span->events : first_from(span, 0, span->events, time + 1);
    }
}

/* If `growing`, the pack at the cut has an event at `start`, or may get one. */
static bool move_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                               bool growing, uint64_t start, gem_edge *cut) {
    for (size_t s = 0; s < streams->count; s++)
        if (cut->before[s] < streams->span[s].events) {
            start = GEM_MIN(start, gem_span_time(&streams->span[s], cut->before[s]));
            growing = true;
        }
    while (growing) {
        growing = false;
        for (size_t s = 0; s < streams->count; s++)
            for (; cut->before[s] > 0; cut->before[s]--) {
                const uint64_t time = gem_span_time(&streams->span[s], cut->before[s] - 1);
                if (time < start && !gem_rule_joins(rule, time, start))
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
                            gem_edge *cut) {
    return move_to_pack_start(streams, rule, reach, false, UINT64_MAX, cut);
}

void gem_edge_to_open_pack(const gem_streams *streams, const gem_rule *rule, uint64_t clock,
                           gem_edge *cut) {
    move_to_pack_start(streams, rule, SIZE_MAX, true, clock, cut);
}

/* Moves a cut that has events before it forward, to the end of the pack that it divides. */
static void move_to_pack_end(const gem_streams *streams, const gem_rule *rule, gem_edge *cut) {
    uint64_t end = 0;
    for (size_t s = 0; s < streams->count; s++)
        if (cut->before[s] > 0)
            end = GEM_MAX(end, gem_span_time(&streams->span[s], cut->before[s] - 1));
    for (bool growing = true; growing;) {
        growing = false;
        for (size_t s = 0; s < streams->count; s++)
            for (; cut->before[s] < streams->span[s].events; cut->before[s]++) {
                const uint64_t time = gem_span_time(&streams->span[s], cut->before[s]);
                if (time > end && !gem_rule_joins(rule, end, time))
                    break;
                growing |= time > end;
                end = GEM_MAX(end, time);
            }
    }
}

bool gem_streams_split(gem_streams *streams, const gem_edge *cut, gem_streams *front) {
    bool ordered = true;
    front->count = streams->count;
    front->is_large_mapping = streams->is_large_mapping;
    for (size_t s = 0; s < streams->count; s++) {
        gem_span *span = &streams->span[s];
        const size_t before = cut->before[s];
        if (before > 0 && before < span->events)
            ordered &= gem_span_time(span, before - 1) <= gem_span_time(span, before);
        front->span[s] = (gem_span){span->records, before, span->first_channel};
        gem_span_skip(span, before);
    }
    return ordered;
}

bool gem_streams_take_slice(gem_streams *streams, const gem_rule *rule, gem_streams *front,
                            uint64_t *slice) {
    *slice = gem_rule_nearest_slice(rule, gem_streams_earliest(streams));
    const gem_u128 last_tick = gem_rule_slice_start(rule, *slice + 1) - 1;
    const bool is_last = *slice + 1 == rule->time_bins || last_tick > UINT64_MAX;
    gem_edge cut;
    gem_edge_after_time(streams, is_last ? UINT64_MAX : (uint64_t)last_tick, &cut);
    move_to_pack_end(streams, rule, &cut);
    return gem_streams_split(streams, &cut, front) && gem_streams_events(front) > 0;
}
