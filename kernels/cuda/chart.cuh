/* A tile is all events of a stretch of time. Its chart says where they are, and which thread takes
 * which. The scout writes the chart, and the other warps read it. */
#pragma once

#include "kernels/cuda/edges.cuh"

namespace gem {

/* A thread takes ITEMS events. Twelve narrow records are 33 words, so neighbouring threads use
 * different banks of shared memory. */
constexpr uint32_t ITEMS = 12, GRAIN = 4; // every fourth narrow record starts a word

/* A key holds an event's ticks since the tile's start in its high bits, and its slot in the tile in
 * its low bits. 32 bits are enough unless a segment is sparse or the channels are very many
 * (packs.cuh); then the same code runs on 64. */
using Narrow = int32_t;
using Wide = int64_t;
constexpr uint32_t SLOT_BITS = 12, SLOT_MASK = (1 << SLOT_BITS) - 1;

template <typename Key> struct Shape {
    static constexpr uint32_t WORKERS = sizeof(Key) == 4 ? 256 : 192,
                              /* The scout and the cleaner are a warp each. */
        THREADS = WORKERS + 2 * WARP;
    static constexpr uint32_t PLACES = WORKERS * ITEMS;
    static constexpr Key TICKS = (Key(1) << (8 * sizeof(Key) - 1 - SLOT_BITS)) - 1;
    using Workers = Barrier<1, WORKERS>;
    using Everyone = Barrier<2, THREADS>;
    static_assert(PLACES <= 1 << SLOT_BITS);
};

/* What one stream gives to the tile. A run has threads of its own. They start at a multiple of
 * GRAIN records, at or before its first, and leave a slot free after its last. */
struct alignas(16) Run {
    uint32_t first_record;
    uint16_t first_channel;
    uint16_t first_thread, threads;
    uint16_t begin, end; // its slots
    uint16_t events_before;
};

/* One slice, or two that follow each other, which hold all of a tile. */
struct Slices {
    uint32_t *bins; // null if there are none
    uint32_t turn;  // the ticks from the tile's start to the second, or UINT32_MAX
};

struct Chart {
    uint64_t start, last; // the times of the first and the last event
    Slices slices;        // set by the cleaner, if SliceAxes suit them
    uint32_t runs, events;
    bool begins_open, ends_open; // in the middle of a pack
    Run run[];                   // has one more than `runs`, whose events_before is the total
};

__device__ __forceinline__ uint32_t threads_for(uint32_t first_record, uint32_t events) {
    return events ? (first_record % GRAIN + events) / ITEMS + 1 : 0;
}

} // namespace gem
