/* Stage 3: the merged events are put in order by pack and channel, and cut into clusters.
 *
 * Packs are in order already, so an event moves forward by the number of later events that belong
 * before it, and back by the number of earlier ones that belong after it. Both are found by
 * comparing with shifted vectors of neighbours, for as far as any lane's pack reaches. */
#ifndef GEM_KERNELS_SIMD_GROUP_H
#define GEM_KERNELS_SIMD_GROUP_H

#include "kernels/simd/tile.h"

/* Neighbours compared before asking whether the pack goes on; most packs are within the first lot.
 */
enum { FIRST_NEIGHBOURS = 7, MORE_NEIGHBOURS = 4 };

GEM_INLINE int32_t pack_of(const tile *t, int32_t index) {
    return t->order_space[LANES + index] >> 16;
}

static void number_packs(tile *t, const gem_rule *rule) {
    const vec max_gap = v_all((int32_t)GEM_MIN(rule->max_gap, TILE_TICKS));
    const int32_t *keys = t->merged, events = t->events;
    int32_t *order = t->order_space + LANES;
    int32_t packs = 0;
    for (int32_t i = 0; i < events; i += LANES) {
        const vec key = v_load(keys + i);
        const vec hit = v_gather(t->slot_hits, v_and(key, v_all(TILE_EVENTS - 1)));
        const vec gap = v_sub(v_shr(key, SLOT_BITS), v_shr(v_load(keys + i - 1), SLOT_BITS));
        const unsigned heads = m_bits(v_greater(gap, max_gap));
        const vec pack = v_add(v_count_up_to(heads), v_all(packs));
        packs += count_bits(heads);
        v_store(t->merged_hits + i, hit);
        v_store(order + i, v_or(v_shl(pack, 16), low_half(hit)));
    }
    /* Every place around the events is a pack of its own, which ends the search for neighbours. */
    v_store(order - LANES, v_all(-1));
    for (int32_t i = events; i + LANES <= events + SLACK; i += LANES)
        v_store(order + i, v_shl(v_add(v_lanes(), v_all(i)), 16));
}

GEM_INLINE vec count_later_smaller(vec count, const int32_t *order, vec own) {
    const vec next_pack = v_add(v_or(own, v_all(0xFFFF)), v_all(1));
#pragma GCC unroll 8
    for (int d = 1; d <= FIRST_NEIGHBOURS; d++)
        count = v_increment(count, v_greater(own, v_load(order + d)));
    for (order += FIRST_NEIGHBOURS + 1; m_bits(v_greater(next_pack, v_load(order)));
         order += MORE_NEIGHBOURS)
#pragma GCC unroll 8
        for (int d = 0; d < MORE_NEIGHBOURS; d++)
            count = v_increment(count, v_greater(own, v_load(order + d)));
    return count;
}

GEM_INLINE vec count_earlier_larger(vec count, const int32_t *order, vec own) {
    const vec previous_pack = v_sub(v_and(own, v_all(~0xFFFF)), v_all(1));
#pragma GCC unroll 8
    for (int d = 1; d <= FIRST_NEIGHBOURS; d++)
        count = v_increment(count, v_greater(v_load(order - d), own));
    for (order -= FIRST_NEIGHBOURS + 1; m_bits(v_greater(v_load(order), previous_pack));
         order -= MORE_NEIGHBOURS)
#pragma GCC unroll 8
        for (int d = 0; d < MORE_NEIGHBOURS; d++)
            count = v_increment(count, v_greater(v_load(order - d), own));
    return count;
}

/* [begin, end) holds whole packs. */
static void sort_packs(tile *t, int32_t begin, int32_t end) {
    const int32_t *order = t->order_space + LANES, *keys = t->merged;
    for (int32_t i = begin; i < end; i += LANES) {
        const vec own = v_load(order + i);
        const vec ahead = count_later_smaller(v_add(v_lanes(), v_all(i)), order + i, own);
        v_store(t->places + i, v_sub(ahead, count_earlier_larger(v_all(0), order + i, own)));
    }
#pragma GCC unroll 4
    for (ptrdiff_t i = begin; i < end; i++) {
        const ptrdiff_t place = t->places[i];
        t->sorted_keys[place] = keys[i];
        t->sorted_hit_space[LANES + place] = t->merged_hits[i];
    }
}

/* Fills cluster_starts, with `end` after the last, and returns the number of clusters. */
static int32_t find_clusters(tile *t, const gem_rule *rule, int32_t begin, int32_t end) {
    const int32_t *order = t->order_space + LANES, *hits = t->sorted_hit_space + LANES;
    const vec channel_gap = v_all((int32_t)rule->channel_gap);
    int32_t clusters = 0;
    for (int32_t i = begin; i < end; i += LANES) {
        const vec step = v_sub(low_half(v_load(hits + i)), low_half(v_load(hits + i - 1)));
        const vec pack_end = v_or(v_load(order + i - 1), v_all(0xFFFF));
        const mask head =
            m_or(v_greater(step, channel_gap), v_greater(v_load(order + i), pack_end));
        clusters += v_compress(t->cluster_starts + clusters, v_add(v_lanes(), v_all(i)),
                               m_bits(head) & first_lanes(end - i));
    }
    v_store(t->cluster_starts + clusters, v_all(end));
    return clusters;
}

#endif
