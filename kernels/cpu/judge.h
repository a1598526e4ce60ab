/* The measures, cuts and axes of core/cluster.h, core/cuts.h and core/axes.h, for a vector of
 * clusters. A lane is a cluster, and column j is a vector that holds the j-th event of each. A
 * cluster that needs more than COLUMNS columns, or has repeats to sum, is not judged here. That
 * keeps charges below 2^19, and lets floats do the divisions exactly. */
#ifndef GEM_KERNELS_CPU_JUDGE_H
#define GEM_KERNELS_CPU_JUDGE_H

#include "kernels/cpu/tile.h"

/* FAR is above any charge, valley or time that a lane can hold, so larger limits are lowered to
 * it. */
enum { FEW_COLUMNS = 6, COLUMNS = 8, FAR = 1 << 21 };

typedef struct clusters {
    vec size, first_key, last_key;
    vec channel, charge, moment, valley;
    mask regular; /* each channel is above the one before, by at most channel_gap */
} clusters;

/* The settings and the tile's axis, in every lane. */
typedef struct vector_rule {
    vec widest_hole, min_size, size_range, max_span, max_valley;
    vec first_channel, subdivisions, last_position;
    vec charge_min, levels, shift, slices, slice_bins;
    divisor charge_width, time_width;
} vector_rule;

/* Counters that a loop can keep in registers. */
typedef struct tally {
    int32_t of[GEM_COMMON_COUNTERS];
} tally;

GEM_INLINE int32_t near(uint64_t limit) {
    return (int32_t)GEM_MIN(limit, FAR);
}

/* Returns false if the tile covers more bins than a lane can number. */
static bool fit_axis(tile *t, const gem_rule *rule, int32_t ticks) {
    tile_axis *axis = &t->axis;
    *axis = (tile_axis){.width = near(rule->axes.time_width)};
    uint64_t slice = 0;
    if (t->start < rule->axes.time_start) {
        axis->shift = -near(rule->axes.time_start - t->start);
    } else {
        const uint64_t elapsed = t->start - rule->axes.time_start;
        slice = GEM_MIN(elapsed / rule->axes.time_width, rule->axes.time_bins);
        axis->shift = axis->width - near(rule->axes.time_width - elapsed % rule->axes.time_width);
    }
    const int32_t last = GEM_MAX(ticks - 1 + axis->shift, 0) / axis->width;
    axis->slices = GEM_MIN(near(rule->axes.time_bins - slice), last + 1);
    axis->first_bin = slice * gem_axes_slice_bins(&rule->axes);
    return (uint64_t)axis->slices * gem_axes_slice_bins(&rule->axes) <= INT32_MAX;
}

GEM_INLINE vector_rule spread_rule(const gem_rule *rule, const tile_axis *axis) {
    return (vector_rule){.widest_hole = v_all((int32_t)rule->readout.channel_gap - 1),
                         .min_size = v_all((int32_t)rule->cuts.min_size),
                         .size_range = v_all((int32_t)(rule->cuts.max_size - rule->cuts.min_size)),
                         .max_span = v_all(near(rule->cuts.max_span)),
                         .max_valley = v_all(near(rule->cuts.max_valley)),
                         .first_channel = v_all((int32_t)rule->axes.first_channel),
                         .subdivisions = v_all((int32_t)rule->axes.subdivisions),
                         .last_position = v_all((int32_t)gem_axes_positions(&rule->axes) - 1),
                         .charge_min = v_all(near(rule->axes.charge_min)),
                         .levels = v_all((int32_t)rule->axes.charge_bins),
                         .shift = v_all(axis->shift),
                         .slices = v_all(axis->slices),
                         .slice_bins = v_all((int32_t)gem_axes_slice_bins(&rule->axes)),
                         .charge_width = v_divisor(near(rule->axes.charge_width)),
                         .time_width = v_divisor(axis->width)};
}

GEM_INLINE mask has_column(const clusters *c, int column) {
    return v_greater(c->size, v_all(column));
}

/* The readings are in order of channel. A column past a cluster's end counts as no charge, which
 * adds nothing and opens no valley. */
GEM_INLINE void measure_readings(const vec *readings, int columns, const vector_rule *rule,
                                 clusters *c) {
    vec charge[COLUMNS], highest_to[COLUMNS];
    c->channel = high_half(readings[0]);
    c->charge = charge[0] = highest_to[0] = low_half(readings[0]);
    c->moment = c->valley = v_all(0);
    vec previous = v_all(0), widest_hole = v_all(0);
#pragma GCC unroll 8
    for (int j = 1; j < columns; j++) {
        const mask present = has_column(c, j);
        const vec offset = v_sub(high_half(readings[j]), c->channel);
        /* A repeat is a hole of -1, the widest of all. */
        const vec hole = v_sub(v_sub(offset, previous), v_all(1));
        widest_hole = v_max_unsigned(widest_hole, v_keep(present, hole));
        previous = offset;
        charge[j] = v_keep(present, low_half(readings[j]));
        highest_to[j] = v_max(highest_to[j - 1], charge[j]);
        c->charge = v_add(c->charge, charge[j]);
        c->moment = v_add(c->moment, v_mul(charge[j], offset));
    }
    c->regular = v_within(widest_hole, rule->widest_hole);
    vec highest_from = charge[columns - 1];
#pragma GCC unroll 8
    for (int j = columns - 2; j > 0; j--) {
        highest_from = v_max(highest_from, charge[j]);
        c->valley = v_max(c->valley, v_sub(v_min(highest_to[j], highest_from), charge[j]));
    }
}

/* sum * scale / denominator, rounded down. The product may pass 32 bits, but a float estimate is
 * within 1 of the quotient. The remainder that corrects the estimate is small, so it is right even
 * when computed modulo 2^32. */
GEM_INLINE vec scaled_ratio(vec sum, vec scale, vec denominator) {
    const vec below = v_max(denominator, v_all(1));
    const vec estimate = v_scaled_quotient(sum, scale, below);
    const vec remainder = v_sub(v_mul(sum, scale), v_mul(estimate, below));
    const vec raised = v_increment(estimate, v_greater(v_add(remainder, v_all(1)), below));
    return v_add(raised, v_keep(v_greater(v_all(0), remainder), v_all(-1)));
}

GEM_INLINE vec position_on_row(const clusters *c, const vector_rule *rule) {
    const vec sum = v_add(v_add(c->moment, c->moment), c->charge);
    return v_add(v_mul(v_sub(c->channel, rule->first_channel), rule->subdivisions),
                 scaled_ratio(sum, rule->subdivisions, v_add(c->charge, c->charge)));
}

/* The vector form of gem_axes_place_at. Returns the lanes that lie in the histogram. */
GEM_INLINE unsigned place_clusters(const tile *t, const clusters *c, vec position,
                                   const vector_rule *rule, vec *bin) {
    const vec elapsed = t->squeezed ? v_gather(t->slot_slices, slots_of(c->first_key))
                                    : v_add(ticks_of(c->first_key), rule->shift);
    const vec slice = v_quotient(elapsed, rule->time_width);
    const vec excess = v_sub(c->charge, rule->charge_min);
    const vec level = v_quotient(excess, rule->charge_width);
    *bin = v_add(v_add(v_mul(slice, rule->slice_bins), level), v_mul(position, rule->levels));

    const mask not_before = v_greater(v_or(elapsed, excess), v_all(-1));
    const mask not_beyond = m_and(v_greater(rule->slices, slice), v_greater(rule->levels, level));
    return m_bits(m_and(m_and(not_before, not_beyond), v_within(position, rule->last_position)));
}

/* Applies one cut: the lanes that have not `passed` it leave those `alive`, and are counted. */
GEM_INLINE void cut_lanes(unsigned *alive, unsigned passed, int32_t *counter) {
    *counter += count_bits(*alive & ~passed);
    *alive &= passed;
}

GEM_INLINE void cut_on_size(const clusters *c, const vector_rule *rule, unsigned *alive,
                            tally *sum) {
    cut_lanes(alive, m_bits(v_within(v_sub(c->size, rule->min_size), rule->size_range)),
              &sum->of[GEM_REJECTED_SIZE]);
}

/* Applies the cuts that follow those on size and repeats. Returns the lanes that pass. */
GEM_INLINE unsigned cut_on_shape(const clusters *c, const vector_rule *rule, unsigned alive,
                                 tally *sum) {
    const vec span = v_sub(ticks_of(c->last_key), ticks_of(c->first_key));
    cut_lanes(&alive, m_bits(v_within(span, rule->max_span)), &sum->of[GEM_REJECTED_SPAN]);
    cut_lanes(&alive,
              m_bits(m_and(v_greater(c->charge, v_all(0)), v_within(c->valley, rule->max_valley))),
              &sum->of[GEM_REJECTED_SHAPE]);
    return alive;
}

/* The same, and lists the accepted in t->bins. */
GEM_INLINE void cut_and_place(tile *t, const clusters *c, vec position, const vector_rule *rule,
                              unsigned alive, tally *sum) {
    vec bin;
    const unsigned inside = place_clusters(t, c, position, rule, &bin);
    alive = cut_on_shape(c, rule, alive, sum);
    cut_lanes(&alive, inside, &sum->of[GEM_OUT_OF_RANGE]);
    sum->of[GEM_ACCEPTED] += v_compress(t->bins + t->accepted + sum->of[GEM_ACCEPTED], bin, alive);
}

GEM_INLINE void add_tally(tile *t, gem_scan *scan, const tally *sum) {
#pragma GCC unroll 8
    for (int c = GEM_ACCEPTED; c < GEM_COMMON_COUNTERS; c++)
        scan->counters[c] += (uint64_t)sum->of[c];
    t->accepted += sum->of[GEM_ACCEPTED];
}

#endif
