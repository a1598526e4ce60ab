/* The panels of plots/histogram.gp that show counts as colours. */
#ifndef GEM_PLOTS_MAP_H
#define GEM_PLOTS_MAP_H

#include "core/readout.h"
#include "plots/axis.h"
#include "plots/figure.h"

typedef struct gem_map {
    const gem_shown_axis *across, *up;
    uint64_t counts[GEM_MOST_CELLS][GEM_MOST_CELLS]; /* [across][up] */
} gem_map;

/* Writes one block of data, with a row for each cell. */
void gem_map_write(const gem_map *map, FILE *data);

/* For a map of x and y on a detector of this many channels. It sets the variables of the image, and
 * writes the cells, the hexagonal pads, or both, each as a block. */
gem_status gem_map_write_image(const gem_map *map, const gem_readout *readout, uint32_t channels,
                               gem_figure *figure);

#endif
