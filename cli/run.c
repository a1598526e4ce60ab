/* `gemsxr run` analyses through the public API, and adds only the files and the printing. */
#include <pthread.h>

#include "base/system.h"
#include "cli/cli.h"
#include "cli/result.h"
#include "core/data.h"
#include "io/chrome_trace.h"
#include "io/cluster_list.h"
#include "io/slice_table.h"

enum { TRACE = CLI_OWN_KEYS, CLUSTERS };

typedef struct run {
    cli_analysis given;
    const char *trace, *clusters;

    gem_data *data;
    gem_settings *settings;
    gem_analyser *analyser;
    gem_histogram_writer writer;
    gem_slice_table slices; /* it has a file only if the slices come with counters */
    gem_table_writer list;
    pthread_t digester;
    bool is_digesting;
    uint64_t input_digest;
} run;

static const struct argp_option options[] = {
    {"clusters", CLUSTERS, "FILE", 0,
     "List every cluster with its measures and outcome: .csv, .npy or .h5", 0},
    {"trace", TRACE, "FILE", 0, "Write the NVTX ranges as a Chrome trace, for Perfetto", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    run *self = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->given;
        break;
    case CLUSTERS:
        if (!strcmp(argument, "-"))
            argp_error(state, "--clusters needs a file, since standard output has the result");
        self->clusters = argument;
        break;
    case TRACE:
        self->trace = argument;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status take_counters(run *self, const gem_slice *slice) {
    gem_slice_row row = {.start = slice->start};
    memcpy(row.counters, slice->counters, sizeof row.counters);
    if (!self->slices.file)
        GEM_TRY(gem_slice_table_create(&self->slices, &self->writer.hdf5,
                                       self->writer.config.readout.layout));
    return gem_slice_table_add(&self->slices, &row);
}

static gem_status take_slice(void *context, const gem_slice *slice) {
    run *self = context;
    if (slice->counters)
        GEM_TRY(take_counters(self, slice));
    if (slice->number < self->writer.slices)
        return GEM_OK; /* its bins were written with those of an earlier slice */
    return gem_histogram_writer_take(&self->writer, slice->number, 1 + slice->following,
                                     slice->bins);
}

static bool writes_hdf5(const run *self) {
    return self->given.output && gem_path_is_hdf5(self->given.output);
}

static void *digest_input(void *context) {
    run *self = context;
    self->input_digest = gem_data_digest(self->data);
    return NULL;
}

/* A stream's checksum cannot be shared out, and takes longer than many threads' analysis, so it is
 * computed beside that. A large input is not read at two places at once, which would double the
 * memory and make a disk seek. */
static void start_digest(run *self) {
    const unsigned threads = self->given.options->threads;
    const bool may_add_one = threads > 1 && gem_threads_allowed(threads + 1) > threads;
    if (writes_hdf5(self) && may_add_one && !self->data->streams.is_large_mapping)
        self->is_digesting = pthread_create(&self->digester, NULL, digest_input, self) == 0;
    if (self->is_digesting)
        gem_thread_unbind_other(self->digester);
}

/* Returns false if no digest was under way. */
static bool await_digest(run *self) {
    const bool was_digesting = self->is_digesting;
    if (was_digesting)
        pthread_join(self->digester, NULL);
    self->is_digesting = false;
    return was_digesting;
}

static gem_status fill_histogram(run *self, const gem_result **result) {
    /* Counting by slice takes time, so it is done only where a file keeps the counters. */
    GEM_TRY(gem_analyser_open_sliced(self->data, self->settings, self->given.options,
                                     writes_hdf5(self) ? GEM_SLICE_COUNTERS : GEM_SLICES_IN_BULK,
                                     take_slice, self, &self->analyser));
    start_digest(self); /* only now, as the analysis has the first claim to threads */
    gem_config fitted;
    GEM_TRY(gem_settings_resolve(gem_analyser_settings(self->analyser), &fitted));
    gem_rule rule = gem_config_rule(&fitted);
    GEM_TRY(gem_rule_fit_image(&rule));
    GEM_TRY(
        gem_data_explain(self->data, gem_histogram_writer_begin(&self->writer, &fitted, &rule)));
    gem_analyser_watch(self->analyser, cli_analysis_progress, NULL);
    return gem_analyser_run(self->analyser, result);
}

static gem_run_facts facts_of(run *self, const gem_result *result) {
    gem_run_facts facts = {.backend = gem_analyser_backend(self->analyser),
                           .masked = gem_result_masked(result),
                           .last_time = {true, gem_analyser_last_time(self->analyser)}};
    for (gem_counter c = 0; gem_counter_name(c); c++)
        facts.counters[c] = gem_result_counter(result, c);
    if (writes_hdf5(self))
        facts.input_digest = (gem_optional){true, await_digest(self) ? self->input_digest
                                                                     : gem_data_digest(self->data)};
    return facts;
}

static gem_status write_outputs(run *self, const gem_run_facts *facts) {
    gem_output *outputs[2];
    size_t count = 0;
    if (self->slices.file)
        GEM_TRY(gem_slice_table_flush(&self->slices));
    GEM_TRY(gem_histogram_writer_finish(&self->writer, facts));
    if (self->given.output)
        outputs[count++] = self->writer.output;
    if (self->clusters) {
        GEM_TRY(gem_cluster_list_write(&self->list, self->analyser));
        outputs[count++] = self->list.output;
    }
    return gem_output_commit(outputs, count);
}

/* A name with no extension, such as a pipe's, promises no format. */
static gem_status open_list(run *self, const gem_config *config) {
    if (!gem_path_is_table(self->clusters) && strchr(basename(self->clusters), '.'))
        cli_warn("%s is written as plain CSV; the other formats are .npy and .h5", self->clusters);
    return gem_cluster_list_open(&self->list, self->clusters, config, &self->data->streams);
}

static gem_status analyse(run *self) {
    gem_config config;
    const gem_result *result;
    GEM_TRY(gem_chrome_trace_start(self->trace));
    self->writer.threads = self->given.options->threads;
    GEM_TRY(gem_histogram_writer_open(&self->writer, self->given.output));
    GEM_TRY(cli_open_configured(&self->given.named, &self->given.layers, &self->data,
                                &self->settings, &config));
    if (self->clusters)
        GEM_TRY(open_list(self, &config));
    GEM_TRY(fill_histogram(self, &result));
    cli_progress_end();
    for (size_t i = 0; gem_result_warning(result, i); i++)
        cli_warn("%s", gem_result_warning(result, i));
    const gem_run_facts facts = facts_of(self, result);
    GEM_TRY(write_outputs(self, &facts));
    return cli_print_run(&self->writer, &facts, self->given.json);
}

gem_status cli_run(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_file_analysis_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "DATA...",
        .doc = "Analyse data, and print the counters and the histogram's digest.",
        .children = children};
    run self = {0};
    GEM_TRY(gem_options_new(&self.given.options));
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? analyse(&self) : gem_fail_memory();
    await_digest(&self);
    gem_analyser_free(self.analyser);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_table_writer_close(&self.list);
    gem_histogram_writer_close(&self.writer);
    gem_options_free(self.given.options);
    return gem_chrome_trace_finish(status);
}
