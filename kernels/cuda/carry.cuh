/* The carry is a pack that no single tile holds, folded into a row for each channel in device
 * memory. It is the GPU's form of core/carry.h. Events may come in any order and from any block. */
#pragma once

#include "kernels/cuda/hardware.cuh"
#include "kernels/cuda/scratch.cuh"

namespace gem {

/* Outcomes are counted in shared memory, in a column for each lane so that lanes never collide. */
struct Tally {
    uint32_t of[GEM_COMMON_COUNTERS][WARP];

    __device__ void clear() {
        for (uint32_t i = threadIdx.x; i < GEM_COMMON_COUNTERS * WARP; i += blockDim.x)
            of[i / WARP][i % WARP] = 0;
    }
    __device__ void add(gem_counter counter, uint32_t count) {
        atomicAdd(&of[counter][threadIdx.x % WARP], count);
    }
    __device__ void judge(const Batch &batch, const gem_cluster &cluster) {
        add(judge_and_bin_on_row(batch, cluster), 1);
    }
    __device__ void flush(const Scratch &scratch) {
        if (threadIdx.x >= GEM_COMMON_COUNTERS)
            return;
        uint32_t sum = 0;
        for (uint32_t lane = 0; lane < WARP; lane++)
            sum += of[threadIdx.x][(lane + threadIdx.x) % WARP];
        if (sum)
            atomicAdd(&scratch.ledger->counters[scratch.segments[blockIdx.x].section][threadIdx.x],
                      sum);
    }
};

struct Carry {
    Row *rows;
    uint32_t channels;

    __device__ uint32_t events_on(uint32_t channel) const {
        return __ldcg(&rows[channel].events);
    }

    /* Whether the channel has more events than a cluster may. This reads the multiprocessor's own
     * cache, so it may miss recent events. Use it only on a carry that many blocks add to and none
     * has emptied. */
    __device__ bool was_seen_full(const gem_rule &rule, uint32_t channel) const {
        return __ldca(&rows[channel].events) > rule.cuts.max_size;
    }

    __device__ void add(const gem_rule &rule, gem_event event) const {
        // Such a channel's cluster fails on size whatever else it holds. Leaving it alone keeps the
        // count from wrapping, and a hot channel from queueing up atomics.
        if (events_on(event.channel) > rule.cuts.max_size)
            return;
        Row &row = rows[event.channel];
        atomicAdd(&row.events, 1);
        atomicAdd(&row.charge, event.charge);
        atomicMax(&row.first_inverted, ~event.time);
        atomicMax(&row.last, event.time);
    }

    __device__ bool starts_cluster(const gem_rule &rule, uint32_t channel) const {
        if (!events_on(channel))
            return false;
        for (uint32_t back = 1; back <= min(rule.readout.channel_gap, channel); back++)
            if (events_on(channel - back))
                return false;
        return true;
    }

    __device__ gem_cluster measure(const gem_rule &rule, uint32_t lowest) const {
        gem_cluster cluster = gem_cluster_at(lowest);
        unsigned long long first_inverted = 0, last = 0;
        for (uint32_t channel = lowest, previous = lowest;
             channel < channels && gem_readout_adjoins(&rule.readout, previous, channel) &&
             cluster.size <= rule.cuts.max_size;
             channel++) {
            const Row &row = rows[channel];
            if (const uint32_t events = events_on(channel)) {
                gem_cluster_add(&cluster, channel, events, __ldcg(&row.charge));
                first_inverted = max(first_inverted, __ldcg(&row.first_inverted));
                last = max(last, __ldcg(&row.last));
                previous = channel;
            }
        }
        cluster.time = ~first_inverted;
        cluster.span = last - cluster.time;
        return cluster;
    }

    /* The block's first THREADS threads judge the pack's clusters, and empty the carry. */
    template <uint32_t THREADS> __device__ void close(const Batch &batch, Tally &tally) const {
        Barrier<1, THREADS>::wait();
        for (uint32_t channel = threadIdx.x; channel < channels; channel += THREADS)
            if (starts_cluster(batch.rule, channel))
                tally.judge(batch, measure(batch.rule, channel));
        Barrier<1, THREADS>::wait();
        for (uint32_t channel = threadIdx.x; channel < channels; channel += THREADS)
            if (events_on(channel))
                rows[channel] = {};
        Barrier<1, THREADS>::wait();
    }
};

} // namespace gem
