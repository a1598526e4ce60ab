#include "cli/cli.h"
#include "cli/result.h"
#include "core/calibration.h"
#include "core/data.h"
#include "core/driver.h"
#include "core/histogram.h"
#include "core/pileup.h"
#include "io/chrome_trace.h"
#include "io/cluster_list.h"
#include "io/slice_table.h"
#include "kernels/backends.h"

enum { WINDOW_BYTES = 96 << 20, RELEASED_EVENTS = 8 << 20 };

enum { BACKEND = CLI_OWN_KEYS, THREADS, CHUNK, JSON, TRACE, CLUSTERS };

typedef struct run {
    cli_layers layers;
    cli_data named;
    const char *path, *trace, *clusters;
    bool json;

    gem_options *options;
    gem_histogram_writer writer;
    gem_table_writer list;
    gem_config config;
    gem_data *data;
    gem_settings *settings;
    gem_input input;
    gem_rule rule;
    gem_driver *driver;
    gem_slice_table slices; /* it has a file only if the run counts by slice */
    gem_pileup pileup;
    gem_streams unreleased;
    double done;
} run;

static const struct argp_option options[] = {
    {"output", 'o', "HIST", 0, "Write the histogram: .h5, with its axes and settings, or .npy", 0},
    {"clusters", CLUSTERS, "FILE", 0,
     "List every cluster with its measures and outcome: .csv, .npy or .h5", 0},
    {"backend", BACKEND, "NAME", 0, "Default: cpu; `gemsxr info` lists them", 0},
    {"threads", THREADS, "N", 0, "Default: every core", 0},
    {"chunk", CHUNK, "SIZE", 0, "Input handled at a time, such as 64MiB; it never changes a result",
     0},
    {"trace", TRACE, "FILE", 0, "Write the NVTX ranges as a Chrome trace, for Perfetto", 0},
    {"json", JSON, 0, 0, "Print the result as one JSON object", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    static const char *const option_names[] = {"backend", "threads", "chunk"};
    run *self = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        state->child_inputs[2] = &self->layers;
        break;
    case 'o':
        self->path = argument;
        break;
    case BACKEND:
    case THREADS:
    case CHUNK:
        cli_require(state, "",
                    gem_options_set(self->options, option_names[key - BACKEND], argument));
        break;
    case CLUSTERS:
        if (!strcmp(argument, "-"))
            argp_error(state, "--clusters needs a file, since standard output has the result");
        self->clusters = argument;
        break;
    case TRACE:
        self->trace = argument;
        break;
    case JSON:
        self->json = true;
        break;
    case ARGP_KEY_END:
        if (!self->named.count)
            argp_error(state, "DATA is needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Either the events or the slices may be what takes the time. */
static void show_progress(run *self, double done) {
    cli_progress(self->done = GEM_MAX(self->done, done));
}

static gem_status take_counters(run *self, uint64_t slice) {
    gem_slice_row row = {.start = (uint64_t)gem_axes_slice_start(&self->rule.axes, slice)};
    memcpy(row.counters, gem_driver_slice_counters(self->driver, slice), sizeof row.counters);
    gem_pileup_add(&self->pileup, row.start, row.counters);
    return gem_slice_table_add(&self->slices, &row);
}

static gem_status take_slices(void *context, uint64_t first, uint64_t slices,
                              const uint32_t *bins) {
    run *self = context;
    show_progress(self, (double)first / self->rule.axes.time_bins);
    for (uint64_t slice = first; self->slices.file && slice < first + slices; slice++)
        GEM_TRY(take_counters(self, slice));
    return gem_histogram_writer_take(&self->writer, first, slices, bins);
}

/* Searches for cuts touch pages far ahead, so those are given back too. */
static void release_input(void *context, const gem_streams *rest) {
    run *self = context;
    const size_t left = gem_streams_events(rest);
    if (gem_streams_events(&self->unreleased) - left < RELEASED_EVENTS)
        return;
    gem_streams_release(&self->unreleased);
    self->unreleased = *rest;
    show_progress(self, 1 - (double)left / (double)gem_streams_events(&self->input.streams));
}

static bool writes_hdf5(const run *self) {
    return self->path && gem_path_is_hdf5(self->path);
}

/* The histogram goes to the writer a window at a time, so neither it nor the input need fit in
 * memory. */
static gem_status fill_histogram(run *self, gem_run_facts *facts) {
    const gem_streams *streams = &self->input.streams;
    GEM_TRY(gem_input_open(&self->data->streams, self->config.dataset.calibration, &self->input));
    GEM_TRY(gem_histogram_fit(&self->config, streams, &self->rule));
    GEM_TRY(gem_histogram_check_strays(&self->config, streams, &self->rule));
    GEM_TRY(gem_histogram_writer_begin(&self->writer, &self->config, &self->rule));
    GEM_TRY(gem_driver_open(streams, &self->rule, self->options,
                            gem_histogram_slices_in(&self->rule, WINDOW_BYTES), NULL,
                            &self->driver));
    /* Counting by slice takes time, so it is done only where a file keeps the counters. */
    if (writes_hdf5(self) && self->options->backend->runs_live) {
        GEM_TRY(gem_driver_count_by_slice(self->driver));
        GEM_TRY(gem_slice_table_create(&self->slices, &self->writer.hdf5));
    }
    self->pileup = gem_pileup_start(&self->config);
    self->unreleased = *streams;
    facts->masked = self->input.masked;
    return gem_driver_run(self->driver, &(gem_sink){take_slices, self, release_input},
                          facts->counters);
}

static gem_status warn(run *self, const uint64_t *counters) {
    const gem_streams *streams = &self->input.streams;
    gem_warning warnings[2];
    GEM_TRY(gem_histogram_warn(&self->rule, streams, counters, &warnings[0]));
    if (!self->slices.file)
        GEM_TRY(gem_pileup_sample(&self->pileup, &self->rule, streams, counters));
    warnings[1] = gem_pileup_warning(&self->pileup);
    for (size_t i = 0; i < GEM_COUNT(warnings); i++)
        if (*warnings[i].text)
            cli_warn("%s", warnings[i].text);
    return GEM_OK;
}

static gem_status complete_hdf5(run *self, gem_run_facts *facts) {
    facts->input_digest = (gem_optional){true, gem_streams_digest(&self->data->streams)};
    facts->last_time = (gem_optional){true, gem_streams_latest(&self->input.streams)};
    return self->slices.file ? gem_slice_table_flush(&self->slices) : GEM_OK;
}

static gem_status write_outputs(run *self, gem_run_facts *facts) {
    gem_output *outputs[2];
    size_t count = 0;
    if (writes_hdf5(self))
        GEM_TRY(complete_hdf5(self, facts));
    GEM_TRY(gem_histogram_writer_finish(&self->writer, facts));
    if (self->path)
        outputs[count++] = self->writer.output;
    if (self->clusters) {
        GEM_TRY(gem_cluster_list_write(&self->list, &self->input.streams, &self->rule));
        outputs[count++] = self->list.output;
    }
    return gem_output_commit(outputs, count);
}

static gem_status analyse(run *self) {
    gem_run_facts facts = {.backend = self->options->backend->name};
    GEM_TRY(gem_chrome_trace_start(self->trace));
    GEM_TRY(gem_histogram_writer_open(&self->writer, self->path));
    GEM_TRY(cli_open_configured(&self->named, &self->layers, &self->data, &self->settings,
                                &self->config));
    if (self->clusters)
        GEM_TRY(gem_cluster_list_open(&self->list, self->clusters, &self->config));
    GEM_TRY(gem_options_probe(self->options));
    GEM_TRY(gem_data_explain(self->data, fill_histogram(self, &facts)));
    cli_progress_end();
    gem_streams_release(&self->unreleased);
    GEM_TRY(warn(self, facts.counters));
    GEM_TRY(write_outputs(self, &facts));
    return cli_print_run(&self->writer, &facts, self->json);
}

gem_status cli_run(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {.argp = &cli_calibration_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "DATA...",
        .doc = "Analyse data, and print the counters and the histogram's digest.",
        .children = children};
    run self = {0};
    GEM_TRY(gem_options_new(&self.options));
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? analyse(&self) : gem_fail_memory();
    gem_driver_close(self.driver);
    gem_input_close(&self.input);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_table_writer_close(&self.list);
    gem_histogram_writer_close(&self.writer);
    gem_options_free(self.options);
    return gem_chrome_trace_finish(status);
}
