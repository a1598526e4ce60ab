/* The figure of a tomogram: a few frames, above the traces of its emission. */
#ifndef GEM_PLOTS_TOMOGRAM_H
#define GEM_PLOTS_TOMOGRAM_H

#include "plots/histogram.h"

/* It shows the view's range of time, and the sum of the bands whose centres are in its range of
 * energy. */
gem_status gem_tomogram_figure_draw(const char *path, const gem_histogram_view *view,
                                    gem_figure *figure);

#endif
