/* The correction for pile-up. Clusters pile up but events do not, so the share of the events that
 * lie in the cluster of a single photon is the share of the photons that survive.
 * docs/traces.md gives the method, its accuracy and its limits. */
#ifndef GEM_PLASMA_MEETINGS_H
#define GEM_PLASMA_MEETINGS_H

#include "core/config.h"

/* The events of one slice and range of channels, by the kind of their cluster. It starts zeroed. */
typedef struct gem_meetings {
    double passed;   /* it passed the cuts, and no channel fired twice */
    double repeated; /* a channel fired twice, so it holds several photons */
    double doubtful; /* it failed the cuts without that: one photon, or two side by side */
    double passed_clusters,
        passed_squares; /* of the first kind: how many, and their sizes squared */
} gem_meetings;

/* Adds this share of the cluster's events. */
void gem_meetings_add(gem_meetings *meetings, const gem_listed_cluster *cluster, double share);

typedef struct gem_correction {
    double factor;  /* from the counted rate to the one without pile-up; at least 1 */
    bool is_unsure; /* the cuts, or the spread of the sizes, may put it off by over 5 % */
} gem_correction;

gem_correction gem_meetings_correction(const gem_meetings *meetings, const gem_config *config);

#endif
