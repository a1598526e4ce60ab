/* The workers' stages from device memory to time order: load, decode, merge. Each thread ends up
 * with ITEMS consecutive events in its registers, where loops unroll into code with no branches. */
#pragma once

#include <cuda/std/type_traits>

#include "kernels/cuda/chart.cuh"

namespace gem {

template <gem_record RECORD>
constexpr uint32_t RECORD_BYTES = RECORD == GEM_WIDE ? GEM_WIDE_BYTES : GEM_NARROW_BYTES;
template <gem_record RECORD> constexpr uint32_t THREAD_WORDS = (ITEMS / 4) * RECORD_BYTES<RECORD>;

/* An event stays in the slot where it was decoded; only keys move. */
template <typename Key> struct alignas(16) Tile {
    static constexpr uint32_t PLACES = Shape<Key>::PLACES;

    Key keys[PLACES];          // by slot
    uint32_t readings[PLACES]; // a reading is charge << 16 | channel; by slot
    union {
        Key order[PLACES + ITEMS]; // while merging and sorting
        struct {
            uint16_t sorted_slots[PLACES], cluster_starts[PLACES];
        };
    };
};

template <typename Key> __device__ __forceinline__ uint32_t slot_of(Key key) {
    return opaque(uint32_t(key) & SLOT_MASK);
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

/* Returns a bit for each of this thread's places from `place` on. The thread starts at `first`. */
__device__ __forceinline__ uint32_t items_from(uint32_t place, uint32_t first) {
    return ((1u << ITEMS) - 1) & ALL_LANES << min(max(place, first) - first, ITEMS);
}

/* Where a run's records go, in uint4. Copies take whole ones, which needs slack between runs. */
template <gem_record RECORD>
__host__ __device__ constexpr uint32_t records_offset(uint32_t first_thread, uint32_t run) {
    return 1 + first_thread * THREAD_WORDS<RECORD> / 4 + 2 * run;
}

/* A thread's part of a tile. A thread that is left over belongs to the last run, and finds no
 * events there. */
struct Share {
    uint32_t run;
    const uint32_t *records; // in shared memory
};

/* A run's threads copy its records together. */
template <gem_record RECORD, uint32_t THREADS>
__device__ __forceinline__ Share start_loading(const Batch &batch, const Chart &chart,
                                               uint4 *records, Copier<THREADS> &copier) {
    uint32_t number = 0;
    for (uint32_t step = 0x40000000 >> __clz(2 * chart.runs - 1); step; step /= 2)
        if (number + step < chart.runs && chart.run[number + step].first_thread <= threadIdx.x)
            number += step;
    const Run run = chart.run[number];
    const uint32_t member = threadIdx.x - run.first_thread;
    const size_t byte = size_t(run.first_record / GRAIN) * (GRAIN * RECORD_BYTES<RECORD>);
    const uint32_t lead = byte % sizeof(uint4);
    const uint32_t bytes = lead + (run.end - run.first_thread * ITEMS) * RECORD_BYTES<RECORD>;
    uint4 *to = records + records_offset<RECORD>(run.first_thread, number);
    copier.start(to, reinterpret_cast<const uint4 *>(batch.records) + byte / sizeof(uint4),
                 (bytes + 15) / sizeof(uint4), member, run.threads);
    return {number,
            reinterpret_cast<const uint32_t *>(to) + lead / 4 + member * THREAD_WORDS<RECORD>};
}

/* Fills the keys and readings, and ends each run with a key that is later than any event's and
 * names the slot before it. Returns whether time goes backwards in a run. */
template <gem_record RECORD, typename Key>
__device__ __forceinline__ bool decode(const Chart &chart, Share share, Tile<Key> &tile) {
    using Workers = typename Shape<Key>::Workers;
    using Bits = cuda::std::make_unsigned_t<Key>;
    const uint32_t first = threadIdx.x * ITEMS, *raw = share.records;
    if constexpr (RECORD == GEM_WIDE) // loads of single words would all fall on a few banks
        raw = static_cast<const uint32_t *>(__builtin_assume_aligned(raw, sizeof(uint4)));
    const Run run = chart.run[share.run];
    Key keys[ITEMS];
    uint32_t readings[ITEMS];
    uint32_t backwards = 0;
    const auto word_at = [raw](uint32_t byte) {
        return byte % 4 ? __funnelshift_r(raw[byte / 4], raw[byte / 4 + 1], byte % 4 * 8)
                        : raw[byte / 4];
    };
    const Bits origin = first - (Bits(chart.start) << SLOT_BITS);
    uint64_t previous = uint64_t(raw[-1]) << 32 | raw[-2];
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i++) {
        const uint32_t byte = i * RECORD_BYTES<RECORD>, time_byte = byte + RECORD_BYTES<RECORD> - 8;
        const uint64_t time = uint64_t(word_at(time_byte + 4)) << 32 | word_at(time_byte);
        if (time < previous)
            backwards |= 1 << i;
        previous = time;
        keys[i] = Key((Bits(time) << SLOT_BITS) + origin + i);
        const uint32_t head = word_at(byte);
        readings[i] =
            (RECORD == GEM_WIDE ? head : __byte_perm(head, 0, 0x2140)) + run.first_channel;
    }
    backwards &= items_from(run.begin + 1, first) & ~items_from(run.end, first);
    const bool disorder = Workers::any(backwards); // the records and the last tile are done with
    store_items(keys, tile.keys + first);
    store_items(readings, tile.readings + first);
    if (run.end - first < ITEMS)
        tile.keys[run.end] = Shape<Key>::TICKS << SLOT_BITS | (run.end - 1);
    Workers::wait();
    return disorder;
}

/* A thread's keys, and the one before them. */
template <typename Key> struct Held {
    Key keys[ITEMS];
    Key before;
};

/* The merge-path search: the last position from `x` to `limit` before which all keys are less than
 * their opposites, where opposite positions add up to `sum`. It may read the word before `keys`. */
template <typename Key>
__device__ __forceinline__ int32_t find_crossing(const Key *keys, int32_t sum, int32_t x,
                                                 int32_t limit) {
    const Key *const opposites = keys + sum;
    const auto try_step = [&](int32_t step) {
        const int32_t probe = opaque(min(x + step, limit));
        x = keys[probe - 1] < opposites[-probe] ? probe : x;
    };
    // The shorter run bounds the search, and is often much shorter than half a tile.
    if (__any_sync(ALL_LANES, limit - x >= 512)) {
        static_assert(Shape<Key>::PLACES / 2 < 2048);
        try_step(1024);
        try_step(512);
    }
#pragma unroll
    for (int32_t step = 256; step; step /= 2)
        try_step(step);
    return x;
}

/* Takes a thread's share of the merge of runs [a, a_end) and [b, b_end), from its event `rank` on.
 * A merge-path search finds where it starts, and a serial merge goes on from there; past the end,
 * it repeats an end key. While keys lie `in_slots`, each one tells where the next is. */
template <bool in_slots, typename Key>
__device__ __forceinline__ void merge_share(const Key *keys, uint32_t a, uint32_t a_end, uint32_t b,
                                            uint32_t b_end, uint32_t rank, Held<Key> &held) {
    const uint32_t sum = min(a + b + rank, a_end + b_end); // of the two positions
    uint32_t x = find_crossing(keys, sum, max(sum, a + b_end) - b_end, min(sum - b, a_end));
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
__device__ __forceinline__ void merge(const Chart &chart, uint32_t run, Tile<Key> &tile,
                                      Held<Key> &held) {
    using Workers = typename Shape<Key>::Workers;
    const uint32_t runs = chart.runs, first = threadIdx.x * ITEMS;
    const uint32_t even = run & ~1, odd = min(run | 1, runs - 1);
    const Run one = chart.run[even], other = chart.run[odd];
    merge_share<true>(tile.keys, one.begin, one.end, even < odd ? other.begin : other.end,
                      other.end, first - one.first_thread * ITEMS, held);
#pragma unroll 1
    for (uint32_t width = 2; width < runs; width *= 2) {
        store_items(held.keys, tile.order + first);
        Workers::wait();
        const uint32_t left = run & ~(2 * width - 1);
        const uint32_t right = min(left + width, runs), end = min(right + width, runs);
        const Run low = chart.run[left], high = chart.run[right];
        const uint32_t a = low.first_thread * ITEMS,
                       a_end = a + high.events_before - low.events_before;
        const uint32_t b = right < end ? high.first_thread * ITEMS : a_end;
        const uint32_t b_end = b + chart.run[end].events_before - high.events_before;
        merge_share<false>(tile.order, a, a_end, b, b_end, first - a, held);
        Workers::wait();
    }
}

} // namespace gem
