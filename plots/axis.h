/* An axis of a histogram, as a figure shows it. */
#ifndef GEM_PLOTS_AXIS_H
#define GEM_PLOTS_AXIS_H

#include <math.h>
#include <stdint.h>

enum { GEM_MOST_CELLS = 512 };

/* A long axis is shown in cells of several bins, as the mean of each cell. */
typedef struct gem_shown_axis {
    char label[96];
    const char *unit;
    double origin, bin_width; /* the origin is that of the first bin shown */
    uint64_t first, bins, bins_a_cell, cells;
    double filled; /* `bins`, less the part of the last that lies after the end of the data */
} gem_shown_axis;

static inline double gem_bins_in_cell(const gem_shown_axis *axis, uint64_t cell) {
    return fmin((double)axis->bins_a_cell, axis->filled - (double)(cell * axis->bins_a_cell));
}

static inline double gem_shown_end(const gem_shown_axis *axis) {
    return axis->origin + ceil(axis->filled) * axis->bin_width;
}

#endif
