/* Which clusters of the strip planes belong to one photon (docs/strip-planes.md). */
#ifndef GEM_CORE_MATCHING_H
#define GEM_CORE_MATCHING_H

#include "core/readout.h"

enum { GEM_MOST_DELAY = 65535, GEM_U_SCALE = 4096 };

/* The settings of [match]. The relation of u and the tolerance are in units of 1 / GEM_U_SCALE. */
typedef struct gem_matching {
    int32_t delays[GEM_MOST_PLANES];
    uint32_t max_gap, max_ratio;
    int32_t u[3], tolerance;
} gem_matching;

#endif
