/* The vector pass as a whole; tile.h explains its stages. A tile ends at a tick, which may be
 * within a pack. If its last pack goes on, a short one is left to the next tile, and a long one is
 * folded into the carry. */
#ifndef GEM_KERNELS_CPU_STAGES_H
#define GEM_KERNELS_CPU_STAGES_H

#include "kernels/cpu/count.h"
#include "kernels/cpu/crowded.h"
#include "kernels/cpu/lone.h"
#include "kernels/cpu/merge.h"
#include "kernels/cpu/packs.h"
#include "kernels/cpu/squeeze.h"

enum {
    TARGET_EVENTS = TILE_EVENTS * 13 / 16, /* leaves room for the rate to fluctuate */
    FEW_EVENTS = 32,                       /* a tile with fewer does not pay for itself */
    SCALAR_EVENTS = 8 * TILE_EVENTS /* taken by the scalar scan before tiles are tried again */
};

/* What one tile has learnt about the rate, from which the next is sized. */
typedef struct pace {
    int32_t ticks;
    bool squeeze;
} pace;

/* Aims the next tile at TARGET_EVENTS, and meets the estimate halfway to damp its noise. */
static int32_t adapt_ticks(int32_t ticks, int32_t events) {
    const int64_t estimate = (int64_t)ticks * TARGET_EVENTS / events;
    return (int32_t)GEM_MIN((ticks + estimate + 1) / 2, TILE_TICKS);
}

/* Sizes the first tile as if the rate were steady. In a small batch, a thread may have no other. */
static pace start_tiles(tile *t, const gem_streams *streams) {
    const size_t events = GEM_MAX(gem_streams_events(streams), 1);
    const gem_u128 duration = gem_streams_latest(streams) - gem_streams_earliest(streams);
    const gem_u128 ticks = events < TILE_EVENTS ? duration : duration * TARGET_EVENTS / events;
    memset(t->ahead.listed_to, 0, streams->count * sizeof *t->ahead.listed_to);
    return (pace){.ticks = (int32_t)GEM_MIN(ticks + 1, TILE_TICKS)};
}

/* Fills the tile from t->start on, with at least one event. Returns false on disorder. */
static bool load_tile(tile *t, const gem_rule *rule, const gem_streams *streams, pace *next) {
    /* If TILE_TICKS hold fewer events than this, squeezing is faster than visiting each stream. */
    const int32_t sparse_events = FEW_EVENTS + (int32_t)streams->count;
    const uint64_t ticks_to_carry = (uint64_t)UINT32_MAX - (uint32_t)t->start + 1;
    while (!next->squeeze) {
        const int32_t ticks = (int32_t)GEM_MIN((uint64_t)next->ticks, ticks_to_carry);
        if (!fit_axis(t, rule, ticks) || !decode_tile(t, streams, ticks, true)) {
            *next = (pace){(ticks + 1) / 2, .squeeze = ticks == 1};
            continue;
        }
        if (!none_left_before(t, streams, (gem_u128)t->start + (uint32_t)ticks))
            return false;
        list_next_tile(t, streams);
        merge_tile(t);
        t->max_gap = (int32_t)GEM_MIN(rule->linking.max_gap, TILE_TICKS);
        t->squeezed = false;
        *next = (pace){adapt_ticks(ticks, t->events),
                       .squeeze = t->events < sparse_events && ticks == TILE_TICKS};
        return true;
    }
    if (!squeeze_tile(t, rule, streams))
        return false;
    list_next_tile(t, streams);
    const uint64_t ticks_an_event = (t->slot_times[t->events - 1] - t->start) / (uint64_t)t->events;
    next->squeeze =
        ticks_an_event > TILE_TICKS / (2 * (uint32_t)sparse_events) || t->events < FEW_EVENTS;
    return true;
}

/* Leaves the packs from `pack` on to the next tile. */
static void shorten_tile(tile *t, const gem_streams *streams, int32_t pack) {
    const uint64_t time = time_of(t, t->keys[t->pack_starts[pack]]);
    for (size_t s = 0; s < streams->count; s++) {
        size_t before = t->end.before[s];
        while (before && gem_span_time(&streams->span[s], before - 1) >= time)
            before--;
        t->end.before[s] = before;
    }
    t->packs = pack;
}

/* Whether the tile's last pack is known to end with the tile. The last tile's never is, because the
 * next piece may continue it. */
static bool ends_with_pack(const tile *t, const gem_rule *rule, const gem_streams *streams) {
    const uint64_t last_time = time_of(t, t->keys[t->events - 1]);
    bool more = false, joined = false;
    for (size_t s = 0; s < streams->count; s++)
        if (t->end.before[s] < streams->span[s].events) {
            more = true;
            joined |= gem_linking_joins(&rule->linking, last_time,
                                        gem_span_time(&streams->span[s], t->end.before[s]));
        }
    return more && !joined;
}

static void judge_packs(tile *t, gem_scan *scan, int32_t first, int32_t end) {
    clear_empty_slices(t, scan);
    t->accepted = 0;
    const int32_t crowded = judge_lone_packs(t, scan, first, end);
    if (crowded)
        judge_crowded_packs(t, scan, crowded);
    count_accepted(t, scan);
}

/* A pack that is open in the scan goes on in the tile's first. */
static void analyse_tile(tile *t, gem_scan *scan, const gem_streams *streams) {
    const int32_t first = gem_carry_is_open(&scan->carry), last = t->packs - 1;
    bool leave_open = !ends_with_pack(t, &scan->rule, streams);
    if (leave_open && t->pack_starts[last] > t->events * 2 / 3) {
        shorten_tile(t, streams, last);
        leave_open = false;
    }
    scan->counters[GEM_PACKS] += (uint64_t)(t->packs - first);
    if (first) {
        fold_pack(t, scan, 0);
        if (leave_open && last == 0)
            return;
        gem_scan_close_pack(scan);
    }
    judge_packs(t, scan, first, t->packs - leave_open);
    if (leave_open)
        fold_pack(t, scan, last);
}

static void extend_first_pack(tile *t, gem_scan *scan, const gem_streams *streams) {
    if (t->packs > 1)
        shorten_tile(t, streams, 1);
    scan->counters[GEM_PACKS] += !gem_carry_is_open(&scan->carry);
    fold_pack(t, scan, 0);
}

static bool vector_pass(void *scratch, gem_scan *scan, gem_streams *streams, gem_extent extent) {
    tile *t = scratch;
    pace next = start_tiles(t, streams);
    while (gem_streams_events(streams)) {
        t->start = gem_streams_earliest(streams);
        if (gem_carry_is_open(&scan->carry) &&
            !gem_linking_joins(&scan->rule.linking, scan->carry.last_time, t->start)) {
            if (extent == GEM_FIRST_PACK)
                break;
            gem_scan_close_pack(scan);
        }
        if (!load_tile(t, &scan->rule, streams, &next))
            return false;
        find_packs(t);
        if (extent == GEM_FIRST_PACK)
            extend_first_pack(t, scan, streams);
        else
            analyse_tile(t, scan, streams);
        fetch_the_rest(&t->ahead);
        for (size_t s = 0; s < streams->count; s++)
            gem_span_skip(&streams->span[s], t->end.before[s]);
        if (t->squeezed && t->events < FEW_EVENTS && extent == GEM_ALL_PACKS &&
            !gem_scan_streams(scan, streams, SCALAR_EVENTS))
            return false;
    }
    return true;
}

#endif
