#include "plasma/pixels.h"

#include <math.h>

#include "base/error.h"

/* Opening a solver takes a time that grows with the square of the pixels. */
enum { LEAST_A_SIDE = 4, MOST_PIXELS = 20000 };

gem_status gem_pixels_of(const gem_config *config, gem_pixels *pixels) {
    const gem_outline outline = gem_outline_of(config);
    const double side = gem_decimal_to_double(config->tomography.pixel), rounding = 1e-6;
    const double columns = ceil(2 * outline.half_width / side - rounding);
    const double rows = ceil(2 * outline.half_height / side - rounding);
    if (fmin(rows, columns) < LEAST_A_SIDE || rows * columns > MOST_PIXELS)
        return gem_fail(GEM_INVALID,
                        "tomography.pixel makes %.0f x %.0f pixels of this plasma; it takes at "
                        "least %d a side, and at most %d in all",
                        columns, rows, LEAST_A_SIDE, MOST_PIXELS);
    *pixels = (gem_pixels){(uint32_t)rows, (uint32_t)columns, outline.r - (columns - 1) / 2 * side,
                           outline.z - (rows - 1) / 2 * side, side};
    return GEM_OK;
}

/* A line's way along one axis, in pixels from the grid's edge: `start` + t `pace` for t from 0
 * to 1. */
typedef struct way {
    double start, pace;
} way;

static way way_along(double from, double to, double first_centre, double side) {
    return (way){(from - first_centre) / side + 0.5, (to - from) / side};
}

/* Narrows [*begin, *end] to where the way is in this row or column. */
static void clip(way along, uint32_t cell, double *begin, double *end) {
    if (along.pace == 0) {
        *end = floor(along.start) == cell ? *end : *begin;
        return;
    }
    const double a = (cell - along.start) / along.pace, b = (cell + 1 - along.start) / along.pace;
    *begin = fmax(*begin, fmin(a, b));
    *end = fmin(*end, fmax(a, b));
}

void gem_pixels_trace(const gem_pixels *pixels, const gem_sight_line *line, double *lengths) {
    const way across = way_along(line->r0, line->r1, pixels->r, pixels->side);
    const way up = way_along(line->z0, line->z1, pixels->z, pixels->side);
    const double length = hypot(line->r1 - line->r0, line->z1 - line->z0);
    for (uint32_t row = 0; row < pixels->rows; row++) {
        double row_begin = 0, row_end = 1;
        clip(up, row, &row_begin, &row_end);
        for (uint32_t column = 0; column < pixels->columns && row_begin < row_end; column++) {
            double begin = row_begin, end = row_end;
            clip(across, column, &begin, &end);
            lengths[(size_t)row * pixels->columns + column] += length * fmax(end - begin, 0);
        }
    }
}
