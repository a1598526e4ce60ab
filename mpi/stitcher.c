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

    gem_carry carry;
    gem_waiting_bins waiting;
};

static void clear_open_slice(gem_stitcher *self) {
    memset(self->bins, 0, gem_axes_slice_bins(&self->rule->axes) * sizeof *self->bins);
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

static gem_status close_pack(gem_stitcher *self) {
    const gem_axes *axes = &self->rule->axes;
    gem_waiting_bins *waiting = &self->waiting;
    gem_carry_judge(&self->carry, self->rule, axes->time_bins - 1, waiting, self->counters);
    while (waiting->count) {
        GEM_TRY(move_to(self, waiting->of[waiting->count - 1].slice));
        const size_t count =
            gem_waiting_bins_release(waiting, self->slice, 1, gem_axes_slice_bins(axes));
        for (size_t i = 0; i < count; i++)
            GEM_TRY(add_counts(&self->bins[waiting->released[i]], &(uint32_t){1}, 1));
    }
    return GEM_OK;
}

static gem_status add_slices(gem_stitcher *self, const gem_report *report) {
    const size_t slice_bins = gem_axes_slice_bins(&self->rule->axes);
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
    gem_carry_import(&stitcher->carry, report->rows, report->head_rows);
    if (!report->head_goes_on)
        GEM_TRY(close_pack(stitcher));
    GEM_TRY(add_slices(stitcher, report));
    gem_carry_import(&stitcher->carry, report->rows + report->head_rows, report->tail_rows);
    return GEM_OK;
}

void gem_stitcher_begin(gem_stitcher *stitcher, const gem_sink *sink) {
    stitcher->sink = sink;
    stitcher->slice = 0;
    memset(stitcher->counters, 0, sizeof stitcher->counters);
    clear_open_slice(stitcher);
}

gem_status gem_stitcher_finish(gem_stitcher *stitcher, uint64_t counters[GEM_COUNTERS]) {
    gem_counters_sum_clusters(stitcher->counters);
    memcpy(counters, stitcher->counters, sizeof stitcher->counters);
    return move_to(stitcher, stitcher->rule->axes.time_bins);
}

gem_status gem_stitcher_open(const gem_rule *rule, uint64_t most_slices, gem_stitcher **stitcher) {
    gem_stitcher *self = *stitcher = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->rule = rule;
    self->most_slices = most_slices;
    self->bins = calloc(most_slices, gem_axes_slice_bins(&rule->axes) * sizeof *self->bins);
    self->widened = calloc(most_slices, gem_axes_slice_bins(&rule->axes) * sizeof *self->widened);
    return self->bins && self->widened ? GEM_OK : gem_fail_memory();
}

void gem_stitcher_close(gem_stitcher *stitcher) {
    if (!stitcher)
        return;
    free(stitcher->bins);
    free(stitcher->widened);
    free(stitcher);
}
