/* The user's own picture of the source: a .npy image, or a table of cells (docs/generator.md). */
#ifndef GEM_GEN_IMAGE_H
#define GEM_GEN_IMAGE_H

#include "gen/source.h"

/* `weights` has a zero for each of the grid's cells, and gets their brightness, of which the
 * greatest is 1. */
gem_status gem_source_image_read(const char *path, gem_grid grid, double *weights);

#endif
