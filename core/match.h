/* Matches the clusters of one stretch of time into photons, as if there were no others. */
#ifndef GEM_CORE_MATCH_H
#define GEM_CORE_MATCH_H

#include "core/strips.h"

/* A cluster among those of its plane. */
typedef struct gem_entrant {
    int64_t time; /* with its plane's delay, and with long pauses left out */
    uint32_t charge;
    int32_t sixteenths;
    uint32_t index; /* among the clusters that were given */
    uint16_t bin;
    uint8_t candidates; /* that it is in: 0, 1, or some higher number for several */
    bool is_in_photon;
    uint32_t partners[2]; /* of a photon's X cluster: its places on the planes Y and U */
} gem_entrant;

/* The outcome of one that is in no photon. */
GEM_INLINE gem_counter gem_entrant_failure(const gem_entrant *entrant) {
    return entrant->candidates ? GEM_AMBIGUOUS : GEM_UNMATCHED;
}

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

/* These three tell of the photon that an X cluster is in. */
GEM_INLINE uint32_t gem_match_position(const gem_match *match, const gem_rule *rule,
                                       const gem_entrant *x) {
    return match->planes[1][x->partners[0]].bin * rule->axes.x_bins + x->bin;
}

GEM_INLINE uint32_t gem_match_charge(const gem_match *match, const gem_rule *rule,
                                     const gem_entrant *x) {
    return x->charge + match->planes[1][x->partners[0]].charge +
           (rule->readout.layout == GEM_XYU ? match->planes[2][x->partners[1]].charge : 0);
}

GEM_INLINE gem_placement gem_match_place(const gem_match *match, const gem_rule *rule,
                                         const gem_strip_cluster *clusters, const gem_entrant *x) {
    gem_cluster photon = gem_cluster_at(0);
    uint64_t bin;
    photon.time = clusters[x->index].time;
    photon.charge = gem_match_charge(match, rule, x);
    return gem_axes_place_at(&rule->axes, &photon, gem_match_position(match, rule, x),
                             gem_axes_positions(&rule->axes), &bin);
}

#endif
