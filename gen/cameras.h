/* What each channel sees of the poloidal plane: its etendue times the integral of the emissivity
 * along its line of sight. */
#ifndef GEM_GEN_CAMERAS_H
#define GEM_GEN_CAMERAS_H

#include "gen/source.h"

/* Gives a source its chances for each strip and the shape of its sawteeth. */
gem_status gem_cameras_view(const gem_config *config, gem_photon_source *source);

#endif
