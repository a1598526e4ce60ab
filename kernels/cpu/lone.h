/* Most packs are one photon: a few events on neighbouring channels. So each pack is first taken for
 * one cluster, in a lane of its own. Its readings are sorted across the columns, which moves
 * nothing between lanes, and its times are those of its first and last event. The packs for which
 * the guess proves wrong are listed as crowded. */
#ifndef GEM_KERNELS_CPU_LONE_H
#define GEM_KERNELS_CPU_LONE_H

#include "kernels/cpu/ahead.h"
#include "kernels/cpu/judge.h"

/* Batcher's odd-even merge sort. Without the pairs that reach beyond them, it sorts fewer columns.
 */
GEM_INLINE void sort_columns(vec *column, int columns) {
    static const int pairs[][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6},
                                   {5, 7}, {1, 2}, {5, 6}, {0, 4}, {1, 5}, {2, 6}, {3, 7},
                                   {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
#pragma GCC unroll 19
    for (size_t p = 0; p < GEM_COUNT(pairs); p++) {
        const int low = pairs[p][0], high = pairs[p][1];
        if (high < columns) {
            const vec least = v_min_unsigned(column[low], column[high]);
            column[high] = v_max_unsigned(column[low], column[high]);
            column[low] = least;
        }
    }
}

GEM_INLINE int32_t judge_lone_in_columns(tile *t, gem_scan *scan, int32_t first, int32_t end,
                                         int columns) {
    const vector_rule rule = spread_rule(&scan->rule, &t->axis);
    const int32_t *keys = t->keys;
    vec first_keys = v_all(keys[t->pack_starts[first]]);
    tally sum = {0};
    int32_t crowded = 0;
    for (int32_t p = first; p < end; p += LANES) {
        const int32_t *starts = t->pack_starts + p;
        vec ends[COLUMNS], readings[COLUMNS];
        v_load_columns(keys - 1, starts + 1, ends); /* the pack's last key, and the next's first */
        clusters c = {.size = v_sub(v_load(starts + 1), v_load(starts)),
                      .first_key = v_shift_in(first_keys, ends[1]),
                      .last_key = ends[0]};
        first_keys = ends[1];
        v_load_columns(t->readings, starts, readings);
#pragma GCC unroll 8
        for (int j = 1; j < columns; j++)
            readings[j] = v_select(has_column(&c, j), readings[j], v_all(-1));
        sort_columns(readings, columns);
        measure_readings(readings, columns, &rule, &c);

        const unsigned packs = first_lanes(end - p);
        unsigned alive = packs & m_bits(m_and(c.regular, v_greater(v_all(columns + 1), c.size)));
        crowded += v_compress(t->crowded_packs + crowded, indices_from(p), packs & ~alive);
        cut_on_size(&c, &rule, &alive, &sum);
        cut_and_place(t, &c, position_on_row(&c, &rule), &rule, alive, &sum);
        fetch_ahead(&t->ahead, LANES / 4);
    }
    add_tally(t, scan, &sum);
    return crowded;
}

/* Judges those of packs [first, end) that are one small cluster. Lists the others in
 * t->crowded_packs, and returns their number. */
static int32_t judge_lone_packs(tile *t, gem_scan *scan, int32_t first, int32_t end) {
    return scan->rule.cuts.max_size <= FEW_COLUMNS
               ? judge_lone_in_columns(t, scan, first, end, FEW_COLUMNS)
               : judge_lone_in_columns(t, scan, first, end, COLUMNS);
}

#endif
