/* An instruction roofline, with a point for each of Nsight Compute's captures. */
#ifndef GEM_PLOTS_ROOFLINE_H
#define GEM_PLOTS_ROOFLINE_H

#include "base/table.h"
#include "plots/figure.h"

/* A point is named after its file. `warn` hears of a capture whose roofs are not the others'. */
gem_status gem_roofline_draw(const char *const *paths, size_t count, gem_warner *warn,
                             gem_figure *figure);

#endif
