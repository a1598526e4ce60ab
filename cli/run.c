/* The analysis itself goes through the public API, as any other program's would. */
#include <inttypes.h>

#include "cli/cli.h"
#include "core/data.h"
#include "core/histogram.h"
#include "io/chrome_trace.h"
#include "io/cluster_list.h"
#include "io/histogram_file.h"
#include "io/json.h"
#include "kernels/analyser.h"
#include "kernels/backends.h"

enum { BACKEND = CLI_OWN_KEYS, THREADS, CHUNK, JSON, TRACE, CLUSTERS };

typedef struct run {
    cli_layers layers;
    cli_data named;
    const char *path, *trace, *clusters;
    bool json;

    gem_options *options;
    gem_output *output;
    gem_table_writer list;
    gem_config config;
    gem_data *data;
    gem_settings *settings;
    gem_analyser *analyser;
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
        if (!gem_path_has_extension(argument, ".npy") && !gem_path_is_hdf5(argument))
            argp_error(state, "%s: a histogram's name ends in .npy or .h5", argument);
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

static gem_status print_result(const run *self, const uint64_t shape[3], const gem_result *result) {
    uint64_t counters[GEM_COUNTERS];
    for (gem_counter c = 0; c <= GEM_OUT_OF_RANGE; c++)
        counters[c] = gem_result_counter(result, c);
    const char *backend = self->options->backend->name, *title = self->config.dataset.title;
    if (self->json) {
        json_t *counted = gem_json_counters(counters);
        if (*self->config.dataset.calibration)
            gem_json_put(&counted, "masked", json_integer((json_int_t)gem_result_masked(result)));
        json_t *object = json_pack("{ss so so so so}", "backend", backend, "title",
                                   gem_json_text(title), "shape", gem_json_shape(shape), "digest",
                                   gem_json_digest(gem_result_digest(result)), "counters", counted);
        const gem_status status = gem_json_write(stdout, object);
        json_decref(object);
        return status;
    }
    if (*title)
        printf("%-16s %s\n", "title", title);
    printf("%-16s %s\n", "backend", backend);
    printf("%-16s %" PRIu64 " x %" PRIu64 " x %" PRIu64 " (time x position x charge)\n", "shape",
           shape[0], shape[1], shape[2]);
    printf("%-16s %016" PRIx64 "\n", "digest", gem_result_digest(result));
    for (gem_counter c = 0; c <= GEM_OUT_OF_RANGE; c++)
        printf("%-16s %" PRIu64 "\n", gem_counter_name(c), counters[c]);
    if (*self->config.dataset.calibration)
        printf("%-16s %" PRIu64 "\n", "masked", gem_result_masked(result));
    return GEM_OK;
}

static gem_status write_outputs(run *self, const uint64_t shape[3], const gem_result *result) {
    const gem_rule *rule = gem_analyser_rule(self->analyser);
    gem_output *outputs[2];
    size_t count = 0;
    if (self->output && gem_path_is_hdf5(self->path))
        GEM_TRY(gem_histogram_write_hdf5(
            self->output,
            &(gem_histogram_record){&self->config, rule, result, self->options->backend->name,
                                    gem_streams_digest(&self->data->streams)}));
    else if (self->output)
        gem_npy_write(gem_output_file(self->output), shape, gem_result_bins(result));
    if (self->output)
        outputs[count++] = self->output;
    if (self->clusters) {
        GEM_TRY(gem_cluster_list_write(&self->list, &gem_analyser_input(self->analyser)->streams,
                                       rule));
        outputs[count++] = self->list.output;
    }
    return gem_output_commit(outputs, count);
}

static gem_status analyse(run *self) {
    GEM_TRY(gem_chrome_trace_start(self->trace));
    if (self->path)
        GEM_TRY(gem_output_open(self->path, &self->output));
    GEM_TRY(cli_open_configured(&self->named, &self->layers, &self->data, &self->settings,
                                &self->config));
    if (self->clusters)
        GEM_TRY(gem_cluster_list_open(&self->list, self->clusters, &self->config));
    GEM_TRY(gem_analyser_open(self->data, self->settings, self->options, &self->analyser));
    uint64_t shape[3];
    gem_analyser_shape(self->analyser, shape);
    const double bytes = (double)(shape[0] * shape[1] * shape[2] * sizeof(uint32_t));
    if (self->output && !gem_path_is_hdf5(self->path) && !gem_output_has_room(self->output, bytes))
        return gem_data_explain(self->data, gem_histogram_refuse(shape, "the disk's free space"));

    const gem_result *result;
    GEM_TRY(gem_analyser_run(self->analyser, &result));
    for (size_t i = 0; gem_result_warning(result, i); i++)
        cli_warn("%s", gem_result_warning(result, i));
    GEM_TRY(write_outputs(self, shape, result));
    return print_result(self, shape, result);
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
    gem_analyser_free(self.analyser);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_table_writer_close(&self.list);
    gem_output_close(self.output);
    gem_options_free(self.options);
    return gem_chrome_trace_finish(status);
}
