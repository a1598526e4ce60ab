/* The share of a photon's charge that each strip or pad around it gets. The cloud is a Gaussian,
 * and its shares are tabulated for a grid of places within the photon's own strip or pad. */
#ifndef GEM_GEN_CLOUD_H
#define GEM_GEN_CLOUD_H

#include "gen/source.h"

typedef struct gem_cloud {
    /* It covers this many columns, and rows, on either side of the photon's. */
    uint32_t reach, reach_y;
    uint32_t places, places_y;
    float *shares;
} gem_cloud;

/* `sigma` is in pitches, the distance between two neighbours in a row. */
gem_status gem_cloud_open(gem_readout_layout layout, double sigma, gem_cloud *cloud);
void gem_cloud_close(gem_cloud *cloud);

static inline size_t gem_cloud_channels(const gem_cloud *cloud) {
    return (2 * (size_t)cloud->reach + 1) * (2 * (size_t)cloud->reach_y + 1);
}

/* The shares, row by row. On hexagons, a row that is an odd number of rows from the photon's is
 * taken to lie half a pad to the right of it. */
static inline const float *gem_cloud_shares(const gem_cloud *cloud, const gem_photon *photon) {
    const size_t place = (size_t)(photon->within_row * cloud->places_y) * cloud->places +
                         (size_t)(photon->within_strip * cloud->places);
    return cloud->shares + place * gem_cloud_channels(cloud);
}

#endif
