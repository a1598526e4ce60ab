/* sort_packs moves an event by a thread or two in each round, so long packs take it many rounds.
 * A counting sort first brings their events near their places. A pack has a cell for each of its
 * places, and an event's cell is as far into the pack as its channel is into the detector. */
#pragma once

#include "kernels/cuda/packs.cuh"

namespace gem {

/* Whether that pays, if so many threads lie wholly within a pack. */
template <typename Key> __device__ __forceinline__ bool spreading_pays(uint32_t threads) {
    return threads > Shape<Key>::WORKERS * 5 / 8;
}

/* Where the pack begins that reaches into this thread, and where that ends which reaches out. */
template <typename Key>
__device__ __forceinline__ Whole find_outer_heads(uint32_t heads, Exchange &exchange) {
    constexpr uint32_t WARPS = Shape<Key>::WORKERS / WARP, PLACES = Shape<Key>::PLACES;
    const uint32_t first = threadIdx.x * ITEMS, warp = warp_number();
    const uint32_t lowest = heads ? first + __ffs(heads) - 1 : PLACES;
    const uint32_t highest = heads ? first + 31 - __clz(heads) : 0;
    const uint32_t having = __ballot_sync(ALL_LANES, heads);
    const uint32_t earlier = having & ~(ALL_LANES << lane()),
                   later = having & ALL_LANES << 1 << lane();
    const uint32_t begin = __shfl_sync(ALL_LANES, highest, 31 - __clz(earlier));
    const uint32_t end = __shfl_sync(ALL_LANES, lowest, __ffs(later) - 1);
    if (lane() == (having ? __ffs(having) - 1 : 0))
        exchange.first_heads[warp] = uint16_t(lowest);
    if (lane() == (having ? 31 - __clz(having) : 0))
        exchange.last_heads[warp] = uint16_t(highest);
    Shape<Key>::Workers::wait();
    Whole outer = {0, PLACES};
#pragma unroll
    for (uint32_t other = 0; other < WARPS; other++) {
        outer.begin = max(outer.begin, other < warp ? exchange.last_heads[other] : 0u);
        outer.end = min(outer.end, other > warp ? exchange.first_heads[other] : PLACES);
    }
    return {earlier ? begin : outer.begin, later ? end : outer.end};
}

/* Turns the counts of this thread's cells, which lie two in a word, into their starts. */
template <typename Key> __device__ __forceinline__ void sum_cells(uint2 *own, Exchange &exchange) {
    uint32_t words[ITEMS / 2], sums = 0;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS / 4; i++) {
        const uint2 pair = own[i];
        sums += (words[2 * i] = pair.x) + (words[2 * i + 1] = pair.y);
    }
    uint32_t start = sum_before<Key>(sums * 0x10001 >> 16, exchange).earlier;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS / 2; i++) {
        const uint32_t counts = words[i];
        words[i] = start * 0x10001 + (counts << 16);
        start += counts * 0x10001 >> 16;
        if (i % 2)
            own[i / 2] = {words[i - 1], words[i]};
    }
}

template <typename Key>
__device__ __forceinline__ void load_slots(const Tile<Key> &tile, Key (&keys)[ITEMS]) {
    const uint2 *slots = reinterpret_cast<const uint2 *>(tile.sorted_slots + threadIdx.x * ITEMS);
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i += 4) {
        const uint2 four = slots[i / 4];
        keys[i] = Key(four.x), keys[i + 1] = Key(four.x >> 16);
        keys[i + 2] = Key(four.y), keys[i + 3] = Key(four.y >> 16);
    }
}

/* Reorders the keys within their packs. Of a key, only its slot is left afterwards. */
template <typename Key>
__device__ __forceinline__ void spread_packs(const gem_axes &axes, uint32_t heads, Tile<Key> &tile,
                                             Exchange &exchange, Key (&keys)[ITEMS]) {
    using Workers = typename Shape<Key>::Workers;
    const uint32_t first = threadIdx.x * ITEMS, per_channel = UINT32_MAX / axes.channels;
    uint16_t *const cells = tile.cluster_starts;
    uint2 *const own = reinterpret_cast<uint2 *>(cells + first);
    store_slots(keys, tile); // which spares registers
#pragma unroll
    for (uint32_t i = 0; i < ITEMS / 4; i++)
        own[i] = {};
    Whole pack = find_outer_heads<Key>(heads, exchange);
    pack = {pack.begin - first, pack.end - first};
    uint32_t notes[ITEMS]; // first the end of the event's pack, and then its turn << 16 | its cell
#pragma unroll
    for (int32_t i = ITEMS - 1; i >= 0; i--) {
        notes[i] = pack.end;
        pack.end = heads >> i & 1 ? i : pack.end;
    }
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        pack.begin = heads >> i & 1 ? i : pack.begin;
        const uint32_t channel =
            reinterpret_cast<const uint16_t *>(tile.readings)[2 * tile.sorted_slots[first + i]];
        const uint32_t share = min(channel - axes.first_channel, axes.channels - 1) * per_channel;
        const uint32_t cell = first + pack.begin + __umulhi(share, notes[i] - pack.begin);
        const uint32_t counts =
            atomicAdd(reinterpret_cast<uint32_t *>(cells) + cell / 2, 1 << cell % 2 * 16);
        notes[i] = counts >> cell % 2 * 16 << 16 | cell;
    }
    Workers::wait();
    sum_cells<Key>(own, exchange);
    load_slots(tile, keys);
    Workers::wait();
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++)
        tile.sorted_slots[cells[notes[i] & 0xFFFF] + (notes[i] >> 16)] = uint16_t(keys[i]);
    Workers::wait();
    load_slots(tile, keys);
    Workers::wait();
}

} // namespace gem
