/* Sets lists of clusters side by side: their sizes, and their spectra about the main peak. */
#ifndef GEM_PLOTS_CLUSTERS_H
#define GEM_PLOTS_CLUSTERS_H

#include "plots/figure.h"

gem_status gem_cluster_figure_draw(const char *const *paths, size_t count, gem_figure *figure);

#endif
