/* How a warp finds an edge, which divides all streams at one place in time order. This is the GPU's
 * form of core/streams.h. An Edge is an array in shared memory with a record's index for each
 * stream. On unsorted input every function here still ends, and stays within its bounds. */
#pragma once

#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/hardware.cuh"

namespace gem {

using Edge = uint32_t *;
using ConstEdge = const uint32_t *;

/* Outside a Team, lane s takes stream s. */
__device__ __forceinline__ bool has_stream(const Batch &batch) {
    return lane() < batch.streams;
}

__device__ __forceinline__ void copy_edge(const Batch &batch, ConstEdge from, Edge to) {
    if (has_stream(batch))
        to[lane()] = from[lane()];
    __syncwarp();
}

__device__ __forceinline__ uint32_t own_events(const Batch &batch, ConstEdge from, ConstEdge to) {
    return has_stream(batch) ? to[lane()] - from[lane()] : 0;
}

__device__ __forceinline__ uint32_t events_between(const Batch &batch, ConstEdge from,
                                                   ConstEdge to) {
    return warp_sum(own_events(batch, from, to));
}

/* A search is a chain of loads that wait for each other, so as many lanes as can be spared share a
 * stream and probe it at once. */
struct Team {
    uint32_t bits, size, member, stream;
    bool exists; // the last teams may have no stream

    __device__ explicit Team(const Batch &batch) {
        bits = __clz(batch.streams - 1) - __clz(WARP - 1);
        size = 1 << bits;
        member = lane() & (size - 1);
        stream = lane() >> bits;
        exists = stream < batch.streams;
    }

    /* How many members, from the first on, say yes. */
    __device__ uint32_t count_leading(bool yes) const {
        return min(uint32_t(__ffs(~__ballot_sync(ALL_LANES, yes) >> (lane() - member)) - 1), size);
    }
};

/* Places an edge between `from` and `to`. Before it lie all events before `time`, and those at
 * `time` that belong to the first `tied_streams` streams. The search gallops, starting from a guess
 * of `expected` events a stream. */
template <gem_record RECORD>
__device__ __forceinline__ void edge_at_time(const Batch &batch, uint64_t time,
                                             uint32_t tied_streams, ConstEdge from, ConstEdge to,
                                             uint32_t expected, Edge edge) {
    const Team team(batch);
    const uint32_t share = UINT32_MAX / (team.size + 1);
    uint32_t low = team.exists ? from[team.stream] : 0;
    uint32_t length = team.exists ? to[team.stream] - low : 0;
    for (uint32_t stride = (expected >> team.bits) + 1; __any_sync(ALL_LANES, length);) {
        const uint32_t step = min(__umulhi(length, share) + 1, stride);
        const uint32_t probe = step * (team.member + 1) - 1;
        bool before = probe < length;
        if (before) {
            const uint64_t found = read_time<RECORD>(batch.records, low + probe);
            before = found < time || (found == time && team.stream < tied_streams);
        }
        const uint32_t passed = team.count_leading(before);
        low += step * passed;
        length = min(length - step * passed, passed < team.size ? step - 1 : UINT32_MAX);
        stride = 2 * step;
    }
    if (team.exists && team.member == 0)
        edge[team.stream] = low;
    __syncwarp();
}

/* Places an edge within `tolerance` events of the event number `rank` among those between the two
 * bounds, in the order of time, stream and index. Each round interpolates in the stream that has
 * most left between the bounds, which for streams at steady rates is right the first time. */
template <gem_record RECORD>
__device__ __forceinline__ void edge_near_rank(const Batch &batch, uint32_t rank,
                                               uint32_t tolerance, Edge low, Edge high, Edge edge) {
    uint32_t below = 0, above = events_between(batch, low, high);
    while (min(rank - below, above - rank) > tolerance) {
        // The streams' numbers are reversed, so that ties bisect.
        const uint64_t own = uint64_t(own_events(batch, low, high)) << 32 | __brev(lane());
        const uint32_t s = __brev(uint32_t(warp_max(has_stream(batch) ? own : 0)));
        const uint32_t pivot =
            low[s] + uint64_t(high[s] - low[s]) * (rank - below) / (above - below);
        const uint32_t old_low = low[s], old_high = high[s];
        __syncwarp();
        if (lane() == 0)
            low[s] = high[s] = pivot; // nothing to search for in this stream
        __syncwarp();
        edge_at_time<RECORD>(batch, read_time<RECORD>(batch.records, pivot), s, low, high,
                             INT32_MAX, edge);
        const uint32_t reached = below + (pivot - old_low) + events_between(batch, low, edge);
        const bool is_short = reached < rank;
        copy_edge(batch, edge, is_short ? low : high);
        if (lane() == 0) {
            low[s] = is_short ? pivot + 1 : old_low;
            high[s] = is_short ? old_high : pivot;
        }
        __syncwarp();
        below = is_short ? reached + 1 : below;
        above = is_short ? above : reached;
    }
    copy_edge(batch, rank - below <= above - rank ? low : high, edge);
}

/* What lies on either side of an edge. */
struct Sides {
    uint64_t previous, next; // times; 0 and UINT64_MAX at the batch's ends
    bool is_open;            // the edge divides a pack

    __device__ bool shows_disorder() const {
        return next < previous;
    }
};

template <gem_record RECORD>
__device__ __forceinline__ Sides look_around(const Batch &batch, ConstEdge edge) {
    const uint32_t s = min(lane(), batch.streams - 1); // spare lanes repeat the last stream
    const bool follows = edge[s] > batch.begin[s], precedes = edge[s] < batch.end[s];
    const uint64_t before = read_time<RECORD>(batch.records, edge[s] - follows);
    const uint64_t after = read_time<RECORD>(batch.records, edge[s] - !precedes);
    const uint64_t previous = warp_max(follows ? before : 0);
    const uint64_t next = warp_min(precedes ? after : UINT64_MAX);
    const bool has_both = __any_sync(ALL_LANES, follows) & __any_sync(ALL_LANES, precedes);
    return {previous, next, has_both && gem_linking_joins(&batch.rule.linking, previous, next)};
}

/* Moves the edge back past some more events of the pack that reaches back to `start`, and `start`
 * with it. Returns their number. If there are none, `previous` is the time before the edge. */
template <gem_record RECORD>
__device__ __forceinline__ uint32_t step_back(const Batch &batch, ConstEdge floor, Edge edge,
                                              uint64_t &start, uint64_t &previous) {
    const Team team(batch);
    const uint32_t s = team.stream;
    const bool exists = team.exists && edge[s] - floor[s] > team.member;
    previous = exists ? read_time<RECORD>(batch.records, edge[s] - 1 - team.member) : 0;
    const uint64_t after = __shfl_up_sync(ALL_LANES, previous, 1);
    const uint64_t reached = team.member ? min(start, after) : start;
    const uint32_t count =
        team.count_leading(exists && (previous >= reached ||
                                      gem_linking_joins(&batch.rule.linking, previous, reached)));
    const bool is_earliest = team.member + 1 == count;
    __syncwarp();
    if (is_earliest)
        edge[s] -= count;
    __syncwarp();
    start = warp_min(is_earliest ? min(start, previous) : start);
    return warp_sum(is_earliest ? count : 0);
}

/* Moves an edge that divides a pack back to the pack's start, unless that is more than `reach`
 * events away. `reach` is less than the number of events between `floor` and the edge. */
template <gem_record RECORD>
__device__ __forceinline__ void close_edge(const Batch &batch, ConstEdge floor, uint32_t reach,
                                           Edge spare, Edge edge, Sides &sides) {
    if (!sides.is_open)
        return;
    copy_edge(batch, edge, spare);
    uint64_t start = sides.next, previous;
    for (uint32_t passed = 0;
         const uint32_t more = step_back<RECORD>(batch, floor, spare, start, previous);)
        if ((passed += more) > reach)
            return;
    copy_edge(batch, spare, edge);
    sides = {warp_max(previous), start, false};
}

} // namespace gem
