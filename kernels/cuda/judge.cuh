/* The workers' last stage: a thread measures a cluster, and judges it. */
#pragma once

#include "kernels/cuda/carry.cuh"
#include "kernels/cuda/tile.cuh"

namespace gem {

/* This many events of every cluster are read at once, with no branch. Few clusters have more. */
constexpr uint32_t COLUMNS = 4;

/* A slice of few bins is counted in shared memory first, since atomics from all blocks would queue
 * up at the few cache lines that hold it. With no `bins`, counts go straight to the slice. */
struct Counts {
    uint32_t *of, bins;

    __device__ void clear() const {
        for (uint32_t bin = threadIdx.x; bin < bins; bin += blockDim.x)
            of[bin] = 0;
    }

    __device__ void add(uint32_t *slice, uint32_t bin) const {
        if (bins)
            atomicAdd(&of[bin], 1);
        else
            count_in(slice + bin, 1);
    }

    /* The block's first THREADS threads add the counts to the slice, while none is counting. */
    template <uint32_t THREADS> __device__ void flush(uint32_t *slice) const {
        if (!bins || !slice)
            return;
        for (uint32_t bin = threadIdx.x; bin < bins; bin += THREADS)
            if (const uint32_t count = atomicExch(&of[bin], 0))
                count_in(slice + bin, count);
        Barrier<1, THREADS>::wait();
    }
};

/* Measures a cluster of the tile, one event after the other. */
template <typename Key> class Gauge {
  public:
    __device__ Gauge(const Tile<Key> &tile, uint32_t slot)
        : tile_(tile), first_(tile.keys[slot]), last_(first_),
          channel_(tile.readings[slot] & 0xFFFF), cluster_(gem_cluster_at(channel_)) {
        gem_cluster_add(&cluster_, channel_, 1, tile.readings[slot] >> 16);
    }

    /* An event that is not `present` must repeat an earlier one, and changes nothing. */
    __device__ void add(uint32_t slot, bool present) {
        const uint32_t reading = tile_.readings[slot], channel = reading & 0xFFFF;
        first_ = min(first_, tile_.keys[slot]);
        last_ = max(last_, tile_.keys[slot]);
        repeats_ |= present & (channel == channel_);
        channel_ = channel;
        gem_cluster_add(&cluster_, channel, 1, present ? reading >> 16 : 0);
    }

    /* If a channel repeats, the valley is not yet right, because it needs each channel's sum. */
    __device__ gem_cluster result(uint32_t size, uint64_t start) const {
        const auto ticks = [](Key key) {
            return cuda::std::make_unsigned_t<Key>(key) >> SLOT_BITS;
        };
        gem_cluster cluster = cluster_;
        cluster.size = size;
        cluster.fired_channels = size - repeats_;
        cluster.time = start + ticks(first_);
        cluster.span = ticks(last_) - ticks(first_);
        return cluster;
    }

  private:
    const Tile<Key> &tile_;
    Key first_, last_;
    uint32_t channel_;
    bool repeats_ = false;
    gem_cluster cluster_;
};

template <typename Key>
__device__ __forceinline__ uint32_t valley_of_sums(const Tile<Key> &tile, const uint16_t *slots,
                                                   uint32_t size) {
    gem_cluster cluster = gem_cluster_at(0);
    uint32_t channel = 0, charge = 0; // an empty channel at the start makes no valley
#pragma unroll 1
    for (uint32_t i = 0; i < size; i++) {
        const uint32_t reading = tile.readings[slots[i]];
        if ((reading & 0xFFFF) != channel) {
            gem_cluster_add(&cluster, channel, 1, charge);
            channel = reading & 0xFFFF;
            charge = 0;
        }
        charge += reading >> 16;
    }
    gem_cluster_add(&cluster, channel, 1, charge);
    return cluster.valley;
}

/* A cluster that is too large does not hold up its warp to be measured in full. */
template <typename Key>
__device__ __forceinline__ gem_cluster measure(const gem_rule &rule, const Tile<Key> &tile,
                                               uint32_t place, uint32_t size, uint64_t start) {
    const uint16_t *slots = tile.sorted_slots + place;
    const uint32_t first_slot = slots[0];
    Gauge<Key> gauge(tile, first_slot);
#pragma unroll
    for (uint32_t i = 1; i < COLUMNS; i++)
        gauge.add(i < size ? slots[i] : first_slot, i < size);
    if (size > COLUMNS && size <= rule.cuts.max_size)
#pragma unroll 1
        for (uint32_t i = COLUMNS; i < size; i++)
            gauge.add(slots[i], true);
    gem_cluster cluster = gauge.result(size, start);
    if (rule.cuts.allow_repeats && cluster.fired_channels != size && size <= rule.cuts.max_size)
        cluster.valley = valley_of_sums(tile, slots, size);
    return cluster;
}

/* A form of gem_axes_place_on_row for one slice, with no division and no branch. Differences that
 * wrap around land beyond the axes. */
class SliceAxes {
  public:
    /* With narrow keys, positions are below 2^21, where floats come within 1 of the centroid. */
    template <typename Key> __device__ static bool suit(const gem_rule &rule) {
        return sizeof(Key) == 4 && slice_bins_on_row(rule.axes) <= UINT32_MAX &&
               rule.axes.charge_min + uint64_t(rule.axes.charge_width) * rule.axes.charge_bins <=
                   UINT32_MAX;
    }

    __device__ void set(const gem_rule &rule) {
        subdivisions_ = rule.axes.subdivisions;
        scale_ = float(rule.axes.subdivisions);
        origin_ = rule.axes.first_channel * rule.axes.subdivisions;
        positions_ = rule.axes.channels * rule.axes.subdivisions;
        charge_min_ = rule.axes.charge_min;
        width_ = rule.axes.charge_width;
        reciprocal_ = UINT32_MAX / rule.axes.charge_width;
        levels_ = rule.axes.charge_bins;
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

  private:
    uint32_t subdivisions_, origin_, positions_, charge_min_, width_, reciprocal_, levels_;
    float scale_;
};

/* The rule is copied to shared memory, because values read from there stay in registers. Constants
 * would be fetched anew for each cluster. */
struct alignas(16) Criteria {
    gem_rule rule;
    SliceAxes axes;
};

template <bool in_one_slice, typename Key>
__device__ __forceinline__ void
judge_clusters(const Batch &batch, const Criteria criteria, const Tile<Key> &tile, uint32_t count,
               uint64_t start, uint32_t *slice, Counts counts, Tally &tally) {
    const uint16_t *starts = tile.cluster_starts + threadIdx.x;
#pragma unroll 1
    for (int32_t left = count - threadIdx.x; left > 0;
         left -= Shape<Key>::WORKERS, starts += Shape<Key>::WORKERS) {
        const gem_cluster cluster =
            measure(criteria.rule, tile, starts[0], starts[1] - starts[0], start);
        gem_counter outcome;
        if constexpr (in_one_slice) {
            uint32_t bin;
            const bool inside = criteria.axes.place(cluster, bin);
            outcome = gem_cuts_apply(&criteria.rule.cuts, &cluster);
            if (outcome == GEM_ACCEPTED && inside)
                counts.add(slice, bin);
            outcome = outcome == GEM_ACCEPTED && !inside ? GEM_OUT_OF_RANGE : outcome;
        } else {
            uint64_t bin;
            outcome = judge_on_row(batch.rule, cluster, bin);
            if (outcome == GEM_ACCEPTED)
                count_in(batch.bins + bin, 1);
        }
        tally.add(outcome, 1);
    }
}

template <typename Key>
__device__ __forceinline__ gem_event event_at(const Tile<Key> &tile, uint64_t start,
                                              uint32_t place) {
    const uint32_t slot = tile.sorted_slots[place], reading = tile.readings[slot];
    return {start + uint64_t(tile.keys[slot] >> SLOT_BITS), reading & 0xFFFF, reading >> 16};
}

} // namespace gem
