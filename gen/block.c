#include "gen/block.h"

#include <gsl/gsl_errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"

/* These numbers are part of the data's definition: other values would give other bytes. Blocks
 * have fewer photons if a cloud covers more channels than the widest one does on a row. */
enum { PHOTONS_A_BLOCK = 8192, MOST_CHANNELS_A_CLOUD = 65 };

enum { BLOCK_MEMORY = 160 << 20 }; /* for all threads together */
enum { PHOTONS_A_BATCH = 128 };    /* any number gives the same bytes */

/* The highest rate from this tick on, in photons a tick. Faults count as the photons that would
 * take as much room. */
static double highest_rate(const gem_model *model, double from) {
    double rate = 0;
    for (gem_emitter emitter = 0; emitter < GEM_EMITTERS; emitter++)
        rate += gem_photon_bound(&model->source, emitter, from, INFINITY);
    for (gem_fault fault = 0; fault < GEM_FAULTS; fault++)
        rate += model->faults.per_tick[fault] *
                (double)gem_fault_max_events(&model->faults, fault) /
                (double)gem_detector_max_events(&model->detector);
    return rate;
}

gem_status gem_model_open(const gem_config *config, bool keeps_truth, gem_model *model) {
    if (!config->detector.channels.given)
        return gem_fail(GEM_INVALID, "the generator needs a number for detector.channels");
    if (!config->dataset.counts_per_kev.digits)
        return gem_fail(GEM_INVALID, "the generator needs dataset.counts_per_kev, its gain");
    gsl_set_error_handler_off(); /* it would abort; results are checked instead */
    GEM_TRY(gem_detector_open(config, &model->detector));
    GEM_TRY(gem_photon_source_open(config, &model->source));
    GEM_TRY(gem_faults_open(config, &model->faults));
    const double photons =
        PHOTONS_A_BLOCK *
        fmin(MOST_CHANNELS_A_CLOUD / (double)gem_detector_max_events(&model->detector), 1);
    const double ticks = fmin(ceil(photons / highest_rate(model, 0)), 0x1p56);
    model->block_ticks = (uint64_t)fmax(ticks, model->detector.max_delay);
    model->seed = config->source.seed;
    model->keeps_truth = keeps_truth;
    model->record = gem_config_record(config);
    return GEM_OK;
}

void gem_model_close(gem_model *model) {
    gem_photon_source_close(&model->source);
    gem_detector_close(&model->detector);
    gem_faults_close(&model->faults);
}

double gem_model_block_bytes(const gem_model *model) {
    const double ticks = (double)(model->block_ticks + model->detector.max_delay);
    const size_t bytes = gem_detector_max_events(&model->detector) * 2 * sizeof(gem_tagged_event) +
                         (model->keeps_truth ? 2 * sizeof(gem_true_photon) : 0);
    return ticks * highest_rate(model, 0) * (double)bytes;
}

gem_status gem_model_count_fitting(const gem_model *model, double *blocks) {
    *blocks = BLOCK_MEMORY / gem_model_block_bytes(model);
    if (*blocks < 1)
        return gem_fail(GEM_INVALID,
                        "too many photons within the jitter of one event; lower "
                        "source.photon_rate or detector.jitter%s",
                        model->detector.planes.count ? " or plane_delays" : "");
    return GEM_OK;
}

bool gem_model_goes_on(const gem_model *model, uint64_t tick) {
    const double least_a_second = 1e-6;
    return highest_rate(model, (double)tick) * model->source.clock_hz > least_a_second;
}

static bool reserve_events(gem_block *block, size_t more) {
    const size_t wanted = block->count + more, capacity = wanted + wanted / 16;
    if (wanted <= block->capacity)
        return true;
    if (!gem_array_resize(&block->events, capacity, sizeof(gem_tagged_event)) ||
        !gem_array_resize(&block->spare, capacity, sizeof(gem_tagged_event)))
        return false;
    block->capacity = capacity;
    return true;
}

static bool reserve_photons(gem_block *block, size_t more) {
    const size_t wanted = block->photon_count + more, capacity = wanted + wanted / 16;
    if (wanted <= block->photon_capacity)
        return true;
    if (!gem_array_resize(&block->photons, capacity, sizeof *block->photons))
        return false;
    block->photon_capacity = capacity;
    return true;
}

typedef struct cell {
    uint64_t number, start, ticks;
} cell;

/* Until the photons are sorted, a photon's `events` holds the index that it had before the sort. */
static void keep_photon(gem_block *block, const gem_grid *grid, const gem_photon *photon) {
    const uint32_t tag = (uint32_t)block->photon_count++;
    const gem_spot at = gem_photon_spot(grid, photon);
    block->photons[tag] = (gem_true_photon){photon->tick, at.x, photon->energy, tag, at.y};
}

static bool add_photons(gem_block *block, const gem_model *model, gem_emitter emitter, cell at) {
    const double bound =
        gem_photon_bound(&model->source, emitter, (double)at.start, (double)(at.start + at.ticks));
    if (bound == 0)
        return true;
    gem_random random;
    gem_random_start(&random, model->seed, emitter, at.number);
    const size_t photons =
        gsl_ran_poisson(&random.effect[GEM_EFFECT_ARRIVAL], bound * (double)at.ticks);
    if (!reserve_events(block, photons * gem_detector_max_events(&model->detector)) ||
        (model->keeps_truth && !reserve_photons(block, photons)))
        return false;
    for (size_t first = 0; first < photons; first += PHOTONS_A_BATCH) {
        gem_photon batch[PHOTONS_A_BATCH];
        const size_t drawn =
            gem_photons_draw(&model->source, emitter, bound, &random, at.start, at.ticks, batch,
                             GEM_MIN(photons - first, PHOTONS_A_BATCH));
        const size_t count = gem_detector_admit(&model->detector, &random, batch, drawn);
        block->drawn += drawn;
        block->count +=
            gem_detector_respond(&model->detector, &random, batch, count,
                                 (uint32_t)block->photon_count, block->events + block->count);
        for (size_t i = 0; model->keeps_truth && i < count; i++)
            keep_photon(block, &model->source.grid, &batch[i]);
    }
    return true;
}

static bool add_faults(gem_block *block, const gem_model *model, gem_fault fault, cell at) {
    if (model->faults.per_tick[fault] == 0)
        return true;
    gem_random random;
    gem_random_start(&random, model->seed, GEM_FAULT_PROCESSES + fault, at.number);
    const size_t count = gsl_ran_poisson(&random.effect[GEM_EFFECT_ARRIVAL],
                                         model->faults.per_tick[fault] * (double)at.ticks);
    if (!reserve_events(block, count * gem_fault_max_events(&model->faults, fault)))
        return false;
    block->drawn += count;
    for (size_t i = 0; i < count; i++)
        block->count += gem_fault_draw(&model->faults, fault, &model->detector, &random, at.start,
                                       at.ticks, block->events + block->count);
    return true;
}

static bool add_cell(gem_block *block, const gem_model *model, uint64_t number) {
    const uint64_t margin = model->detector.max_delay, body = model->block_ticks - margin;
    const cell at = {number, number / 2 * model->block_ticks + number % 2 * body,
                     number % 2 ? margin : body};
    bool added = true;
    for (gem_emitter emitter = 0; emitter < GEM_EMITTERS; emitter++)
        added = added && add_photons(block, model, emitter, at);
    for (gem_fault fault = 0; fault < GEM_FAULTS; fault++)
        added = added && add_faults(block, model, fault, at);
    return added;
}

static int by_time(const void *left, const void *right) {
    const gem_true_photon *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->events < b->events ? -1 : 1;
}

/* Sorts the photons by time, and renumbers the events' tags to match. The spare array is borrowed
 * to note each photon's new index. */
static bool sort_photons(gem_block *block) {
    if (!block->photon_count)
        return true;
    if (!reserve_events(block, block->photon_count))
        return false;
    qsort(block->photons, block->photon_count, sizeof *block->photons, by_time);
    for (size_t p = 0; p < block->photon_count; p++) {
        block->spare[block->photons[p].events].tag = p & GEM_MAX_TAG;
        block->photons[p].events = 0;
    }
    for (gem_tagged_event *event = block->events; event < block->events + block->count; event++)
        if (event->tag != GEM_NO_PHOTON)
            event->tag = block->spare[event->tag].tag;
    return true;
}

static void drop_outside(gem_block *block, size_t first, uint64_t start, uint64_t ticks) {
    size_t kept = first;
    for (size_t i = first; i < block->count; i++)
        if (block->events[i].time - start < ticks)
            block->events[kept++] = block->events[i];
    block->count = kept;
}

bool gem_block_fill(gem_block *block, const gem_model *model, uint64_t number) {
    const uint64_t start = number * model->block_ticks;
    block->count = block->drawn = block->photon_count = 0;
    if (!reserve_events(block, 1))
        return false;
    for (uint64_t i = number ? 2 * number - 1 : 0; i <= 2 * number + 1; i++) {
        const size_t first = block->count;
        if (!add_cell(block, model, i))
            return false;
        if (i != 2 * number) /* no event of the body is delayed past the block's end */
            drop_outside(block, first, start, model->block_ticks);
    }
    gem_sort_by_time(&block->events, &block->spare, block->count);
    return sort_photons(block);
}

void gem_block_release(gem_block *block) {
    free(block->events);
    free(block->spare);
    free(block->photons);
}
