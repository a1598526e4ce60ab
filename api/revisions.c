#include "api/revisions.h"

#include <stdlib.h>

#include "base/error.h"

gem_status gem_revisions_add(gem_revisions *revisions, uint64_t slice, const gem_rule *rule,
                             gem_calibration *calibration, uint64_t *version) {
    while (revisions->count && revisions->of[revisions->count - 1].slice >= slice)
        free(revisions->of[--revisions->count].calibration);
    if (revisions->count == GEM_COUNT(revisions->of)) {
        free(calibration);
        return gem_fail(GEM_WOULD_BLOCK, "%d changes are waiting for their slices already",
                        GEM_MOST_REVISIONS);
    }
    *version = revisions->versions++;
    revisions->of[revisions->count++] = (gem_revision){slice, *version, *rule, calibration};
    return GEM_OK;
}

const gem_revision *gem_revisions_next(const gem_revisions *revisions) {
    const size_t next = revisions->in_force + 1;
    return next < revisions->count ? &revisions->of[next] : NULL;
}

uint64_t gem_revisions_version_of(gem_revisions *revisions, uint64_t slice) {
    gem_revision *of = revisions->of;
    while (revisions->count > 1 && of[1].slice <= slice) {
        free(of[0].calibration);
        memmove(of, of + 1, --revisions->count * sizeof *of);
        revisions->in_force -=
            revisions->in_force > 0; /* after the last event, none comes into force */
    }
    return of[0].version;
}

void gem_revisions_release(gem_revisions *revisions) {
    while (revisions->count)
        free(revisions->of[--revisions->count].calibration);
}
