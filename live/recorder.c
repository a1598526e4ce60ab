#include "live/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "live/socket.h"
#include "live/sparse.h"

/* Sparse where that is smaller, so that the queue lasts longer. */
typedef struct queued_slice {
    gem_item item;
    uint64_t number;
    gem_slice_row row;
    bool is_sparse;
    size_t entries;
    uint32_t words[];
} queued_slice;

static gem_status begin(gem_recorder *self) {
    if (self->table.file)
        return GEM_OK;
    GEM_TRY(gem_histogram_writer_begin(self->writer, self->config, self->rule));
    return gem_slice_table_create(&self->table, &self->writer->hdf5);
}

static gem_status flag_missing_before(gem_recorder *self, uint64_t end) {
    for (uint64_t number = self->table.length; number < end; number++)
        GEM_TRY(gem_slice_table_add(
            &self->table,
            &(gem_slice_row){.start = (uint64_t)gem_rule_slice_start(self->rule, number),
                             .flags = 1u << GEM_UNRECORDED}));
    return GEM_OK;
}

static gem_status write_slice(gem_recorder *self, const queued_slice *slice) {
    const gem_entry *entries = (const gem_entry *)slice->words;
    GEM_TRY(begin(self));
    GEM_TRY(flag_missing_before(self, slice->number));
    GEM_TRY(gem_slice_table_add(&self->table, &slice->row));
    if (!slice->is_sparse)
        return gem_histogram_writer_take(self->writer, slice->number, 1, slice->words);
    if (!slice->entries) /* the writer fills in what is left out, for less */
        return GEM_OK;
    memset(self->bins, 0, gem_rule_slice_bins(self->rule) * sizeof *self->bins);
    for (size_t i = 0; i < slice->entries; i++)
        self->bins[entries[i].bin] = entries[i].count;
    return gem_histogram_writer_take(self->writer, slice->number, 1, self->bins);
}

static void *write_all(void *recorder) {
    gem_recorder *self = recorder;
    for (gem_delivery delivery = {0}; !delivery.has_ended;) {
        delivery = gem_queue_take(&self->queue, GEM_NS_PER_S);
        for (queued_slice *slice; (slice = gem_items_pop(&delivery.items)); free(slice)) {
            if (!self->has_failed && write_slice(self, slice) != GEM_OK) {
                snprintf(self->failure, sizeof self->failure, "%s", gem_error_message());
                self->has_failed = true;
            }
            gem_queue_release(&self->queue, &slice->item);
        }
    }
    return NULL;
}

gem_status gem_recorder_open(gem_recorder *recorder) {
    if (!(recorder->bins = calloc(gem_rule_slice_bins(recorder->rule), sizeof *recorder->bins)))
        return gem_fail_memory();
    errno = pthread_create(&recorder->thread, NULL, write_all, recorder);
    recorder->is_running = !errno;
    return recorder->is_running ? GEM_OK : gem_fail(GEM_FAILED, "cannot start a thread: %m");
}

const char *gem_recorder_obstacle(gem_recorder *recorder) {
    if (recorder->has_failed)
        return recorder->failure;
    return gem_queue_await_room(&recorder->queue, 0) ? NULL
                                                     : "the disk is a whole --disk-queue behind";
}

gem_status gem_recorder_put(gem_recorder *recorder, const gem_slice *slice, uint32_t flags) {
    const size_t bins = gem_rule_slice_bins(recorder->rule);
    const size_t entries = gem_sparse_length(slice->bins, bins);
    const bool is_sparse = entries < bins / 2 && bins <= UINT32_MAX;
    const size_t size = is_sparse ? entries * sizeof(gem_entry) : bins * sizeof(uint32_t);
    queued_slice *queued = malloc(sizeof *queued + size);
    if (!queued)
        return gem_fail_memory();
    *queued = (queued_slice){.item.bytes = sizeof *queued + size,
                             .number = slice->number,
                             .row = {slice->start, slice->version, flags, {0}},
                             .is_sparse = is_sparse,
                             .entries = entries};
    memcpy(queued->row.counters, slice->counters, sizeof queued->row.counters);
    if (is_sparse)
        gem_sparse_pack(slice->bins, entries, (gem_entry *)queued->words);
    else
        memcpy(queued->words, slice->bins, size);
    gem_queue_put(&recorder->queue, &queued->item);
    return GEM_OK;
}

static gem_status put_counts(gem_hdf5 *file, const char *name, const uint64_t *counts,
                             hid_t *group) {
    GEM_TRY(gem_hdf5_hold(file, H5Gcreate2(file->file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                          group));
    for (gem_incident kind = 0; kind < GEM_INCIDENTS; kind++)
        GEM_TRY(gem_hdf5_put_number(file, *group, gem_incident_names[kind], counts[kind]));
    return GEM_OK;
}

static gem_status put_facts(gem_recorder *self, const gem_recording_facts *facts) {
    gem_hdf5 *file = &self->writer->hdf5;
    hid_t group;
    GEM_TRY(put_counts(file, "dropped_events", facts->losses->dropped_events, &group));
    GEM_TRY(put_counts(file, "incidents", facts->losses->incidents, &group));
    GEM_TRY(gem_hdf5_put_number(file, group, "missing_messages", facts->losses->missing_messages));
    char *versions = json_dumps(facts->versions, 0);
    const gem_status status =
        versions ? gem_hdf5_put_text(file, self->table.dataset, "versions", versions)
                 : gem_fail_memory();
    free(versions);
    return status;
}

static void join(gem_recorder *self) {
    if (!self->is_running)
        return;
    gem_queue_end(&self->queue);
    pthread_join(self->thread, NULL);
    self->is_running = false;
    if (self->writer->hdf5.file > 0) /* this thread takes it over, and each must silence HDF5 */
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

gem_status gem_recorder_finish(gem_recorder *recorder, const gem_recording_facts *facts) {
    join(recorder);
    if (recorder->has_failed)
        return gem_fail(GEM_FAILED, "%s", recorder->failure);
    GEM_TRY(begin(recorder));
    GEM_TRY(flag_missing_before(recorder, facts->slices));
    GEM_TRY(gem_slice_table_flush(&recorder->table));
    GEM_TRY(gem_histogram_writer_take(recorder->writer, facts->slices, 0, recorder->bins));
    GEM_TRY(put_facts(recorder, facts));
    return gem_histogram_writer_finish(recorder->writer, &facts->run);
}

void gem_recorder_close(gem_recorder *recorder) {
    join(recorder);
    free(recorder->bins);
}
