#include "mpi/stitcher.h"

#include <stdlib.h>

#include "base/error.h"

struct gem_stitcher {
    const gem_rule *rule;
    const gem_sink *sink;
    uint64_t counters[GEM_COUNTERS];

    uint64_t slice; /* the open one; all before it are handed over */
    uint64_t most_slices;
    uint32_t *bins;    /* of the open slice, and then of empty ones */
    uint32_t *widened; /* room for a report's */

    gem_pack pack;
    size_t accepted; /* of its clusters */
    uint64_t accepted_bins[GEM_MAX_CHANNELS / 2];
};

static void clear_open_slice(gem_stitcher *self) {
    memset(self->bins, 0, gem_rule_slice_bins(self->rule) * sizeof *self->bins);
}

static gem_status move_to(gem_stitcher *self, uint64_t slice) {
    if (slice < self->slice)
        return gem_fail_disorder();
    while (self->slice < slice) {
        const uint64_t slices = GEM_MIN(slice - self->slice, self->most_slices);
        GEM_TRY(self->sink->take(self->sink->context, self->slice, slices, self->bins));
        clear_open_slice(self);
        self->slice += slices;
    }
    return GEM_OK;
}

static gem_status add_counts(uint32_t *bins, const uint32_t *counts, size_t size) {
    uint32_t wrapped = 0;
#pragma omp simd reduction(| : wrapped)
    for (size_t i = 0; i < size; i++) {
        bins[i] += counts[i];
        wrapped |= bins[i] < counts[i];
    }
    return wrapped
               ? gem_fail(GEM_FAILED, "a bin passed 4294967295 counts; lower histogram.time_width")
               : GEM_OK;
}

static void add_rows(gem_pack *pack, const gem_report_row *rows, size_t count) {
    for (const gem_report_row *row = rows; row < rows + count; row++)
        gem_pack_add_row(pack, row->channel, &row->sums);
}

static void judge(void *context, const gem_cluster *cluster) {
    gem_stitcher *self = context;
    const gem_counter outcome =
        gem_rule_judge(self->rule, cluster, &self->accepted_bins[self->accepted]);
    self->accepted += outcome == GEM_ACCEPTED;
    self->counters[outcome]++;
    self->counters[GEM_CLUSTERS]++;
}

static int compare_bins(const void *a, const void *b) {
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static gem_status close_pack(gem_stitcher *self) {
    if (!gem_pack_is_open(&self->pack))
        return GEM_OK;
    self->accepted = 0;
    self->counters[GEM_PACKS]++;
    gem_pack_close(&self->pack, self->rule, judge, self);
    qsort(self->accepted_bins, self->accepted, sizeof *self->accepted_bins, compare_bins);
    const uint64_t slice_bins = gem_rule_slice_bins(self->rule);
    for (size_t i = 0; i < self->accepted; i++) {
        GEM_TRY(move_to(self, self->accepted_bins[i] / slice_bins));
        GEM_TRY(add_counts(&self->bins[self->accepted_bins[i] % slice_bins], &(uint32_t){1}, 1));
    }
    return GEM_OK;
}

static gem_status add_slices(gem_stitcher *self, const gem_report *report) {
    const size_t slice_bins = gem_rule_slice_bins(self->rule);
    const uint32_t *bins = gem_report_bins(report, self->rule, self->widened);
    const uint64_t first_finished = report->first_slice + report->shared_before;
    if (report->shared_before) {
        GEM_TRY(move_to(self, report->first_slice));
        GEM_TRY(add_counts(self->bins, bins, slice_bins));
    }
    if (report->finished) {
        GEM_TRY(move_to(self, first_finished));
        if (!report->keeps_finished)
            GEM_TRY(self->sink->take(self->sink->context, first_finished, report->finished,
                                     bins + report->shared_before * slice_bins));
        self->slice += report->finished;
    }
    if (!report->shared_after)
        return GEM_OK;
    GEM_TRY(move_to(self, first_finished + report->finished));
    return add_counts(self->bins, bins + (report->carried_slices - 1) * slice_bins, slice_bins);
}

gem_status gem_stitcher_add(gem_stitcher *stitcher, const gem_report *report) {
    gem_counters_add(stitcher->counters, report->counters);
    add_rows(&stitcher->pack, report->rows, report->head_rows);
    if (!report->head_goes_on)
        GEM_TRY(close_pack(stitcher));
    GEM_TRY(add_slices(stitcher, report));
    add_rows(&stitcher->pack, report->rows + report->head_rows, report->tail_rows);
    return GEM_OK;
}

void gem_stitcher_begin(gem_stitcher *stitcher, const gem_sink *sink) {
    stitcher->sink = sink;
    stitcher->slice = 0;
    memset(stitcher->counters, 0, sizeof stitcher->counters);
    clear_open_slice(stitcher);
}

gem_status gem_stitcher_finish(gem_stitcher *stitcher, uint64_t counters[GEM_COUNTERS]) {
    memcpy(counters, stitcher->counters, sizeof stitcher->counters);
    return move_to(stitcher, stitcher->rule->time_bins);
}

gem_status gem_stitcher_open(const gem_rule *rule, uint64_t most_slices, gem_stitcher **stitcher) {
    gem_stitcher *self = *stitcher = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->rule = rule;
    self->most_slices = most_slices;
    self->bins = calloc(most_slices, gem_rule_slice_bins(rule) * sizeof *self->bins);
    self->widened = calloc(most_slices, gem_rule_slice_bins(rule) * sizeof *self->widened);
    return self->bins && self->widened ? GEM_OK : gem_fail_memory();
}

void gem_stitcher_close(gem_stitcher *stitcher) {
    if (!stitcher)
        return;
    free(stitcher->bins);
    free(stitcher->widened);
    free(stitcher);
}
