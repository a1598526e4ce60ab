/* Counts that wait for their slice. They come in any order, and leave in that of the slices. */
#ifndef GEM_MPI_BACKLOG_H
#define GEM_MPI_BACKLOG_H

#include <stddef.h>
#include <stdint.h>

#include "gemsxr.h"

typedef struct gem_counts {
    uint64_t slice, bin; /* the bin counts from the start of the slice */
    uint32_t counts;
} gem_counts;

/* A binary heap. It starts zeroed; free() `of`. */
typedef struct gem_backlog {
    gem_counts *of;
    size_t count, room;
} gem_backlog;

gem_status gem_backlog_add(gem_backlog *backlog, gem_counts counts);

/* The earliest slice that counts wait for, or UINT64_MAX if there are none. */
static inline uint64_t gem_backlog_earliest(const gem_backlog *backlog) {
    return backlog->count ? backlog->of[0].slice : UINT64_MAX;
}

/* Takes an entry of that slice. */
gem_counts gem_backlog_take(gem_backlog *backlog);

#endif
