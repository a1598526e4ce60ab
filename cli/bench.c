#include <libgen.h>
#include <limits.h>

#include "bench/aggregate.h"
#include "bench/compare.h"
#include "bench/csv.h"
#include "bench/measure.h"
#include "bench/sweep.h"
#include "bench/table.h"
#include "cli/against.h"
#include "io/chrome_trace.h"

enum { BACKEND = CLI_OWN_KEYS, AXIS, SAMPLES, SWEEP, RERUN, ONCE, TRACE, AGAINST, ROUNDS };
enum { JSON, CSV, FORMATS };

typedef struct bench {
    cli_layers layers;
    cli_data named;
    const char *paths[FORMATS], *backends, *samples, *sweep, *rerun, *trace, *rounds;
    size_t axis_count;
    const char *axis_names[GEM_MAX_AXES], *axis_values[GEM_MAX_AXES];

    char folder[PATH_MAX]; /* of the results */
    gem_experiment experiment;
    gem_schedule schedule;
    gem_output *outputs[FORMATS];
    gem_data *data;
    gem_settings *settings;
    json_t *result;
    gem_summary earlier, summary;

    /* With --against: */
    cli_verdicts verdicts;
    cli_turn turn;
    gem_gate gate;
} bench;

static const struct argp_option options[] = {
    {"output", 'o', "RESULT", 0,
     "Write every sample: as .json, in Google Benchmark's format, or as .csv, or both", 0},
    {"backend", BACKEND, "A,B", 0,
     "Names, or the files of plug-ins, such as ./mine.so. Default: all that this host can run", 0},
    {"axis", AXIS, "NAME=VALUES", 0,
     "Vary threads, isa, transfer, buffers, launch, sms, block, events_per_thread, chunk, "
     "fraction, "
     "profile, any section.key, or a live run's link, batch, speed, gbits or outputs over a list "
     "(1,2,4) or "
     "a range (0.1:1:0.1, 1:1024:x2); several axes make their "
     "product",
     0},
    {"samples", SAMPLES, "N", 0, "Default: until the median is stable or the time is up", 0},
    {"sweep", SWEEP, "NAME|FILE", 0, "Start from a built-in sweep or a sweep's file", 0},
    {"rerun", RERUN, "RESULT.json", 0,
     "Start from the experiment of this result, and insist on the same input", 0},
    {"once", ONCE, 0, 0, "Warm up, then run one sample between the profiler's start and stop", 0},
    {"trace", TRACE, "FILE", 0, "Write the NVTX ranges as a Chrome trace, for Perfetto", 0},
    {0, 0, 0, 0, "To compare two builds:", 1},
    {"against", AGAINST, "OTHER_GEMSXR", 0,
     "Take turns with that program, in fresh processes, and give each row's ratio of times", 0},
    {"fixed-rounds", ROUNDS, "N", 0, "Of two turns each. Default: until every verdict is settled",
     0},
    {0}};

static void parse_output(bench *self, const char *path, struct argp_state *state) {
    const int format = gem_path_has_extension(path, ".csv") ? CSV : JSON;
    if (self->paths[format] || (format == JSON && !gem_path_has_extension(path, ".json")))
        argp_error(state, "%s: -o takes one .json file and one .csv file", path);
    self->paths[format] = path;
}

static void parse_axis(bench *self, char *argument, struct argp_state *state) {
    const char *values = cli_split_pair(state, "NAME=VALUES", argument);
    for (size_t a = 0; a < self->axis_count; a++)
        if (!strcasecmp(self->axis_names[a], argument))
            argp_error(state, "axis %s is given twice; list its values with commas", argument);
    if (self->axis_count == GEM_MAX_AXES) {
        argp_error(state, "more than %d axes", GEM_MAX_AXES);
        return;
    }
    self->axis_names[self->axis_count] = argument;
    self->axis_values[self->axis_count++] = values;
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    bench *self = state->input;
    const char **const plain[] = {
        [BACKEND - CLI_OWN_KEYS] = &self->backends, [SAMPLES - CLI_OWN_KEYS] = &self->samples,
        [SWEEP - CLI_OWN_KEYS] = &self->sweep,      [RERUN - CLI_OWN_KEYS] = &self->rerun,
        [TRACE - CLI_OWN_KEYS] = &self->trace,      [AGAINST - CLI_OWN_KEYS] = &self->gate.other,
        [ROUNDS - CLI_OWN_KEYS] = &self->rounds};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        state->child_inputs[2] = &self->layers;
        state->child_inputs[3] = &self->verdicts;
        break;
    case 'o':
        parse_output(self, argument, state);
        break;
    case AXIS:
        parse_axis(self, argument, state);
        break;
    case ONCE:
        self->experiment.once = true;
        break;
    case BACKEND:
    case SAMPLES:
    case SWEEP:
    case RERUN:
    case TRACE:
    case AGAINST:
    case ROUNDS:
        if (*plain[key - CLI_OWN_KEYS])
            argp_error(state, "'%s': that option was given already", argument);
        *plain[key - CLI_OWN_KEYS] = argument;
        break;
    case ARGP_KEY_END:
        if ((self->sweep && self->rerun) || (self->samples && self->experiment.once))
            argp_error(state, "--sweep excludes --rerun, and --samples excludes --once");
        if (self->gate.other && (self->trace || self->experiment.once))
            argp_error(state, "--against excludes --once and --trace");
        if (!self->gate.other && (self->rounds || self->verdicts.is_given))
            argp_error(
                state,
                "--fixed-rounds, --min-effect, --strict and --fail-on-regression need --against");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status check_overrides(bench *self) {
    for (size_t a = 0; a < self->experiment.axis_count; a++) {
        const gem_axis *axis = &self->experiment.axes[a];
        for (size_t i = 0; i < self->layers.set_count; i++)
            if (!strcasecmp(self->layers.keys[i], axis->name))
                return gem_fail(GEM_INVALID,
                                "%s is an axis here, so give it with --axis, not --set",
                                axis->name);
        /* A generator's axis on the command line may change the first input, so its digest is not
         * required. check_inputs still compares the inputs that both results have. */
        for (size_t i = 0; i < self->axis_count; i++)
            if (axis->kind == GEM_AXIS_GENERATOR && !strcasecmp(self->axis_names[i], axis->name))
                self->experiment.input_digest.given = false;
    }
    return GEM_OK;
}

/* Checks that a rerun measured each configuration on the same input as the earlier result did. Only
 * the first input could be checked before the work. */
static gem_status check_inputs(const gem_summary *earlier, const gem_summary *now) {
    for (const gem_entry *entry = now->entries; entry < now->entries + now->count; entry++) {
        const gem_entry *before = gem_compare_match(now, entry, earlier);
        if (before && gem_compare_inputs_differ(before, entry))
            return gem_fail(GEM_FAILED, "%s: the result was measured on another input",
                            gem_entry_label(entry, NULL).text);
    }
    return GEM_OK;
}

/* The experiment is built in layers, of which a later one wins: the data's settings or `reference`,
 * then a sweep or an earlier result, then the command line. */
static gem_status design(bench *self) {
    gem_experiment *experiment = &self->experiment;
    GEM_TRY(cli_open_layered(&self->named, &self->layers, &self->data));
    GEM_TRY(cli_base_settings(self->data, &self->settings));
    experiment->data = self->data;
    experiment->settings = *self->settings;
    experiment->needs_every_backend = self->backends;
    if (self->backends) /* This loads the plug-ins, whose axes the lower layers may name. */
        GEM_TRY(gem_experiment_add_backends(experiment, self->backends));
    if (self->sweep)
        GEM_TRY(gem_sweep_load(self->sweep, experiment));
    if (self->rerun) {
        GEM_TRY(gem_summary_read(self->rerun, &self->earlier));
        GEM_TRY(gem_sweep_recall(self->earlier.context, experiment));
    }
    GEM_TRY(cli_apply_layers(&self->layers, &experiment->settings));
    if (self->backends) {
        experiment->backend_count = 0;
        GEM_TRY(gem_experiment_add_backends(experiment, self->backends));
    }
    for (size_t a = 0; a < self->axis_count; a++)
        GEM_TRY(gem_experiment_add_axis(experiment, self->axis_names[a], self->axis_values[a]));
    GEM_TRY(check_overrides(self));
    if (self->samples || experiment->once)
        GEM_TRY(gem_experiment_set_samples(experiment, self->samples ? self->samples : "1"));
    snprintf(self->folder, sizeof self->folder, "%s",
             self->paths[JSON]  ? self->paths[JSON]
             : self->paths[CSV] ? self->paths[CSV]
                                : "");
    experiment->witness_folder = dirname(self->folder);
    experiment->progress = cli_progress;
    experiment->interrupted = gem_output_interrupted;
    return gem_schedule_make(experiment, &self->schedule);
}

static void print_warnings(const gem_summary *summary, bool minds_noise) {
    const json_t *warnings = json_object_get(summary->context, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        cli_warn("%s", json_string_value(json_array_get(warnings, i)));
    if (strcmp(gem_json_string_at(summary->context, "library_build_type"), "release") != 0)
        cli_warn("this is a debug build, so its times say little");
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++)
        if (minds_noise && gem_quartiles_noise(entry->time) > GEM_MOST_NOISE)
            cli_warn("%s is noisy (%.0f %%); is the host busy?",
                     gem_summary_label(summary, entry, NULL).text,
                     100 * gem_quartiles_noise(entry->time));
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++)
        for (size_t i = 0; i < json_array_size(json_object_get(entry->typical, "throttled")); i++)
            cli_warn(
                "%s was throttled (%s), so it may be faster at other times",
                gem_summary_label(summary, entry, NULL).text,
                json_string_value(json_array_get(json_object_get(entry->typical, "throttled"), i)));
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++)
        if (entry->jitter.p99 > entry->latency.p99 / 2)
            cli_warn("the p99 latency of %s says little, as the host's jitter is over half of it",
                     gem_summary_label(summary, entry, NULL).text);
}

/* An incomplete result is saved beside the file that was asked for, so that it never replaces an
 * earlier complete one. */
static gem_status save(bench *self, int format) {
    gem_output **output = &self->outputs[format];
    if (gem_summary_is_incomplete(&self->summary)) {
        char path[PATH_MAX];
        const char *asked = self->paths[format], *extension = strrchr(asked, '.');
        snprintf(path, sizeof path, "%.*s.incomplete%s", (int)(extension - asked), asked,
                 extension);
        gem_output_close(*output);
        GEM_TRY(gem_output_open(path, output));
        cli_warn("the finished rows go to %s", path);
    }
    FILE *file = gem_output_file(*output);
    GEM_TRY(format == CSV ? gem_csv_write(&self->summary, file)
                          : gem_aggregate_write(&self->summary, file));
    return gem_output_commit(output, 1);
}

/* A turn is short, so that the host changes little within a round. */
static gem_status take_turns(bench *self) {
    enum { SAMPLES_A_TURN = 5 };
    cli_turn *turn = &self->turn;
    const char *const passed_on[][2] = {
        {"backend", self->backends}, {"sweep", self->sweep}, {"rerun", self->rerun}};
    for (size_t i = 0; i < GEM_COUNT(passed_on); i++)
        if (passed_on[i][1])
            cli_turn_add(turn, "--%s=%s", passed_on[i][0], passed_on[i][1]);
    for (size_t a = 0; a < self->axis_count; a++)
        cli_turn_add(turn, "--axis=%s=%s", self->axis_names[a], self->axis_values[a]);
    cli_turn_add(turn, "--samples=%zu",
                 self->experiment.samples ? self->experiment.samples : SAMPLES_A_TURN);
    GEM_TRY(cli_turn_finish(turn, &self->layers, &self->named));
    uint64_t rounds = 0;
    if (self->rounds && gem_parse_whole(self->rounds, 1, GEM_MOST_ROUNDS, &rounds) != GEM_OK)
        return gem_fail(GEM_INVALID, "--fixed-rounds: %s", gem_error_message());
    self->gate.arguments = (const char *const *)turn->arguments;
    self->gate.fixed_rounds = rounds;
    self->gate.min_effect = self->verdicts.min_effect;
    self->gate.needs_verdicts = self->verdicts.fail_on_regression;
    self->gate.progress = cli_progress;
    self->gate.interrupted = gem_output_interrupted;
    GEM_TRY(gem_gate_run(&self->gate));
    self->result = gem_gate_result(&self->gate, cli_command_line);
    return self->result ? GEM_OK : gem_fail_memory();
}

static void warn_of_idle_axes(const bench *self) {
    for (size_t a = 0; a < self->experiment.axis_count; a++) {
        bool is_idle = true, is_given = false;
        for (size_t i = 0; i < self->schedule.count; i++)
            is_idle &= !self->schedule.configurations[i].point.value[a];
        for (size_t i = 0; i < self->axis_count; i++)
            is_given |= !strcasecmp(self->axis_names[i], self->experiment.axes[a].name);
        if (is_idle && is_given)
            cli_warn("the axis %s applies to none of these back ends",
                     self->experiment.axes[a].name);
    }
}

static gem_status measure(bench *self) {
    for (int format = 0; format < FORMATS; format++)
        if (self->paths[format])
            GEM_TRY(gem_output_open(self->paths[format], &self->outputs[format]));
    GEM_TRY(gem_chrome_trace_start(self->trace));
    GEM_TRY(design(self));
    const char *backend;
    json_t *reason;
    json_object_foreach(self->schedule.left_out, backend, reason) {
        fprintf(stderr, "gemsxr: %s is left out: %s\n", backend, json_string_value(reason));
    }
    warn_of_idle_axes(self);

    gem_output_defer_interrupt();
    gem_status status = self->gate.other ? take_turns(self)
                                         : gem_measure(&self->experiment, &self->schedule,
                                                       cli_command_line, &self->result);
    cli_progress_end();
    if (!self->result)
        return status;
    GEM_TRY(gem_summary_make(self->result, "the result", &self->summary));
    if (status == GEM_OK && self->rerun)
        status = check_inputs(&self->earlier, &self->summary);
    for (int format = 0; format < FORMATS; format++)
        if (self->paths[format] && save(self, format) != GEM_OK)
            status = GEM_FAILED;
    gem_table_print(&self->summary, stdout);
    fflush(stdout);
    print_warnings(&self->summary, !self->gate.other);
    return status == GEM_OK && self->gate.other ? cli_print_gate(&self->gate, &self->verdicts)
                                                : status;
}

gem_status cli_bench(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_layers_argp},
                                                 {.argp = &cli_data_argp},
                                                 {.argp = &cli_calibration_argp},
                                                 {.argp = &cli_verdicts_argp, .group = 1},
                                                 {0}};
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
    gem_gate_release(&self.gate);
    cli_turn_release(&self.turn);
    gem_summary_release(&self.earlier);
    gem_summary_release(&self.summary);
    json_decref(self.result);
    gem_schedule_release(&self.schedule);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    for (int format = 0; format < FORMATS; format++)
        gem_output_close(self.outputs[format]);
    return gem_chrome_trace_finish(status);
}
