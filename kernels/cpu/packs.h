/* The merged events are split into packs. A pack that reaches beyond the tile is folded into the
 * scan's carry, which keeps a row of sums for each channel. The scalar rule judges it when it
 * ends. */
#ifndef GEM_KERNELS_CPU_PACKS_H
#define GEM_KERNELS_CPU_PACKS_H

#include "kernels/cpu/ahead.h"

/* Fills pack_starts, with the tile's end after the last, and brings the readings into time order.
 */
static void find_packs(tile *t) {
    const vec max_gap = v_all(t->max_gap);
    const int32_t *keys = t->keys, events = t->events;
    int32_t packs = 1;
    vec indices = v_lanes();
    for (int32_t i = 0; i < events; i += LANES) {
        const vec key = v_load(keys + i);
        v_store(t->readings + i, v_gather(t->slot_readings, slots_of(key)));
        const vec gap = v_sub(ticks_of(key), ticks_of(v_load(keys + i - 1)));
        packs += v_compress(t->pack_starts + packs, indices, m_bits(v_greater(gap, max_gap)));
        indices = v_add(indices, v_all(LANES));
        fetch_ahead(&t->ahead, 1);
    }
    /* The ABOVE_KEYS after the end looked like a pack. */
    packs -= t->pack_starts[packs - 1] == events;
    t->packs = packs;
    v_store(t->pack_starts + packs, v_all(events));
    v_store(t->readings + events, v_all(t->readings[events - 1]));
    v_store(t->readings + events + LANES, v_all(t->readings[events - 1]));
}

static void fold_new_channels(const tile *t, gem_pack *pack, const int32_t *events, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const int32_t reading = t->readings[events[i]];
        gem_pack_add(pack, (gem_event){time_of(t, t->keys[events[i]]), channel_of(reading),
                                       charge_of(reading)});
    }
}

/* Adds events to channels that have some already. Unless repeats are allowed, only their number
 * matters. */
static void fold_repeats(const tile *t, gem_scan *scan, const int32_t *events, int32_t count) {
    const bool allowed = scan->rule.cuts.allow_repeats;
    for (int32_t i = 0; i < count; i++) {
        const int32_t reading = t->readings[events[i]];
        gem_pack_row *row = &scan->carry.pack.rows[channel_of(reading)];
        row->events++;
        if (allowed) {
            row->charge += charge_of(reading);
            row->last = time_of(t, t->keys[events[i]]);
        }
    }
}

/* Adds a pack's events to the carry. One gather from the carry's rows sorts them into those on a
 * new channel, repeats, and those that can be dropped. A channel with more than max_size events
 * gets its cluster rejected whatever else arrives there, so in a very long pack nearly all are
 * dropped. */
static void fold_pack(tile *t, gem_scan *scan, int32_t pack) {
    enum { GLANCE = 128 }; /* this many are looked up before the carry is updated */
    const int32_t *row_events = (const int32_t *)&scan->carry.pack.rows[0].events;
    const vec row_words = v_all(sizeof(gem_pack_row) / sizeof *row_events);
    const vec doomed = v_all((int32_t)scan->rule.cuts.max_size + 1);
    const int32_t end = t->pack_starts[pack + 1];
    for (int32_t i = t->pack_starts[pack]; i < end;) {
        int32_t news[GLANCE], repeats[GLANCE], new_count = 0, repeat_count = 0;
        for (const int32_t stop = GEM_MIN(i + GLANCE, end); i < stop; i += LANES) {
            const vec held =
                v_gather(row_events, v_mul(high_half(v_load(t->readings + i)), row_words));
            const unsigned wanted = m_bits(v_greater(doomed, held)) & first_lanes(end - i);
            const unsigned fired = m_bits(v_greater(held, v_all(0)));
            new_count += v_compress(news + new_count, indices_from(i), wanted & ~fired);
            repeat_count += v_compress(repeats + repeat_count, indices_from(i), wanted & fired);
            fetch_ahead(&t->ahead, 1);
        }
        fold_new_channels(t, &scan->carry.pack, news, new_count);
        fold_repeats(t, scan, repeats, repeat_count);
    }
    scan->carry.last_time = time_of(t, t->keys[end - 1]);
}

#endif
