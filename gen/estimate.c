#include "gen/estimate.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "gen/block.h"

enum { MOST_SAMPLES = 64, BLOCKS_A_SAMPLE = 64 };

/* With a dead time t, a channel's rate r reads as r / (1 + rt). */
static double events_kept(const gem_model *model, const gem_block *block, uint64_t dead_time,
                          uint32_t *per_strip) {
    const double dead_share = (double)dead_time / (double)model->block_ticks;
    double events = 0;
    for (size_t i = 0; i < block->count; i++)
        per_strip[block->events[i].channel]++;
    for (uint32_t strip = 0; strip < model->detector.strips; strip++) {
        events += per_strip[strip] / (1 + per_strip[strip] * dead_share);
        per_strip[strip] = 0;
    }
    return events;
}

static gem_status sample(const gem_model *model, uint64_t ticks, uint64_t dead_time,
                         double *bytes) {
    /* The generator stops where the source ends. */
    while (ticks && !gem_model_goes_on(model, ticks - ticks / 16))
        ticks -= ticks / 16 + 1;
    const double blocks = (double)ticks / (double)model->block_ticks;
    /* A shorter set gets fewer samples, so that the estimate costs a small share of making it. */
    const int samples = (int)fmin(ceil(blocks / BLOCKS_A_SAMPLE), MOST_SAMPLES);
    const size_t event_bytes =
        gem_record_bytes(model->record) + (model->keeps_truth ? sizeof(int64_t) : 0);
    uint32_t *per_strip = calloc(model->detector.strips, sizeof *per_strip);
    gem_block block = {0};
    double sum = 0, most = 0;
    bool has_memory = per_strip != NULL;
    for (int i = 0; i < samples && has_memory; i++) {
        has_memory = gem_block_fill(&block, model, (uint64_t)(blocks * (i + 0.5) / samples));
        const double own =
            events_kept(model, &block, dead_time, per_strip) * (double)event_bytes +
            (double)(block.photon_count * gem_truth_row_bytes(gem_model_has_y(model)));
        sum += own;
        most = fmax(most, own);
    }
    gem_block_release(&block);
    free(per_strip);
    /* The largest sample is left out. If it fell on a short burst, that burst would be taken to
     * last a long time. */
    *bytes = samples > 1 ? (sum - most) / (samples - 1) * blocks : 0;
    return has_memory ? GEM_OK : gem_fail_memory();
}

gem_status gem_estimate_bytes(const gem_config *config, bool keeps_truth, uint64_t ticks,
                              double *bytes) {
    gem_model model = {0};
    double blocks_that_fit;
    gem_status status = gem_model_open(config, keeps_truth, &model);
    if (status == GEM_OK)
        status = gem_model_count_fitting(&model, &blocks_that_fit);
    if (status == GEM_OK)
        status = sample(&model, ticks, config->detector.dead_time, bytes);
    gem_model_close(&model);
    return status;
}
