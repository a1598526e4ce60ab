#include "live/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/trace.h"
#include "live/socket.h"
#include "live/sparse.h"

enum { SAVE_NS = GEM_NS_PER_S / 4 };

/* Sparse where that is smaller, so that the queue lasts longer. */
typedef struct queued_slice {
    gem_item item;
    uint64_t number;
    gem_slice_row row;
    bool is_sparse;
    size_t entries;
    uint32_t words[];
} queued_slice;

/* ---- Names ---- */

/* Where the number goes: its text in the path is `length` long. */
typedef struct placeholder {
    const char *start;
    size_t length;
    int digits;
} placeholder;

static placeholder find_placeholder(const char *path) {
    for (const char *at = path; (at = strchr(at, '%')); at++) {
        if (at[1] == 'd')
            return (placeholder){at, 2, 0};
        if (at[1] == '0' && at[2] > '0' && at[2] <= '9' && at[3] == 'd')
            return (placeholder){at, 4, at[2] - '0'};
    }
    return (placeholder){0};
}

bool gem_path_is_numbered(const char *path) {
    return find_placeholder(path).start;
}

/* Only the name that the user gave may replace a file. */
static unsigned choose_path(gem_recorder *self) {
    const char *pattern = self->pattern, *extension = strrchr(pattern, '.');
    const placeholder place = find_placeholder(pattern);
    for (unsigned number = self->last_number + 1;; number++) {
        if (place.start)
            snprintf(self->path, sizeof self->path, "%.*s%0*u%s", (int)(place.start - pattern),
                     pattern, place.digits, number, place.start + place.length);
        else if (number > 1)
            snprintf(self->path, sizeof self->path, "%.*s.pulse-%u%s", (int)(extension - pattern),
                     pattern, number, extension);
        else
            snprintf(self->path, sizeof self->path, "%s", pattern);
        if ((!place.start && number == 1) || access(self->path, F_OK) != 0)
            return number;
    }
}

/* ---- The thread ---- */

static gem_status begin(gem_recorder *self) {
    if (self->recording.rule)
        return GEM_OK;
    self->number = choose_path(self);
    return gem_recording_open(&self->recording, self->path, self->config, self->rule);
}

static gem_status write_slice(gem_recorder *self, const queued_slice *slice) {
    const gem_entry *entries = (const gem_entry *)slice->words;
    uint32_t *bins = NULL;
    GEM_TRY(begin(self));
    GEM_TRY(gem_recording_add(&self->recording, slice->number, &slice->row,
                              slice->entries ? &bins : NULL));
    if (bins && !slice->is_sparse)
        memcpy(bins, slice->words, gem_axes_slice_bins(&self->rule->axes) * sizeof *bins);
    for (size_t i = 0; bins && slice->is_sparse && i < slice->entries; i++)
        bins[entries[i].bin] = entries[i].count;
    return GEM_OK;
}

static void note_failure(gem_recorder *self, gem_status status) {
    if (status == GEM_OK)
        return;
    snprintf(self->failure, sizeof self->failure, "%s", gem_error_message());
    self->has_failed = true;
}

static void save_if_due(gem_recorder *self, uint64_t *saved_ns) {
    if (self->has_failed || !self->recording.rule || gem_now_ns() - *saved_ns < SAVE_NS)
        return;
    note_failure(self, gem_recording_save(&self->recording));
    *saved_ns = gem_now_ns();
}

static void *write_all(void *recorder) {
    gem_recorder *self = recorder;
    uint64_t saved_ns = 0;
    for (gem_delivery delivery = {0}; !delivery.has_ended;) {
        save_if_due(self, &saved_ns);
        delivery = gem_queue_take(&self->queue, SAVE_NS / 2);
        for (queued_slice *slice; (slice = gem_items_pop(&delivery.items)); free(slice)) {
            if (!self->has_failed)
                note_failure(self, write_slice(self, slice));
            gem_queue_release(&self->queue, &slice->item);
            save_if_due(self, &saved_ns);
        }
    }
    H5Eclear2(H5E_DEFAULT); /* HDF5 does not free the errors of a thread that ends */
    return NULL;
}

/* ---- The server's side ---- */

gem_status gem_recorder_open(gem_recorder *recorder) {
    gem_output *trial;
    const placeholder first = find_placeholder(recorder->pattern);
    if (first.start && gem_path_is_numbered(first.start + first.length))
        return gem_fail(GEM_INVALID, "%s has two places for the pulse's number; %%d is not a date",
                        recorder->pattern);
    choose_path(recorder);
    GEM_TRY(gem_output_open_as(recorder->path, GEM_LASTING, &trial));
    gem_output_close(trial);
    return (recorder->files = json_array()) ? GEM_OK : gem_fail_memory();
}

gem_status gem_recorder_start(gem_recorder *recorder, const gem_rule *rule) {
    recorder->rule = rule;
    recorder->has_failed = recorder->queue.has_ended = false;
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
    const size_t bins = gem_axes_slice_bins(&recorder->rule->axes);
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

static void join(gem_recorder *self) {
    if (!self->is_running)
        return;
    gem_queue_end(&self->queue);
    pthread_join(self->thread, NULL);
    self->is_running = false;
    if (self->recording.writer.hdf5.file >
        0) /* this thread takes over, and each must silence HDF5 */
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

/* A pulse without events gets a file only if that is all there is, and nothing is in its way. */
static bool is_worth_keeping(const gem_recorder *self, const gem_recording_facts *facts,
                             bool is_last) {
    return facts->run.counters[GEM_EVENTS] ||
           (is_last && !self->last_number && !gem_path_is_numbered(self->pattern) &&
            access(self->pattern, F_OK) != 0);
}

static gem_status keep(gem_recorder *self, const gem_recording_facts *facts) {
    gem_histogram_writer *writer = &self->recording.writer;
    if (self->has_failed)
        return gem_fail(GEM_FAILED, "%s", self->failure);
    GEM_TRY(begin(self));
    GEM_TRY(gem_recording_finish(&self->recording, facts));
    GEM_TRY(gem_output_commit(&writer->output, 1));
    gem_json_append(&self->files,
                    json_pack("{so so so}", "path", gem_json_text(self->path), "shape",
                              gem_json_shape(gem_histogram_writer_shape(writer)), "digest",
                              gem_json_digest(gem_histogram_writer_digest(writer))));
    gem_log_line(self->log, "recorded %s", self->path);
    return GEM_OK;
}

void gem_recorder_finish(gem_recorder *recorder, const gem_recording_facts *facts, bool is_last) {
    join(recorder);
    gem_output *const *output = &recorder->recording.writer.output;
    if (is_worth_keeping(recorder, facts, is_last)) {
        if (keep(recorder, facts) != GEM_OK) {
            if (*output && gem_output_stays(*output))
                gem_error_set("%s; what was saved before is in %s", gem_error_message(),
                              gem_output_unfinished_path(*output));
            if (!is_last || *recorder->error)
                gem_log_line(recorder->log, "%s", gem_error_message());
            if (!*recorder->error)
                snprintf(recorder->error, sizeof recorder->error, "%s", gem_error_message());
        }
        recorder->last_number = recorder->number;
    } else {
        if (*output)
            gem_output_abandon(*output);
        if (is_last && !recorder->last_number)
            gem_log_line(recorder->log, "no event was analysed, so %s is not written",
                         recorder->pattern);
    }
    gem_recording_close(&recorder->recording);
}

void gem_recorder_close(gem_recorder *recorder) {
    join(recorder);
    if (recorder->recording.rule && !recorder->has_failed)
        note_failure(recorder, gem_recording_save(&recorder->recording));
    gem_recording_close(&recorder->recording);
    json_decref(recorder->files);
}
