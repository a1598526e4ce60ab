#include "gen/truth_writer.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/calibration.h"
#include "io/npy.h"

static gem_status write_headers(const gem_truth_writer *self) {
    const gem_layout origin = {.count = 1, .fields = {{.kind = GEM_SIGNED, .bits = 64}}};
    gem_layout photon;
    GEM_TRY(gem_layout_parse(gem_truth_layout(gem_model_has_y(self->model)), &photon));
    for (size_t card = 0; card <= self->cards; card++) {
        FILE *file = card < self->cards ? self->files->origins[card] : self->files->photons;
        if (fseek(file, 0, SEEK_SET) != 0)
            return gem_fail(GEM_FAILED, "cannot write the truth: %m");
        gem_npy_write_header(file, card < self->cards ? &origin : &photon, 1,
                             card < self->cards ? &self->events[card] : &self->rows);
    }
    return GEM_OK;
}

static gem_status write_calibration(const gem_model *model, FILE *file) {
    gem_calibration *calibration;
    GEM_TRY(gem_calibration_new(&calibration));
    for (uint32_t strip = 0; strip < model->detector.strips; strip++)
        gem_set_gain(calibration, strip,
                     (uint32_t)lround(GEM_UNIT_GAIN / (double)model->detector.responses[strip]));
    for (uint32_t i = 0; i < model->faults.hot_count; i++)
        calibration->masked[model->faults.hot[i]] = true;
    gem_calibration_write(file, calibration, model->detector.strips);
    free(calibration);
    return GEM_OK;
}

gem_status gem_truth_writer_open(gem_truth_writer *writer) {
    if (writer->files->calibration)
        GEM_TRY(write_calibration(writer->model, writer->files->calibration));
    return write_headers(writer);
}

static void write_origins(gem_truth_writer *self, gem_block *block, const gem_streams *kept) {
    size_t seen[GEM_MAX_STREAMS] = {0};
    for (const gem_tagged_event *event = block->events; event < block->events + block->count;
         event++) {
        const uint32_t card = event->channel / self->channels_per_card;
        if (seen[card]++ >= kept->span[card].events)
            continue;
        const int64_t origin =
            event->tag == GEM_NO_PHOTON ? -1 : (int64_t)(self->rows + event->tag);
        if (event->tag != GEM_NO_PHOTON)
            block->photons[event->tag].events++;
        fwrite(&origin, sizeof origin, 1, self->files->origins[card]);
        self->events[card]++;
    }
}

gem_status gem_truth_writer_add(gem_truth_writer *writer, gem_block *block, const gem_streams *kept,
                                uint64_t until) {
    for (size_t p = 0; p < writer->waiting_count; p++)
        block->photons[p].events = writer->waiting[p];
    write_origins(writer, block, kept);
    size_t done = 0;
    const size_t row_bytes = gem_truth_row_bytes(gem_model_has_y(writer->model));
    for (; done < block->photon_count && block->photons[done].time < until; done++) {
        block->photons[done].time += writer->start;
        if (fwrite_unlocked(&block->photons[done], row_bytes, 1, writer->files->photons) != 1)
            return gem_fail(GEM_FAILED, "cannot write the truth: %m");
    }
    writer->rows += done;
    free(writer->waiting);
    writer->waiting_count = block->photon_count - done;
    writer->waiting = calloc(writer->waiting_count + 1, sizeof *writer->waiting);
    if (!writer->waiting)
        return gem_fail_memory();
    for (size_t p = 0; p < writer->waiting_count; p++)
        writer->waiting[p] = block->photons[done + p].events;
    return GEM_OK;
}

gem_status gem_truth_writer_finish(const gem_truth_writer *writer) {
    return write_headers(writer);
}

void gem_truth_writer_close(gem_truth_writer *writer) {
    free(writer->waiting);
}
