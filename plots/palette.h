/* Numbers for style.gp's colour_of. A built-in name has the same in every figure, and other names
 * get the next ones, in the order in which they come. */
#ifndef GEM_PLOTS_PALETTE_H
#define GEM_PLOTS_PALETTE_H

#include <stddef.h>

/* Grey is the last of the built-in numbers. */
enum { GEM_GREY = 8, GEM_MOST_COLOURS = 72 };

/* names[0] has the number 1. The names are not copied. */
typedef struct gem_palette {
    size_t count;
    const char *names[GEM_MOST_COLOURS];
} gem_palette;

extern const gem_palette gem_backend_palette, gem_phase_palette;

/* Adds the name if it is new. One that finds no room is grey. */
size_t gem_palette_number(gem_palette *palette, const char *name);

#endif
