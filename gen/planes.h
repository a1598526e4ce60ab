/* What is special to strip planes: where a photon falls on each, and its share of the charge. */
#ifndef GEM_GEN_PLANES_H
#define GEM_GEN_PLANES_H

#include "gen/cloud.h"

enum { GEM_U_PLANE = 2 };

/* It starts zeroed, and is closed even after a failure. On a row and on pads it stays so. */
typedef struct gem_planes {
    uint32_t count, strips;
    uint32_t delays[GEM_MOST_PLANES]; /* in ticks; the earliest plane has none */
    double u[3], share_spread;
    gem_cloud clouds[GEM_MOST_PLANES];
} gem_planes;

gem_status gem_planes_open(const gem_config *config, gem_planes *planes);
void gem_planes_close(gem_planes *planes);

/* Gives each plane's delay, and returns the longest. */
uint32_t gem_planes_delays(const gem_config *config, uint32_t delays[GEM_MOST_PLANES]);

/* Where a point falls on a plane, in strips. On U that may be off the plane. */
static inline double gem_planes_project(const gem_planes *planes, uint32_t plane, gem_spot at) {
    return plane == GEM_U_PLANE ? planes->u[0] * at.x + planes->u[1] * at.y + planes->u[2]
           : plane              ? at.y
                                : at.x;
}

/* Draws each plane's share of one photon's charge. They add up to 1. */
void gem_planes_share(const gem_planes *planes, gem_random *random, double shares[GEM_MOST_PLANES]);

#endif
