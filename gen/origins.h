/* Traces a cluster's events back to the photons that made them.
 *
 * A photon's peak is its event of most charge; on strip planes it has one on each. However the
 * photon is split or piled up, just one cluster holds that peak, and only this one can find it. */
#ifndef GEM_GEN_ORIGINS_H
#define GEM_GEN_ORIGINS_H

#include "core/clusters.h"
#include "gen/truth.h"

enum { GEM_NOBODY = -1 }; /* in place of a photon's row */

/* What became of a photon's unmasked events. */
typedef struct gem_offspring {
    bool has_events;
    uint32_t shared_events; /* those that no cluster has shown to be free of pile-up */
} gem_offspring;

typedef struct gem_peaks {
    uint16_t charge[GEM_MOST_PLANES];
    uint8_t held;      /* a bit for each plane on which a cluster has the peak already */
    int64_t next;      /* another photon whose peak is in the same cluster, on pads or on X */
    int64_t y_cluster; /* the gem_lineage.photon of the cluster that holds the peak on Y */
} gem_peaks;

/* The caller zeroes it and fills in the first three fields. Close it even after a failure. */
typedef struct gem_origins {
    const gem_streams *streams;
    const gem_input *input; /* opened on those */
    const gem_truth *truth;

    gem_offspring *offspring; /* for each photon, like the next */
    gem_peaks *peaks;         /* NULL unless they were asked for */
} gem_origins;

gem_status gem_origins_open(gem_origins *origins, bool with_peaks);
void gem_origins_close(gem_origins *origins);

/* If a cluster holds peaks, `photon` is the first of their photons. Otherwise it is the photon that
 * made all of its events, or GEM_NOBODY. */
typedef struct gem_lineage {
    int64_t photon;
    bool holds_peak;
} gem_lineage;

/* The same as one number, for core/match_list.h, and back. */
static inline uint64_t gem_lineage_tag(gem_lineage lineage) {
    return 2 * (uint64_t)(lineage.photon + 1) + lineage.holds_peak;
}

static inline gem_lineage gem_lineage_of(uint64_t tag) {
    return (gem_lineage){(int64_t)(tag / 2) - 1, tag % 2};
}

/* Call it once for each cluster of the input. */
gem_lineage gem_origins_trace(gem_origins *origins, const gem_found_cluster *cluster);

#endif
