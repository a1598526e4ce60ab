#include "detector/pad_groups.h"

#include "core/readout.h"

typedef struct grid {
    gem_pad_share *pads;
    uint32_t count, columns, rows;
} grid;

/* Makes one group of the square's sound pads, and returns their clusters. */
static double join_square(const grid *self, gem_place corner, uint32_t side) {
    double clusters = 0;
    uint32_t first = UINT32_MAX;
    for (uint32_t y = corner.y; y < GEM_MIN(corner.y + side, self->rows); y++)
        for (uint32_t x = corner.x; x < GEM_MIN(corner.x + side, self->columns); x++) {
            const uint32_t pad = y * self->columns + x;
            if (pad >= self->count || !self->pads[pad].is_sound)
                continue;
            first = GEM_MIN(first, pad);
            self->pads[pad].group = first;
            self->pads[pad].side = side;
            clusters += self->pads[pad].clusters;
        }
    return clusters;
}

/* NOLINTNEXTLINE(misc-no-recursion): each call halves the side */
static void divide_square(const grid *self, gem_place corner, uint32_t side, double enough) {
    const uint32_t half = side / 2;
    gem_place quarters[4];
    int lit = 0;
    for (uint32_t q = 0; q < GEM_COUNT(quarters); q++) {
        quarters[q] = (gem_place){corner.x + q % 2 * half, corner.y + q / 2 * half};
        lit += join_square(self, quarters[q], half) > 0;
    }
    if (join_square(self, corner, side) < enough * GEM_MAX(lit, 1) || !half)
        return;
    for (uint32_t q = 0; q < GEM_COUNT(quarters); q++)
        divide_square(self, quarters[q], half, enough);
}

void gem_pads_group(gem_pad_share *pads, uint32_t count, uint32_t columns, double enough) {
    const grid self = {pads, count, columns, (count + columns - 1) / columns};
    uint32_t side = 1;
    while (side < GEM_MAX(self.columns, self.rows))
        side *= 2;
    divide_square(&self, (gem_place){0, 0}, side, enough);
}
