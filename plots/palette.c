#include "plots/palette.h"

#include <string.h>

/* The tuned back ends get the first colours. */
const gem_palette gem_backend_palette = {
    GEM_GREY, {"cuda", "cpu", "seq", "cuda-paper", "cuda-cub", "staged", "octave", ""}};

const gem_palette gem_phase_palette = {
    GEM_GREY, {"allocate", "upload", "merge", "ranges", "analyse", "download", "free", "other"}};

size_t gem_palette_number(gem_palette *palette, const char *name) {
    for (size_t i = 0; i < palette->count; i++)
        if (!strcmp(palette->names[i], name))
            return i + 1;
    if (palette->count == GEM_MOST_COLOURS)
        return GEM_GREY;
    palette->names[palette->count++] = name;
    return palette->count;
}
