#include "mpi/stitcher.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/linker.h"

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

    gem_linker *linker; /* NULL under the pack rule */
    gem_status judged;  /* the first failure to count one of its clusters */
    gem_backlog backlog;
    bool ranks_keep;
    gem_backlog linked; /* for the slices that they keep */
};

static void clear_open_slice(gem_stitcher *self) {
    memset(self->bins, 0, gem_axes_slice_bins(&self->rule->axes) * sizeof *self->bins);
}

gem_status gem_add_counts(uint32_t *bins, const uint32_t *counts, size_t size) {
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

static gem_status count_in(gem_stitcher *self, gem_counts counts) {
    if (counts.slice < self->slice)
        return gem_fail_disorder();
    return counts.slice == self->slice ? gem_add_counts(&self->bins[counts.bin], &counts.counts, 1)
                                       : gem_backlog_add(&self->backlog, counts);
}

/* The next slices have been handed over: opens the one after them. */
static gem_status pass_slices(gem_stitcher *self, uint64_t slices) {
    self->slice += slices;
    while (gem_backlog_earliest(&self->backlog) <= self->slice)
        GEM_TRY(count_in(self, gem_backlog_take(&self->backlog)));
    return GEM_OK;
}

static gem_status move_to(gem_stitcher *self, uint64_t slice) {
    if (slice < self->slice)
        return gem_fail_disorder();
    while (self->slice < slice) {
        const uint64_t end = GEM_MIN(slice, gem_backlog_earliest(&self->backlog));
        const uint64_t slices = GEM_MIN(end - self->slice, self->most_slices);
        GEM_TRY(self->sink->take(self->sink->context, self->slice, slices, self->bins));
        clear_open_slice(self);
        GEM_TRY(pass_slices(self, slices));
    }
    return GEM_OK;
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
            GEM_TRY(gem_add_counts(&self->bins[waiting->released[i]], &(uint32_t){1}, 1));
    }
    return GEM_OK;
}

static void judge_cluster(void *context, const gem_cluster *cluster, const gem_cluster_sums *sums) {
    gem_stitcher *self = context;
    (void)sums;
    gem_counts one = {.slice = gem_axes_nearest_slice(&self->rule->axes, cluster->time),
                      .counts = 1};
    const gem_counter outcome = gem_rule_judge_in_slice(self->rule, cluster, one.slice, &one.bin);
    self->counters[outcome]++;
    if (outcome == GEM_ACCEPTED && self->judged == GEM_OK)
        self->judged = self->ranks_keep ? gem_backlog_add(&self->linked, one) : count_in(self, one);
}

static gem_status link_leftovers(gem_stitcher *self, const gem_report *report) {
    GEM_TRY(
        gem_linker_add(self->linker, gem_report_leftovers(report, self->rule), report->leftovers));
    GEM_TRY(report->after.given ? gem_linker_settle(self->linker, report->after.value)
                                : gem_linker_leave(self->linker, NULL));
    return self->judged;
}

static gem_status add_shared_slice(gem_stitcher *self, uint64_t slice, const uint32_t *bins) {
    const gem_axes *axes = &self->rule->axes;
    const size_t slice_bins = gem_axes_slice_bins(axes);
    uint64_t time;
    const bool holds = self->linker && !self->ranks_keep && gem_linker_holds(self->linker, &time);
    GEM_TRY(move_to(self, holds ? GEM_MIN(slice, gem_axes_nearest_slice(axes, time)) : slice));
    if (slice == self->slice)
        return gem_add_counts(self->bins, bins, slice_bins);
    for (size_t bin = 0; bin < slice_bins; bin++)
        if (bins[bin])
            GEM_TRY(count_in(self, (gem_counts){slice, bin, bins[bin]}));
    return GEM_OK;
}

static gem_status add_slices(gem_stitcher *self, const gem_report *report) {
    const size_t slice_bins = gem_axes_slice_bins(&self->rule->axes);
    const uint32_t *bins = gem_report_bins(report, self->rule, self->widened);
    uint64_t slice = report->first_slice;
    for (uint64_t i = 0; i < report->shared_before; i++, bins += slice_bins)
        GEM_TRY(add_shared_slice(self, slice++, bins));
    if (report->finished) {
        GEM_TRY(move_to(self, slice));
        if (!report->keeps_finished) {
            GEM_TRY(self->sink->take(self->sink->context, slice, report->finished, bins));
            bins += report->finished * slice_bins;
        }
        GEM_TRY(pass_slices(self, report->finished));
        slice += report->finished;
    }
    for (uint64_t i = 0; i < report->shared_after; i++, bins += slice_bins)
        GEM_TRY(add_shared_slice(self, slice++, bins));
    return GEM_OK;
}

gem_status gem_stitcher_add(gem_stitcher *stitcher, const gem_report *report) {
    gem_counters_add(stitcher->counters, report->counters);
    if (stitcher->linker) {
        GEM_TRY(link_leftovers(stitcher, report));
        return add_slices(stitcher, report);
    }
    gem_carry_import(&stitcher->carry, report->rows, report->head_rows);
    if (!report->head_goes_on)
        GEM_TRY(close_pack(stitcher));
    GEM_TRY(add_slices(stitcher, report));
    gem_carry_import(&stitcher->carry, report->rows + report->head_rows, report->tail_rows);
    return GEM_OK;
}

void gem_stitcher_begin(gem_stitcher *stitcher, const gem_sink *sink, bool ranks_keep) {
    stitcher->ranks_keep = ranks_keep;
    stitcher->sink = sink;
    stitcher->slice = 0;
    memset(stitcher->counters, 0, sizeof stitcher->counters);
    clear_open_slice(stitcher);
    if (stitcher->linker)
        gem_linker_begin(stitcher->linker, stitcher->rule, &(gem_surroundings){0}, judge_cluster,
                         stitcher);
}

gem_status gem_stitcher_finish(gem_stitcher *stitcher, uint64_t counters[GEM_COUNTERS]) {
    gem_counters_sum_clusters(stitcher->counters, stitcher->rule->readout.layout);
    memcpy(counters, stitcher->counters, sizeof stitcher->counters);
    return move_to(stitcher, stitcher->rule->axes.time_bins);
}

size_t gem_stitcher_take_linked(gem_stitcher *stitcher, gem_counts *counts, size_t most) {
    const size_t count = GEM_MIN(most, stitcher->linked.count);
    for (size_t i = 0; i < count; i++)
        counts[i] = gem_backlog_take(&stitcher->linked);
    return count;
}

gem_status gem_stitcher_open(const gem_rule *rule, uint32_t channels, uint64_t most_slices,
                             gem_stitcher **stitcher) {
    gem_stitcher *self = *stitcher = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->rule = rule;
    self->most_slices = most_slices;
    self->bins = calloc(most_slices, gem_axes_slice_bins(&rule->axes) * sizeof *self->bins);
    self->widened = calloc(most_slices, gem_axes_slice_bins(&rule->axes) * sizeof *self->widened);
    if (!self->bins || !self->widened)
        return gem_fail_memory();
    return rule->linking.kind == GEM_LOCAL_RULE ? gem_linker_open(channels, false, &self->linker)
                                                : GEM_OK;
}

void gem_stitcher_close(gem_stitcher *stitcher) {
    if (!stitcher)
        return;
    gem_linker_close(stitcher->linker);
    free(stitcher->backlog.of);
    free(stitcher->linked.of);
    free(stitcher->bins);
    free(stitcher->widened);
    free(stitcher);
}
