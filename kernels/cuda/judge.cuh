/* The workers' last stage: a thread measures a cluster, and judges it. */
#pragma once

#include "kernels/cuda/carry.cuh"
#include "kernels/cuda/slice_axes.cuh"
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

/* The rule is copied to shared memory, because values read from there stay in registers. Constants
 * would be fetched anew for each cluster. */
struct alignas(16) Criteria {
    gem_rule rule;
    SliceAxes axes;
};

template <bool knows_slices, typename Key>
__device__ __forceinline__ void
judge_clusters(const Batch &batch, const Criteria criteria, const Tile<Key> &tile, uint32_t count,
               uint64_t start, Slices slices, Counts counts, Tally &tally) {
    const uint16_t *starts = tile.cluster_starts + threadIdx.x;
#pragma unroll 1
    for (int32_t left = count - threadIdx.x; left > 0;
         left -= Shape<Key>::WORKERS, starts += Shape<Key>::WORKERS) {
        const gem_cluster cluster =
            measure(criteria.rule, tile, starts[0], starts[1] - starts[0], start);
        gem_counter outcome;
        if constexpr (knows_slices) {
            uint32_t bin;
            outcome = criteria.axes.judge(criteria.rule.cuts, cluster, bin);
            if (uint32_t(cluster.time - start) >= slices.turn)
                bin += criteria.axes.bins();
            if (outcome == GEM_ACCEPTED)
                counts.add(slices.bins, bin);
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
