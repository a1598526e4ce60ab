/* The vector pass as a whole; tile.h has the plan. A tile ends at a tick, not at a pack, so its
 * first and last pack go through the scalar scan, which joins them to the neighbouring tiles. */
#ifndef GEM_KERNELS_SIMD_STAGES_H
#define GEM_KERNELS_SIMD_STAGES_H

#include "kernels/simd/group.h"
#include "kernels/simd/judge.h"
#include "kernels/simd/merge.h"

enum {
    TARGET_EVENTS = TILE_EVENTS * 13 / 16, /* leaves room for the rate to fluctuate */
    FEW_EVENTS = 32,                       /* a tile with fewer does not pay for itself */
    LONG_PACK = 128 /* sorting is quadratic in a pack's length; twice this is never sorted */
};

static void scan_events(const tile *t, gem_scan *scan, int32_t begin, int32_t end) {
    for (int32_t i = begin; i < end; i++)
        gem_scan_event(scan, tile_event(t, t->merged[i], t->merged_hits[i]));
}

/* An event of the first long pack from `index` on, or else the tile's last event. */
static int32_t next_scalar_event(const tile *t, int32_t index) {
    for (; index + LONG_PACK < t->events; index += LONG_PACK)
        if (pack_of(t, index) == pack_of(t, index + LONG_PACK))
            return index;
    return t->events - 1;
}

static void analyse_packs(tile *t, gem_scan *scan, const tile_axis *axis, int32_t begin,
                          int32_t end) {
    gem_scan_close_pack(scan);
    scan->counters[GEM_PACKS] += (uint64_t)(pack_of(t, end) - pack_of(t, begin));
    sort_packs(t, begin, end);
    judge_clusters(t, scan, axis, find_clusters(t, &scan->rule, begin, end));
}

static void analyse_tile(tile *t, gem_scan *scan, const tile_axis *axis) {
    merge_tile(t);
    number_packs(t, &scan->rule);
    for (int32_t done = 0; done < t->events;) {
        int32_t begin = done ? next_scalar_event(t, done) : 0, end = begin + 1;
        while (begin > done && pack_of(t, begin - 1) == pack_of(t, begin))
            begin--;
        while (pack_of(t, end) == pack_of(t, begin))
            end++;
        if (begin > done)
            analyse_packs(t, scan, axis, done, begin);
        scan_events(t, scan, begin, end);
        done = end;
    }
}

/* Takes the tile's events off the streams. Returns false if one stopped short of the tile's end. */
static bool skip_tile(const tile *t, gem_streams *streams, int32_t ticks, const gem_cut *cut) {
    bool ordered = true;
    for (size_t s = 0; s < streams->count; s++) {
        gem_span *span = &streams->span[s];
        gem_span_skip(span, cut->before[s]);
        ordered &= !span->events || gem_span_time(span, 0) > t->start + (uint64_t)(ticks - 1);
    }
    return ordered;
}

/* Aims the next tile at TARGET_EVENTS, and meets the estimate halfway to damp its noise. */
static int32_t adapt_ticks(int32_t ticks, int32_t events) {
    const int64_t estimate = (int64_t)ticks * TARGET_EVENTS / events;
    return (int32_t)GEM_MIN((ticks + estimate + 1) / 2, TILE_TICKS);
}

static bool vector_pass(gem_scan *scan, gem_streams *streams) {
    tile t;
    int32_t wanted = TILE_EVENTS;
    /* Idle lanes read these; the values do not matter, but they should be defined. */
    memset(t.slot_hits, 0, sizeof t.slot_hits);
    memset(t.sorted_keys, 0, sizeof t.sorted_keys);
    memset(t.sorted_hit_space, 0, sizeof t.sorted_hit_space);
    while (gem_streams_events(streams)) {
        t.start = gem_streams_earliest(streams);
        const uint64_t ticks_to_carry = (uint64_t)UINT32_MAX - (uint32_t)t.start + 1;
        const int32_t ticks = (int32_t)GEM_MIN((uint64_t)wanted, ticks_to_carry);
        tile_axis axis;
        gem_cut cut;
        bool use_scalar;
        if (fit_axis(&t, &scan->rule, ticks, &axis) && decode_tile(&t, streams, ticks, &cut)) {
            if (!skip_tile(&t, streams, ticks, &cut))
                return false;
            analyse_tile(&t, scan, &axis);
            wanted = adapt_ticks(ticks, t.events);
            use_scalar = t.events < FEW_EVENTS && ticks == TILE_TICKS;
        } else {
            wanted = (ticks + 1) / 2;
            use_scalar = ticks == 1;
        }
        if (use_scalar && !gem_scan_streams(scan, streams, (size_t)8 * TILE_EVENTS))
            return false;
    }
    return true;
}

#endif
