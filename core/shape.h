/* The histogram as files and users see it. The analysis has one axis of positions
 * (core/histogram.h); on pads that is y by x, and here they are two. */
#ifndef GEM_CORE_SHAPE_H
#define GEM_CORE_SHAPE_H

#include "core/histogram.h"

enum { GEM_MOST_AXES = GEM_AXES + 1 };

/* Time is the first axis, and charge the last. */
typedef struct gem_shape {
    size_t axes;
    gem_scale of[GEM_MOST_AXES];
} gem_shape;

/* The lengths come from the fitted axes, and the units from the settings. */
gem_shape gem_shape_of(const gem_config *config, const gem_axes *axes);

typedef struct gem_bin_text {
    char text[512];
} gem_bin_text;

/* An indented line for each axis, with the bin's index on it, and its limits if they are known. */
gem_bin_text gem_shape_spell_bin(const gem_shape *shape, uint64_t bin, bool has_units);

#endif
