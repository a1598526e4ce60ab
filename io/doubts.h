/* Signs that a file's hits, though valid, are not what its maker meant. Each sign gives one
 * warning that names the likely cause, and no hit is changed or left out. */
#ifndef GEM_IO_DOUBTS_H
#define GEM_IO_DOUBTS_H

#include "base/table.h"

/* What is known of one file's rows. It starts zeroed. */
typedef struct gem_doubts {
    uint64_t rows, zero_rows, earliest, latest;
    uint64_t channel_sum, charge_sum, time_sum;
    bool last_is_totals;
} gem_doubts;

/* Takes a row's values as the file has them. A time that is not a whole number is given as 0. */
void gem_doubts_add(gem_doubts *doubts, uint64_t channel, uint64_t charge, uint64_t time);

/* `assumed_layout` is NULL unless nothing but the file's name told how its bytes are laid out. */
void gem_doubts_voice(const gem_doubts *doubts, const char *path, const char *assumed_layout,
                      gem_warner *warn);

#endif
