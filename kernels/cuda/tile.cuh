/* The workers' stages from device memory to time order: load, decode, merge. Each thread ends up
 * with ITEMS consecutive events in its registers, where loops unroll into code with no branches. */
#pragma once

#include <cuda/std/type_traits>

#include "kernels/cuda/plan.cuh"

namespace gem {

constexpr uint32_t THREAD_WORDS = ITEMS * GEM_RECORD_BYTES / 4;

/* An event stays in the slot where it was decoded; only keys move. */
template <typename Key> union Tile {
    static constexpr uint32_t PLACES = Shape<Key>::PLACES;
    static constexpr uint32_t RUN_SLACK = 2; // a run's records are copied in whole uint4

    uint4 raw[1 + Shape<Key>::WORKERS * THREAD_WORDS / 4 + Shape<Key>::WORKERS * RUN_SLACK];
    struct {
        Key keys[PLACES];      // by slot
        uint32_t hits[PLACES]; // by slot: charge << 16 | channel
        Key order[PLACES + ITEMS];
        uint16_t cluster_starts[PLACES];
    } events;
    Cut bounds[2][2]; // before the first tile, for the searches for the segment's ends
};

template <typename Key> __device__ __forceinline__ uint32_t slot_of(Key key) {
    return index_bits<SLOT_MASK>(uint32_t(key));
}

/* A thread's values go between registers and shared memory 16 bytes at a time. */
template <typename T> struct alignas(16) Quad {
    static constexpr uint32_t SIZE = 16 / sizeof(T);
    T value[SIZE];
};

template <typename T> __device__ __forceinline__ void store_items(const T (&items)[ITEMS], T *to) {
    Quad<T> quad;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        quad.value[i % quad.SIZE] = items[i];
        if ((i + 1) % quad.SIZE == 0)
            reinterpret_cast<Quad<T> *>(to)[i / quad.SIZE] = quad;
    }
}

template <typename T> __device__ __forceinline__ void load_items(const T *from, T (&items)[ITEMS]) {
    Quad<T> quad;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        if (i % quad.SIZE == 0)
            quad = reinterpret_cast<const Quad<T> *>(from)[i / quad.SIZE];
        items[i] = quad.value[i % quad.SIZE];
    }
}

/* The bits of this thread's places from `place` on, where the thread starts at `first`. */
__device__ __forceinline__ uint32_t items_from(uint32_t place, uint32_t first) {
    return ((1u << ITEMS) - 1) & ALL_LANES << min(max(place, first) - first, ITEMS);
}

/* The run that this thread works on; the last one, if it is left over. */
__device__ __forceinline__ uint32_t find_run(const Plan &plan) {
    uint32_t run = 0;
    for (uint32_t step = 0x40000000 >> __clz(2 * plan.runs - 1); step; step /= 2)
        if (run + step < plan.runs && plan.first_thread[run + step] <= threadIdx.x)
            run += step;
    return run;
}

/* A run's slots. */
struct Slots {
    uint32_t begin, end;

    __device__ Slots(const Plan &plan, uint32_t run)
        : begin(plan.first_thread[run] * ITEMS + plan.first_record[run] % GRAIN),
          end(begin + plan.first_event[run + 1] - plan.first_event[run]) {}
};

/* A run's threads copy its records together. Returns where this thread's will be. */
template <typename Key>
__device__ __forceinline__ const uint32_t *load(const Batch &batch, const Plan &plan, uint32_t run,
                                                Copier<Shape<Key>::WORKERS> &copier, uint32_t turn,
                                                Tile<Key> &tile) {
    const uint32_t first_thread = plan.first_thread[run], member = threadIdx.x - first_thread;
    const uint32_t threads = plan.first_thread[run + 1] - first_thread;
    const size_t byte = size_t(plan.first_record[run] / GRAIN) * (GRAIN * GEM_RECORD_BYTES);
    const uint32_t lead = byte % sizeof(uint4),
                   records = Slots(plan, run).end - first_thread * ITEMS;
    const uint32_t quads = (lead + records * GEM_RECORD_BYTES + 15) / sizeof(uint4);
    const uint4 *from = reinterpret_cast<const uint4 *>(batch.records) + byte / sizeof(uint4);
    uint4 *to = tile.raw + 1 + first_thread * THREAD_WORDS / 4 + run * Tile<Key>::RUN_SLACK;
    copier.start(to, from, quads, member, threads);
    copier.finish(turn);
    return reinterpret_cast<const uint32_t *>(to) + lead / 4 + member * THREAD_WORDS;
}

/* Fills the keys and hits, and ends each run with a key that is later than any event's and names
 * the slot before it. Returns whether time goes backwards in a run. */
template <typename Key>
__device__ __forceinline__ bool decode(const Plan &plan, uint32_t run, const uint32_t *raw,
                                       Tile<Key> &tile) {
    using Workers = typename Shape<Key>::Workers;
    using Bits = cuda::std::make_unsigned_t<Key>;
    const uint32_t first = threadIdx.x * ITEMS, first_channel = plan.first_channel[run];
    const Slots slots(plan, run);
    Key keys[ITEMS];
    uint32_t hits[ITEMS];
    uint32_t backwards = 0;
    const auto word_at = [raw](uint32_t byte) {
        return byte % 4 ? __funnelshift_r(raw[byte / 4], raw[byte / 4 + 1], byte % 4 * 8)
                        : raw[byte / 4];
    };
    const Bits origin = first - (Bits(plan.start) << SLOT_BITS);
    uint64_t previous = uint64_t(raw[-1]) << 32 | raw[-2];
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const uint32_t byte = i * GEM_RECORD_BYTES;
        const uint64_t time = uint64_t(word_at(byte + 7)) << 32 | word_at(byte + 3);
        if (time < previous)
            backwards |= 1 << i;
        previous = time;
        keys[i] = Key((Bits(time) << SLOT_BITS) + origin + i);
        hits[i] = __byte_perm(word_at(byte), 0, 0x2140) + first_channel;
    }
    backwards &= items_from(slots.begin + 1, first) & ~items_from(slots.end, first);
    const bool disorder = Workers::any(backwards); // the keys take the records' place
    store_items(keys, tile.events.keys + first);
    store_items(hits, tile.events.hits + first);
    if (slots.end - first < ITEMS)
        tile.events.keys[slots.end] = Shape<Key>::TICKS << SLOT_BITS | (slots.end - 1);
    Workers::wait();
    return disorder;
}

/* A thread's keys, and the one before them. */
template <typename Key> struct Held {
    Key keys[ITEMS];
    Key before;
};

/* Takes a thread's share of the merge of runs [a, a_end) and [b, b_end), from its event `rank` on.
 * A merge-path search finds where it starts, and a serial merge goes on from there; past the end,
 * it repeats an end key. While keys lie `in_slots`, each one tells where the next is. */
template <bool in_slots, typename Key>
__device__ __forceinline__ void merge_share(const Key *keys, uint32_t a, uint32_t a_end, uint32_t b,
                                            uint32_t b_end, uint32_t rank, Held<Key> &held) {
    const uint32_t sum = min(a + b + rank, a_end + b_end); // of the two positions
    uint32_t x = max(sum, a + b_end) - b_end;
    const Key *const mirror = keys + sum - 1;
    for (uint32_t limit = min(sum - b, a_end); x < limit;) {
        const uint32_t probe = (x + limit) / 2;
        if (keys[probe] < *(mirror - probe))
            x = probe + 1;
        else
            limit = probe;
    }
    uint32_t y = sum - x;
    held.before = max(x > a ? keys[x - 1] : 0, y > b ? keys[y - 1] : 0);
    Key fresh = keys[x], waiting = keys[y], taken = 0;
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        if constexpr (in_slots) {
            taken = min(fresh, waiting);
            x = slot_of(taken);
        } else {
            taken = max(taken, min(fresh, waiting));
            x = fresh < waiting ? x : sum + i - x;
        }
        held.keys[i] = taken;
        waiting = max(fresh, waiting);
        if (i + 1 < ITEMS)
            fresh = keys[++x];
    }
}

/* Merges the runs in pairs, level by level. A merged run starts at its first thread. The last level
 * stays in registers. */
template <typename Key>
__device__ __forceinline__ void merge(const Plan &plan, uint32_t run, Tile<Key> &tile,
                                      Held<Key> &held) {
    using Workers = typename Shape<Key>::Workers;
    const uint32_t runs = plan.runs, first = threadIdx.x * ITEMS;
    const uint32_t even = run & ~1, odd = min(run | 1, runs - 1);
    const Slots one(plan, even), other(plan, odd);
    merge_share<true>(tile.events.keys, one.begin, one.end, even < odd ? other.begin : other.end,
                      other.end, first - plan.first_thread[even] * ITEMS, held);
#pragma unroll 1
    for (uint32_t width = 2; width < runs; width *= 2) {
        store_items(held.keys, tile.events.order + first);
        Workers::wait();
        const uint32_t left = run & ~(2 * width - 1);
        const uint32_t right = min(left + width, runs), end = min(right + width, runs);
        const uint32_t a = plan.first_thread[left] * ITEMS;
        const uint32_t a_end = a + plan.first_event[right] - plan.first_event[left];
        const uint32_t b = right < end ? plan.first_thread[right] * ITEMS : a_end;
        merge_share<false>(tile.events.order, a, a_end, b,
                           b + plan.first_event[end] - plan.first_event[right], first - a, held);
        Workers::wait();
    }
}

} // namespace gem
