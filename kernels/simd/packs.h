/* The merged events are cut into packs. One that reaches beyond the tile is folded into the scan's
 * table, which the scalar rule judges when the pack ends. */
#ifndef GEM_KERNELS_SIMD_PACKS_H
#define GEM_KERNELS_SIMD_PACKS_H

#include "kernels/simd/ahead.h"

/* Fills pack_starts, with the tile's end after the last, and brings the hits into time order. */
static void find_packs(tile *t) {
    const vec max_gap = v_all(t->max_gap);
    const int32_t *keys = t->keys, events = t->events;
    int32_t packs = 1;
    vec indices = v_lanes();
    for (int32_t i = 0; i < events; i += LANES) {
        const vec key = v_load(keys + i);
        v_store(t->hits + i, v_gather(t->slot_hits, slots_of(key)));
        const vec gap = v_sub(ticks_of(key), ticks_of(v_load(keys + i - 1)));
        packs += v_compress(t->pack_starts + packs, indices, m_bits(v_greater(gap, max_gap)));
        indices = v_add(indices, v_all(LANES));
        fetch_ahead(&t->ahead, 1);
    }
    /* The fence, and whatever lies after it, may have looked like packs. */
    while (t->pack_starts[packs - 1] >= events)
        packs--;
    t->packs = packs;
    v_store(t->pack_starts + packs, v_all(events));
    v_store(t->hits + events, v_all(t->hits[events - 1]));
    v_store(t->hits + events + LANES, v_all(t->hits[events - 1]));
}

/* A channel with more than max_size events dooms its cluster, whatever else arrives there. So in a
 * very long pack, nearly every event can be dropped at a glance. */
static void fold_pack(tile *t, gem_scan *scan, int32_t pack) {
    const int32_t *row_events = (const int32_t *)&scan->pack.rows[0].events;
    const vec row_words = v_all(sizeof(gem_pack_row) / sizeof *row_events);
    const vec doomed = v_all((int32_t)scan->rule.max_size + 1);
    const int32_t end = t->pack_starts[pack + 1];
    int32_t *wanted = t->crowd.places;
    enum { GLANCE = 256 }; /* events between two looks at the table */
    for (int32_t i = t->pack_starts[pack]; i < end;) {
        int32_t count = 0;
        for (const int32_t stop = GEM_MIN(i + GLANCE, end); i < stop; i += LANES) {
            const vec held = v_gather(row_events, v_mul(high_half(v_load(t->hits + i)), row_words));
            count += v_compress(wanted + count, indices_from(i),
                                m_bits(v_greater(doomed, held)) & first_lanes(end - i));
            fetch_ahead(&t->ahead, 1);
        }
        for (int32_t j = 0; j < count; j++) {
            const int32_t hit = t->hits[wanted[j]];
            gem_pack_add(&scan->pack, (gem_event){time_of(t, t->keys[wanted[j]]), channel_of(hit),
                                                  charge_of(hit)});
        }
    }
    scan->last_time = time_of(t, t->keys[end - 1]);
}

#endif
