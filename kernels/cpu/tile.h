/* The vector pass works on tiles: all events of a short stretch of time, few enough to stay in the
 * cache. A tile goes through stages that have hardly a branch which depends on a single event.
 * An event's slot is its number in the order of decoding. Its key is its tick in the tile above its
 * slot, and its reading is its channel and charge.
 *
 *   decode.h   records -> a sorted run of keys for each stream
 *   merge.h    the runs -> one run
 *   squeeze.h  stands in for those two where events are too far apart for a key's ticks
 *   packs.h    finds the packs, and folds one that reaches beyond the tile
 *   lone.h     judges the packs that are one small cluster, as most are, a vector at a time
 *   sort.h     sorts the other, crowded packs by channel
 *   crowded.h  splits those into clusters, and judges them
 *   judge.h    the rule in vectors, for both kinds
 *   count.h    counts what it accepts
 *   ahead.h    meanwhile fetches the next tile's records
 *   stages.h   chooses the tiles, and runs the stages
 *
 * pack_rows.h makes the cluster list from the same tiles.
 *
 * The stages are written once, over the `vec` and `mask` that avx2.c and avx512.c define. Lanes are
 * signed 32-bit numbers. Vectors run past the end of their data, so every array has slack. */
#ifndef GEM_KERNELS_CPU_TILE_H
#define GEM_KERNELS_CPU_TILE_H

#include "kernels/cpu/pass.h"

enum {
    SLOT_BITS = 11,
    TILE_EVENTS = 1 << SLOT_BITS,
    TILE_TICKS = (1 << (31 - SLOT_BITS)) - 1, /* keeps every key below ABOVE_KEYS */
    SLACK = 64,
    TILE_SPACE = TILE_EVENTS + SLACK,
    STEP = 2 * LANES, /* the keys that one step of the merge takes */
    /* Each run lies between a step of BELOW_KEYS and one of ABOVE_KEYS. */
    RUN_SPACE = TILE_SPACE + 2 * STEP * GEM_MAX_STREAMS,
    BELOW_KEYS = -1,
    ABOVE_KEYS = INT32_MAX,
    SORT_CELLS = GEM_MAX_CHANNELS, /* any one pack fits */
    LINE_BYTES = 64,
    AHEAD_LINES = 1024
};

typedef struct run {
    int32_t begin, length;
} run;

/* The time axis as one tile sees it: slice = (tick + shift) / width, counted from first_bin. */
typedef struct tile_axis {
    int32_t shift, width, slices;
    size_t first_bin;
} tile_axis;

/* The crowded packs, which are those that are not one small cluster, copied side by side. */
typedef struct crowd {
    /* These are in time order. An event's order is pack << 16 | channel, and the orders start at
     * index SLACK. */
    _Alignas(vec) int32_t keys[TILE_SPACE], readings[TILE_SPACE], order_space[SLACK + TILE_SPACE];
    _Alignas(vec) int32_t pack_starts[TILE_SPACE];
    _Alignas(vec) int32_t event_cells[TILE_SPACE], places[TILE_SPACE];
    /* These are sorted by pack and channel. The readings start at index SLACK. */
    _Alignas(vec) int32_t sorted_keys[TILE_SPACE], sorted_reading_space[SLACK + TILE_SPACE];
    _Alignas(vec) int32_t cluster_starts[TILE_SPACE];
    int32_t events, packs;
    int32_t lowest_channel, channels;                /* a range that holds them all */
    _Alignas(vec) int32_t cells[SORT_CELLS + SLACK]; /* zero between uses */
} crowd;

/* The cache lines that are yet to be fetched. */
typedef struct lookahead {
    uintptr_t listed_to[GEM_MAX_STREAMS];
    uintptr_t lines[AHEAD_LINES];
    size_t next, count;
} lookahead;

typedef struct tile {
    uint64_t start; /* the time of its first event */
    int32_t events, run_count, packs, accepted;
    int32_t max_gap; /* the rule's gap, in the ticks of this tile's keys */
    bool squeezed;
    tile_axis axis;
    int32_t *keys; /* in time order, somewhere in run_space */
    gem_edge end;  /* where its events end in each stream */
    run runs[GEM_MAX_STREAMS];

    _Alignas(vec) int32_t run_space[2][RUN_SPACE];
    /* A reading is an event's channel << 16 | charge. slot_readings is in the order of decoding,
     * and `readings` in time order. */
    _Alignas(vec) int32_t slot_readings[TILE_SPACE], readings[TILE_SPACE];
    _Alignas(vec) int32_t pack_starts[TILE_SPACE], crowded_packs[TILE_SPACE];
    _Alignas(vec) int32_t bins[TILE_SPACE]; /* of the accepted clusters */
    /* The true time and slice of each slot, which the ticks of a squeezed tile do not tell. A slice
     * of -1 is off the axis. */
    uint64_t slot_times[TILE_EVENTS];
    int32_t slot_slices[TILE_EVENTS];
    lookahead ahead;
    crowd crowd;
} tile;

#define ALL_LANES ((1u << LANES) - 1)

GEM_INLINE int32_t count_bits(unsigned bits) {
    return __builtin_popcount(bits);
}

GEM_INLINE unsigned first_lanes(int32_t count) {
    return count < LANES ? (1u << count) - 1 : ALL_LANES;
}

GEM_INLINE vec indices_from(int32_t first) {
    return v_add(v_lanes(), v_all(first));
}

GEM_INLINE vec low_half(vec value) {
    return v_and(value, v_all(0xFFFF));
}

GEM_INLINE vec high_half(vec value) {
    return v_shr(value, 16);
}

GEM_INLINE vec ticks_of(vec keys) {
    return v_shr(keys, SLOT_BITS);
}

GEM_INLINE vec slots_of(vec keys) {
    return v_and(keys, v_all(TILE_EVENTS - 1));
}

GEM_INLINE uint64_t time_of(const tile *t, int32_t key) {
    return t->squeezed ? t->slot_times[key & (TILE_EVENTS - 1)]
                       : t->start + (uint64_t)(key >> SLOT_BITS);
}

GEM_INLINE uint32_t channel_of(int32_t reading) {
    return (uint32_t)reading >> 16;
}

GEM_INLINE uint32_t charge_of(int32_t reading) {
    return (uint32_t)reading & 0xFFFF;
}

#endif
