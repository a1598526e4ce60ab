/* The kernels that feed a sieve (sieve.cuh): with the records of a tile, or with the leftovers of
 * several. */
#pragma once

#include "kernels/cuda/sieve.cuh"

namespace gem {
namespace { // for local.cu alone

constexpr uint32_t FEW_PARTS = 8, MOST_PARTS = WARP; // that a wider tile is made of
constexpr uint32_t BLOCKS_EACH = 4;

/* A sieve's events lie in several runs: one in each stream, or one for each part's leftovers. */
template <uint32_t MOST> struct Runs {
    uint32_t from[MOST], until[MOST]; // indices of records, or into the pool
    uint32_t before[MOST + 1];        // the events of the runs before each

    /* By one warp. The sums end early if a run goes backwards, with more than a sieve holds. */
    __device__ void add_up(uint32_t count) {
        if (lane() == 0)
            before[0] = 0;
        uint32_t total = 0;
        bool backwards = false;
        for (uint32_t r = lane(); r - lane() < count; r += WARP) {
            const uint32_t sum = total + warp_prefix_sum(r < count ? until[r] - from[r] : 0);
            backwards = __any_sync(ALL_LANES, backwards || (r < count && until[r] < from[r]));
            if (r < count)
                before[r + 1] = backwards ? UINT32_MAX : sum;
            total = __shfl_sync(ALL_LANES, sum, WARP - 1);
        }
    }

    /* The run that holds event i. A whole warp calls this, with its lanes' events in order. The
     * lanes first probe for the lowest of those together. */
    __device__ uint32_t find(uint32_t count, uint32_t i) const {
        const uint32_t stride = (count - 1) / WARP + 1, lowest = __shfl_sync(ALL_LANES, i, 0);
        const bool is_passed = before[min((lane() + 1) * stride, count)] <= lowest;
        uint32_t run = stride * __popc(__ballot_sync(ALL_LANES, is_passed));
        while (before[run + 1] <= i)
            run++;
        return run;
    }
};

/* The records of a tile, or of a part of one that is too full. */
struct Ranges : Runs<GEM_MAX_STREAMS> {
    uint32_t rank; // in the batch, of the first event
    unsigned long long earliest;

    /* By the whole block. Returns the number of events. */
    __device__ uint32_t count(const Batch &batch) {
        __syncthreads();
        if (threadIdx.x < WARP) {
            add_up(batch.streams);
            uint32_t passed = 0;
            for (uint32_t s = lane(); s < batch.streams; s += WARP)
                passed += from[s] - batch.begin[s];
            passed = warp_sum(passed);
            if (lane() == 0)
                rank = passed;
        }
        __syncthreads();
        return before[batch.streams];
    }

    /* Event i of the ranges, which must lie from tick `first` to `span` ticks later. */
    template <gem_record RECORD>
    __device__ TileEvent load(const Batch &batch, const Tiling &tiling, uint32_t i, uint64_t first,
                              uint32_t span) const {
        const uint32_t stream = find(batch.streams, i), step = i - before[stream];
        const uint32_t index = from[stream] + step;
        const gem_event event =
            read_record<RECORD>(batch.records, index, batch.first_channel[stream]);
        const uint32_t tick = uint32_t(event.time - first);
        const uint32_t previous =
            step ? read_low_time_before<RECORD>(batch.records, index) - uint32_t(first) : 0;
        if ((event.time - first > span) | (tick < previous))
            *tiling.disorder = true;
        return {tick, event.channel, event.charge};
    }
};

/* A sieve needs its nodes only after loading. Sharing them fits a second block on some GPUs. */
__device__ Ranges &shared_ranges() {
    static_assert(sizeof(Ranges) <= sizeof(SieveMemory::nodes));
    static_assert(offsetof(SieveMemory, nodes) % alignof(Ranges) == 0);
    return *shared_at<Ranges>(offsetof(SieveMemory, nodes));
}

/* Halves the ticks from the earliest event to `last` until they fit a sieve, or are one. Returns
 * their events, or 0 on disorder. */
__device__ uint32_t narrow(const Batch &batch, Ranges &ranges, uint32_t events, uint64_t &first,
                           uint64_t &last) {
    const uint32_t s = threadIdx.x;
    if (s == 0)
        ranges.earliest = UINT64_MAX;
    __syncthreads();
    if (s < batch.streams && ranges.from[s] < ranges.until[s])
        atomicMin(&ranges.earliest, read_event(batch, s, ranges.from[s]).time);
    __syncthreads();
    if (ranges.earliest < first || ranges.earliest > last)
        return 0;
    first = ranges.earliest;
    while ((events > SIEVE_EVENTS || last - first > SIEVE_TICKS) && last > first) {
        last = first + min((last - first) / 2, SIEVE_TICKS);
        if (s < batch.streams)
            ranges.until[s] = search(batch, s, ranges.from[s], ranges.until[s], last, false);
        events = ranges.count(batch);
    }
    return events;
}

/* Sifts a tile in parts that fit. The events of a single tick that do not are all left over.
 * This is not inlined, because the registers that it needs would slow the usual tiles too. */
template <gem_readout_layout LAYOUT>
__device__ __noinline__ void sift_in_parts(const Batch &batch, const Tiling &tiling,
                                           uint32_t tile) {
    Ranges &ranges = shared_ranges();
    const uint32_t s = threadIdx.x, streams = batch.streams;
    const uint32_t *starts = tiling.starts + tile * streams, *ends = starts + streams;
    const uint64_t tile_last = tiling.ticks[tile + 1];
    uint64_t first = tiling.ticks[tile];
    if (__syncthreads_or(first > tile_last || (s < streams && starts[s] > ends[s]))) {
        *tiling.disorder = true;
        return;
    }
    uint32_t reached = s < streams ? starts[s] : 0;
    const gem_surroundings whole = tiling.surroundings(tile, tile + 1);
    gem_surroundings around = whole;
    uint32_t offset = UINT32_MAX, left_over = 0;
    for (bool is_rest = false; !is_rest;) {
        if (s < streams) {
            ranges.from[s] = reached;
            ranges.until[s] = ends[s];
        }
        const uint32_t remaining = ranges.count(batch);
        offset = min(offset, ranges.rank);
        uint64_t last = tile_last;
        const uint32_t events = remaining ? narrow(batch, ranges, remaining, first, last) : 0;
        if (!events) {
            if (remaining)
                *tiling.disorder = true;
            break;
        }
        is_rest = events == remaining;
        reached = s < streams ? ranges.until[s] : 0;
        around.has_after = whole.has_after || !is_rest;
        around.after = is_rest ? whole.after : last;

        const auto load = [&](uint32_t i) {
            const uint32_t span = uint32_t(last - first);
            return batch.record == GEM_WIDE
                       ? ranges.load<GEM_WIDE>(batch, tiling, i, first, span)
                       : ranges.load<GEM_NARROW>(batch, tiling, i, first, span);
        };
        gem_event *leftovers = tiling.pool + offset + left_over;
        if (events <= SIEVE_EVENTS) {
            left_over +=
                Sieve<LAYOUT>(batch, tiling).sift(events, first, last, around, load, leftovers);
        } else {
            for (uint32_t i = s; i - lane() < events; i += SIEVE_THREADS)
                if (const TileEvent event = load(min(i, events - 1)); i < events)
                    leftovers[i] = {first, event.channel, event.charge};
            left_over += events;
            __syncthreads();
        }
        around.has_before = true;
        around.before = first = last;
    }
    if (s == 0) {
        tiling.offsets[tile] = offset;
        tiling.counts[tile] = left_over;
    }
}

template <gem_readout_layout LAYOUT, gem_record RECORD>
__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_tiles(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling) {
    Ranges &ranges = shared_ranges();
    const uint32_t tile = blockIdx.x;
    if (const uint32_t s = threadIdx.x; s < batch.streams) {
        ranges.from[s] = tiling.starts[tile * batch.streams + s];
        ranges.until[s] = tiling.starts[(tile + 1) * batch.streams + s];
    }
    const uint64_t first = tiling.ticks[tile], last = tiling.ticks[tile + 1];
    const uint32_t events = ranges.count(batch), offset = ranges.rank;
    if (!tiling.fits_sieve(tile, events))
        return sift_in_parts<LAYOUT>(batch, tiling, tile);
    const uint32_t left_over =
        Sieve<LAYOUT>(batch, tiling)
            .sift(
                events, first, last, tiling.surroundings(tile, tile + 1),
                [&](uint32_t i) {
                    return ranges.load<RECORD>(batch, tiling, i, first, uint32_t(last - first));
                },
                tiling.pool + offset);
    if (threadIdx.x == 0) {
        tiling.offsets[tile] = offset;
        tiling.counts[tile] = left_over;
    }
}

__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_put_off(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling) {
    for (uint32_t n = blockIdx.x; n < *tiling.put_off; n += gridDim.x)
        sift_in_parts<GEM_ROW>(batch, tiling, tiling.put_off[1 + n]);
}

/* Moves events to an earlier place, which they may overlap. */
__device__ void move_down(gem_event *to, const gem_event *from, uint32_t count) {
    for (uint32_t done = 0; to != from && done < count; done += SIEVE_THREADS) {
        const uint32_t i = done + threadIdx.x;
        const gem_event event = from[min(i, count - 1)];
        __syncthreads();
        if (i < count)
            to[i] = event;
    }
}

/* A block takes the leftovers of `parts` parts, each of `step` tiles, as many together as fit. */
template <gem_readout_layout LAYOUT>
__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_leftovers(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling,
                   uint32_t step, uint32_t parts) {
    __shared__ Runs<MOST_PARTS> runs;
    __shared__ uint64_t ticks[MOST_PARTS + 1];
    const uint32_t first_tile = blockIdx.x * parts * step;
    const auto tile_of = [&](uint32_t part) { return min(first_tile + part * step, tiling.tiles); };
    if (threadIdx.x <= parts)
        ticks[threadIdx.x] = tiling.ticks[tile_of(threadIdx.x)];
    if (threadIdx.x < WARP) {
        const uint32_t tile = tile_of(lane());
        const bool exists = lane() < parts && tile < tiling.tiles;
        runs.from[lane()] = exists ? tiling.offsets[tile] : 0;
        runs.until[lane()] = runs.from[lane()] + (exists ? tiling.counts[tile] : 0);
        runs.add_up(parts);
    }
    if (__syncthreads_or(*tiling.disorder))
        return;
    uint32_t left_over = 0;
    for (uint32_t from = 0, end; from < parts; from = end) {
        const uint32_t passed = runs.before[from], until = min(lane() + 1, parts);
        const uint64_t first = ticks[from];
        const bool fits = lane() - from < parts - from &&
                          runs.before[until] - passed <= SIEVE_EVENTS &&
                          ticks[until] - first <= SIEVE_TICKS;
        const uint32_t fitting = __popc(__ballot_sync(ALL_LANES, fits));
        end = from + max(fitting, 1);
        uint32_t events = runs.before[end] - passed;
        const auto load = [&](uint32_t i) {
            const uint32_t part = runs.find(parts, passed + i);
            const uint4 event = reinterpret_cast<const uint4 *>(
                tiling.pool)[runs.from[part] + (passed + i - runs.before[part])];
            return TileEvent{event.x - uint32_t(first), event.z, event.w};
        };
        gem_event *leftovers = tiling.pool + runs.from[0] + left_over;
        if (!fitting)
            move_down(leftovers, tiling.pool + runs.from[from], events);
        else if (events)
            events = Sieve<LAYOUT>(batch, tiling)
                         .sift(events, first, ticks[end],
                               tiling.surroundings(tile_of(from), tile_of(end)), load, leftovers);
        left_over += events;
        __syncthreads();
    }
    if (threadIdx.x == 0)
        tiling.counts[first_tile] = left_over;
}

} // namespace
} // namespace gem
