/* A tile is all events of a stretch of time. Its plan says where they are, and which thread takes
 * which; the scout writes it, and the workers read it. */
#pragma once

#include "kernels/cuda/cuts.cuh"

namespace gem {

/* A thread's events. Twelve records are 33 words, so neighbouring threads use different banks. */
constexpr uint32_t ITEMS = 12, GRAIN = 4; // every fourth record starts a word

/* A key is a number of ticks above an event's slot in the tile. 32 bits are enough unless the data
 * are sparse or the channels very many (packs.cuh); then the same code runs on 64. */
constexpr uint32_t SLOT_BITS = 12, SLOT_MASK = (1 << SLOT_BITS) - 1;

#ifndef X_WORKERS
#define X_WORKERS 256
#endif
template <typename Key> struct Shape {
    static constexpr uint32_t WORKERS = sizeof(Key) == 4 ? X_WORKERS : 192,
                              THREADS = WORKERS + WARP;
    static constexpr uint32_t PLACES = WORKERS * ITEMS;
    static constexpr Key TICKS = (Key(1) << (8 * sizeof(Key) - 1 - SLOT_BITS)) - 1;
    using Workers = Barrier<1, WORKERS>;
    using Everyone = Barrier<2, THREADS>;
    static_assert(PLACES <= 1 << SLOT_BITS);
};

/* A run is what one stream gives to the tile. It has threads of its own, which start at the GRAIN
 * of records before its first, and leave a place after its last. */
struct Plan {
    static constexpr uint64_t SEVERAL_SLICES = UINT64_MAX;

    uint64_t start;     // the time of the first event
    uint64_t first_bin; // of the slice that holds all the events, or SEVERAL_SLICES
    uint32_t runs, events;
    bool begins_open, ends_open; // in the middle of a pack
    uint32_t first_record[GEM_MAX_STREAMS];
    uint16_t first_channel[GEM_MAX_STREAMS];
    uint16_t first_thread[GEM_MAX_STREAMS + 1], first_event[GEM_MAX_STREAMS + 1];
};

__device__ __forceinline__ uint32_t threads_for(uint32_t first_record, uint32_t events) {
    return events ? (first_record % GRAIN + events) / ITEMS + 1 : 0;
}

} // namespace gem
