/* The public analyser: an input, a driver for it, and the result of the last run. */
#include <stdlib.h>
#include <xxhash.h>

#include "api/analyser.h"
#include "api/slices.h"
#include "base/error.h"
#include "core/clusters.h"
#include "core/data.h"
#include "core/match_list.h"
#include "core/pileup.h"
#include "core/shape.h"
#include "kernels/backends.h"
#include "kernels/cpu/list.h"

enum { WINDOW_BYTES = 96 << 20, RELEASED_EVENTS = 8 << 20 };

struct gem_result {
    uint64_t counters[GEM_COUNTERS];
    const uint32_t *bins; /* NULL if they went to a handler */
    size_t bin_count;
    uint64_t masked;
    gem_warnings warnings;
};

struct gem_analyser {
    const gem_data *data;
    gem_settings settings; /* with the fitted axes in place of `auto` */
    gem_config config;     /* the same, as values */
    gem_shape shape;
    gem_input input;
    gem_driver *driver;

    gem_slice_handler *handler; /* NULL if the driver's window is the whole histogram */
    gem_progress_handler *progress;
    void *context, *progress_context;
    bool counts_by_slice, hands_over_in_bulk;

    /* The state of the current run. */
    gem_streams unreleased;
    double done;
    gem_pileup pileup;

    bool has_warnings;
    gem_result result;
};

static gem_status note_fitted_axes(gem_analyser *self) {
    const gem_axes *axes = &self->input.rule.axes;
    GEM_TRY(gem_settings_set_whole(&self->settings, "histogram.channels", axes->channels));
    GEM_TRY(gem_settings_set_whole(&self->settings, "histogram.time_start", axes->time_start));
    GEM_TRY(gem_settings_set_whole(&self->settings, "histogram.time_bins", axes->time_bins));
    GEM_TRY(gem_settings_resolve(&self->settings, &self->config));
    self->shape = gem_shape_of(&self->config, axes);
    return GEM_OK;
}

static gem_status prepare(gem_analyser *self, const gem_options *options, unsigned flags) {
    GEM_TRY(gem_input_open(&self->data->streams, &self->config, &self->input));
    GEM_TRY(gem_input_check_strays(&self->input, &self->config));
    GEM_TRY(note_fitted_axes(self));
    const uint64_t window_slices = self->handler && !options->backend->plugin
                                       ? gem_histogram_slices_in(&self->input.rule, WINDOW_BYTES)
                                       : UINT64_MAX;
    GEM_TRY(gem_input_open_driver(&self->input, options, window_slices, &self->driver));
    self->hands_over_in_bulk = flags & GEM_SLICES_IN_BULK;
    self->counts_by_slice = flags & GEM_SLICE_COUNTERS && options->backend->runs_live;
    return self->counts_by_slice ? gem_driver_count_by_slice(self->driver) : GEM_OK;
}

gem_status gem_analyser_open_sliced(const gem_data *data, const gem_settings *settings,
                                    const gem_options *options, unsigned flags,
                                    gem_slice_handler *handler, void *context,
                                    gem_analyser **analyser) {
    *analyser = NULL;
    if (flags && (!handler || (flags != GEM_SLICE_COUNTERS && flags != GEM_SLICES_IN_BULK)))
        return gem_fail(
            GEM_INVALID,
            "the flags are 0, or with a handler either GEM_SLICE_COUNTERS or GEM_SLICES_IN_BULK");
    const gem_options chosen = options ? *options : gem_options_default();
    gem_analyser *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->data = data;
    self->settings = settings ? *settings : data->settings;
    self->handler = handler;
    self->context = context;
    gem_status status = gem_settings_resolve(&self->settings, &self->config);
    if (status == GEM_OK)
        status = gem_options_probe(&chosen);
    if (status == GEM_OK)
        status = gem_data_explain(data, prepare(self, &chosen, flags));
    if (status == GEM_OK)
        *analyser = self;
    else
        gem_analyser_free(self);
    return status;
}

gem_status gem_analyser_open(const gem_data *data, const gem_settings *settings,
                             const gem_options *options, gem_analyser **analyser) {
    return gem_analyser_open_sliced(data, settings, options, 0, NULL, NULL, analyser);
}

void gem_analyser_free(gem_analyser *analyser) {
    if (!analyser)
        return;
    gem_driver_close(analyser->driver);
    gem_input_close(&analyser->input);
    free(analyser);
}

/* ---- What an open analyser knows ---- */

void gem_analyser_shape(const gem_analyser *analyser, uint64_t shape[3]) {
    gem_histogram_shape(&analyser->input.rule, shape);
}

const gem_scale *gem_analyser_scale(const gem_analyser *analyser, size_t axis) {
    return axis < analyser->shape.axes ? &analyser->shape.of[axis] : NULL;
}

const gem_settings *gem_analyser_settings(const gem_analyser *analyser) {
    return &analyser->settings;
}

const char *gem_analyser_backend(const gem_analyser *analyser) {
    return gem_driver_options(analyser->driver)->backend->name;
}

uint64_t gem_analyser_last_time(const gem_analyser *analyser) {
    return gem_streams_latest(&analyser->input.streams);
}

/* ---- Running ---- */

void gem_analyser_watch(gem_analyser *analyser, gem_progress_handler *handler, void *context) {
    analyser->progress = handler;
    analyser->progress_context = context;
}

/* Either the events or the slices may be what takes the time, so both report here. */
static void report_progress(gem_analyser *self, double done) {
    if (self->progress && done > self->done)
        self->progress(self->progress_context, self->done = done);
}

static gem_status take_slices(void *context, uint64_t first, uint64_t slices,
                              const uint32_t *bins) {
    gem_analyser *self = context;
    const gem_axes *axes = &self->input.rule.axes;
    report_progress(self, (double)first / axes->time_bins);
    if (!self->handler)
        return GEM_OK;
    gem_error_set("the slice handler ended the analysis"); /* for one that fails silently */
    for (uint64_t i = 0; i < (self->hands_over_in_bulk ? 1 : slices); i++) {
        gem_slice slice = gem_slice_among(axes, first, slices, bins, i);
        if (self->counts_by_slice) {
            slice.counters = gem_driver_slice_counters(self->driver, slice.number);
            gem_pileup_add(&self->pileup, slice.start, slice.counters);
        }
        GEM_TRY(self->handler(self->context, &slice));
    }
    return GEM_OK;
}

/* Gives back the pages of mapped input that have been read, so that it need not fit in memory.
 * Searches for edges touch pages far ahead, so those are given back too. */
static void release_input(void *context, const gem_streams *rest) {
    gem_analyser *self = context;
    const size_t left = gem_streams_events(rest);
    if (left)
        report_progress(self, 1 - (double)left / (double)gem_streams_events(&self->input.streams));
    if (left && gem_streams_events(&self->unreleased) - left < RELEASED_EVENTS)
        return;
    gem_streams_release(&self->unreleased);
    self->unreleased = *rest;
}

static gem_status find_warnings(gem_analyser *self) {
    gem_result *result = &self->result;
    GEM_TRY(gem_histogram_warn(&self->input, result->counters, &result->warnings.out_of_range));
    if (!self->counts_by_slice)
        GEM_TRY(gem_pileup_sample(&self->pileup, &self->input, result->counters));
    result->warnings.unmatched = gem_unmatched_warning(result->counters);
    result->warnings.piled_up = gem_pileup_warning(&self->pileup);
    self->has_warnings = true;
    return GEM_OK;
}

gem_status gem_analyser_run(gem_analyser *analyser, const gem_result **result) {
    const gem_input *input = &analyser->input;
    gem_result *own = &analyser->result;
    *result = NULL;
    analyser->unreleased = input->streams;
    analyser->done = 0;
    analyser->pileup = gem_pileup_start(&analyser->config);
    /* With no sink the input stays in memory, where the next run finds it. */
    const gem_sink sink = {take_slices, analyser, release_input};
    const bool needs_sink = analyser->handler || analyser->progress || input->calibration;
    GEM_TRY(
        gem_data_explain(analyser->data, gem_input_run(input, analyser->driver,
                                                       needs_sink ? &sink : NULL, own->counters)));
    own->masked = gem_streams_events(&analyser->data->streams) - own->counters[GEM_EVENTS];
    own->bin_count = input->rule.axes.time_bins * gem_axes_slice_bins(&input->rule.axes);
    if (!analyser->handler)
        GEM_TRY(gem_driver_window(analyser->driver, &own->bins));
    if (!analyser->has_warnings) /* every run gives the same */
        GEM_TRY(find_warnings(analyser));
    report_progress(analyser, 1);
    *result = own;
    return GEM_OK;
}

/* ---- The cluster list ---- */

static gem_status sink_row(void *context, const gem_listed_cluster *row) {
    const gem_row_sink *sink = context;
    uint8_t bytes[GEM_MOST_ROW_BYTES];
    return sink->encode
               ? sink->take(sink->context, bytes, sink->encode(sink->context, row, 1, bytes), 1)
               : sink->take(sink->context, row, sizeof *row, 1);
}

/* The rows are bound for the host, so its cores make them for `cuda` too. */
static gem_status list_unmatched(const gem_analyser *analyser, const gem_row_sink *sink) {
    const gem_options *options = gem_driver_options(analyser->driver);
    const bool is_tuned =
        options->backend == &gem_backend_cpu || options->backend == &gem_backend_cuda;
    return gem_data_explain(analyser->data,
                            is_tuned ? gem_cpu_list(&analyser->input, options, sink)
                                     : gem_clusters_list(&analyser->input, sink_row, (void *)sink));
}

static gem_status sink_matched(void *sink, const gem_matched_row *matched) {
    return sink_row(sink, &matched->row);
}

static gem_status match_rows(void *list, const void *bytes, size_t size, size_t count) {
    const gem_listed_cluster *rows = bytes;
    (void)size;
    for (size_t i = 0; i < count; i++)
        GEM_TRY(gem_match_list_add(list, &rows[i], 0));
    return GEM_OK;
}

gem_status gem_analyser_list_into(const gem_analyser *analyser, const gem_row_sink *sink) {
    if (!gem_layout_planes(analyser->input.rule.readout.layout))
        return list_unmatched(analyser, sink);
    gem_match_list *list;
    gem_status status =
        gem_match_list_open(&analyser->input.rule, sink_matched, (void *)sink, &list);
    if (status == GEM_OK)
        status = list_unmatched(analyser, &(gem_row_sink){.take = match_rows, .context = list});
    if (status == GEM_OK)
        status = gem_match_list_finish(list);
    gem_match_list_close(list);
    return status;
}

typedef struct row_handler {
    gem_cluster_handler *handle;
    void *context;
} row_handler;

static gem_status handle_rows(void *context, const void *bytes, size_t size, size_t count) {
    const row_handler *handler = context;
    const gem_listed_cluster *rows = bytes;
    (void)size;
    for (size_t i = 0; i < count; i++)
        GEM_TRY(handler->handle(handler->context, &rows[i]));
    return GEM_OK;
}

gem_status gem_analyser_list_clusters(const gem_analyser *analyser, gem_cluster_handler *handler,
                                      void *context) {
    gem_error_set("the cluster handler ended the list"); /* for one that fails silently */
    return gem_analyser_list_into(
        analyser,
        &(gem_row_sink){.take = handle_rows, .context = &(row_handler){handler, context}});
}

/* ---- Results ---- */

const char *gem_counter_name(gem_counter counter) {
    static const char *const names[] = {GEM_COUNTER_NAMES};
    _Static_assert(GEM_COUNT(names) == GEM_COUNTERS, "each counter has a name");
    return (unsigned)counter < GEM_COUNTERS ? names[counter] : NULL;
}

uint64_t gem_result_counter(const gem_result *result, gem_counter counter) {
    return (unsigned)counter < GEM_COUNTERS ? result->counters[counter] : 0;
}

uint64_t gem_result_masked(const gem_result *result) {
    return result->masked;
}

const uint32_t *gem_result_bins(const gem_result *result) {
    return result->bins;
}

uint64_t gem_result_digest(const gem_result *result) {
    return result->bins ? XXH3_64bits(result->bins, result->bin_count * sizeof *result->bins) : 0;
}

const gem_warnings *gem_result_warnings(const gem_result *result) {
    return &result->warnings;
}

const char *gem_result_warning(const gem_result *result, size_t index) {
    return gem_warnings_at(&result->warnings, index);
}
