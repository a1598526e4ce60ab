/* A form of gem_axes_place_on_row for one slice, with no division and no branch. Differences that
 * wrap around land beyond the axes. */
#pragma once

#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/hardware.cuh"

namespace gem {

class SliceAxes {
  public:
    /* A cluster must also be under 2^21 positions wide, so that floats come within 1 of its
     * centroid. */
    __host__ __device__ static bool suit(const gem_rule &rule) {
        return slice_bins_on_row(rule.axes) <= UINT32_MAX &&
               rule.axes.charge_min + uint64_t(rule.axes.charge_width) * rule.axes.charge_bins <=
                   UINT32_MAX;
    }

    __host__ __device__ void set(const gem_rule &rule) {
        subdivisions_ = rule.axes.subdivisions;
        scale_ = float(rule.axes.subdivisions);
        origin_ = rule.axes.first_channel * rule.axes.subdivisions;
        positions_ = rule.axes.channels * rule.axes.subdivisions;
        charge_min_ = rule.axes.charge_min;
        width_ = rule.axes.charge_width;
        reciprocal_ = UINT32_MAX / rule.axes.charge_width;
        levels_ = rule.axes.charge_bins;
    }

    __device__ uint32_t bins() const {
        return positions_ * levels_;
    }

    __device__ bool place(const gem_cluster &cluster, uint32_t &bin) const {
        const float mean = fmaf(float(cluster.moment), reciprocal(float(cluster.charge)), 0.5f);
        const uint32_t estimate = uint32_t(mean * scale_);
        const int32_t divisor = 2 * cluster.charge;
        // The remainder is small, so it is right even when computed modulo 2^32.
        const int32_t remainder =
            subdivisions_ * (2 * uint32_t(cluster.moment) + cluster.charge) - estimate * divisor;
        const uint32_t position = subdivisions_ * cluster.channel - origin_ + estimate +
                                  (remainder >> 31) + (remainder >= divisor);

        const uint32_t excess = cluster.charge - charge_min_;
        uint32_t level = __umulhi(excess, reciprocal_); // at most 1 too low
        level += excess - level * width_ >= width_;
        bin = position * levels_ + level;
        return (position < positions_) & (level < levels_);
    }

    /* As gem_rule_judge, for a cluster that begins in the slice. */
    __device__ gem_counter judge(const gem_cuts &cuts, const gem_cluster &cluster,
                                 uint32_t &bin) const {
        const bool inside = place(cluster, bin);
        const gem_counter outcome = gem_cuts_apply(&cuts, &cluster);
        return outcome == GEM_ACCEPTED && !inside ? GEM_OUT_OF_RANGE : outcome;
    }

  private:
    uint32_t subdivisions_, origin_, positions_, charge_min_, width_, reciprocal_, levels_;
    float scale_;
};

} // namespace gem
