/* One page on a histogram: position against time, count rate, position against energy, spectrum. */
#ifndef GEM_IO_HISTOGRAM_FIGURE_H
#define GEM_IO_HISTOGRAM_FIGURE_H

#include "core/config.h"
#include "io/figure.h"

/* A .npy file has no axes, so they come from `config`, or are in bins if that is NULL. */
gem_status gem_histogram_figure_draw(const char *npy_path, const gem_config *config,
                                     gem_figure *figure);

#endif
