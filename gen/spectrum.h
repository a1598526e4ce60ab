/* The energies of photons: lines, over a continuum or a table. */
#ifndef GEM_GEN_SPECTRUM_H
#define GEM_GEN_SPECTRUM_H

#include "core/config.h"
#include "gen/curve.h"
#include "gen/random.h"

/* It starts zeroed, and is closed even after a failure. */
typedef struct gem_spectrum {
    double line_share;
    gem_lines lines;
    gsl_ran_discrete_t *line;
    gem_curve table;
    double energy_min, energy_step; /* of the continuum's bins, without a table */
    gsl_ran_discrete_t *interval;   /* between the table's points, or else one of those bins */
} gem_spectrum;

gem_status gem_spectrum_open(const gem_config *config, gem_spectrum *spectrum);
gem_status gem_spectrum_open_lines(const char *lines, gem_spectrum *spectrum);
void gem_spectrum_close(gem_spectrum *spectrum);

/* In keV. */
double gem_spectrum_draw(const gem_spectrum *spectrum, gem_random *random);

#endif
