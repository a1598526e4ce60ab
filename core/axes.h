/* The histogram's axes, and a cluster's bin. kernels/cpu/judge.h and kernels/cuda/judge.cuh have
 * faster forms of gem_axes_place. */
#ifndef GEM_CORE_AXES_H
#define GEM_CORE_AXES_H

#include "core/cluster.h"

typedef struct gem_axes {
    uint32_t first_channel, channels, subdivisions;
    uint32_t charge_min, charge_width, charge_bins;
    uint32_t time_bins;
    uint64_t time_start, time_width;
    /* Pads have y_bins rows of x_bins positions, and `group` subdivisions a side make one. On a
     * row, x_bins is 0. */
    uint32_t x_bins, y_bins, group;
} gem_axes;

GEM_INLINE uint32_t gem_axes_positions(const gem_axes *axes) {
    return axes->x_bins ? axes->x_bins * axes->y_bins : axes->channels * axes->subdivisions;
}

/* A slice is all the bins of one time bin. */
GEM_INLINE uint64_t gem_axes_slice_bins(const gem_axes *axes) {
    return (uint64_t)gem_axes_positions(axes) * axes->charge_bins;
}

GEM_INLINE gem_u128 gem_axes_slice_start(const gem_axes *axes, uint64_t slice) {
    return axes->time_start + (gem_u128)slice * axes->time_width;
}

/* The slice that holds `time` if the axis has no end, or else the first. */
GEM_INLINE uint64_t gem_axes_open_slice(const gem_axes *axes, uint64_t time) {
    return time < axes->time_start ? 0 : (time - axes->time_start) / axes->time_width;
}

/* The slice that holds `time`, or the nearest one. */
GEM_INLINE uint64_t gem_axes_nearest_slice(const gem_axes *axes, uint64_t time) {
    const uint64_t slice = gem_axes_open_slice(axes, time);
    return GEM_MIN(slice, axes->time_bins - 1u);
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

/* Finds the bin of a cluster that passed the cuts, or the axis that it misses. Its position may lie
 * outside the axis, on either side. */
GEM_INLINE gem_placement gem_axes_place_at(const gem_axes *axes, const gem_cluster *cluster,
                                           int64_t position, uint32_t positions, uint64_t *bin) {
    if (cluster->time < axes->time_start)
        return GEM_BEFORE_TIME_AXIS;
    const uint64_t slice = (cluster->time - axes->time_start) / axes->time_width;
    if (slice >= axes->time_bins)
        return GEM_BEYOND_TIME_AXIS;

    if (position < 0)
        return GEM_BEFORE_POSITION_AXIS;
    if (position >= positions)
        return GEM_BEYOND_POSITION_AXIS;

    if (cluster->charge < axes->charge_min)
        return GEM_BEFORE_CHARGE_AXIS;
    const uint32_t level = (cluster->charge - axes->charge_min) / axes->charge_width;
    if (level >= axes->charge_bins)
        return GEM_BEYOND_CHARGE_AXIS;

    *bin = (slice * positions + (uint32_t)position) * axes->charge_bins + level;
    return GEM_INSIDE;
}

GEM_INLINE gem_placement gem_axes_place_on_row(const gem_axes *axes, const gem_cluster *cluster,
                                               uint64_t *bin) {
    const uint64_t offset = axes->subdivisions * (2 * cluster->moment + cluster->charge) /
                            (2 * (uint64_t)cluster->charge);
    const int32_t position =
        (int32_t)(axes->subdivisions * (cluster->channel - axes->first_channel) + (uint32_t)offset);
    return gem_axes_place_at(axes, cluster, position, axes->channels * axes->subdivisions, bin);
}

GEM_INLINE gem_placement gem_axes_place(const gem_axes *axes, const gem_cluster *cluster,
                                        uint64_t *bin) {
    if (!axes->x_bins)
        return gem_axes_place_on_row(axes, cluster, bin);
    const uint64_t a_bin = GEM_MAX(4 * (uint64_t)cluster->charge * axes->group, 1);
    const uint64_t x = axes->subdivisions * cluster->moment / a_bin;
    const uint64_t y = axes->subdivisions * cluster->moment_y / a_bin;
    return gem_axes_place_at(axes, cluster, (int64_t)(y * axes->x_bins + x),
                             axes->x_bins * axes->y_bins, bin);
}

#endif
