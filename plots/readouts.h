/* The merits of several readouts against the photon rate. */
#ifndef GEM_PLOTS_READOUTS_H
#define GEM_PLOTS_READOUTS_H

#include "plan/readouts.h"
#include "plots/figure.h"

gem_status gem_contest_draw(const gem_contest *contest, const char *host, gem_figure *figure);

#endif
