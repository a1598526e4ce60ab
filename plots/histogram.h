/* One page on a histogram: position against time, count rate, position against energy, spectrum. */
#ifndef GEM_PLOTS_HISTOGRAM_H
#define GEM_PLOTS_HISTOGRAM_H

#include "io/histogram_file.h"
#include "plots/figure.h"

/* The bins whose centres lie in it are shown. It is in the axis's unit, and may be infinite. */
typedef struct gem_range {
    double from, to;
    const char *unit; /* "s" or "keV" if it was given with a unit, which the axis must then have */
} gem_range;

typedef struct gem_histogram_view {
    gem_range ranges[GEM_AXES];
    bool has_log_spectrum;
    void (*warn)(const char *text); /* hears what makes the slices shown doubtful */
} gem_histogram_view;

/* The axes come from `config`, or are in bins if that is NULL, as it may be for a .npy file. */
gem_status gem_histogram_figure_draw(const gem_histogram_file *file, const gem_config *config,
                                     const gem_histogram_view *view, gem_figure *figure);

#endif
