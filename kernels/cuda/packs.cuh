/* The workers' stages from time order to clusters: find the packs, sort each by channel, and list
 * where the clusters start. */
#pragma once

#include "kernels/cuda/networks.cuh"
#include "kernels/cuda/tile.cuh"

namespace gem {

/* For sorting, a key's ticks give way to a pack's number above a channel. Each thread numbers its
 * packs itself, from 0 for the one that it shares with the thread before, which takes few bits. */
template <typename Key> constexpr uint32_t PACK_SHIFT = sizeof(Key) == 4 ? 27 : 32;
template <typename Key> constexpr Key PACK_UNIT = Key(1) << PACK_SHIFT<Key>;

/* What the warps tell each other. */
struct Exchange {
    uint32_t first_head, last_head;
    uint32_t last_channels[WARP], sums[WARP];
    uint16_t first_heads[WARP / 4], last_heads[WARP / 4];
};

/* The places of the packs that lie wholly in the tile. Open packs lie before and after them. */
struct Whole {
    uint32_t begin, end;
};

/* Returns a bit for each key that is more than `step` above the one before it, ignoring slots. */
template <typename Key>
__device__ __forceinline__ uint32_t find_steps(const Held<Key> &held, Key step) {
    const Key allowed = opaque(step << SLOT_BITS);
    uint32_t bits = 0;
    Key previous = held.before;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const Key spare = (previous | SLOT_MASK) - held.keys[i] + allowed;
        bits = __funnelshift_l(uint32_t(spare >> (8 * sizeof(Key) - 32)), bits, 1); // its sign
        previous = held.keys[i];
    }
    return __brev(bits) >> (32 - ITEMS);
}

/* A bit for each of this thread's events that starts a pack. */
template <typename Key>
__device__ __forceinline__ uint32_t find_pack_heads(const gem_rule &rule, const Chart &chart,
                                                    const Held<Key> &held) {
    const uint32_t heads =
        find_steps(held, Key(min(uint64_t(rule.linking.max_gap), uint64_t(Shape<Key>::TICKS))));
    return (heads | (threadIdx.x == 0 && !chart.begins_open)) &
           ~items_from(chart.events, threadIdx.x * ITEMS);
}

template <typename Key>
__device__ __forceinline__ Whole find_whole_packs(const Chart &chart, uint32_t heads,
                                                  Exchange &exchange) {
    if (!chart.begins_open && !chart.ends_open)
        return {0, chart.events};
    if (threadIdx.x == 0) {
        exchange.first_head = chart.events;
        exchange.last_head = 0;
    }
    Shape<Key>::Workers::wait();
    if (heads) {
        atomicMin(&exchange.first_head, threadIdx.x * ITEMS + __ffs(heads) - 1);
        atomicMax(&exchange.last_head, threadIdx.x * ITEMS + 31 - __clz(heads));
    }
    Shape<Key>::Workers::wait();
    const uint32_t begin = exchange.first_head;
    return {begin, chart.ends_open ? max(begin, exchange.last_head) : chart.events};
}

template <typename Key>
__device__ __forceinline__ void key_by_channel(const Tile<Key> &tile, uint32_t heads,
                                               Key (&keys)[ITEMS]) {
    Key pack = 0;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        if (heads >> i & 1)
            pack += PACK_UNIT<Key>;
        const uint32_t slot = slot_of(keys[i]);
        const uint32_t channel = reinterpret_cast<const uint16_t *>(tile.readings)[2 * slot];
        keys[i] = pack + (channel << SLOT_BITS) + slot;
    }
}

/* Of two neighbours' sorted keys, the lower thread keeps the lower half and the upper the upper.
 * Only keys of the pack that they share can change sides. Returns whether any did. */
template <typename Key>
__device__ __forceinline__ bool trade(bool is_lower, bool has_partner, const Key (&other)[ITEMS],
                                      Key (&keys)[ITEMS]) {
    using Bits = cuda::std::make_unsigned_t<Key>;
    const Key last = is_lower ? keys[ITEMS - 1] : other[ITEMS - 1],
              first = is_lower ? other[0] : keys[0];
    const Key shared_pack = last & -PACK_UNIT<Key>; // as the lower thread numbers it
    const bool crosses = has_partner && last - shared_pack > first;
    if (!__any_sync(ALL_LANES, crosses))
        return false;
    // All threads apply both bounds, so that no warp splits. The bound that a thread does not need
    // is set out of reach.
    const Key far = (ITEMS + 2) * PACK_UNIT<Key>;
    const Bits raise = crosses && is_lower ? shared_pack : far;
    const Key lower = crosses && !is_lower ? -shared_pack : -far;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const Key opposite = other[ITEMS - 1 - i];
        keys[i] = max(Key(min(Bits(keys[i]), Bits(opposite) + raise)), opposite + lower);
    }
    sort_bitonic_items(keys);
    return crosses;
}

template <typename Key> __device__ __forceinline__ uint32_t channel_of(Key key) {
    return uint32_t((key & (PACK_UNIT<Key> - 1)) >> SLOT_BITS);
}

template <typename Key>
__device__ __forceinline__ void store_slots(const Key (&keys)[ITEMS], Tile<Key> &tile) {
    uint2 *slots = reinterpret_cast<uint2 *>(tile.sorted_slots + threadIdx.x * ITEMS);
    const auto two_slots = [&](uint32_t i) {
        return __byte_perm(keys[i], keys[i + 1], 0x5410) & SLOT_MASK * 0x10001;
    };
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i += 4)
        slots[i / 4] = {two_slots(i), two_slots(i + 2)};
}

/* Sorts by pack and channel. Each thread sorts its own keys, and then trades with one neighbour and
 * the other. Once is enough unless a pack reaches across a whole thread. Afterwards held.before is
 * the channel before this thread's, as a key. Returns how many threads a pack reaches across. */
template <typename Key>
__device__ __forceinline__ uint32_t sort_packs(uint32_t events, uint32_t heads, Tile<Key> &tile,
                                               Exchange &exchange, Held<Key> &held) {
    using Workers = typename Shape<Key>::Workers;
    const bool is_odd = threadIdx.x % 2;
    const uint32_t first = threadIdx.x * ITEMS, warp = warp_number();
    key_by_channel(tile, heads, held.keys);
    sort_items(held.keys);
    uint32_t within_packs = 0;
    for (bool moved = true, again = true; again;) {
        store_items(held.keys, tile.order + first);
        const uint32_t unsettled = Workers::count(moved && !heads);
        within_packs = max(within_packs, unsettled);
        again = unsettled;
        Key other[ITEMS];
        const bool has_partner = is_odd ? first + ITEMS < events : first > 0 && first < events;
        load_items(tile.order + (!has_partner ? first
                                 : is_odd     ? first + ITEMS
                                              : first - ITEMS),
                   other);
        moved = trade(is_odd, has_partner, other, held.keys);
#pragma unroll
        for (uint32_t i = 0; i < ITEMS; i++)
            other[i] = __shfl_xor_sync(ALL_LANES, held.keys[i], 1);
        moved |= trade(!is_odd, (threadIdx.x | 1) * ITEMS < events, other, held.keys);
        if (lane() == WARP - 1)
            exchange.last_channels[warp] = channel_of(held.keys[ITEMS - 1]);
        Workers::wait();
    }
    store_slots(held.keys, tile);
    const uint32_t before = __shfl_up_sync(ALL_LANES, channel_of(held.keys[ITEMS - 1]), 1);
    held.before = Key(lane() || !warp ? before : exchange.last_channels[warp - 1]) << SLOT_BITS;
    return within_packs;
}

struct Sums {
    uint32_t earlier, all;
};

/* Sums a value over the workers before this one, and over all. Both must be below 2^16. */
template <typename Key>
__device__ __forceinline__ Sums sum_before(uint32_t own, Exchange &exchange) {
    constexpr uint32_t WARPS = Shape<Key>::WORKERS / WARP;
    const uint32_t up_to_own = warp_prefix_sum(own), warp = warp_number();
    if (lane() == WARP - 1)
        exchange.sums[warp] = up_to_own;
    Shape<Key>::Workers::wait();
    const uint32_t theirs = lane() < WARPS ? exchange.sums[lane()] : 0;
    const uint32_t both = warp_sum(lane() < warp ? theirs * 0x10001 : theirs);
    return {(both >> 16) + up_to_own - own, both & 0xFFFF};
}

/* Lists the places in `starts`, in order, and returns their number. */
template <typename Key>
__device__ __forceinline__ uint32_t list_places(uint32_t starts, Tile<Key> &tile,
                                                Exchange &exchange) {
    const uint32_t own = __popc(starts);
    const Sums sums = sum_before<Key>(own, exchange);
    uint16_t *next = tile.cluster_starts + sums.earlier;
    for (uint16_t *end = next + own; starts; starts ^= 1 << (31 - __clz(starts)))
        *--end = uint16_t(threadIdx.x * ITEMS + 31 - __clz(starts));
    return sums.all;
}

} // namespace gem
