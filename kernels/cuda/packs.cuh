/* The stages from a merged tile to the histogram: number the packs, sort each by channel, list the
 * clusters, and judge one a thread. The caller puts a barrier between one stage and the next. */
#pragma once

#include <cub/block/block_scan.cuh>

#include "kernels/cuda/table.cuh"
#include "kernels/cuda/tile.cuh"

namespace gem {

using Scan = cub::BlockScan<uint32_t, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;

struct Packs {
    Scan::TempStorage scan;
    uint32_t begin, end; // the whole packs; the open ones lie before and after
    union {
        int32_t keys[TILE_PLACES]; // pack << 16 | channel, in time order
        uint32_t cluster_starts[TILE_PLACES];
    };
};

/* The bits of this thread's places from `place` on. */
__device__ __forceinline__ uint32_t held_from(uint32_t place) {
    const uint32_t first = threadIdx.x * ITEMS;
    return ((1u << ITEMS) - 1) & ALL_LANES << min(max(place, first) - first, ITEMS);
}

/* A bit for each of this thread's events that starts a pack. So does the tile's first, and each
 * place after its last. */
__device__ __forceinline__ uint32_t find_pack_heads(const gem_rule &rule, const Tile &tile,
                                                    const Held &held) {
    uint32_t heads = held_from(tile.events) | (threadIdx.x == 0);
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++)
        if (held.item[i].tick - (i ? held.item[i - 1].tick : held.tick_before) > rule.max_gap)
            heads |= 1u << i;
    return heads;
}

/* Makes the keys, and returns the number of packs. An open pack is not to be sorted, so each of its
 * events is keyed as a pack of its own. */
__device__ __forceinline__ uint32_t number_packs(const Tile &tile, const Held &held, uint32_t heads,
                                                 bool first_is_open, bool last_is_open,
                                                 Packs &packs, int32_t (&keys)[ITEMS]) {
    const uint32_t first = threadIdx.x * ITEMS;
    uint32_t pack, count;
    if (threadIdx.x == 0) {
        packs.begin = 0;
        packs.end = tile.events;
    }
    Scan(packs.scan).ExclusiveSum(__popc(heads), pack, count);
    count -= TILE_PLACES - tile.events;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        pack += heads >> i & 1;
        keys[i] = __byte_perm(held.item[i].hit, pack, 0x5410);
    }
    if (first_is_open || last_is_open) {
#pragma unroll
        for (uint32_t i = 0; i < ITEMS; i++) {
            const uint32_t own = keys[i] >> 16, place = first + i;
            if (heads >> i & 1 && first_is_open && own == 2)
                packs.begin = place;
            if (heads >> i & 1 && last_is_open && own == count)
                packs.end = place;
            if (first_is_open && own == 1)
                keys[i] = (place - TILE_PLACES) << 16;
            else if (last_is_open && own >= count)
                keys[i] = (place + TILE_PLACES) << 16;
        }
    }
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++)
        packs.keys[first + i] = keys[i];
    return count;
}

/* Puts the events in tile.items by pack and channel. Packs are in order already, so an event moves
 * forward by the number of later events that belong before it, and back by the number of earlier
 * ones that belong after it. Threads are compared with their neighbours for as far as a pack
 * reaches. */
__device__ __forceinline__ void sort_packs(Tile &tile, const Held &held, const Packs &packs,
                                           const int32_t (&keys)[ITEMS]) {
    const int32_t first = threadIdx.x * ITEMS;
    if (first >= tile.events)
        return;
    uint32_t place[ITEMS];
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        place[i] = first + i;
#pragma unroll
        for (uint32_t j = 0; j < i; j++) {
            const uint32_t swapped = uint32_t(keys[i] - keys[j]) >> 31;
            place[j] += swapped;
            place[i] -= swapped;
        }
    }
    for (const int32_t *later = packs.keys + first + ITEMS;
         later < packs.keys + TILE_PLACES && later[0] <= (keys[ITEMS - 1] | 0xFFFF); later += ITEMS)
#pragma unroll
        for (uint32_t j = 0; j < ITEMS; j++)
#pragma unroll
            for (uint32_t i = 0; i < ITEMS; i++)
                place[i] += uint32_t(later[j] - keys[i]) >> 31;
    for (const int32_t *end = packs.keys + first;
         end > packs.keys && end[-1] >= (keys[0] & ~0xFFFF); end -= ITEMS)
#pragma unroll
        for (int32_t j = 1; j <= ITEMS; j++)
#pragma unroll
            for (uint32_t i = 0; i < ITEMS; i++)
                place[i] += (keys[i] - end[-j]) >> 31;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++)
        tile.items[place[i]] = held.item[i];
}

/* Lists where the clusters of [begin, end) start, and then `end`. Returns their number. */
__device__ __forceinline__ uint32_t list_clusters(const gem_rule &rule, const Tile &tile,
                                                  uint32_t heads, uint32_t begin, uint32_t end,
                                                  Packs &packs) {
    const uint32_t first = threadIdx.x * ITEMS;
    uint32_t previous = tile.items[max(first, 1) - 1].channel();
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const uint32_t channel = tile.items[first + i].channel();
        if (channel - previous > rule.channel_gap)
            heads |= 1u << i;
        previous = channel;
    }
    heads &= held_from(begin) & ~held_from(end + 1);
    uint32_t listed, count;
    Scan(packs.scan).ExclusiveSum(__popc(heads), listed, count);
    uint32_t *next = packs.cluster_starts + listed;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++)
        if (heads >> i & 1)
            *next++ = first + i;
    return count - 1;
}

/* Events on one channel are summed only if repeats are allowed. If not, one rejects the cluster
 * before any charge is looked at. */
template <bool sum_repeats>
__device__ __forceinline__ gem_cluster measure(const Item *item, const Item *end, uint64_t start) {
    gem_cluster cluster = gem_cluster_at(item->channel());
    uint32_t first = UINT32_MAX, last = 0, previous = UINT32_MAX, events = 0, charge = 0;
    bool repeats = false;
#pragma unroll 1
    do {
        const Item own = *item++;
        first = min(first, own.tick);
        last = max(last, own.tick);
        repeats |= own.channel() == previous;
        previous = own.channel();
        events++;
        charge += own.charge();
        if (!sum_repeats || item == end || item->channel() != own.channel()) {
            gem_cluster_add(&cluster, own.channel(), events, charge);
            events = charge = 0;
        }
    } while (item < end);
    if (!sum_repeats)
        cluster.fired_channels -= repeats;
    cluster.time = start + first;
    cluster.span = last - first;
    return cluster;
}

__device__ __forceinline__ void judge_clusters(const Batch &batch, const Tile &tile,
                                               const Packs &packs, uint32_t count, Tally &tally) {
    for (uint32_t c = threadIdx.x; c < count; c += THREADS) {
        const Item *begin = tile.items + packs.cluster_starts[c];
        const uint32_t size = packs.cluster_starts[c + 1] - packs.cluster_starts[c];
        if (size > batch.rule.max_size)
            tally.add(GEM_REJECTED_SIZE, 1); // without holding up its warp to be measured
        else if (batch.rule.allow_repeats)
            tally.judge(batch, measure<true>(begin, begin + size, tile.start));
        else
            tally.judge(batch, measure<false>(begin, begin + size, tile.start));
    }
}

__device__ __forceinline__ void fold(const gem_rule &rule, const Tile &tile, uint32_t begin,
                                     uint32_t end, Table table) {
    for (uint32_t i = begin + threadIdx.x; i < end; i += THREADS) {
        const Item item = tile.items[i];
        table.add(rule, {tile.start + item.tick, item.channel(), item.charge()});
    }
}

} // namespace gem
