/* The plasma as the detector sees it: when photons come, where, and with what energy. */
#ifndef GEM_GEN_SOURCE_H
#define GEM_GEN_SOURCE_H

#include <gsl/gsl_randist.h>

#include "core/config.h"
#include "gen/random.h"

typedef struct gem_photon {
    uint64_t tick;
    double within_tick; /* 0 to 1 */
    uint32_t strip;
    double within_strip; /* 0 to 1 */
    double energy;       /* keV */
} gem_photon;

typedef struct gem_photon_source {
    double photons_per_tick;
    double energy_min, energy_step;
    gsl_ran_discrete_t *spectrum, *profile;
} gem_photon_source;

/* `source` starts zeroed, and is closed even after a failure. */
gem_status gem_photon_source_open(const gem_config *config, gem_photon_source *source);
void gem_photon_source_close(gem_photon_source *source);

/* A Poisson process is a Poisson number of photons, each at a uniform time. Drawing it so keeps
 * time in integers, where summed exponential gaps would pile up libm's last bits. */
size_t gem_photon_count(const gem_photon_source *source, gem_random *random, uint64_t ticks);
gem_photon gem_photon_draw(const gem_photon_source *source, gem_random *random, uint64_t start,
                           uint64_t ticks);

#endif
