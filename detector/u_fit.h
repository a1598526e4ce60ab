/* Finds the relation u = a x + b y + c among places of which many may be wrong. */
#ifndef GEM_DETECTOR_U_FIT_H
#define GEM_DETECTOR_U_FIT_H

#include <stddef.h>

#include "gemsxr.h"

typedef struct gem_strips_hit {
    double x, y, u;
} gem_strips_hit;

typedef struct gem_u_relation {
    double a, b, c;
    double sigma; /* of u about the relation, in strips */
    double reach; /* a hit that is further off than this took no part in the fit */
} gem_u_relation;

static inline double gem_u_offset(const gem_u_relation *relation, const gem_strips_hit *hit) {
    return hit->u - relation->a * hit->x - relation->b * hit->y - relation->c;
}

/* a and b are whole 4096ths, as matching takes them. Fails if the hits show no clear relation. */
gem_status gem_u_relation_find(const gem_strips_hit *hits, size_t count, gem_u_relation *relation);

#endif
