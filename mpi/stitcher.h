/* On rank 0: joins the reports, in time order, into slices and counters. Under the pack rule it
 * holds one open pack and one open slice, however long the pack is, since no other pack's clusters
 * lie within it.
 *
 * Under the local rule, a linker joins the parts' leftovers. A slice stays open while one of those
 * may count in it, and the counts of later slices wait in a backlog meanwhile. */
#ifndef GEM_MPI_STITCHER_H
#define GEM_MPI_STITCHER_H

#include "mpi/backlog.h"
#include "mpi/report.h"

typedef struct gem_stitcher gem_stitcher;

/* Hands over up to `most_slices` empty slices at a time. Events are on channels below `channels`.
 * The rule must outlive the stitcher. */
gem_status gem_stitcher_open(const gem_rule *rule, uint32_t channels, uint64_t most_slices,
                             gem_stitcher **stitcher);

/* The sink gets, in order, every slice that no rank kept. If `ranks_keep` slices, the linker's
 * clusters are in none of them, and are to be taken after the finish. */
void gem_stitcher_begin(gem_stitcher *stitcher, const gem_sink *sink, bool ranks_keep);
gem_status gem_stitcher_add(gem_stitcher *stitcher, const gem_report *report);
gem_status gem_stitcher_finish(gem_stitcher *stitcher, uint64_t counters[GEM_COUNTERS]);

/* Takes up to `most` of those, and gives their number. */
size_t gem_stitcher_take_linked(gem_stitcher *stitcher, gem_counts *counts, size_t most);

/* Fails if a bin overflows. */
gem_status gem_add_counts(uint32_t *bins, const uint32_t *counts, size_t size);

void gem_stitcher_close(gem_stitcher *stitcher);

#endif
