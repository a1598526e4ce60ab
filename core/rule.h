/* The rule: how a cluster is measured, cut and binned (docs/rule.md). C and CUDA both compile this
 * one copy; kernels/cpu/judge.h holds its vector form, and kernels/cuda/judge.cuh a faster
 * binning. */
#ifndef GEM_CORE_RULE_H
#define GEM_CORE_RULE_H

#include <stdbool.h>

#include "base/util.h"
#include "gemsxr.h"

enum { GEM_COUNTERS = GEM_OUT_OF_RANGE + 1, GEM_MAX_CLUSTER_SIZE = 1024 };

typedef uint64_t gem_counters[GEM_COUNTERS];

GEM_INLINE void gem_counters_add(uint64_t *sums, const uint64_t *counters) {
    for (int c = 0; c < GEM_COUNTERS; c++)
        sums[c] += counters[c];
}

/* The analysis settings, with every `auto` axis fitted. */
typedef struct gem_rule {
    uint32_t max_gap;
    uint32_t channel_gap, min_size, max_size, max_span, max_valley;
    bool allow_repeats;
    uint32_t first_channel, channels, subdivisions;
    uint32_t charge_min, charge_width, charge_bins;
    uint32_t time_bins;
    uint64_t time_start, time_width;
} gem_rule;

/* The charge measures are exact up to GEM_MAX_CLUSTER_SIZE events. Beyond that they may wrap, which
 * is harmless because size is judged first. */
typedef struct gem_cluster {
    uint64_t time, span; /* set by the caller, who may keep times in fewer bits */
    uint64_t moment;     /* about `channel`, which keeps the centroid's division short */
    uint32_t channel;    /* the lowest */
    uint32_t size, fired_channels, charge, valley;
    uint32_t peak, dip; /* the largest channel charge so far, and the smallest since that one */
} gem_cluster;

GEM_INLINE gem_cluster gem_cluster_at(uint32_t lowest_channel) {
    const gem_cluster cluster = {0, 0, 0, lowest_channel, 0, 0, 0, 0, 0, 0};
    return cluster;
}

/* Adds all that one channel holds. Channels come in ascending order. */
GEM_INLINE void gem_cluster_add(gem_cluster *cluster, uint32_t channel, uint32_t events,
                                uint32_t charge) {
    cluster->size += events;
    cluster->fired_channels++;
    cluster->charge += charge;
    cluster->moment += (uint64_t)charge * (channel - cluster->channel);

    const uint32_t rim = GEM_MIN(cluster->peak, charge);
    const uint32_t floor = GEM_MIN(cluster->dip, charge);
    cluster->valley = GEM_MAX(cluster->valley, rim - floor);
    cluster->dip = charge >= cluster->peak ? charge : floor;
    cluster->peak = GEM_MAX(cluster->peak, charge);
}

/* Whether an event at `later` is in the pack of the event just before it, at `earlier`. */
GEM_INLINE bool gem_rule_joins(const gem_rule *rule, uint64_t earlier, uint64_t later) {
    return later - earlier <= rule->max_gap;
}

GEM_INLINE uint32_t gem_rule_positions(const gem_rule *rule) {
    return rule->channels * rule->subdivisions;
}

/* A slice is all the bins of one time bin. */
GEM_INLINE uint64_t gem_rule_slice_bins(const gem_rule *rule) {
    return (uint64_t)gem_rule_positions(rule) * rule->charge_bins;
}

GEM_INLINE gem_u128 gem_rule_slice_start(const gem_rule *rule, uint64_t slice) {
    return rule->time_start + (gem_u128)slice * rule->time_width;
}

/* The slice that holds `time` if the axis has no end, or else the first. */
GEM_INLINE uint64_t gem_rule_open_slice(const gem_rule *rule, uint64_t time) {
    return time < rule->time_start ? 0 : (time - rule->time_start) / rule->time_width;
}

/* The slice that holds `time`, or the nearest one. */
GEM_INLINE uint64_t gem_rule_nearest_slice(const gem_rule *rule, uint64_t time) {
    const uint64_t slice = gem_rule_open_slice(rule, time);
    return GEM_MIN(slice, rule->time_bins - 1u);
}

/* The first cut that takes the cluster, or GEM_ACCEPTED if it passes them all. */
GEM_INLINE gem_counter gem_rule_cut(const gem_rule *rule, const gem_cluster *cluster) {
    if (cluster->size < rule->min_size || cluster->size > rule->max_size)
        return GEM_REJECTED_SIZE;
    if (cluster->size != cluster->fired_channels && !rule->allow_repeats)
        return GEM_REJECTED_REPEAT;
    if (cluster->span > rule->max_span)
        return GEM_REJECTED_SPAN;
    if (cluster->charge == 0 || cluster->valley > rule->max_valley)
        return GEM_REJECTED_SHAPE;
    return GEM_ACCEPTED;
}

typedef enum gem_placement {
    GEM_INSIDE,
    GEM_BEFORE_TIME_AXIS,
    GEM_BEYOND_TIME_AXIS,
    GEM_BEFORE_POSITION_AXIS,
    GEM_BEYOND_POSITION_AXIS,
    GEM_BEFORE_CHARGE_AXIS,
    GEM_BEYOND_CHARGE_AXIS
} gem_placement;

/* Finds the bin of a cluster that passed the cuts, or the axis that it misses. */
GEM_INLINE gem_placement gem_rule_place(const gem_rule *rule, const gem_cluster *cluster,
                                        uint64_t *bin) {
    if (cluster->time < rule->time_start)
        return GEM_BEFORE_TIME_AXIS;
    const uint64_t slice = (cluster->time - rule->time_start) / rule->time_width;
    if (slice >= rule->time_bins)
        return GEM_BEYOND_TIME_AXIS;

    const uint64_t offset = rule->subdivisions * (2 * cluster->moment + cluster->charge) /
                            (2 * (uint64_t)cluster->charge);
    const uint32_t centroid = rule->subdivisions * cluster->channel + (uint32_t)offset;
    const uint32_t origin = rule->subdivisions * rule->first_channel;
    if (centroid < origin)
        return GEM_BEFORE_POSITION_AXIS;
    const uint32_t position = centroid - origin;
    if (position >= gem_rule_positions(rule))
        return GEM_BEYOND_POSITION_AXIS;

    if (cluster->charge < rule->charge_min)
        return GEM_BEFORE_CHARGE_AXIS;
    const uint32_t level = (cluster->charge - rule->charge_min) / rule->charge_width;
    if (level >= rule->charge_bins)
        return GEM_BEYOND_CHARGE_AXIS;

    *bin = (slice * gem_rule_positions(rule) + position) * rule->charge_bins + level;
    return GEM_INSIDE;
}

/* The counter that the cluster adds to; with GEM_ACCEPTED, also its bin. */
GEM_INLINE gem_counter gem_rule_judge(const gem_rule *rule, const gem_cluster *cluster,
                                      uint64_t *bin) {
    const gem_counter outcome = gem_rule_cut(rule, cluster);
    if (outcome != GEM_ACCEPTED)
        return outcome;
    return gem_rule_place(rule, cluster, bin) == GEM_INSIDE ? GEM_ACCEPTED : GEM_OUT_OF_RANGE;
}

#endif
