/* A pack is crowded if it is not one small cluster. The crowded packs of a tile are copied side by
 * side, sorted by channel and split into clusters, which are then judged a vector at a time. */
#ifndef GEM_KERNELS_CPU_CROWDED_H
#define GEM_KERNELS_CPU_CROWDED_H

#include "kernels/cpu/judge.h"
#include "kernels/cpu/sort.h"

static void note_channels(crowd *c, vec lowest, vec highest) {
    int32_t lows[LANES], highs[LANES];
    v_store(lows, lowest);
    v_store(highs, highest);
    int32_t low = lows[0], high = highs[0];
    for (int lane = 0; lane < LANES; lane++) {
        low = GEM_MIN(low, lows[lane]);
        high = GEM_MAX(high, highs[lane]);
    }
    c->lowest_channel = low;
    c->channels = high - low + 1;
}

static void collect_crowd(tile *t, int32_t packs) {
    enum { STRIDE = 16 }; /* most crowded packs are shorter, so the inner loop is predictable */
    crowd *c = &t->crowd;
    int32_t *order = c->order_space + SLACK, events = 0;
    const int32_t *keys = t->keys;
    vec lowest = v_all(GEM_MAX_CHANNELS), highest = v_all(0);
    for (int32_t p = 0; p < packs; p++) {
        const int32_t *starts = t->pack_starts + t->crowded_packs[p];
        const int32_t begin = starts[0], length = starts[1] - begin;
        for (int32_t done = 0; done < length; done += STRIDE)
#pragma GCC unroll 2
            for (int32_t lane = 0; lane < STRIDE; lane += LANES) {
                const int32_t from = begin + done + lane, to = events + done + lane;
                const vec reading = v_load(t->readings + from), channel = high_half(reading);
                v_store(c->keys + to, v_load(keys + from));
                v_store(c->readings + to, reading);
                v_store(order + to, v_or(v_all(p << 16), channel));
                lowest = v_min(lowest, channel);
                highest = v_max(highest, channel);
            }
        c->pack_starts[p] = events;
        events += length;
    }
    c->pack_starts[packs] = c->events = events;
    c->packs = packs;
    note_channels(c, lowest, highest);
    /* The slack on both sides of the events is filled with packs of one event each, which end the
     * search for neighbours in sort.h. */
    for (int32_t i = 0; i < SLACK; i += LANES) {
        v_store(order - SLACK + i, v_all(-1));
        v_store(order + events + i, v_shl(indices_from(packs + i), 16));
    }
}

/* Fills cluster_starts, with the end after the last, and returns the number of clusters. */
static int32_t find_clusters(crowd *c, const gem_rule *rule) {
    const int32_t *order = c->order_space + SLACK, *readings = c->sorted_reading_space + SLACK;
    const vec channel_gap = v_all((int32_t)rule->readout.channel_gap);
    const int32_t events = c->events;
    int32_t count = 0;
    for (int32_t i = 0; i < events; i += LANES) {
        const vec step =
            v_sub(high_half(v_load(readings + i)), high_half(v_load(readings + i - 1)));
        const vec pack_end = v_or(v_load(order + i - 1), v_all(0xFFFF));
        const mask head =
            m_or(v_greater(step, channel_gap), v_greater(v_load(order + i), pack_end));
        count += v_compress(c->cluster_starts + count, indices_from(i),
                            m_bits(head) & first_lanes(events - i));
    }
    v_store(c->cluster_starts + count, v_all(events));
    return count;
}

/* The sums are exact, as a tile has too few events for them to wrap. */
GEM_INLINE gem_cluster measure_slowly(const tile *t, int32_t begin, int32_t end) {
    const int32_t *keys = t->crowd.sorted_keys, *readings = t->crowd.sorted_reading_space + SLACK;
    gem_cluster cluster = gem_cluster_at(channel_of(readings[begin]));
    int32_t first_key = ABOVE_KEYS, last_key = BELOW_KEYS;
    for (int32_t i = begin; i < end;) {
        const uint32_t channel = channel_of(readings[i]);
        uint32_t events = 0, charge = 0;
        for (; i < end && channel_of(readings[i]) == channel; i++, events++) {
            charge += charge_of(readings[i]);
            first_key = GEM_MIN(first_key, keys[i]);
            last_key = GEM_MAX(last_key, keys[i]);
        }
        gem_cluster_add(&cluster, channel, events, charge);
    }
    cluster.time = time_of(t, first_key);
    cluster.span = time_of(t, last_key) - cluster.time;
    return cluster;
}

/* Judges a cluster with the scalar rule. This is for one that passes the cut on size, but has
 * repeats to sum or more events than there are columns. */
static void judge_slowly(const tile *t, gem_scan *scan, int32_t begin, int32_t end) {
    const gem_cluster cluster = measure_slowly(t, begin, end);
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(&scan->rule, &cluster, &bin);
    scan->counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        gem_scan_count(scan, bin);
}

GEM_INLINE void measure_keys(const vec *keys, int columns, clusters *c) {
    c->first_key = c->last_key = keys[0];
#pragma GCC unroll 8
    for (int j = 1; j < columns; j++) {
        const vec key = v_select(has_column(c, j), keys[j], keys[0]);
        c->first_key = v_min(c->first_key, key);
        c->last_key = v_max(c->last_key, key);
    }
}

GEM_INLINE void judge_clusters(tile *t, gem_scan *scan, int32_t count, int columns) {
    const vector_rule rule = spread_rule(&scan->rule, &t->axis);
    const unsigned repeats_allowed = scan->rule.cuts.allow_repeats ? ALL_LANES : 0;
    tally sum = {0};
    for (int32_t i = 0; i < count; i += LANES) {
        const int32_t *starts = t->crowd.cluster_starts + i;
        clusters c = {.size = v_sub(v_load(starts + 1), v_load(starts))};
        vec column[COLUMNS];
        v_load_columns(t->crowd.sorted_keys, starts, column);
        measure_keys(column, columns, &c);
        v_load_columns(t->crowd.sorted_reading_space + SLACK, starts, column);
        measure_readings(column, columns, &rule, &c);

        unsigned alive = first_lanes(count - i);
        cut_on_size(&c, &rule, &alive, &sum);
        const unsigned repeats = ~m_bits(c.regular), large = m_bits(has_column(&c, columns));
        unsigned slow = alive & ((repeats & repeats_allowed) | (large & ~repeats));
        alive &= ~slow;
        cut_lanes(&alive, ~repeats, &sum.of[GEM_REJECTED_REPEAT]);
        cut_and_place(t, &c, position_on_row(&c, &rule), &rule, alive, &sum);
        for (; __builtin_expect(slow != 0, 0); slow &= slow - 1)
            judge_slowly(t, scan, starts[__builtin_ctz(slow)], starts[__builtin_ctz(slow) + 1]);
        fetch_ahead(&t->ahead, LANES / 4);
    }
    add_tally(t, scan, &sum);
}

static void judge_crowded_packs(tile *t, gem_scan *scan, int32_t packs) {
    collect_crowd(t, packs);
    sort_crowd(&t->crowd, &t->ahead);
    const int32_t count = find_clusters(&t->crowd, &scan->rule);
    if (scan->rule.cuts.max_size <= FEW_COLUMNS)
        judge_clusters(t, scan, count, FEW_COLUMNS);
    else
        judge_clusters(t, scan, count, COLUMNS);
}

#endif
