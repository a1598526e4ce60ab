#include "mpi/patches.h"

#include <stdbool.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/util.h"

GEM_INLINE bool is_empty(const uint32_t run[GEM_PATCH_BINS]) {
    uint32_t bits = 0;
    for (size_t i = 0; i < GEM_PATCH_BINS; i++)
        bits |= run[i];
    return !bits;
}

static gem_status list_run(gem_patches *patches, const uint32_t *bins, size_t first, size_t size) {
    uint32_t rest[GEM_PATCH_BINS] = {0};
    memcpy(rest, bins + first, size * sizeof *rest);
    while (!is_empty(rest)) {
        gem_patch *of =
            gem_array_with_room(patches->of, patches->count, &patches->room, sizeof *of);
        if (!of)
            return gem_fail_memory();
        gem_patch patch = {.first_bin = (uint32_t)first};
        for (size_t i = 0; i < GEM_PATCH_BINS; i++) {
            patch.counts[i] = (uint8_t)GEM_MIN(rest[i], UINT8_MAX);
            rest[i] -= patch.counts[i];
        }
        patches->of = of;
        of[patches->count++] = patch;
    }
    return GEM_OK;
}

gem_status gem_patches_make(gem_patches *patches, const uint32_t *bins, size_t size) {
    size_t first = 0;
    patches->count = 0;
    for (; first + GEM_PATCH_BINS <= size; first += GEM_PATCH_BINS)
        if (!is_empty(bins + first))
            GEM_TRY(list_run(patches, bins, first, GEM_PATCH_BINS));
    return list_run(patches, bins, first, size - first);
}

void gem_patches_apply(const gem_patches *patches, uint32_t *bins, size_t size) {
    for (size_t p = 0; p < patches->count; p++) {
        const gem_patch patch = patches->of[p];
        const size_t run = GEM_MIN(size - patch.first_bin, GEM_PATCH_BINS);
#pragma omp simd
        for (size_t i = 0; i < run; i++)
            bins[patch.first_bin + i] += patch.counts[i];
    }
}
