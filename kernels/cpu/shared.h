/* The slices that pieces share. Two pieces meet in the slice of their common border, and several
 * borders may lie in one slice. Each of those then settles one lane of it: that is, it zeroes some
 * stripes of the slice's bins, and adds what the pieces have noted for them. */
#ifndef GEM_KERNELS_CPU_SHARED_H
#define GEM_KERNELS_CPU_SHARED_H

#include "kernels/cpu/pieces.h"
#include "kernels/scan.h"

enum { MOST_LANES = 16, MOST_STRIPES = 128, LINE_BINS_SHIFT = 4 };

/* The slice of a border. */
typedef struct shared_slice {
    size_t first_bin;
    uint32_t first_border, borders; /* of those that lie in it */
} shared_slice;

/* A piece's notes for one slice, in the order of their lanes. */
typedef struct dealt_notes {
    const uint32_t *bins;
    uint32_t starts[MOST_LANES + 1];
} dealt_notes;

/* Fills an entry for each border but the two outer ones. */
static void find_shared_slices(const division *d, shared_slice *slices) {
    for (uint32_t first = 1, end; first < d->pieces; first = end) {
        const size_t first_bin = first_bin_of(d, first);
        for (end = first + 1; end < d->pieces && first_bin_of(d, end) == first_bin;)
            end++;
        for (uint32_t b = first; b < end; b++)
            slices[b] = (shared_slice){first_bin, first, end - first};
    }
}

static uint32_t lanes_of(const shared_slice *slice) {
    return GEM_MIN(slice->borders, MOST_LANES);
}

/* Stripes are whole cache lines of the window. They are narrow, and go to the lanes in turn,
 * because counts crowd in some parts of a slice. */
typedef struct striping {
    unsigned shift;
    size_t lead; /* the bins of the first stripe that lie before the slice */
} striping;

static striping striping_of(const shared_slice *slice, size_t slice_bins) {
    striping s = {LINE_BINS_SHIFT, slice->first_bin % (1 << LINE_BINS_SHIFT)};
    while ((s.lead + slice_bins) >> s.shift >= MOST_STRIPES)
        s.shift++;
    return s;
}

/* `room` has as many places as there are notes. */
static dealt_notes deal_notes(const gem_notes *notes, const shared_slice *slice, size_t slice_bins,
                              uint32_t *room) {
    const uint32_t lanes = lanes_of(slice), *const end = notes->bins + notes->count;
    if (lanes == 1 || !notes->count)
        return (dealt_notes){notes->bins, {0, (uint32_t)notes->count}};
    const striping s = striping_of(slice, slice_bins);
    uint32_t next[MOST_STRIPES] = {0}, place = 0;
    dealt_notes dealt = {room, {0}};
    for (const uint32_t *bin = notes->bins; bin < end; bin++)
        next[(*bin + s.lead) >> s.shift]++;
    for (uint32_t lane = 0; lane < lanes; dealt.starts[++lane] = place)
        for (uint32_t stripe = lane; stripe < MOST_STRIPES; stripe += lanes) {
            place += next[stripe];
            next[stripe] = place - next[stripe];
        }
    for (const uint32_t *bin = notes->bins; bin < end; bin++)
        room[next[(*bin + s.lead) >> s.shift]++] = *bin;
    return dealt;
}

/* The notes lie in other cores' caches, so it pays to ask for all before any is used. */
static void prefetch_lane(const dealt_notes *notes, uint32_t lane) {
    const uint32_t *bin = notes->bins + notes->starts[lane];
    const uint32_t count = GEM_MIN(notes->starts[lane + 1] - notes->starts[lane], 256);
    for (uint32_t i = 0; i < count; i += 1 << LINE_BINS_SHIFT)
        __builtin_prefetch(bin + i);
}

static void count_lane(const dealt_notes *notes, uint32_t lane, uint32_t *slice) {
    const uint32_t *const end = notes->bins + notes->starts[lane + 1];
    for (const uint32_t *bin = notes->bins + notes->starts[lane]; bin < end; bin++)
        slice[*bin]++;
}

static void clear_lane(const shared_slice *slice, size_t slice_bins, uint32_t lane,
                       uint32_t *window) {
    const striping s = striping_of(slice, slice_bins);
    const size_t lanes = lanes_of(slice), end = s.lead + slice_bins;
    const size_t width = lanes == 1 ? end : (size_t)1 << s.shift;
    for (size_t at = lane * width; at < end; at += lanes * width) {
        const size_t from = GEM_MAX(at, s.lead);
        memset(window + slice->first_bin + (from - s.lead), 0,
               (GEM_MIN(at + width, end) - from) * sizeof *window);
    }
}

#endif
