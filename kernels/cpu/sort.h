/* The crowded packs are sorted by channel. They are in order already, so each event only needs its
 * place within its pack, and there are two ways to that:
 *
 * By neighbours, in time that grows with the square of a pack's length. An event moves forward by
 * the number of later events that belong before it, and back by the number of earlier ones that
 * belong after it. Both are found by comparing with shifted vectors.
 *
 * By cells, in time that grows with the channels. It is a counting sort with a cell for each pack
 * and channel. */
#ifndef GEM_KERNELS_CPU_SORT_H
#define GEM_KERNELS_CPU_SORT_H

#include "kernels/cpu/ahead.h"

/* This many neighbours are compared before asking whether the pack goes on. Most packs end within
 * FIRST_NEIGHBOURS. */
enum { FIRST_NEIGHBOURS = 11, MORE_NEIGHBOURS = 4 };

GEM_INLINE vec count_later_smaller(vec count, const int32_t *order, vec own) {
    const vec next_pack = v_add(v_or(own, v_all(0xFFFF)), v_all(1));
#pragma GCC unroll 16
    for (int d = 1; d <= FIRST_NEIGHBOURS; d++)
        count = v_increment(count, v_greater(own, v_load(order + d)));
    for (order += FIRST_NEIGHBOURS + 1; m_bits(v_greater(next_pack, v_load(order)));
         order += MORE_NEIGHBOURS)
#pragma GCC unroll 16
        for (int d = 0; d < MORE_NEIGHBOURS; d++)
            count = v_increment(count, v_greater(own, v_load(order + d)));
    return count;
}

GEM_INLINE vec count_earlier_larger(vec count, const int32_t *order, vec own) {
    const vec previous_pack = v_sub(v_and(own, v_all(~0xFFFF)), v_all(1));
#pragma GCC unroll 16
    for (int d = 1; d <= FIRST_NEIGHBOURS; d++)
        count = v_increment(count, v_greater(v_load(order - d), own));
    for (order -= FIRST_NEIGHBOURS + 1; m_bits(v_greater(v_load(order), previous_pack));
         order -= MORE_NEIGHBOURS)
#pragma GCC unroll 16
        for (int d = 0; d < MORE_NEIGHBOURS; d++)
            count = v_increment(count, v_greater(v_load(order - d), own));
    return count;
}

GEM_INLINE void move_event(crowd *c, ptrdiff_t from, ptrdiff_t to) {
    c->sorted_keys[to] = c->keys[from];
    c->sorted_reading_space[SLACK + to] = c->readings[from];
}

static void sort_by_neighbours(crowd *c, lookahead *ahead, int32_t begin, int32_t end) {
    const int32_t *order = c->order_space + SLACK;
    for (int32_t i = begin; i < end; i += LANES) {
        const vec own = v_load(order + i);
        const vec forward = count_later_smaller(indices_from(i), order + i, own);
        v_store(c->places + i, v_sub(forward, count_earlier_larger(v_all(0), order + i, own)));
        fetch_ahead(ahead, 2);
    }
#pragma GCC unroll 4
    for (ptrdiff_t i = begin; i < end; i++)
        move_event(c, i, c->places[i]);
}

/* Replaces each count by `first` plus the sum of those before it. */
GEM_INLINE void sum_cells(int32_t *cells, int32_t count, int32_t first) {
    vec before = v_all(first);
    for (int32_t i = 0; i < count; i += LANES) {
        const vec own = v_load(cells + i), sums = v_running_sum(own);
        v_store(cells + i, v_add(before, v_sub(sums, own)));
        before = v_add(before, v_all_of_last(sums));
    }
}

static void sort_by_cells(crowd *c, lookahead *ahead, int32_t first_pack, int32_t end_pack) {
    const int32_t begin = c->pack_starts[first_pack], end = c->pack_starts[end_pack];
    const int32_t cells = (end_pack - first_pack) * c->channels;
    const vec origin = v_all(first_pack << 16 | c->lowest_channel), channels = v_all(c->channels);
    for (int32_t i = begin; i < end; i += LANES) {
        const vec order = v_sub(v_load(c->order_space + SLACK + i), origin);
        v_store(c->event_cells + i, v_add(v_mul(high_half(order), channels), low_half(order)));
        fetch_ahead(ahead, 1);
    }
#pragma GCC unroll 4
    for (ptrdiff_t i = begin; i < end; i++)
        c->cells[c->event_cells[i]]++;
    sum_cells(c->cells, cells, begin);
#pragma GCC unroll 4
    for (ptrdiff_t i = begin; i < end; i++)
        move_event(c, i, c->cells[c->event_cells[i]]++);
    memset(c->cells, 0, (size_t)(cells + LANES) * sizeof *c->cells);
}

/* The weights are measured costs, in comparisons of one lane. */
static bool cells_are_cheaper(const crowd *c, int32_t first_pack, int32_t end_pack) {
    enum { PAIR_COST = 2, CELL_COST = 4, EVENT_COST = 2 * LANES };
    int32_t saving = -CELL_COST * (end_pack - first_pack) * c->channels;
    for (int32_t p = first_pack; p < end_pack; p++) {
        const int32_t length = c->pack_starts[p + 1] - c->pack_starts[p];
        saving += length * (PAIR_COST * length - EVENT_COST);
    }
    return saving > 0;
}

static void sort_crowd(crowd *c, lookahead *ahead) {
    const int32_t packs_at_once = SORT_CELLS / c->channels;
    for (int32_t first = 0; first < c->packs; first += packs_at_once) {
        const int32_t end = GEM_MIN(first + packs_at_once, c->packs);
        if (cells_are_cheaper(c, first, end))
            sort_by_cells(c, ahead, first, end);
        else
            sort_by_neighbours(c, ahead, c->pack_starts[first], c->pack_starts[end]);
    }
}

#endif
