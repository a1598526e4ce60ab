/* The cleaner is a warp that zeroes a tile's slices just before the workers count in them, so that
 * bins go to device memory once, not twice. Bins are zeroed in pages, and each page falls to the
 * first cleaner that needs it. */
#pragma once

#include "kernels/cuda/chart.cuh"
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

/* A warp zeroes those pages with bins of [begin, end) that no other warp has claimed. If it
 * `waits`, all of them are zero afterwards. No warp waits while it holds a claim, so there is no
 * deadlock. */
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

class Cleaner {
  public:
    __device__ Cleaner(const Batch &batch, const Clearing &clearing)
        : batch_(batch), clearing_(clearing) {}

    /* Makes sure that the slices from time `first` to time `last` are zeroed. Returns them if
     * they are one or two, and hold both times. */
    __device__ Slices prepare(uint64_t first, uint64_t last) {
        const gem_rule &rule = batch_.rule;
        const uint64_t slice_bins = slice_bins_on_row(rule.axes);
        if (!ready_ || !lie_in_latest(first, last)) {
            const uint64_t begin = max(gem_axes_nearest_slice(&rule.axes, first), uint64_t(ready_));
            ready_ = uint32_t(gem_axes_nearest_slice(&rule.axes, last)) + 1;
            clear_pages(clearing_, batch_.bins, begin * slice_bins, ready_ * slice_bins, true);
        }
        uint32_t *const latest = batch_.bins + (ready_ - 1) * slice_bins;
        if (lie_in_latest(first, last))
            return {latest, UINT32_MAX};
        const uint64_t turn = latest_start() - first;
        const bool are_two = ready_ > 1 && first < latest_start() && lie_in_latest(last, last) &&
                             turn <= min(rule.axes.time_width, uint64_t(INT32_MAX));
        return are_two ? Slices{latest - slice_bins, uint32_t(turn)} : Slices{};
    }

    /* No tile needs the slices that have no events, so every block takes a share of what is left.
     */
    __device__ void finish() const {
        const size_t share = (clearing_.end - clearing_.begin) / gridDim.x + 1;
        const size_t begin = clearing_.begin + share * blockIdx.x;
        clear_pages(clearing_, batch_.bins, begin, begin + share, false);
    }

  private:
    __device__ uint64_t latest_start() const {
        return batch_.rule.axes.time_start + (ready_ - 1) * batch_.rule.axes.time_width;
    }

    __device__ bool lie_in_latest(uint64_t first, uint64_t last) const {
        return first >= latest_start() && last - latest_start() < batch_.rule.axes.time_width;
    }

    const Batch &batch_;
    const Clearing &clearing_;
    uint32_t ready_ = 0; // the slices up to here that this block needs are zeroed
};

} // namespace gem
