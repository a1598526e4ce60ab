/* The cuts and the calibration of a live analysis, as they change from one slice to another. */
#ifndef GEM_API_REVISIONS_H
#define GEM_API_REVISIONS_H

#include "core/calibration.h"
#include "core/config.h"

enum { GEM_MOST_REVISIONS = 16 };

typedef struct gem_revision {
    uint64_t slice, version;
    gem_rule rule;                /* whose axes do not count */
    gem_calibration *calibration; /* or NULL */
} gem_revision;

/* The first is that of the slices being handed over. An open pack can hold those back, so a later
 * one may be in force for the events. It starts zeroed. */
typedef struct gem_revisions {
    size_t count, in_force;
    uint64_t versions;
    gem_revision of[GEM_MOST_REVISIONS + 1];
} gem_revisions;

/* Takes the calibration over, even if it fails. The slice lies after that of the one in force,
 * unless no event has been analysed yet. */
gem_status gem_revisions_add(gem_revisions *revisions, uint64_t slice, const gem_rule *rule,
                             gem_calibration *calibration, uint64_t *version);

/* The one that follows that in force, or NULL. */
const gem_revision *gem_revisions_next(const gem_revisions *revisions);

/* The version of a slice. They are asked for in order. */
uint64_t gem_revisions_version_of(gem_revisions *revisions, uint64_t slice);

void gem_revisions_release(gem_revisions *revisions);

#endif
