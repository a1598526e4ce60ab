/* Finds the settings of [match] from the data alone (docs/calibration.md). */
#ifndef GEM_DETECTOR_MATCH_FIT_H
#define GEM_DETECTOR_MATCH_FIT_H

#include <stdio.h>

#include "core/config.h"
#include "detector/delay_fit.h"
#include "detector/u_fit.h"

/* How one of the limits of [match] suits the photons. */
typedef struct gem_match_limit {
    const char *key;
    double set, kept; /* its value in the settings, and the share of the photons within that */
    double ample;     /* a value that would keep 98 % */
} gem_match_limit;

typedef struct gem_match_fit {
    uint32_t planes;
    gem_lag lags[GEM_MOST_PLANES]; /* of each plane after X */
    int32_t delays[GEM_MOST_PLANES];
    gem_u_relation relation; /* on three planes */
    /* The times with just one cluster on each plane, and those that also obey the relation. */
    size_t lone, photons;
    gem_match_limit limits[3]; /* as many as there are planes, since the tolerance needs U */
} gem_match_fit;

/* The layout must have planes. Fails if the data give no clear answer. */
gem_status gem_match_fit_make(const gem_streams *raw, const gem_config *config, gem_match_fit *fit);

/* As a profile. The caller checks `file` for errors. */
void gem_match_fit_write(FILE *file, const gem_match_fit *fit);

#endif
