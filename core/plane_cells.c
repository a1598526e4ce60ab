#include "core/plane_cells.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/error.h"
#include "core/readout.h"

gem_status gem_cell_plane(const gem_cell *cell, uint32_t planes, uint64_t *plane) {
    for (*plane = 0; *plane < planes; ++*plane)
        if (cell->text &&
            toupper((unsigned char)*cell->text) == gem_plane_letter((uint32_t)*plane) &&
            !cell->text[1])
            return GEM_OK;
    if (gem_cell_whole(cell, planes - 1, plane) == GEM_OK)
        return GEM_OK;
    return gem_fail(GEM_FAILED, "%s; the planes of readout.layout are %s", gem_error_message(),
                    planes == 2 ? "0 and 1, or X and Y" : "0, 1 and 2, or X, Y and U");
}

gem_status gem_cell_channel(const gem_cell *cell, uint64_t row, uint32_t columns,
                            uint64_t *channel) {
    if (gem_cell_whole(cell, columns - 1, channel) != GEM_OK)
        return gem_fail(GEM_FAILED, "%s; readout.columns is %" PRIu32, gem_error_message(),
                        columns);
    *channel += row * columns;
    return GEM_OK;
}
