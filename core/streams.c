#include "core/streams.h"

size_t gem_span_find_disorder(const gem_span *span) {
    for (size_t i = 1; i < span->events; i++)
        if (gem_span_time(span, i) < gem_span_time(span, i - 1))
            return i;
    return 0;
}

void gem_span_occupancy(const gem_span *span, uint64_t events[GEM_CARD_CHANNELS]) {
    memset(events, 0, GEM_CARD_CHANNELS * sizeof *events);
#pragma omp parallel for reduction(+ : events[:GEM_CARD_CHANNELS]) if (span->events > GEM_MIB)
    for (size_t i = 0; i < span->events; i++)
        events[span->records[i * GEM_RECORD_BYTES]]++;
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
void gem_cut_at_rank(const gem_streams *streams, size_t events, gem_cut *cut) {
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

void gem_cut_limit_time(const gem_streams *streams, uint64_t time, gem_cut *cut) {
    for (size_t s = 0; s < streams->count; s++)
        cut->before[s] = first_from(&streams->span[s], 0, cut->before[s], time);
}

bool gem_cut_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                           gem_cut *cut) {
    uint64_t start = UINT64_MAX;
    bool growing = false;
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

bool gem_streams_split(gem_streams *streams, const gem_cut *cut, gem_streams *front) {
    bool ordered = true;
    front->count = streams->count;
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
