/* One page on a histogram: its count rate and spectrum, and its image. A row has, for an image,
 * position against time and against energy. */
#ifndef GEM_PLOTS_HISTOGRAM_H
#define GEM_PLOTS_HISTOGRAM_H

#include "io/histogram_file.h"
#include "plots/figure.h"

/* The bins whose centres lie in it are shown. It is in the axis's unit, and may be infinite. */
typedef struct gem_range {
    double from, to;
    const char *unit; /* "s" or "keV" if it was given with a unit, which the axis must then have */
} gem_range;

/* In two dimensions the position is x, and y follows the axes of a row. */
enum { GEM_VIEW_Y = GEM_AXES };

typedef struct gem_histogram_view {
    gem_range ranges[GEM_MOST_AXES];
    bool has_log_spectrum;
    void (*warn)(const char *text); /* hears what makes the slices shown doubtful */
} gem_histogram_view;

/* The axes come from `config`, or are in bins if that is NULL, as it may be for a .npy file. */
gem_status gem_histogram_figure_draw(const gem_histogram_file *file, const gem_config *config,
                                     const gem_histogram_view *view, gem_figure *figure);

#endif
