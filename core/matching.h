/* Which clusters of the strip planes belong to one photon (docs/strip-planes.md).
 *
 * A cluster's outcome depends on its candidates, and on the other candidates of their clusters, but
 * on nothing further. So matching may be divided anywhere, if each part sees a little of the next.
 */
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

GEM_INLINE bool gem_matching_charges_agree(const gem_matching *matching, uint64_t a, uint64_t b) {
    return 100 * GEM_MAX(a, b) <= matching->max_ratio * GEM_MIN(a, b);
}

/* The three are centroids in sixteenths of a strip. */
GEM_INLINE bool gem_matching_strips_agree(const gem_matching *matching, int64_t x, int64_t y,
                                          int64_t u) {
    const int64_t slack = 16 * (int64_t)matching->tolerance;
    const int64_t lowest =
        matching->u[0] * x + matching->u[1] * y + 16 * (int64_t)matching->u[2] - slack;
    return (uint64_t)(GEM_U_SCALE * u - lowest) <= 2 * (uint64_t)slack;
}

/* The most ticks between a cluster and another on which its outcome depends. */
GEM_INLINE uint32_t gem_matching_reach(const gem_matching *matching, uint32_t planes) {
    int32_t least = matching->delays[0], most = least;
    for (uint32_t plane = 1; plane < planes; plane++) {
        least = GEM_MIN(least, matching->delays[plane]);
        most = GEM_MAX(most, matching->delays[plane]);
    }
    return 2 * matching->max_gap + (uint32_t)(most - least);
}

#endif
