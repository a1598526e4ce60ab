/* The stages that a block runs on a tile: all events of a stretch of time, in shared memory. The
 * caller puts a barrier between one stage and the next. */
#pragma once

#include "kernels/cuda/table.cuh"

namespace gem {

constexpr uint32_t ITEMS = 7; // odd, so that threads that merge side by side write different banks
constexpr uint32_t TILE_EVENTS = THREADS * ITEMS;
constexpr uint32_t TILE_TICKS = 1u << 31, CLUSTER_HEAD = TILE_TICKS;

struct alignas(8) Item {
    uint32_t tick; // since the tile's start; in `sorted`, CLUSTER_HEAD marks a cluster's first
    uint32_t hit;  // channel << 16 | charge

    __device__ uint32_t channel() const {
        return hit >> 16;
    }
    __device__ uint32_t charge() const {
        return hit & 0xFFFF;
    }
};

struct Tile {
    uint64_t start;
    uint32_t ticks, events;
    uint32_t offset[GEM_MAX_STREAMS + 1]; // where each stream's run begins
    uint32_t origin[GEM_MAX_STREAMS];     // added to a place in the run, gives the record's index
    Item items[2][TILE_EVENTS + 1];       // one more, for reads past the last run
    uint32_t pack_heads[TILE_EVENTS / WARP + 1]; // a bit for each event, and one after the last
    uint32_t clusters;
    uint16_t cluster_starts[TILE_EVENTS];
};

/* The first stream of the group of `width` streams whose runs hold place `index`. */
__device__ __forceinline__ uint32_t stream_at(const Tile &tile, uint32_t streams, uint32_t width,
                                              uint32_t index) {
    uint32_t s = 0;
    for (uint32_t step = 0x80000000 >> __clz(2 * streams - 1) >> 1; step >= width; step /= 2)
        if (s + step < streams && tile.offset[s + step] <= index)
            s += step;
    return s;
}

/* Fills items[0] with a run for each stream. Returns whether this thread saw disorder. Each warp's
 * lane 0 only repeats the event before lane 1's, so that every pair of neighbours meets in a warp.
 */
__device__ __forceinline__ bool decode(const Batch &batch, Tile &tile) {
    const uint32_t lane = threadIdx.x % WARP, events = tile.events, ticks = tile.ticks;
    const uint64_t start = tile.start;
    bool disorder = false;
    uint32_t s = 0;
    for (uint32_t first = threadIdx.x / WARP * (WARP - 1); first < events;
         first += WARPS * (WARP - 1)) {
        const uint32_t i = min(max(first + lane, 1) - 1, events - 1);
        while (i >= tile.offset[s + 1])
            s++;
        const gem_event event =
            read_record(batch.records, tile.origin[s] + i, batch.first_channel[s]);
        const uint64_t tick = event.time - start;
        const uint32_t tick_before = __shfl_up_sync(ALL_LANES, uint32_t(tick), 1);
        disorder |= tick >= ticks || (uint32_t(tick) < tick_before && i != tile.offset[s]);
        if (lane > 0 && first + lane <= events)
            tile.items[0][i] = {uint32_t(tick), event.channel << 16 | event.charge};
    }
    return disorder;
}

/* Merges neighbouring groups of `width` streams. Each thread finds where its ITEMS outputs begin by
 * a merge-path search, and goes on serially from there, into the next pair if need be. */
__device__ __forceinline__ void merge_pairs(const Tile &tile, uint32_t streams, uint32_t width,
                                            const Item *in, Item *out) {
    const uint32_t first = threadIdx.x * ITEMS, last = min(first + ITEMS, tile.events);
    uint32_t pair = stream_at(tile, streams, 2 * width, first);
    for (uint32_t at = first; at < last; pair += 2 * width) {
        const uint32_t begin = tile.offset[pair], middle = tile.offset[min(pair + width, streams)];
        const uint32_t end = tile.offset[min(pair + 2 * width, streams)];
        // Wherever the merge has reached output `at`, a + b = at + middle.
        uint32_t a = max(at + middle, begin + end) - end, a_limit = min(at, middle);
        while (a < a_limit) {
            const uint32_t probe = (a + a_limit) / 2;
            if (in[probe].tick <= in[at + middle - probe - 1].tick)
                a = probe + 1;
            else
                a_limit = probe;
        }
        uint32_t b = at + middle - a;
        Item from_a = in[a], from_b = in[b];
        for (const uint32_t stop = min(last, end); at < stop; at++) {
            const bool take_a = b == end || (a < middle && from_a.tick <= from_b.tick);
            out[at] = take_a ? from_a : from_b;
            const Item next = in[take_a ? ++a : ++b];
            (take_a ? from_a : from_b) = next;
        }
    }
}

/* Returns how many packs begin in this warp's share, counting the tile's first event as a start. */
__device__ __forceinline__ uint32_t mark_packs(const gem_rule &rule, Tile &tile,
                                               const Item *merged) {
    const uint32_t events = tile.events;
    uint32_t packs = 0;
    for (uint32_t i = threadIdx.x; i / WARP <= events / WARP; i += THREADS) {
        const bool head =
            i < events ? i == 0 || merged[i].tick - merged[i - 1].tick > rule.max_gap : i == events;
        const uint32_t heads = __ballot_sync(ALL_LANES, head);
        if (i % WARP == 0)
            tile.pack_heads[i / WARP] = heads;
        packs += __popc(heads) - (i / WARP == events / WARP);
    }
    return packs;
}

__device__ __forceinline__ uint32_t pack_begin(const Tile &tile, uint32_t index) {
    uint32_t word = index / WARP, heads = tile.pack_heads[word] & ALL_LANES >> (31 - index % WARP);
    while (!heads)
        heads = tile.pack_heads[--word];
    return word * WARP + 31 - __clz(heads);
}

__device__ __forceinline__ uint32_t pack_end(const Tile &tile, uint32_t index) {
    uint32_t word = index / WARP, heads = tile.pack_heads[word] & (ALL_LANES - 1) << index % WARP;
    while (!heads)
        heads = tile.pack_heads[++word];
    return word * WARP + __ffs(heads) - 1;
}

/* Sorts the whole packs in [begin, end) by channel, and lists where their clusters start. Each
 * event counts those of its pack that go before it; the nearest of them tells whether it starts a
 * cluster. */
__device__ __forceinline__ void sort_packs(const gem_rule &rule, Tile &tile, const Item *merged,
                                           Item *sorted, uint32_t begin, uint32_t end) {
    const uint32_t lane = threadIdx.x % WARP;
    for (uint32_t i = begin + threadIdx.x; i - lane < end; i += THREADS) {
        uint32_t place = 0;
        bool head = false;
        if (i < end) {
            const Item own = merged[i];
            const uint32_t first = pack_begin(tile, i), last = pack_end(tile, i);
            const uint32_t own_key = (own.hit & 0xFFFF0000) | i;
            uint32_t nearest = 0;
            place = first;
#pragma unroll 2
            for (uint32_t j = first; j < last; j++) {
                const uint32_t key = __byte_perm(j, merged[j].hit, 0x7610);
                if (key < own_key) {
                    place++;
                    nearest = max(nearest, key);
                }
            }
            head = place == first || own.channel() - (nearest >> 16) > rule.channel_gap;
            sorted[place] = {own.tick | (head ? CLUSTER_HEAD : 0), own.hit};
        }
        const uint32_t heads = __ballot_sync(ALL_LANES, head);
        uint32_t listed = 0;
        if (lane == 0)
            listed = atomicAdd(&tile.clusters, __popc(heads));
        listed = __shfl_sync(ALL_LANES, listed, 0) + __popc(heads & ((1u << lane) - 1));
        if (head)
            tile.cluster_starts[listed] = uint16_t(place);
    }
    if (threadIdx.x == 0)
        sorted[end].tick = CLUSTER_HEAD;
}

/* One cluster a thread. */
__device__ __forceinline__ void judge_clusters(const Batch &batch, const Tile &tile,
                                               const Item *sorted, Tally &tally) {
    for (uint32_t c = threadIdx.x; c < tile.clusters; c += THREADS) {
        const Item *next = sorted + tile.cluster_starts[c];
        Item item = *next;
        gem_cluster cluster = gem_cluster_at(item.channel());
        item.tick &= ~CLUSTER_HEAD;
        uint32_t first = item.tick, last = item.tick, events = 0, charge = 0;
        do {
            const uint32_t channel = item.channel();
            first = min(first, item.tick);
            last = max(last, item.tick);
            charge += item.charge();
            events++;
            item = *++next;
            if (item.tick >= CLUSTER_HEAD || item.channel() != channel) {
                gem_cluster_add(&cluster, channel, events, charge);
                events = charge = 0;
            }
        } while (item.tick < CLUSTER_HEAD && cluster.size <= batch.rule.max_size);
        cluster.time = tile.start + first;
        cluster.span = last - first;
        tally.judge(batch, cluster);
    }
}

__device__ __forceinline__ void fold(const gem_rule &rule, const Tile &tile, const Item *merged,
                                     uint32_t begin, uint32_t end, Table table) {
    for (uint32_t i = begin + threadIdx.x; i < end; i += THREADS)
        table.add(rule, {tile.start + merged[i].tick, merged[i].channel(), merged[i].charge()});
}

} // namespace gem
