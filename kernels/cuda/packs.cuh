/* The workers' stages from time order to the histogram: find the packs, sort each by channel, list
 * the clusters, and judge one a thread. */
#pragma once

#include "kernels/cuda/networks.cuh"
#include "kernels/cuda/table.cuh"
#include "kernels/cuda/tile.cuh"

namespace gem {

/* For sorting, a key's ticks give way to a pack's number above a channel. Each thread numbers its
 * packs itself, from 0 for the one that it shares with the thread before, which takes few bits. */
template <typename Key> constexpr uint32_t PACK_SHIFT = sizeof(Key) == 4 ? 27 : 32;
template <typename Key> constexpr Key PACK_UNIT = Key(1) << PACK_SHIFT<Key>;

/* What the warps tell each other. */
struct Exchange {
    uint32_t first_head, last_head;
    uint32_t last_channels[WARP], clusters[WARP];
};

/* The places of the whole packs. The open ones lie before and after. */
struct Whole {
    uint32_t begin, end;
};

/* A bit for each key that is more than `step` above the one before it, slots aside. */
template <typename Key>
__device__ __forceinline__ uint32_t find_steps(const Held<Key> &held, Key step) {
    uint32_t bits = 0;
    Key previous = held.before;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const Key spare = (previous | SLOT_MASK) - held.keys[i] + (step << SLOT_BITS);
        bits = __funnelshift_l(uint32_t(spare >> (8 * sizeof(Key) - 32)), bits, 1); // its sign
        previous = held.keys[i];
    }
    return __brev(bits) >> (32 - ITEMS);
}

/* A bit for each of this thread's events that starts a pack. */
template <typename Key>
__device__ __forceinline__ uint32_t find_pack_heads(const gem_rule &rule, const Plan &plan,
                                                    const Held<Key> &held) {
    const uint32_t heads =
        find_steps(held, Key(min(uint64_t(rule.max_gap), uint64_t(Shape<Key>::TICKS))));
    return (heads | (threadIdx.x == 0 && !plan.begins_open)) &
           ~items_from(plan.events, threadIdx.x * ITEMS);
}

template <typename Key>
__device__ __forceinline__ Whole find_whole_packs(const Plan &plan, uint32_t heads,
                                                  Exchange &exchange) {
    if (!plan.begins_open && !plan.ends_open)
        return {0, plan.events};
    if (threadIdx.x == 0) {
        exchange.first_head = plan.events;
        exchange.last_head = 0;
    }
    Shape<Key>::Workers::wait();
    if (heads) {
        atomicMin(&exchange.first_head, threadIdx.x * ITEMS + __ffs(heads) - 1);
        atomicMax(&exchange.last_head, threadIdx.x * ITEMS + 31 - __clz(heads));
    }
    Shape<Key>::Workers::wait();
    const uint32_t begin = exchange.first_head;
    return {begin, plan.ends_open ? max(begin, exchange.last_head) : plan.events};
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
        const uint32_t channel = reinterpret_cast<const uint16_t *>(tile.events.hits)[2 * slot];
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
    // Both bounds for all threads, so that no warp splits; the one that does not apply is out of
    // reach.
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

/* Sorts by pack and channel: each thread its own keys, and then trades with one neighbour and the
 * other. Once is enough unless a pack reaches across a whole thread. Afterwards held.before is the
 * channel before this thread's, as a key. */
template <typename Key>
__device__ __forceinline__ void sort_packs(uint32_t events, uint32_t heads, Tile<Key> &tile,
                                           Exchange &exchange, Held<Key> &held) {
    using Workers = typename Shape<Key>::Workers;
    const bool is_odd = threadIdx.x % 2;
    const uint32_t first = threadIdx.x * ITEMS, warp = warp_number();
    key_by_channel(tile, heads, held.keys);
    sort_items(held.keys);
    for (bool moved = true, again = true; again;) {
        store_items(held.keys, tile.events.order + first);
        again = Workers::any(moved && !heads);
        Key other[ITEMS];
        const bool has_partner = is_odd ? first + ITEMS < events : first > 0 && first < events;
        load_items(tile.events.order + (!has_partner ? first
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
    store_items(held.keys, tile.events.order + first);
    const uint32_t before = __shfl_up_sync(ALL_LANES, channel_of(held.keys[ITEMS - 1]), 1);
    held.before = Key(lane() || !warp ? before : exchange.last_channels[warp - 1]) << SLOT_BITS;
}

/* Lists the places in `starts`, in order, and returns their number. */
template <typename Key>
__device__ __forceinline__ uint32_t list_places(uint32_t starts, Tile<Key> &tile,
                                                Exchange &exchange) {
    constexpr uint32_t WARPS = Shape<Key>::WORKERS / WARP;
    const uint32_t own = __popc(starts), warp = warp_number();
    const uint32_t up_to_own = warp_prefix_sum(own);
    if (lane() == WARP - 1)
        exchange.clusters[warp] = up_to_own;
    Shape<Key>::Workers::wait();
    const uint32_t theirs = lane() < WARPS ? exchange.clusters[lane()] : 0;
    const uint32_t sums =
        warp_sum(lane() < warp ? theirs * 0x10001 : theirs); // earlier << 16 | all
    uint16_t *next = tile.events.cluster_starts + (sums >> 16) + up_to_own - own;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++)
        if (starts >> i & 1)
            *next++ = uint16_t(threadIdx.x * ITEMS + i);
    return sums & 0xFFFF;
}

/* Events on one channel are summed only if repeats are allowed. If not, one rejects the cluster
 * before any charge is looked at. */
template <bool sum_repeats, typename Key>
__device__ __forceinline__ gem_cluster measure(const Tile<Key> &tile, uint32_t place, uint32_t size,
                                               uint64_t start) {
    const Key *next = tile.events.order + place;
    const uint32_t slot = slot_of(*next), first_hit = tile.events.hits[slot];
    Key first = tile.events.keys[slot], last = first;
    uint32_t channel = first_hit & 0xFFFF, charge = first_hit >> 16, events = 1;
    bool repeats = false;
    gem_cluster cluster = gem_cluster_at(channel);
    if (!sum_repeats)
        gem_cluster_add(&cluster, channel, 1, charge);
#pragma unroll 1
    for (uint32_t left = size; left > 1; left--) {
        const uint32_t slot = slot_of(*++next), hit = tile.events.hits[slot];
        first = min(first, tile.events.keys[slot]);
        last = max(last, tile.events.keys[slot]);
        if (!sum_repeats) {
            gem_cluster_add(&cluster, hit & 0xFFFF, 1, hit >> 16);
            repeats |= (hit & 0xFFFF) == channel;
        } else {
            if ((hit & 0xFFFF) != channel) {
                gem_cluster_add(&cluster, channel, events, charge);
                events = charge = 0;
            }
            events++;
            charge += hit >> 16;
        }
        channel = hit & 0xFFFF;
    }
    if (sum_repeats)
        gem_cluster_add(&cluster, channel, events, charge);
    else
        cluster.fired_channels = size - repeats;
    cluster.size = size;
    using Bits = cuda::std::make_unsigned_t<Key>;
    cluster.time = start + (Bits(first) >> SLOT_BITS);
    cluster.span = (Bits(last) >> SLOT_BITS) - (Bits(first) >> SLOT_BITS);
    return cluster;
}

/* gem_cluster_centroid. With narrow keys it is below 2^21, where floats come within 1 of it. The
 * remainder that corrects them is small, so it is right modulo 2^32. */
template <typename Key>
__device__ __forceinline__ uint32_t centroid(const gem_cluster &cluster, uint32_t subdivisions) {
    if (sizeof(Key) > 4)
        return cluster.charge ? gem_cluster_centroid(&cluster, subdivisions) : 0;
    const float mean = __fdividef(float(cluster.moment), float(cluster.charge));
    const uint32_t estimate = uint32_t(fmaf(mean, float(subdivisions), 0.5f * float(subdivisions)));
    const int32_t divisor = 2 * cluster.charge;
    const int32_t remainder =
        subdivisions * (2 * uint32_t(cluster.moment) + cluster.charge) - estimate * divisor;
    return estimate + (remainder >> 31) + (remainder >= divisor);
}

/* What the judging needs to know of a tile's place in the histogram. */
struct Frame {
    uint64_t start, first_bin; // as in the plan
    uint32_t charge_share;
};

/* gem_rule_judge with no division, as long as the tile lies in one slice. */
template <typename Key>
__device__ __forceinline__ gem_counter judge(const Batch &batch, Frame frame,
                                             const gem_cluster &cluster) {
    const gem_rule &rule = batch.rule;
    const uint32_t excess = cluster.charge - rule.charge_min;
    uint32_t level = __umulhi(excess, frame.charge_share); // at most 1 too low
    level += excess - level * rule.charge_width >= rule.charge_width;
    uint64_t bin;
    bool inside =
        gem_rule_place_in_slice(&rule, &cluster, centroid<Key>(cluster, rule.subdivisions), level,
                                &bin) == GEM_INSIDE;
    if (frame.first_bin == Plan::SEVERAL_SLICES)
        inside &= gem_rule_place_in_time(&rule, cluster.time, &frame.first_bin) == GEM_INSIDE;
    const gem_counter outcome = gem_rule_cut(&rule, &cluster);
    if (outcome == GEM_ACCEPTED && inside)
        count_in(batch.bins + frame.first_bin + bin);
    return outcome == GEM_ACCEPTED && !inside ? GEM_OUT_OF_RANGE : outcome;
}

template <bool sum_repeats, typename Key>
__device__ __forceinline__ void judge_clusters(const Batch &batch, const Tile<Key> &tile,
                                               uint32_t count, Frame frame, Tally &tally) {
    const uint16_t *starts = tile.events.cluster_starts;
#pragma unroll 1
    for (uint32_t c = threadIdx.x; c < count; c += Shape<Key>::WORKERS) {
        const uint32_t size = starts[c + 1] - starts[c];
        // One that is too large does not hold up its warp to be measured.
        gem_cluster cluster = measure<sum_repeats>(
            tile, starts[c], size > batch.rule.max_size ? 1 : size, frame.start);
        cluster.fired_channels += size - cluster.size;
        cluster.size = size;
        tally.add(judge<Key>(batch, frame, cluster), 1);
    }
}

template <typename Key>
__device__ __forceinline__ gem_event event_at(const Tile<Key> &tile, uint64_t start,
                                              uint32_t place) {
    const uint32_t slot = slot_of(tile.events.order[place]), hit = tile.events.hits[slot];
    return {start + uint64_t(tile.events.keys[slot] >> SLOT_BITS), hit & 0xFFFF, hit >> 16};
}

} // namespace gem
