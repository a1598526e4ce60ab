/* A cabling table: the strip that each channel of each card reads. */
#ifndef GEM_IO_CABLING_H
#define GEM_IO_CABLING_H

#include "base/table.h"

#define GEM_UNCONNECTED UINT64_MAX

/* It starts zeroed. */
typedef struct gem_cabling {
    struct gem_cable *cables;
    size_t count, capacity;
} gem_cabling;

/* Release it even after a failure. */
gem_status gem_cabling_read(const char *path, gem_warner *warn, gem_cabling *cabling);

/* Fails if the table has no such row. The strip may be GEM_UNCONNECTED. */
gem_status gem_cabling_strip(const gem_cabling *cabling, uint64_t card, uint64_t channel,
                             uint64_t *strip);

void gem_cabling_release(gem_cabling *cabling);

#endif
