/* The grid of a reconstruction, and the way of a line of sight through it. */
#ifndef GEM_PLASMA_PIXELS_H
#define GEM_PLASMA_PIXELS_H

#include "plasma/frame.h"
#include "plasma/sight.h"

/* The fewest pixels that cover the plasma, centred on its axis. Fails if they are too many or few.
 */
gem_status gem_pixels_of(const gem_config *config, gem_pixels *pixels);

static inline size_t gem_pixels_count(const gem_pixels *pixels) {
    return (size_t)pixels->rows * pixels->columns;
}

/* Adds the line's exact length in each pixel to `lengths`. */
void gem_pixels_trace(const gem_pixels *pixels, const gem_sight_line *line, double *lengths);

#endif
