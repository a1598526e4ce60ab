/* Cutting all streams at one time, by a block. */
#pragma once

#include "kernels/cuda/batch.cuh"

namespace gem {

constexpr uint32_t THREADS = 256, WARP = 32, WARPS = THREADS / WARP, ALL_LANES = 0xFFFFFFFF;

/* For each stream s, sets cut[s] to the first index whose event is later than `time`, looking from
 * from[s] up to to[s] but at no more than `reach` events. `cut` may be `from` or `to`.
 *
 * A search is a chain of loads that wait for each other, so as many lanes as can be spared share a
 * stream and probe it at once. On unsorted input the cut still lies within its bounds. */
__device__ __forceinline__ void cut_after(const Batch &batch, uint64_t time, const uint32_t *from,
                                          const uint32_t *to, uint32_t reach, uint32_t *cut) {
    const uint32_t lane_bits = min(5, __clz(batch.streams - 1) - __clz(THREADS - 1));
    const uint32_t lanes = 1 << lane_bits;
    if (threadIdx.x / WARP * WARP >> lane_bits >= batch.streams)
        return;
    const uint32_t s = threadIdx.x >> lane_bits, lane = threadIdx.x & (lanes - 1);
    const uint32_t team = ALL_LANES >> (WARP - lanes) << (threadIdx.x % WARP - lane);
    const uint32_t share = UINT32_MAX / (lanes + 1);

    uint32_t low = s < batch.streams ? from[s] : 0;
    uint32_t length = s < batch.streams ? min(to[s] - low, reach) : 0;
    while (__any_sync(ALL_LANES, length)) {
        const uint32_t step = __umulhi(length, share) + 1, probe = step * (lane + 1) - 1;
        const bool before = probe < length && read_time(batch.records, low + probe) <= time;
        const uint32_t passed = __popc(__ballot_sync(ALL_LANES, before) & team);
        low += step * passed;
        length -= step * passed;
        if (passed < lanes)
            length = min(length, step - 1);
    }
    __syncwarp();
    if (s < batch.streams && lane == 0)
        cut[s] = low;
}

} // namespace gem
