/* The first stage of GEM_EXCHANGE_EDGES: a rank counts the clusters that lie within its own cards,
 * so that only the others' events have to travel.
 *
 * A card's territory is the channels from its first one up to the next card's first. A rank's
 * border is every channel that is in, or a neighbour of, the territory of another rank's card. An
 * event outside its rank's territories is a trespasser: no other rank expects it, so no rank's
 * sifting of that part holds. Trespassers lie at the border, and so are found among the leftovers.
 */
#ifndef GEM_MPI_SIFTER_H
#define GEM_MPI_SIFTER_H

#include "mpi/report.h"

/* What a rank makes of its events of one part. It starts zeroed. */
typedef struct gem_parcel {
    gem_streams leftovers; /* calibrated, and each in any of the rank's streams that can name it */
    gem_counters counters;
    gem_patches patches; /* of the part's slices */
    bool has_trespassers;
    uint8_t *records;
    size_t room;
} gem_parcel;

void gem_parcel_free(gem_parcel *parcel);

typedef struct gem_sifter gem_sifter;

/* The streams are those of all ranks. The reporter gives the rule, the calibration and the size of
 * a part, and must outlive the sifter. Close it even after a failure. */
gem_status gem_sifter_open(gem_team team, const gem_streams *streams, const gem_reporter *reporter,
                           const gem_options *options, gem_sifter **sifter);

gem_status gem_sifter_sift(gem_sifter *sifter, const gem_part *part, gem_parcel *parcel);

void gem_sifter_close(gem_sifter *sifter);

#endif
