/* A table's way to name a channel of strip planes: by its plane, and its strip in that plane. */
#ifndef GEM_CORE_PLANE_CELLS_H
#define GEM_CORE_PLANE_CELLS_H

#include "base/table.h"

/* A plane is its number or its letter, and below `planes`. */
gem_status gem_cell_plane(const gem_cell *cell, uint32_t planes, uint64_t *plane);

/* The channel of the strip or pad that `cell` names in this plane or row. */
gem_status gem_cell_channel(const gem_cell *cell, uint64_t row, uint32_t columns,
                            uint64_t *channel);

#endif
