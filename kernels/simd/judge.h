/* Stage 4: core/rule.h for a vector of clusters. A lane is a cluster, and column j holds the j-th
 * event of each. What needs more than COLUMNS columns, or summing of repeats, goes to the scalar
 * rule; that leaves charges below 2^19, and lets floats do the divisions exactly. */
#ifndef GEM_KERNELS_SIMD_JUDGE_H
#define GEM_KERNELS_SIMD_JUDGE_H

#include "kernels/simd/tile.h"

/* FAR is above any charge, valley or time that a lane can hold, so larger limits are cut to it. */
enum { COLUMNS = 8, FAR = 1 << 21 };

typedef struct clusters {
    vec size, channel, charge, moment, valley, time, span;
    mask repeats;
} clusters;

/* The time axis as one tile sees it: slice = (tick + shift) / width, counted from first_bin. */
typedef struct tile_axis {
    int32_t shift, width, slices;
    size_t first_bin;
} tile_axis;

GEM_INLINE int32_t near(uint64_t limit) {
    return (int32_t)GEM_MIN(limit, FAR);
}

/* Returns false if the tile covers more bins than a lane can number. */
static bool fit_axis(const tile *t, const gem_rule *rule, int32_t ticks, tile_axis *axis) {
    *axis = (tile_axis){.width = near(rule->time_width)};
    uint64_t slice = 0;
    if (t->start < rule->time_start) {
        axis->shift = -near(rule->time_start - t->start);
    } else {
        const uint64_t elapsed = t->start - rule->time_start;
        slice = GEM_MIN(elapsed / rule->time_width, rule->time_bins);
        axis->shift = axis->width - near(rule->time_width - elapsed % rule->time_width);
    }
    const int32_t last = GEM_MAX(ticks - 1 + axis->shift, 0) / axis->width;
    axis->slices = GEM_MIN(near(rule->time_bins - slice), last + 1);
    axis->first_bin = slice * gem_rule_slice_bins(rule);
    return (uint64_t)axis->slices * gem_rule_slice_bins(rule) <= INT32_MAX;
}

GEM_INLINE void load_events(const int32_t *events, const int32_t *starts, int columns,
                            vec *column) {
#pragma GCC unroll 2
    for (int j = 0; j < columns; j += 4) {
        const void *rows[LANES];
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = events + j + starts[lane];
        v_load_columns(rows, column + j);
    }
}

GEM_INLINE void measure_times(const tile *t, const int32_t *starts, int columns, clusters *c) {
    vec keys[COLUMNS];
    load_events(t->sorted_keys, starts, columns, keys);
    vec first = keys[0], last = keys[0];
#pragma GCC unroll 8
    for (int j = 1; j < columns; j++) {
        const vec key = v_select(v_greater(c->size, v_all(j)), keys[j], keys[0]);
        first = v_min(first, key);
        last = v_max(last, key);
    }
    c->time = v_shr(first, SLOT_BITS);
    c->span = v_sub(v_shr(last, SLOT_BITS), c->time);
}

/* A column past a cluster's end counts as no charge, which adds nothing and opens no valley. */
GEM_INLINE void measure_charges(const tile *t, const int32_t *starts, int columns, clusters *c) {
    vec hits[COLUMNS], charge[COLUMNS], highest_to[COLUMNS];
    load_events(t->sorted_hit_space + LANES, starts, columns, hits);
    c->channel = low_half(hits[0]);
    c->charge = charge[0] = highest_to[0] = v_shr(hits[0], 16);
    c->moment = c->valley = v_all(0);
    c->repeats = m_none();
    vec previous = v_all(0);
#pragma GCC unroll 8
    for (int j = 1; j < columns; j++) {
        const mask present = v_greater(c->size, v_all(j));
        const vec offset = v_sub(low_half(hits[j]), c->channel);
        c->repeats = m_or(c->repeats, m_and(present, v_equal(offset, previous)));
        previous = offset;
        charge[j] = v_keep(present, v_shr(hits[j], 16));
        highest_to[j] = v_max(highest_to[j - 1], charge[j]);
        c->charge = v_add(c->charge, charge[j]);
        c->moment = v_add(c->moment, v_mul(charge[j], offset));
    }
    vec highest_from = charge[columns - 1];
#pragma GCC unroll 8
    for (int j = columns - 2; j > 0; j--) {
        highest_from = v_max(highest_from, charge[j]);
        c->valley = v_max(c->valley, v_sub(v_min(highest_to[j], highest_from), charge[j]));
    }
}

/* S(2M + Q) / 2Q. The product may pass 32 bits, but the float estimate is within 1 of the quotient,
 * and the remainder that corrects it is small, so it is right modulo 2^32. */
GEM_INLINE vec centroid_offset(const clusters *c, vec subdivisions) {
    const vec sum = v_add(v_add(c->moment, c->moment), c->charge);
    const vec divisor = v_max(v_add(c->charge, c->charge), v_all(1));
    const vec estimate = v_scaled_quotient(sum, subdivisions, divisor);
    const vec remainder = v_sub(v_mul(sum, subdivisions), v_mul(estimate, divisor));
    const vec raised = v_increment(estimate, v_greater(v_add(remainder, v_all(1)), divisor));
    return v_add(raised, v_keep(v_greater(v_all(0), remainder), v_all(-1)));
}

/* gem_rule_place: returns the lanes that lie in the histogram. */
GEM_INLINE unsigned place_clusters(const clusters *c, const gem_rule *rule, const tile_axis *axis,
                                   vec *bin) {
    const vec subdivisions = v_all((int32_t)rule->subdivisions);
    const vec positions = v_all((int32_t)gem_rule_positions(rule));
    const vec levels = v_all((int32_t)rule->charge_bins);

    const vec elapsed = v_add(c->time, v_all(axis->shift));
    const vec slice = v_quotient(elapsed, v_all(axis->width));
    const vec channel = v_sub(c->channel, v_all((int32_t)rule->first_channel));
    const vec position = v_add(v_mul(channel, subdivisions), centroid_offset(c, subdivisions));
    const vec excess = v_sub(c->charge, v_all(near(rule->charge_min)));
    const vec level = v_quotient(excess, v_all(near(rule->charge_width)));
    *bin = v_add(v_mul(v_add(v_mul(slice, positions), position), levels), level);

    const mask not_before = v_greater(v_or(v_or(elapsed, position), excess), v_all(-1));
    const mask not_beyond = m_and(v_greater(v_all(axis->slices), slice),
                                  m_and(v_greater(positions, position), v_greater(levels, level)));
    return m_bits(m_and(not_before, not_beyond));
}

/* Takes the lanes of `hit` that are still `alive` out of it, and counts them. */
GEM_INLINE void cut_lanes(unsigned *alive, unsigned hit, int32_t *counter) {
    *counter += count_bits(*alive & hit);
    *alive &= ~hit;
}

static void judge_slowly(const tile *t, gem_scan *scan, const int32_t *starts, unsigned lanes) {
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        for (int32_t i = starts[lane]; i < starts[lane + 1]; i++)
            gem_pack_add(&scan->pack,
                         tile_event(t, t->sorted_keys[i], t->sorted_hit_space[LANES + i]));
        gem_scan_close_pack(scan);
    }
}

/* Writes the bins of the accepted clusters to t->bins, and returns their number. */
GEM_INLINE int32_t judge_in_columns(tile *t, gem_scan *scan, tile_axis axis, int32_t count,
                                    int columns) {
    const gem_rule rule = scan->rule;
    int32_t counters[GEM_COUNTERS] = {0};
    for (int32_t i = 0; i < count; i += LANES) {
        const int32_t *starts = t->cluster_starts + i;
        clusters c = {.size = v_sub(v_load(starts + 1), v_load(starts))};
        measure_times(t, starts, columns, &c);
        measure_charges(t, starts, columns, &c);
        vec bin;
        const unsigned inside = place_clusters(&c, &rule, &axis, &bin);

        unsigned alive = first_lanes(count - i);
        cut_lanes(&alive,
                  m_bits(m_or(v_greater(v_all((int32_t)rule.min_size), c.size),
                              v_greater(c.size, v_all((int32_t)rule.max_size)))),
                  &counters[GEM_REJECTED_SIZE]);
        const unsigned repeats = m_bits(c.repeats);
        const unsigned hard = alive & (m_bits(v_greater(c.size, v_all(columns))) |
                                       (rule.allow_repeats ? repeats : 0));
        alive &= ~hard;
        cut_lanes(&alive, repeats, &counters[GEM_REJECTED_REPEAT]);
        cut_lanes(&alive, m_bits(v_greater(c.span, v_all(near(rule.max_span)))),
                  &counters[GEM_REJECTED_SPAN]);
        cut_lanes(&alive,
                  m_bits(m_or(v_equal(c.charge, v_all(0)),
                              v_greater(c.valley, v_all(near(rule.max_valley))))),
                  &counters[GEM_REJECTED_SHAPE]);
        cut_lanes(&alive, ~inside, &counters[GEM_OUT_OF_RANGE]);
        counters[GEM_ACCEPTED] += v_compress(t->bins + counters[GEM_ACCEPTED], bin, alive);
        if (__builtin_expect(hard != 0, 0))
            judge_slowly(t, scan, starts, hard);
    }
#pragma GCC unroll 8
    for (int c = GEM_ACCEPTED; c < GEM_COUNTERS; c++)
        scan->counters[c] += (uint64_t)counters[c];
    return counters[GEM_ACCEPTED];
}

/* The scan has no open pack. */
static void judge_clusters(tile *t, gem_scan *scan, const tile_axis *axis, int32_t count) {
    const uint32_t max_size = scan->rule.max_size;
    const int32_t accepted = max_size <= 4   ? judge_in_columns(t, scan, *axis, count, 4)
                             : max_size <= 6 ? judge_in_columns(t, scan, *axis, count, 6)
                                             : judge_in_columns(t, scan, *axis, count, COLUMNS);
    const size_t first_bin = axis->first_bin;
    for (int32_t i = 0; i < accepted; i++)
        gem_share_count(&scan->share, first_bin + (size_t)t->bins[i]);
}

#endif
