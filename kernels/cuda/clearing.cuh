/* Zeroing bins just before they are counted in, so that they go to device memory once, not twice.
 * Bins are zeroed in pages, each by the first warp that needs it. */
#pragma once

#include "kernels/cuda/cuts.cuh"
#include "kernels/cuda/scratch.cuh"

namespace gem {

__device__ __forceinline__ void zero_bins(uint32_t *bins, size_t begin, size_t end) {
    const size_t first = min((begin + 3) / 4 * 4, end), last = max(end / 4 * 4, first);
    if (begin + lane() < first)
        bins[begin + lane()] = 0;
    if (last + lane() < end)
        bins[last + lane()] = 0;
    uint4 *quads = reinterpret_cast<uint4 *>(bins + first);
#pragma unroll 8
    for (uint32_t i = lane(); i < uint32_t(last - first) / 4; i += WARP)
        quads[i] = {};
}

/* By a warp: zeroes those pages with bins of [begin, end) that no other warp has claimed. If it
 * `waits`, all of them are zero afterwards. No warp waits while it holds a claim. */
__device__ __forceinline__ void clear_pages(const Clearing &clearing, uint32_t *bins, size_t begin,
                                            size_t end, bool waits) {
    constexpr size_t PAGE = Clearing::PAGE_BINS;
    const unsigned long long claimed = 2 * clearing.epoch, zeroed = claimed + 1;
    begin = max(begin, clearing.begin);
    end = min(end, clearing.end);
    if (begin >= end)
        return;
    for (size_t first = begin / PAGE; first * PAGE < end; first += WARP) {
        unsigned long long *state = clearing.page_states + first + lane();
        const bool is_own = (first + lane()) * PAGE < end && atomicMax(state, claimed) < claimed;
        const uint32_t own = __ballot_sync(ALL_LANES, is_own);
        for (uint32_t left = own; left; left &= left - 1) {
            const size_t page = first + __ffs(left) - 1;
            zero_bins(bins, max(page * PAGE, clearing.begin), min((page + 1) * PAGE, clearing.end));
        }
        if (own) {
            fence();
            __syncwarp();
        }
        if (is_own)
            atomicMax(state, zeroed);
    }
    if (!waits)
        return;
    for (size_t page = begin / PAGE + lane(); page * PAGE < end; page += WARP)
        while (*static_cast<volatile unsigned long long *>(clearing.page_states + page) != zeroed)
            ;
    fence();
    __syncwarp();
}

} // namespace gem
