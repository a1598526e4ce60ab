/* A slice as a list of the bins that are not zero. */
#ifndef GEM_LIVE_SPARSE_H
#define GEM_LIVE_SPARSE_H

#include <stddef.h>
#include <stdint.h>

typedef struct gem_entry {
    uint32_t bin; /* in C order */
    uint32_t count;
} gem_entry;

static inline size_t gem_sparse_length(const uint32_t *bins, size_t count) {
    size_t length = 0;
#pragma omp simd reduction(+ : length)
    for (size_t i = 0; i < count; i++)
        length += bins[i] != 0;
    return length;
}

/* Writes `length` entries, as gem_sparse_length counted them. */
static inline void gem_sparse_pack(const uint32_t *bins, size_t length, gem_entry *entries) {
    for (size_t bin = 0, i = 0; i < length; bin++) {
        entries[i] = (gem_entry){(uint32_t)bin, bins[bin]};
        i += bins[bin] != 0;
    }
}

#endif
