/* Matches the clusters of one stretch of time into photons, as if there were no others. */
#ifndef GEM_CORE_MATCH_H
#define GEM_CORE_MATCH_H

#include "core/strips.h"

/* A cluster among those of its plane. */
typedef struct gem_entrant {
    int64_t time; /* with its plane's delay, and with long pauses left out */
    uint32_t charge;
    int32_t sixteenths;
    uint32_t index;       /* among the clusters that were given */
    uint16_t outcome;     /* GEM_UNMATCHED, GEM_AMBIGUOUS, or GEM_ACCEPTED if it is in a photon */
    uint16_t is_shared;   /* by several candidates */
    uint32_t partners[2]; /* of a photon's X cluster: its places on the planes Y and U */
} gem_entrant;

/* Each plane's entrants are in time order, and end in one whose time and index are above all. It
 * starts zeroed, and can be used again; free() `memory`. */
typedef struct gem_match {
    gem_entrant *planes[GEM_MOST_PLANES + 1]; /* by gem_strip_cluster's plane */
    gem_entrant *memory;
    size_t room;
} gem_match;

/* The clusters are in time order. */
gem_status gem_match_clusters(gem_match *match, const gem_rule *rule,
                              const gem_strip_cluster *clusters, size_t count);

/* Gives the photon of an accepted X cluster its time and charge, and returns its position. */
GEM_INLINE uint32_t gem_match_photon(const gem_match *match, const gem_rule *rule,
                                     const gem_strip_cluster *clusters, const gem_entrant *x,
                                     gem_cluster *photon) {
    const gem_entrant *y = &match->planes[1][x->partners[0]];
    photon->time = clusters[x->index].time;
    photon->charge = x->charge + y->charge;
    if (rule->readout.layout == GEM_XYU)
        photon->charge += match->planes[2][x->partners[1]].charge;
    return (uint32_t)clusters[y->index].bin * rule->axes.x_bins + (uint32_t)clusters[x->index].bin;
}

/* Where that photon lies on the axes. */
GEM_INLINE gem_placement gem_match_place(const gem_match *match, const gem_rule *rule,
                                         const gem_strip_cluster *clusters, const gem_entrant *x,
                                         uint64_t *bin) {
    gem_cluster photon;
    const uint32_t position = gem_match_photon(match, rule, clusters, x, &photon);
    return gem_axes_place_at(&rule->axes, &photon, position, gem_axes_positions(&rule->axes), bin);
}

#endif
