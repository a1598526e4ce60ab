/* The public form of a slice, which the analyser and the live analysis both hand over. */
#ifndef GEM_API_SLICES_H
#define GEM_API_SLICES_H

#include "core/axes.h"
#include "gemsxr.h"

/* One of the slices that a sink is taking, counted from `first`. It has no counters yet. */
static inline gem_slice gem_slice_among(const gem_axes *axes, uint64_t first, uint64_t slices,
                                        const uint32_t *bins, uint64_t index) {
    return (gem_slice){.number = first + index,
                       .start = (uint64_t)gem_axes_slice_start(axes, first + index),
                       .positions = gem_axes_positions(axes),
                       .charge_bins = axes->charge_bins,
                       .bins = bins + index * gem_axes_slice_bins(axes),
                       .following = slices - index - 1};
}

#endif
