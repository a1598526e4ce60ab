/* The vector pass works on tiles: all events of a short stretch of time, few enough to stay in the
 * cache. No stage has a branch that depends on a single event.
 *
 *   decode.h  records -> a sorted run of keys for each stream; a key is (time in the tile, slot)
 *   merge.h   the runs -> one run
 *   group.h   numbers the packs, sorts each by channel, and finds where clusters start
 *   judge.h   measures, cuts and bins a vector of clusters at a time
 *   stages.h  chooses the tiles, and leaves what does not suit vectors to the scalar scan
 *
 * The stages are written once, over the `vec` and `mask` that avx2.c and avx512.c define. Lanes are
 * signed 32-bit numbers. Vectors run past the end of their data, so every array has slack. */
#ifndef GEM_KERNELS_SIMD_TILE_H
#define GEM_KERNELS_SIMD_TILE_H

#include "kernels/simd/pass.h"

enum {
    SLOT_BITS = 11,
    TILE_EVENTS = 1 << SLOT_BITS,
    TILE_TICKS = (1 << (31 - SLOT_BITS)) - 1, /* keeps every key below ABOVE_KEYS */
    SLACK = 4 * LANES,
    /* Each run lies between a vector of BELOW_KEYS and one of ABOVE_KEYS. */
    RUN_SPACE = TILE_EVENTS + 2 * LANES * GEM_MAX_STREAMS + SLACK,
    BELOW_KEYS = -1,
    ABOVE_KEYS = INT32_MAX
};

typedef struct run {
    int32_t begin, length;
} run;

typedef struct tile {
    _Alignas(vec) int32_t run_space[2][RUN_SPACE];
    /* A hit is charge << 16 | channel. */
    _Alignas(vec) int32_t slot_hits[TILE_EVENTS + SLACK];
    /* In time order, from index LANES on: pack << 16 | channel. */
    _Alignas(vec) int32_t order_space[LANES + TILE_EVENTS + SLACK];
    _Alignas(vec) int32_t merged_hits[TILE_EVENTS + SLACK];
    _Alignas(vec) int32_t places[TILE_EVENTS + SLACK];
    /* By pack and channel; the hits from index LANES on. */
    _Alignas(vec) int32_t sorted_keys[TILE_EVENTS + SLACK];
    _Alignas(vec) int32_t sorted_hit_space[LANES + TILE_EVENTS + SLACK];
    _Alignas(vec) int32_t cluster_starts[TILE_EVENTS + SLACK];
    _Alignas(vec) int32_t bins[TILE_EVENTS + SLACK];

    uint64_t start; /* the time of its first event */
    int32_t events, run_count;
    run runs[GEM_MAX_STREAMS];
    int32_t *merged; /* the keys in time order, somewhere in run_space */
} tile;

#define ALL_LANES ((1u << LANES) - 1)

GEM_INLINE int32_t count_bits(unsigned bits) {
    return __builtin_popcount(bits);
}

GEM_INLINE unsigned first_lanes(int32_t count) {
    return count < LANES ? (1u << count) - 1 : ALL_LANES;
}

GEM_INLINE vec low_half(vec value) {
    return v_and(value, v_all(0xFFFF));
}

GEM_INLINE gem_event tile_event(const tile *t, int32_t key, int32_t hit) {
    return (gem_event){t->start + (uint64_t)(key >> SLOT_BITS), (uint32_t)hit & 0xFFFF,
                       (uint32_t)hit >> 16};
}

#endif
