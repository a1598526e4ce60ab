/* The scalar loop of the local rule: a linker whose clusters are counted through a scan. This is
 * all of `seq`, and whatever the vector code of `cpu` finds awkward. */
#ifndef GEM_KERNELS_LOCAL_SCAN_H
#define GEM_KERNELS_LOCAL_SCAN_H

#include "core/linker.h"
#include "kernels/scan.h"

typedef struct gem_local_scan {
    gem_scan *scan;
    gem_linker *linker;
    const bool *is_border; /* the inflow's */
    gem_events *leftovers; /* whole clusters may go here in time order, and so skip the linker */
    /* On strip planes, for the clusters that pass the cuts: those of the linker, and those of the
     * vector code, which are in time order. Else they are NULL. */
    gem_strips *strips, *sifted;
    gem_surroundings around;
    gem_counters *by_slice; /* the batch's, which other threads add to as well */
} gem_local_scan;

/* Begins a part of the batch. The fields before `around` are set, and the scan has been started. */
void gem_local_scan_start(gem_local_scan *local, const gem_batch *batch, gem_surroundings around);

#endif
