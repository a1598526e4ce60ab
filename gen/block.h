/* Time is divided into blocks, whose events any thread can make from the seed and the block's
 * number.
 *
 * Jitter delays some events into the next block. So a block's photons come from two cells, its body
 * and its last few ticks, and the next block draws that second cell again to find its share. */
#ifndef GEM_GEN_BLOCK_H
#define GEM_GEN_BLOCK_H

#include "gen/faults.h"
#include "gen/truth.h"

typedef struct gem_model {
    gem_photon_source source;
    gem_detector detector;
    gem_faults faults;
    uint64_t seed, block_ticks;
    gem_record record;
    bool keeps_truth;
} gem_model;

/* The memory in which one thread makes a block. It starts zeroed, and grows as needed. */
typedef struct gem_block {
    /* In time order. With truth, a tag is an index of `photons`, or GEM_NO_PHOTON. */
    gem_tagged_event *events;
    gem_tagged_event *spare;
    size_t count, capacity;
    size_t drawn; /* photons, whatever became of them */

    /* With truth, the photons of the block's own two cells and of the cell before, by time. */
    gem_true_photon *photons;
    size_t photon_count, photon_capacity;
} gem_block;

/* `model` starts zeroed, and is closed even after a failure. */
gem_status gem_model_open(const gem_config *config, bool keeps_truth, gem_model *model);
void gem_model_close(gem_model *model);

static inline bool gem_model_has_y(const gem_model *model) {
    return model->source.grid.layout != GEM_ROW;
}

/* The bytes of a gem_block at the highest rate, if every photon fires every strip that it can. */
double gem_model_block_bytes(const gem_model *model);

/* Counts how many such blocks fit in the generator's memory. Fails if not even one does. */
gem_status gem_model_count_fitting(const gem_model *model, double *blocks);

/* Whether events can still be expected after this tick. */
bool gem_model_goes_on(const gem_model *model, uint64_t tick);

/* Returns false if memory ran out. */
bool gem_block_fill(gem_block *block, const gem_model *model, uint64_t number);
void gem_block_release(gem_block *block);

#endif
