/* Writes the truth block by block. A photon's row waits until no later block can add to its events.
 */
#ifndef GEM_GEN_TRUTH_WRITER_H
#define GEM_GEN_TRUTH_WRITER_H

#include "gen/block.h"

typedef struct gem_truth_files {
    FILE *photons, *origins[GEM_MAX_STREAMS];
    FILE *calibration; /* gets the calibration that undoes the gains; may be NULL */
} gem_truth_files;

/* The caller zeroes it, and fills in the first five fields. */
typedef struct gem_truth_writer {
    const gem_truth_files *files;
    const gem_model *model;
    size_t cards;
    uint32_t channels_per_card;
    uint64_t start; /* added to every time */

    uint64_t rows, events[GEM_MAX_STREAMS];
    uint32_t *waiting; /* the events so far of the photons that the next block starts with */
    size_t waiting_count;
} gem_truth_writer;

gem_status gem_truth_writer_open(gem_truth_writer *writer);

/* `kept` is the number of the block's events that each card got. The photons from tick `until` on
 * wait for the next block, or are left out if there is none. */
gem_status gem_truth_writer_add(gem_truth_writer *writer, gem_block *block, const gem_streams *kept,
                                uint64_t until);

/* The caller checks the files for errors. */
gem_status gem_truth_writer_finish(const gem_truth_writer *writer);

void gem_truth_writer_close(gem_truth_writer *writer);

#endif
