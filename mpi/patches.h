/* Counts on their way to another rank. A rank's cards reach only some of a slice's bins, so just
 * the runs of bins that are not empty travel, with a byte for each bin. */
#ifndef GEM_MPI_PATCHES_H
#define GEM_MPI_PATCHES_H

#include <stddef.h>
#include <stdint.h>

#include "gemsxr.h"

enum { GEM_PATCH_BINS = 16 };

/* Larger counts take several patches. None is empty, so there are never more patches than counts.
 */
typedef struct gem_patch {
    uint32_t first_bin;
    uint8_t counts[GEM_PATCH_BINS];
} gem_patch;

/* It starts zeroed; free() `of`. */
typedef struct gem_patches {
    gem_patch *of;
    size_t count, room;
} gem_patches;

/* Lists the counts of `size` bins, which is below 2^32. */
gem_status gem_patches_make(gem_patches *patches, const uint32_t *bins, size_t size);

/* Adds them to as many bins as they were made of. */
void gem_patches_apply(const gem_patches *patches, uint32_t *bins, size_t size);

#endif
