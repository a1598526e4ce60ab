#include "gen/block.h"

#include <gsl/gsl_errno.h>
#include <math.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"

/* Part of the data's definition: another value gives other bytes. */
enum { PHOTONS_A_BLOCK = 8192 };

gem_status gem_model_open(const gem_config *config, gem_model *model) {
    if (!config->detector.channels.given)
        return gem_fail(GEM_INVALID, "the generator needs a number for detector.channels");
    if (!config->dataset.counts_per_kev.digits)
        return gem_fail(GEM_INVALID, "the generator needs dataset.counts_per_kev, its gain");
    gsl_set_error_handler_off(); /* it would abort; results are checked instead */
    GEM_TRY(gem_photon_source_open(config, &model->source));
    GEM_TRY(gem_detector_open(config, &model->detector));
    const double ticks = fmin(ceil(PHOTONS_A_BLOCK / model->source.photons_per_tick), 0x1p56);
    model->block_ticks = (uint64_t)fmax(ticks, model->detector.max_delay);
    model->seed = config->source.seed;
    return GEM_OK;
}

void gem_model_close(gem_model *model) {
    gem_photon_source_close(&model->source);
    gem_detector_close(&model->detector);
}

double gem_model_block_bytes(const gem_model *model) {
    const double ticks = (double)(model->block_ticks + model->detector.max_delay);
    return ticks * model->source.photons_per_tick *
           (double)(gem_detector_max_events(&model->detector) * 2 * sizeof(gem_event));
}

static bool grow(gem_event **events, size_t capacity) {
    gem_event *grown = realloc(*events, capacity * sizeof *grown);
    if (grown)
        *events = grown;
    return grown != NULL;
}

static bool reserve(gem_block *block, size_t events) {
    if (events <= block->capacity)
        return true;
    const size_t capacity = events + events / 16;
    if (!grow(&block->events, capacity) || !grow(&block->spare, capacity))
        return false;
    block->capacity = capacity;
    return true;
}

/* Appends those of the cell's events that fall in the block that begins at `block_start`. */
static bool add_cell(gem_block *block, const gem_model *model, uint64_t cell,
                     uint64_t block_start) {
    const uint64_t margin = model->detector.max_delay, body = model->block_ticks - margin;
    const uint64_t start = cell / 2 * model->block_ticks + cell % 2 * body;
    const uint64_t ticks = cell % 2 ? margin : body;
    gem_random random;
    gem_random_start(&random, model->seed, cell);
    const size_t photons = gem_photon_count(&model->source, &random, ticks);
    if (!reserve(block, block->count + photons * gem_detector_max_events(&model->detector)))
        return false;
    size_t end = block->count;
    for (size_t p = 0; p < photons; p++) {
        const gem_photon photon = gem_photon_draw(&model->source, &random, start, ticks);
        end += gem_detector_respond(&model->detector, &random, &photon, block->events + end);
    }
    for (size_t i = block->count; i < end; i++)
        if (block->events[i].time - block_start < model->block_ticks)
            block->events[block->count++] = block->events[i];
    return true;
}

/* A radix sort: stable, so that the order of equal times is defined, and fast. */
static void sort_by_time(gem_block *block, uint64_t start, uint64_t ticks) {
    enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };
    for (unsigned shift = 0; (ticks - 1) >> shift; shift += DIGIT_BITS) {
        gem_event *from = block->events, *to = block->spare;
        uint32_t place[DIGITS + 1] = {0};
        for (size_t i = 0; i < block->count; i++)
            place[((from[i].time - start) >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            place[digit] += place[digit - 1];
        for (size_t i = 0; i < block->count; i++)
            to[place[((from[i].time - start) >> shift) % DIGITS]++] = from[i];
        block->events = to;
        block->spare = from;
    }
}

bool gem_block_fill(gem_block *block, const gem_model *model, uint64_t number) {
    const uint64_t start = number * model->block_ticks;
    block->count = 0;
    for (uint64_t cell = number ? 2 * number - 1 : 0; cell <= 2 * number + 1; cell++)
        if (!add_cell(block, model, cell, start))
            return false;
    sort_by_time(block, start, model->block_ticks);
    return true;
}

void gem_block_release(gem_block *block) {
    free(block->events);
    free(block->spare);
}
