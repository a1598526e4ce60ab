/* A tile is all events of a stretch of time, in shared memory. These stages bring it there and put
 * it in time order; packs.cuh goes on from that. A thread then holds ITEMS consecutive events in
 * its registers, where loops unroll into code with no branches. */
#pragma once

#include "kernels/cuda/search.cuh"

namespace gem {

constexpr uint32_t ITEMS = 7; // odd, so that neighbouring threads use different banks
constexpr uint32_t TILE_PLACES = THREADS * ITEMS;
constexpr uint32_t TILE_CAPACITY = TILE_PLACES - ITEMS; // so that a place follows the last event
constexpr uint32_t TILE_TICKS = 1u << 31, PADDING = TILE_TICKS;

struct alignas(8) Item {
    uint32_t tick; // since the tile's start
    uint32_t hit;  // charge << 16 | channel

    __device__ uint32_t channel() const {
        return hit & 0xFFFF;
    }
    __device__ uint32_t charge() const {
        return hit >> 16;
    }
};

/* Each stream's run is padded to a multiple of ITEMS, so that no thread merges across two pairs. */
struct Tile {
    uint64_t start;
    uint32_t ticks, events;
    uint16_t offset[GEM_MAX_STREAMS + 1], length[GEM_MAX_STREAMS];
    uint32_t first_record[GEM_MAX_STREAMS];
    Item items[TILE_PLACES];
};

/* A thread's events, and the tick of the one before them. */
struct Held {
    Item item[ITEMS];
    uint32_t tick_before;
};

/* The first stream of the group of `width` streams whose runs hold this place. */
__device__ __forceinline__ uint32_t stream_at(const Tile &tile, uint32_t streams, uint32_t width,
                                              uint32_t place) {
    uint32_t s = 0;
    for (uint32_t step = 0x40000000 >> __clz(2 * streams - 1); step >= width; step /= 2)
        if (s + step < streams && tile.offset[s + step] <= place)
            s += step;
    return s;
}

/* By a warp: decodes events [begin, end) of a stream's run. Returns whether this lane saw disorder.
 */
__device__ __forceinline__ bool decode_piece(const Batch &batch, Tile &tile, uint32_t s,
                                             uint32_t begin, uint32_t end) {
    constexpr uint32_t IN_FLIGHT = 4, WARP_WORDS = WARP * GEM_RECORD_BYTES / 4;
    const uint32_t lane = threadIdx.x % WARP, ticks = tile.ticks;
    const uint32_t first_channel = batch.first_channel[s];
    const uint64_t start = tile.start;
    // Lane 0 compares with the event before the piece, and later with the last lane's previous one.
    uint32_t carried = 0;
    if (begin > 0)
        carried = uint32_t(read_time(batch.records, tile.first_record[s] + begin - 1) - start);
    RecordWords record(batch.records, tile.first_record[s] + begin + lane);
    Item *out = tile.items + tile.offset[s] + begin + lane;
    bool disorder = false;
    for (int left = end - begin; left > 0; left -= IN_FLIGHT * WARP) {
        uint4 words[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (int(i * WARP + lane) < left)
                words[i] = record.load(i * WARP_WORDS);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (int(i * WARP) >= left)
                break;
            const gem_event event = record.decode(words[i], first_channel);
            const uint64_t tick = event.time - start;
            const uint32_t before =
                __shfl_sync(ALL_LANES, lane == WARP - 1 ? carried : uint32_t(tick), lane - 1);
            carried = uint32_t(tick);
            const bool real = int(i * WARP + lane) < left;
            disorder |= real & ((tick >= ticks) | (carried < before));
            if (real)
                out[i * WARP] = {carried, __byte_perm(event.channel, event.charge, 0x5410)};
        }
        record.words += IN_FLIGHT * WARP_WORDS;
        out += IN_FLIGHT * WARP;
    }
    return disorder;
}

/* Fills tile.items with the runs. Returns whether this thread saw disorder. */
__device__ __forceinline__ bool decode(const Batch &batch, Tile &tile) {
    const uint32_t first = threadIdx.x / WARP * WARP * ITEMS, last = first + WARP * ITEMS;
    bool disorder = false;
    for (uint32_t s = stream_at(tile, batch.streams, 1, first);
         s < batch.streams && tile.offset[s] < last; s++) {
        const uint32_t offset = tile.offset[s];
        const uint32_t begin = max(first, offset) - offset;
        const uint32_t end = min(last - offset, tile.length[s]);
        if (begin < end)
            disorder |= decode_piece(batch, tile, s, begin, end);
    }
    if (const uint32_t s = threadIdx.x; s < batch.streams)
        for (uint32_t place = tile.offset[s] + tile.length[s]; place < tile.offset[s + 1]; place++)
            tile.items[place].tick = PADDING;
    return disorder;
}

/* This thread's share of the merge of runs [begin, middle) and [middle, end): a merge-path search
 * finds where it starts, and a serial merge takes it from there. */
__device__ __forceinline__ void merge_share(const Item *items, uint32_t begin, uint32_t middle,
                                            uint32_t end, Held &held) {
    const uint32_t sum = threadIdx.x * ITEMS + middle; // of a and b, wherever the share starts
    uint32_t a = max(sum, begin + end) - end;
    for (uint32_t a_limit = min(sum - middle, middle); a < a_limit;) {
        const uint32_t probe = (a + a_limit) / 2;
        if (items[probe].tick <= items[sum - probe - 1].tick)
            a = probe + 1;
        else
            a_limit = probe;
    }
    uint32_t b = sum - a;
    held.tick_before = max(a > begin ? items[a - 1].tick : 0, b > middle ? items[b - 1].tick : 0);
    Item from_a = items[a], from_b = items[b];
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const bool take_a = (b == end) | ((a < middle) & (from_a.tick <= from_b.tick));
        held.item[i] = take_a ? from_a : from_b;
        if (take_a)
            from_a = items[++a];
        if (!take_a)
            from_b = items[++b];
    }
}

/* Merges the runs in pairs, level by level. The last level stays in registers. */
__device__ __forceinline__ void merge(uint32_t streams, Tile &tile, Held &held) {
    const uint32_t first = threadIdx.x * ITEMS;
    const bool busy = first < tile.offset[streams];
    for (uint32_t width = 1;; width *= 2) {
        if (busy) {
            const uint32_t s = 2 * width < streams ? stream_at(tile, streams, 2 * width, first) : 0;
            merge_share(tile.items, tile.offset[s], tile.offset[min(s + width, streams)],
                        tile.offset[min(s + 2 * width, streams)], held);
        }
        if (2 * width >= streams)
            return;
        __syncthreads();
#pragma unroll
        for (uint32_t i = 0; i < ITEMS; i++)
            tile.items[first + i] = held.item[i];
        __syncthreads();
    }
}

} // namespace gem
