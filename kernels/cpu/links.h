/* The first stages of the sieve (sieve.h): from a merged tile to the cluster of each event.
 *
 * A grid has a cell for each channel, with empty cells around the detector, so that a neighbour is
 * always the same number of cells away. Each event reads the cells around its own, and leaves its
 * stamp, (tick + max_gap + 1) << SLOT_BITS | index. Which of those stamps make links is then
 * decided for a vector of events at a time.
 *
 * Each layout has an instance of its own, and that of GEM_XY serves any number of planes. */
#ifndef GEM_KERNELS_CPU_LINKS_H
#define GEM_KERNELS_CPU_LINKS_H

#include "kernels/cpu/ahead.h"
#include "kernels/cpu/judge.h"

enum { MOST_NEIGHBOURS = 8 };

typedef struct links {
    _Alignas(vec) int32_t slot_channels[TILE_SPACE];
    /* The rest is by index, which counts the events in time order. */
    _Alignas(vec) int32_t channels[TILE_SPACE], charges[TILE_SPACE];
    _Alignas(vec) int32_t places[TILE_SPACE]; /* y << 16 | x, or on a row the channel */
    _Alignas(vec) int32_t cells[TILE_SPACE], stamps[TILE_SPACE];
    /* What the event found in the ring of its neighbours, and then in its own cell. The rows are
     * staggered, or they would compete for the same sets of the cache. */
    _Alignas(vec) int32_t found[MOST_NEIGHBOURS + 1][TILE_SPACE + 48];
    /* An earlier event of its cluster, or itself. */
    _Alignas(vec) int32_t parents[TILE_SPACE];
    _Alignas(vec) int32_t pairs[MOST_NEIGHBOURS * TILE_EVENTS + SLACK]; /* index << 16 | index */
    int32_t pair_count;
} links;

GEM_INLINE int neighbours_on(gem_readout_layout layout) {
    return layout == GEM_SQUARE ? 8 : layout == GEM_HEXAGONAL ? 6 : 2;
}

GEM_INLINE int32_t pitch_of(const gem_readout *readout) {
    return gem_layout_has_pads(readout->layout) ? (int32_t)readout->columns + 2 : 0;
}

static size_t grid_cells(const gem_readout *readout, uint32_t channels) {
    const size_t rows = gem_readout_place(readout, channels).y + 1;
    return channels + 2 * rows + 2 * (size_t)pitch_of(readout) + 4;
}

/* The readings of a tile hold the channel on the card, since the whole one may not fit. */
static void add_first_channels(const tile *t, const gem_streams *streams, links *l) {
    int32_t slot = 0;
    for (size_t s = 0; s < streams->count; s++) {
        const vec first = v_all((int32_t)streams->span[s].first_channel);
        const int32_t end = slot + (int32_t)t->end.before[s];
        for (; slot < end; slot += LANES)
            v_store(l->slot_channels + slot,
                    v_add(high_half(v_load(t->slot_readings + slot)), first));
        slot = end;
    }
}

/* Hexagons are sheared by half a pad a row, which makes a square grid of them. */
GEM_INLINE void place_events(tile *t, links *l, const gem_rule *rule, gem_readout_layout layout) {
    const vec columns = v_all((int32_t)rule->readout.columns);
    const divisor by_columns = v_divisor((int32_t)GEM_MAX(rule->readout.columns, 1));
    const vec border = v_all(pitch_of(&rule->readout) + 1);
    const vec lead = v_all((int32_t)rule->linking.max_gap + 1);
    for (int32_t i = 0; i < t->events; i += LANES) {
        const vec key = v_load(t->keys + i), channel = v_gather(l->slot_channels, slots_of(key));
        vec place = channel, cell = v_add(channel, border);
        if (layout != GEM_ROW) {
            const vec y = v_quotient(channel, by_columns);
            place = v_or(v_shl(y, 16), v_sub(channel, v_mul(y, columns)));
            cell = v_add(cell, v_add(y, y));
            cell = layout == GEM_HEXAGONAL ? v_sub(cell, v_shr(y, 1)) : cell;
        }
        v_store(l->channels + i, channel);
        v_store(l->charges + i, low_half(v_gather(t->slot_readings, slots_of(key))));
        v_store(l->places + i, place);
        v_store(l->cells + i, cell);
        v_store(l->stamps + i,
                v_add(v_shl(v_add(ticks_of(key), lead), SLOT_BITS), indices_from(i)));
        fetch_ahead(&t->ahead, 1);
    }
}

/* Cells are read one by one, since a wider load would have to wait for the stamps just stored. */
GEM_INLINE void look_around(links *restrict l, int32_t *restrict grid, int32_t events,
                            ptrdiff_t pitch, gem_readout_layout layout) {
    const ptrdiff_t rings[][MOST_NEIGHBOURS] = {
        [GEM_ROW] = {-1, 1},
        [GEM_XY] = {-1, 1},
        [GEM_SQUARE] = {-pitch, 1 - pitch, 1, pitch + 1, pitch, pitch - 1, -1, -pitch - 1},
        [GEM_HEXAGONAL] = {-pitch, 1 - pitch, 1, pitch, pitch - 1, -1}};
    const int neighbours = neighbours_on(layout);
    for (ptrdiff_t i = 0; i < events; i++) {
        int32_t *cell = grid + l->cells[i];
#pragma GCC unroll 8
        for (int n = 0; n < neighbours; n++)
            l->found[n][i] = cell[rings[layout][n]];
        l->found[neighbours][i] = *cell;
        *cell = l->stamps[i];
    }
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < events; i++)
        grid[l->cells[i]] = 0;
}

/* Two recent events that are neighbours themselves are linked already. So an event on the same
 * channel stands for all, and of a run of them around the ring, the first does. The latest link of
 * an event makes its parent, and the few others are listed as pairs. */
GEM_INLINE void choose_links(tile *t, links *l, const gem_rule *rule, gem_readout_layout layout) {
    const int neighbours = neighbours_on(layout);
    const vec gap = v_all((int32_t)rule->linking.max_gap << SLOT_BITS), none = v_all(0);
    int32_t pairs = 0;
    for (int32_t i = 0; i < t->events; i += LANES) {
        const vec own = v_load(l->stamps + i), index = indices_from(i);
        const vec too_old = v_sub(v_sub(v_sub(own, index), gap), v_all(1));
        vec recent[MOST_NEIGHBOURS + 1], linked[MOST_NEIGHBOURS];
#pragma GCC unroll 9
        for (int n = 0; n <= neighbours; n++) {
            const vec stamp = v_load(l->found[n] + i);
            recent[n] = v_keep(v_greater(stamp, too_old), stamp);
        }
        vec latest = recent[neighbours];
#pragma GCC unroll 8
        for (int n = 0; n < neighbours; n++) {
            vec stands_in = recent[neighbours];
            if (gem_layout_has_pads(layout) && n > 0)
                stands_in = v_or(stands_in, recent[n - 1]);
            if (layout == GEM_SQUARE && n > 0 && n % 2 == 0)
                stands_in = v_or(stands_in, recent[n - 2]);
            if (layout == GEM_SQUARE && n >= 6)
                stands_in = v_or(stands_in, recent[0]);
            linked[n] = v_keep(v_equal(stands_in, none), recent[n]);
            latest = v_max(latest, linked[n]);
        }
        const vec parent = slots_of(v_select(v_equal(latest, none), own, latest));
        v_store(l->parents + i, parent);

        /* One more link is common enough to be listed with no branch. */
        vec second = none;
        unsigned has_third = 0;
#pragma GCC unroll 8
        for (int n = 0; n < neighbours; n++) {
            linked[n] = v_keep(v_greater(latest, linked[n]), linked[n]);
            if (neighbours > 2)
                has_third |= m_bits(v_greater(v_min(second, linked[n]), none));
            second = v_max(second, linked[n]);
        }
        const unsigned lanes = first_lanes(t->events - i);
        const vec upper = v_shl(parent, 16);
        if (__builtin_expect((has_third & lanes) != 0, 0))
            for (int n = 0; n < neighbours; n++)
                pairs += v_compress(l->pairs + pairs, v_or(upper, slots_of(linked[n])),
                                    m_bits(v_greater(linked[n], none)) & lanes);
        else
            pairs += v_compress(l->pairs + pairs, v_or(upper, slots_of(second)),
                                m_bits(v_greater(second, none)) & lanes);
        fetch_ahead(&t->ahead, 1);
    }
    l->pair_count = pairs;
}

/* Two steps reach nearly every root, and cost less than a branch that cannot be foreseen. */
GEM_INLINE int32_t root_of(int32_t *parents, int32_t i) {
    i = parents[parents[i]];
    while (__builtin_expect(parents[i] != i, 0))
        i = parents[i] = parents[parents[i]];
    return i;
}

static void join_pairs(links *l) {
    int32_t *parents = l->parents;
    for (int32_t p = 0; p < l->pair_count; p++) {
        const int32_t a = root_of(parents, l->pairs[p] >> 16),
                      b = root_of(parents, l->pairs[p] & 0xFFFF);
        parents[GEM_MAX(a, b)] = GEM_MIN(a, b);
    }
}

#endif
