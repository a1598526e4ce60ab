#include <stdlib.h>

#include "bench/measure.h"
#include "bench/table.h"
#include "cli/cli.h"
#include "io/output.h"

enum { BACKEND = CLI_OWN_KEYS, AXIS, SAMPLES, MAX_SAMPLES = 1000000 };

typedef struct bench {
    cli_layers layers;
    cli_data named;
    const char *path;

    gem_experiment experiment;
    gem_plan plan;
    gem_output *output;
    gem_data *data;
    gem_settings *settings;
    json_t *result;
    gem_summary summary;
} bench;

static const struct argp_option options[] = {
    {"output", 'o', "RESULT.json", 0, "Write every sample, in Google Benchmark's format", 0},
    {"backend", BACKEND, "A,B", 0, "Default: all that this host can run", 0},
    {"axis", AXIS, "NAME=VALUES", 0,
     "Vary threads, isa, transfer, chunk, fraction or any section.key over a list (1,2,4) or a "
     "range (0.1:1:0.1); several axes make their product",
     0},
    {"samples", SAMPLES, "N", 0, "Default: until the median is stable or the time is up", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    bench *self = state->input;
    uint64_t samples = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        break;
    case 'o':
        if (!gem_path_has_extension(argument, ".json"))
            argp_error(state, "%s: a result's name ends in .json", argument);
        self->path = argument;
        break;
    case BACKEND:
        cli_require(state, "", gem_experiment_add_backends(&self->experiment, argument));
        break;
    case AXIS:
        cli_require(state, "",
                    gem_experiment_add_axis(&self->experiment, argument,
                                            cli_split_pair(state, "NAME=VALUES", argument)));
        break;
    case SAMPLES:
        cli_require(state, "--samples", gem_parse_whole(argument, 1, MAX_SAMPLES, &samples));
        self->experiment.samples = samples;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status measure(bench *self) {
    if (self->path)
        GEM_TRY(gem_output_open(self->path, &self->output));
    GEM_TRY(cli_open_data(&self->named, &self->data));
    GEM_TRY(cli_settings(&self->layers, self->data, "reference", &self->settings));
    self->experiment.data = self->data;
    self->experiment.settings = *self->settings;
    self->experiment.progress = cli_progress;
    GEM_TRY(gem_plan_make(&self->experiment, &self->plan));
    const char *backend;
    json_t *reason;
    json_object_foreach(self->plan.left_out, backend, reason) {
        fprintf(stderr, "gemsxr: %s is left out: %s\n", backend, json_string_value(reason));
    }

    cli_progress(0);
    GEM_TRY(gem_measure(&self->experiment, &self->plan, cli_command_line, &self->result));
    cli_progress_end();
    GEM_TRY(gem_summary_make(self->result, "the result", &self->summary));
    gem_status status = GEM_OK;
    if (self->output)
        status = gem_json_write(gem_output_file(self->output), self->result);
    if (self->output && status == GEM_OK)
        status = gem_output_commit(&self->output, 1);
    gem_table_print(&self->summary, stdout); /* also if the file could not be written */
    return status;
}

gem_status cli_bench(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "[DATA...]",
        .doc = "Time back ends, and hold each one's result against that of seq. With no DATA, the "
               "input is generated in memory, starting from the profile `reference`.",
        .children = children};
    static bench self;
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? measure(&self) : gem_fail_memory();
    gem_summary_release(&self.summary);
    json_decref(self.result);
    gem_plan_release(&self.plan);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_output_close(self.output);
    return status;
}
