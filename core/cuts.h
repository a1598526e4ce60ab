/* Which clusters pass. kernels/cpu/judge.h has the same tests for a vector of clusters. */
#ifndef GEM_CORE_CUTS_H
#define GEM_CORE_CUTS_H

#include <stdbool.h>

#include "core/cluster.h"
#include "core/counters.h"

/* Each field is the setting of that name in [clusters]. */
typedef struct gem_cuts {
    uint32_t min_size, max_size, max_span, max_valley;
    bool allow_repeats;
} gem_cuts;

/* The first cut that takes the cluster, or GEM_ACCEPTED if it passes them all. */
GEM_INLINE gem_counter gem_cuts_apply(const gem_cuts *cuts, const gem_cluster *cluster) {
    if (cluster->size < cuts->min_size || cluster->size > cuts->max_size)
        return GEM_REJECTED_SIZE;
    if (cluster->size != cluster->fired_channels && !cuts->allow_repeats)
        return GEM_REJECTED_REPEAT;
    if (cluster->span > cuts->max_span)
        return GEM_REJECTED_SPAN;
    if (cluster->charge == 0 || cluster->valley > cuts->max_valley)
        return GEM_REJECTED_SHAPE;
    return GEM_ACCEPTED;
}

#endif
