/* How the local rule's kernels divide a batch into tiles, and where they put what they find. */
#pragma once

#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/strips.cuh"

namespace gem {

/* The most that a block sifts at once. A tile's ticks count from its start in 32 bits. */
constexpr uint32_t SIEVE_EVENTS = 2048;
constexpr uint64_t SIEVE_TICKS = UINT32_MAX;

/* Where outcomes are counted: in a row for each slice of the window, or all in one. Those of the
 * row in which a tile begins are first tallied in shared memory. */
struct Outcomes {
    unsigned long long (*rows)[GEM_COUNTERS];
    bool by_slice;

    __device__ uint64_t row_at(const gem_rule &rule, uint64_t time) const {
        return by_slice ? gem_axes_nearest_slice(&rule.axes, time) : 0;
    }

    __device__ void judge(const Batch &batch, const gem_cluster &cluster, uint64_t tallied_row,
                          uint32_t *tally) const {
        count(batch, cluster, judge_and_bin(batch, cluster), tallied_row, tally);
    }

    __device__ void count(const Batch &batch, const gem_cluster &cluster, gem_counter outcome,
                          uint64_t tallied_row, uint32_t *tally) const {
        const uint64_t row = row_at(batch.rule, gem_rule_counting_time(&batch.rule, &cluster));
        if (row == tallied_row)
            atomicAdd(&tally[outcome], 1);
        else
            atomicAdd(&rows[row][outcome], 1);
    }

    __device__ void add_tally(uint64_t row, const uint32_t *tally, uint32_t counter) const {
        if (counter < GEM_COMMON_COUNTERS && tally[counter])
            atomicAdd(&rows[row][counter], tally[counter]);
    }
};

struct Tiling {
    uint32_t tiles;
    uint32_t guide, smoothing; // the longest stream, and how many tiles share two of its times
    uint64_t earliest, latest;
    gem_surroundings around;
    uint64_t *ticks;            // where each tile begins, and then `latest`
    uint32_t *starts;           // the same as records, by tile and stream
    uint32_t *offsets, *counts; // of each tile's leftovers in the pool
    gem_event *pool;
    uint32_t *disorder;
    uint32_t *put_off; // by the skimmer: the number of tiles, and then which
    Outcomes outcomes;
    StripList strips;
    const bool *is_border; // as in gem_inflow
    uint32_t per_column;   // UINT32_MAX / columns

    __device__ bool fits_sieve(uint32_t tile, uint32_t events) const {
        return events <= SIEVE_EVENTS && ticks[tile] <= ticks[tile + 1] &&
               ticks[tile + 1] - ticks[tile] <= SIEVE_TICKS;
    }

    /* What surrounds the tiles from `first` to before `end`. An inner edge stands for the events on
     * its other side, since none of them is nearer. */
    __device__ gem_surroundings surroundings(uint32_t first, uint32_t end) const {
        return {first ? ticks[first] : around.before, end < tiles ? ticks[end] : around.after,
                first || around.has_before, end < tiles || around.has_after};
    }
};

/* The first record in [low, high] that is later than `tick`, or with `or_equal`, not earlier. */
__device__ inline uint32_t search(const Batch &batch, uint32_t stream, uint32_t low, uint32_t high,
                                  uint64_t tick, bool or_equal) {
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        const uint64_t time = read_event(batch, stream, middle).time;
        if (time > tick || (or_equal && time == tick))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Tiles get equal shares of the longest stream, which mostly gives them equal shares of all. */
__device__ inline uint64_t edge_tick(const Batch &batch, const Tiling &tiling, uint32_t edge) {
    const uint32_t begin = batch.begin[tiling.guide], events = batch.end[tiling.guide] - begin;
    const auto time_at = [&](uint32_t at) {
        return at == 0 ? tiling.earliest
               : at == tiling.tiles
                   ? tiling.latest
                   : read_event(batch, tiling.guide,
                                begin + uint32_t(uint64_t(events) * at / tiling.tiles))
                         .time;
    };
    const uint32_t past = edge % tiling.smoothing, from = edge - past;
    const uint32_t steps = max(min(tiling.smoothing, tiling.tiles - from), 1);
    const uint64_t start = time_at(from), length = time_at(min(from + steps, tiling.tiles)) - start;
    return start + length / steps * past + length % steps * past / steps;
}

} // namespace gem
