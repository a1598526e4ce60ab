/* The last stage of a tile: the accepted clusters are counted in the histogram, whose bins are
 * zeroed just ahead of them. */
#ifndef GEM_KERNELS_CPU_COUNT_H
#define GEM_KERNELS_CPU_COUNT_H

#include "kernels/cpu/tile.h"

/* Whether the tile's rate leaves most cache lines of a slice without a count. */
static bool slices_stay_empty(const tile *t, const gem_rule *rule) {
    enum { BINS_AN_EVENT = 32 };
    const uint64_t duration = time_of(t, t->keys[t->events - 1]) - t->start;
    return (gem_u128)rule->axes.time_width * (uint32_t)(t->events * BINS_AN_EVENT) <
           (gem_u128)gem_axes_slice_bins(&rule->axes) * duration;
}

/* Where slices stay nearly empty, zeroing them is most of the work, and stores that bypass the
 * cache do it faster. */
static void clear_empty_slices(const tile *t, gem_scan *scan) {
    enum { FEW_BINS = 4096 };
    gem_share *share = &scan->share;
    const size_t bins = (size_t)t->axis.slices * gem_axes_slice_bins(&scan->rule.axes);
    const size_t end = GEM_MIN(t->axis.first_bin + bins, share->end);
    if (end < share->cleared + FEW_BINS || !slices_stay_empty(t, &scan->rule))
        return;
    size_t bin =
        share->cleared + -(uintptr_t)(share->bins + share->cleared) % LINE_BYTES / sizeof(uint32_t);
    gem_share_clear(share, bin);
    for (uint32_t *window = share->bins; bin + LANES <= end; bin += LANES)
        v_stream(window + bin, v_all(0));
    _mm_sfence();
    share->cleared = bin;
}

static void count_accepted(const tile *t, gem_scan *scan) {
    const size_t first_bin = t->axis.first_bin;
    const ptrdiff_t accepted = t->accepted;
    gem_notes *notes = t->axis.slices == 1 ? gem_scan_notes_for(scan, first_bin) : NULL;
    if (notes) {
        memcpy(notes->bins + notes->count, t->bins, (size_t)accepted * sizeof *t->bins);
        notes->count += (size_t)accepted;
        return;
    }
    uint32_t *bins = accepted ? gem_scan_claim(scan, first_bin, (size_t)t->axis.slices) : NULL;
    if (bins) {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < accepted; i++)
            bins[t->bins[i]]++;
    } else {
        for (ptrdiff_t i = 0; i < accepted; i++)
            gem_scan_count(scan, first_bin + (size_t)t->bins[i]);
    }
}

#endif
