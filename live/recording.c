#include "live/recording.h"

#include <stdlib.h>
#include <string.h>

uint64_t gem_recording_chunk_slices(double slices_a_second) {
    const size_t most_held = GEM_COUNT((gem_recording){0}.rows);
    return (uint64_t)GEM_MIN(GEM_MAX(slices_a_second / 10, 1), (double)most_held);
}

gem_status gem_recording_open(gem_recording *recording, const char *path, const gem_config *config,
                              const gem_rule *rule) {
    gem_histogram_writer *writer = &recording->writer;
    recording->rule = rule;
    writer->chunk_slices = gem_recording_chunk_slices(
        gem_decimal_to_double(config->dataset.clock_hz) / (double)rule->axes.time_width);
    GEM_TRY(gem_histogram_writer_open_lasting(writer, path));
    GEM_TRY(gem_histogram_writer_begin(writer, config, rule));
    recording->bins =
        calloc(writer->chunk_slices, gem_axes_slice_bins(&rule->axes) * sizeof(uint32_t));
    return recording->bins
               ? gem_slice_table_create(&recording->table, &writer->hdf5, rule->readout.layout)
               : gem_fail_memory();
}

static gem_status write_held(gem_recording *self) {
    const uint64_t first = self->table.length, held = self->held;
    for (size_t i = 0; i < held; i++)
        GEM_TRY(gem_slice_table_add(&self->table, &self->rows[i]));
    self->held = 0;
    self->is_saved = false;
    if (!self->has_counts) /* the writer fills in what is left out, for less */
        return gem_histogram_writer_take(&self->writer, first + held, 0, self->bins);
    GEM_TRY(gem_histogram_writer_take(&self->writer, first, held, self->bins));
    memset(self->bins, 0, held * gem_axes_slice_bins(&self->rule->axes) * sizeof *self->bins);
    self->has_counts = false;
    return GEM_OK;
}

static gem_status write_if_whole(gem_recording *self) {
    return self->held == self->writer.chunk_slices ? write_held(self) : GEM_OK;
}

static gem_status hold(gem_recording *self, const gem_slice_row *row) {
    GEM_TRY(write_if_whole(self));
    self->rows[self->held++] = *row;
    return GEM_OK;
}

static gem_status flag_missing_before(gem_recording *self, uint64_t end) {
    for (uint64_t number = self->table.length + self->held; number < end; number++)
        GEM_TRY(hold(self, &(gem_slice_row){
                               .start = (uint64_t)gem_axes_slice_start(&self->rule->axes, number),
                               .flags = 1u << GEM_UNRECORDED}));
    return GEM_OK;
}

gem_status gem_recording_add(gem_recording *recording, uint64_t number, const gem_slice_row *row,
                             uint32_t **bins) {
    GEM_TRY(flag_missing_before(recording, number));
    GEM_TRY(hold(recording, row));
    if (bins) {
        *bins =
            recording->bins + (recording->held - 1) * gem_axes_slice_bins(&recording->rule->axes);
        recording->has_counts = true;
    }
    return GEM_OK;
}

gem_status gem_recording_save(gem_recording *recording) {
    GEM_TRY(write_if_whole(recording));
    if (recording->is_saved || !recording->table.length)
        return GEM_OK;
    recording->is_saved = true;
    GEM_TRY(gem_slice_table_flush(&recording->table));
    return gem_histogram_writer_save(&recording->writer);
}

static gem_status put_counts(gem_hdf5 *file, const char *name, const uint64_t *counts,
                             hid_t *group) {
    GEM_TRY(gem_hdf5_hold(file, H5Gcreate2(file->file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                          group));
    for (gem_incident kind = 0; kind < GEM_INCIDENTS; kind++)
        GEM_TRY(gem_hdf5_put_number(file, *group, gem_incident_names[kind], counts[kind]));
    return GEM_OK;
}

static gem_status put_facts(gem_recording *self, const gem_recording_facts *facts) {
    gem_hdf5 *file = &self->writer.hdf5;
    hid_t group;
    GEM_TRY(put_counts(file, "dropped_events", facts->losses.dropped_events, &group));
    GEM_TRY(put_counts(file, "incidents", facts->losses.incidents, &group));
    GEM_TRY(gem_hdf5_put_number(file, group, "missing_messages", facts->losses.missing_messages));
    char *versions = json_dumps(facts->versions, 0);
    const gem_status status =
        versions ? gem_hdf5_put_text(file, self->table.dataset, "versions", versions)
                 : gem_fail_memory();
    free(versions);
    return status;
}

gem_status gem_recording_finish(gem_recording *recording, const gem_recording_facts *facts) {
    GEM_TRY(flag_missing_before(recording, facts->slices));
    GEM_TRY(write_held(recording));
    GEM_TRY(gem_slice_table_flush(&recording->table));
    GEM_TRY(put_facts(recording, facts));
    return gem_histogram_writer_finish(&recording->writer, &facts->run);
}

void gem_recording_close(gem_recording *recording) {
    gem_hdf5_freeze(&recording->writer.hdf5);
    gem_histogram_writer_close(&recording->writer);
    free(recording->bins);
    memset(recording, 0, sizeof *recording);
}
