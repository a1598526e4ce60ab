/* Where the channels are, and which of them are neighbours. */
#ifndef GEM_CORE_READOUT_H
#define GEM_CORE_READOUT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

/* Hexagonal pads in odd rows lie half a pad to the right of those in even ones. On the strip planes
 * X, Y and U, a place's y is its plane and its x the strip. */
typedef enum gem_readout_layout {
    GEM_ROW,
    GEM_SQUARE,
    GEM_HEXAGONAL,
    GEM_XY,
    GEM_XYU
} gem_readout_layout;

enum { GEM_MOST_PLANES = 3 };

GEM_INLINE bool gem_layout_has_pads(gem_readout_layout layout) {
    return layout == GEM_SQUARE || layout == GEM_HEXAGONAL;
}

/* The number of strip planes that are matched; 0 on a row and on pads. */
GEM_INLINE uint32_t gem_layout_planes(gem_readout_layout layout) {
    return layout == GEM_XY ? 2 : layout == GEM_XYU ? 3 : 0;
}

GEM_INLINE char gem_plane_letter(uint32_t plane) {
    return "XYU"[plane];
}

typedef struct gem_readout {
    uint32_t channel_gap;
    gem_readout_layout layout;
    uint32_t columns; /* of pads, or the strips of each plane */
} gem_readout;

/* On a row: whether a cluster that has the lower channel reaches the higher one. */
GEM_INLINE bool gem_readout_adjoins(const gem_readout *readout, uint32_t lower, uint32_t higher) {
    return higher - lower <= readout->channel_gap;
}

typedef struct gem_place {
    uint32_t x, y;
} gem_place;

GEM_INLINE gem_place gem_readout_place(const gem_readout *readout, uint32_t channel) {
    const uint32_t y = readout->layout == GEM_ROW ? 0 : channel / readout->columns;
    const gem_place place = {channel - y * readout->columns, y};
    return place;
}

GEM_INLINE uint32_t gem_difference(uint32_t a, uint32_t b) {
    return a > b ? a - b : b - a;
}

/* On any layout. Neighbours are at most channel_gap apart in x, and in y. */
GEM_INLINE bool gem_readout_are_neighbours(const gem_readout *readout, gem_place a, gem_place b) {
    const uint32_t down = gem_difference(a.y, b.y);
    const uint32_t across = readout->layout == GEM_HEXAGONAL
                                ? (gem_difference(2 * a.x + a.y % 2, 2 * b.x + b.y % 2) + down) / 2
                                : gem_difference(a.x, b.x);
    return across <= readout->channel_gap &&
           down <= (gem_layout_planes(readout->layout) ? 0 : readout->channel_gap);
}

#endif
