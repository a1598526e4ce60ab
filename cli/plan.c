#include <stdlib.h>

#include "cli/cli.h"
#include "plan/check.h"
#include "plan/readouts_report.h"
#include "plan/report.h"
#include "plan/series.h"
#include "plan/survey.h"
#include "plots/capacity.h"
#include "plots/readouts.h"
#include "plots/validation.h"

enum { FROM = CLI_OWN_KEYS, CHECK, AXIS, QUANTITY, JSON, DUTY, READOUTS, ASSUMPTION };

typedef struct result_paths {
    size_t count;
    const char *of[GEM_MAX_RESULTS];
} result_paths;

typedef struct planner {
    cli_layers layers;
    const char *path;
    result_paths from, checked, *last_named;
    bool json, has_plan_options;
    gem_quantity_id quantity; /* 0 until one is named */
    gem_assumptions assumptions;
    gem_experiment experiment;

    gem_figure *figure;
    gem_settings *settings;
    gem_timings timings;
    gem_label host;
    gem_speed *speed;
    gem_capacity plan;
    gem_series series;
    gem_check check;
    gem_contest contest;
} planner;

static const struct argp_option options[] = {
    {"from", FROM, "RESULT.json...", 0,
     "Plan for the host of these results of `gemsxr bench`, best of the sweeps capacity*; default: "
     "measure here for a few seconds",
     0},
    {"axis", AXIS, "NAME=VALUES", 0,
     "Vary channels, rate, profile or any section.key, as bench does", 0},
    {"quantity", QUANTITY, "KEY", 0,
     "What to show along the axis: a key of the JSON, such as latency, servers or lost; default "
     "headroom",
     0},
    {"check", CHECK, "OTHER.json...", 0,
     "Make no plan, but hold the predictions against the rows of these results", 0},
    {"readouts", READOUTS, "PROFILE,...", OPTION_ARG_OPTIONAL,
     "Compare readouts along the --axis rate, and advise on the highest; default: row,xy,xyu,pads "
     "from 1e5 to 1e9 photons a second",
     0},
    {"output", 'o', "FIGURE", 0, "Draw the axis, the check or the readouts: .svg, .png or .pdf", 0},
    {"json", JSON, 0, 0, "Print one JSON object", 0},
    {0, 0, 0, 0, "Assumptions:", 1},
    {"pulse", ASSUMPTION + GEM_Q_PULSE, "TIME", 0, "Length of a pulse; default 1200s", 0},
    {"card-link", ASSUMPTION + GEM_Q_CARD_LINK, "RATE", 0, "Each card's link; default 2GB/s", 0},
    {"network", ASSUMPTION + GEM_Q_NETWORK, "RATE", 0,
     "Each server's network link; default 100Gbit/s", 0},
    {"slots", ASSUMPTION + GEM_Q_SLOTS, "N", 0, "Cards that fit in a server; default 8", 0},
    {"server-cores", ASSUMPTION + GEM_Q_SERVER_CORES, "N", 0,
     "Cores in a server; default: as in the measured host", 0},
    {"server-gpus", ASSUMPTION + GEM_Q_SERVER_GPUS, "N", 0, "GPUs that fit in a server; default 2",
     0},
    {"margin", ASSUMPTION + GEM_Q_MARGIN, "FACTOR", 0, "Headroom to buy; default 2", 0},
    {"budget", ASSUMPTION + GEM_Q_BUDGET, "TIME", 0,
     "Latency that plasma control allows after a slice ends; default 1ms", 0},
    {"duty", DUTY, "WHICH", 0,
     "What a server does with its slices: publish, record, both or none; default both", 0},
    {0}};

/* "2GB/s", "2GB" or "100Gbit/s" */
static gem_status parse_byte_rate(const char *text, double *rate) {
    char size[64];
    uint64_t bytes;
    size_t length = strlen(text);
    length -= length > 2 && !strcmp(text + length - 2, "/s") ? 2 : 0;
    const bool in_bits = length > 3 && !strncasecmp(text + length - 3, "bit", 3);
    snprintf(size, sizeof size, "%.*s", (int)(length - (in_bits ? 2 : 0)), text);
    /* "Gb" is refused, since it might mean bits or bytes. */
    if (length >= sizeof size || (length && text[length - 1] == 'b') ||
        gem_parse_bytes(size, &bytes) != GEM_OK)
        return gem_fail(GEM_INVALID, "'%s' is not a rate such as 2GB/s or 100Gbit/s", text);
    *rate = (double)bytes / (in_bits ? 8 : 1);
    return GEM_OK;
}

static gem_status parse_assumption(const char *text, gem_unit unit, double *value) {
    gem_decimal number = {0, 0};
    if (unit == GEM_UNIT_COUNT)
        GEM_TRY(gem_parse_whole(text, 1, GEM_MAX_THREADS, &number.digits));
    else if (unit == GEM_UNIT_FACTOR)
        GEM_TRY(gem_parse_decimal(text, &number));
    else if (unit == GEM_UNIT_SECONDS && gem_parse_seconds(text, &number) != GEM_OK)
        return gem_fail(GEM_INVALID, "'%s' is not a duration such as 60s or 0.5ms", text);
    *value = gem_decimal_to_double(number);
    if (unit == GEM_UNIT_BYTE_RATE)
        GEM_TRY(parse_byte_rate(text, value));
    if (unit == GEM_UNIT_FACTOR && *value < 1)
        return gem_fail(GEM_INVALID, "'%s' is below 1", text);
    return *value > 0 && *value <= 1e18 ? GEM_OK
                                        : gem_fail(GEM_INVALID, "'%s' is 0, or too large", text);
}

static void parse_axis(planner *self, char *argument, struct argp_state *state) {
    const char *values = cli_split_pair(state, "NAME=VALUES", argument);
    const char *name = !strcasecmp(argument, "channels") ? "detector.channels"
                       : !strcasecmp(argument, "rate")   ? "source.photon_rate"
                                                         : argument;
    cli_add_axis(state, &self->experiment, name, values);
}

static void parse_outputs(planner *self, const char *argument, struct argp_state *state) {
    unsigned outputs = 0;
    cli_require(state, "--duty", gem_parse_choice(argument, gem_outputs_names, &outputs));
    self->assumptions.outputs = (gem_optional){true, outputs};
    self->has_plan_options = true;
}

static void parse_readouts(gem_contest *contest, char *names, struct argp_state *state) {
    static char usual[] = "row,xy,xyu,pads";
    if (contest->count)
        argp_error(state, "--readouts may be given only once");
    for (char *rest = names ? names : usual; rest;) {
        const char *name = strsep(&rest, ",");
        if (!*name || contest->count == GEM_MOST_READOUTS)
            argp_error(state, "--readouts takes 1 to %d profiles, with commas between them",
                       GEM_MOST_READOUTS);
        contest->contenders[contest->count++].name = name;
    }
}

static void complete_readouts(planner *self, struct argp_state *state) {
    gem_experiment *experiment = &self->experiment;
    if (!experiment->axis_count)
        cli_add_axis(state, experiment, "source.photon_rate",
                     "1e5,3e5,1e6,3e6,1e7,3e7,1e8,3e8,1e9");
    if (self->checked.count || self->quantity || experiment->axis_count > 1 ||
        strcmp(experiment->axes->name, "source.photon_rate") != 0)
        argp_error(state, "--readouts takes no --check or --quantity, and no --axis but rate");
}

static void check_usage(const planner *self, struct argp_state *state) {
    const gem_experiment *experiment = &self->experiment;
    const bool has_line = experiment->axis_count == 1 && experiment->axes->count > 1 &&
                          experiment->axes->kind != GEM_AXIS_PROFILE;
    if (self->checked.count && !self->from.count)
        argp_error(state, "--check needs --from, the result to fit");
    if (self->checked.count && (self->has_plan_options || experiment->axis_count ||
                                self->layers.profile_count || self->layers.set_count))
        argp_error(state, "--check takes its settings from the result, and no axis or assumption");
    if (self->quantity && !experiment->axis_count)
        argp_error(state, "--quantity needs an --axis");
    if (self->path && !self->checked.count && !has_line)
        argp_error(state, "a figure needs --check, or one --axis with several numbers");
    for (size_t a = 0; a < experiment->axis_count; a++)
        for (size_t i = 0; i < self->layers.set_count; i++)
            if (!strcasecmp(self->layers.keys[i], experiment->axes[a].name))
                argp_error(state, "%s is an axis here, so leave out its --set",
                           self->layers.keys[i]);
}

static void add_result(result_paths *paths, const char *path, struct argp_state *state) {
    if (!paths)
        argp_error(state, "'%s': a plan takes no DATA; give --profile or --from", path);
    else if (paths->count == GEM_MAX_RESULTS)
        argp_error(state, "--from and --check take at most %d results each", GEM_MAX_RESULTS);
    else
        paths->of[paths->count++] = path;
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    planner *self = state->input;
    if (key >= ASSUMPTION && key < ASSUMPTION + GEM_ASSUMPTIONS) {
        const gem_quantity *quantity = &gem_quantities[key - ASSUMPTION];
        self->has_plan_options = true;
        cli_require(
            state, quantity->label,
            parse_assumption(argument, quantity->unit, &self->assumptions.given[key - ASSUMPTION]));
        return 0;
    }
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        break;
    case FROM:
    case CHECK:
        self->last_named = key == FROM ? &self->from : &self->checked;
        add_result(self->last_named, argument, state);
        break;
    case ARGP_KEY_ARG: /* a shell pattern after either gives further files */
        if (self->contest.count && !strcmp(state->argv[state->next - 2], "--readouts"))
            argp_error(state, "write --readouts=%s", argument);
        add_result(self->last_named, argument, state);
        break;
    case DUTY:
        parse_outputs(self, argument, state);
        break;
    case READOUTS:
        parse_readouts(&self->contest, argument, state);
        break;
    case AXIS:
        parse_axis(self, argument, state);
        break;
    case QUANTITY:
        cli_require(state, "--quantity", gem_quantity_find(argument, &self->quantity));
        break;
    case 'o':
        self->path = argument;
        break;
    case JSON:
        self->json = true;
        break;
    case ARGP_KEY_END:
        if (self->contest.count)
            complete_readouts(self, state);
        check_usage(self, state);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status fit(planner *self) {
    const gem_summary *summary = self->timings.summaries;
    self->host = gem_summary_host(summary);
    if (strcmp(gem_json_string_at(summary->context, "library_build_type"), "release") != 0)
        cli_warn("the times are those of a debug build, so they say little");
    return gem_speed_fit(&self->timings, &self->speed);
}

static void warn_of_other_host(const planner *self, const char *path, const gem_summary *summary) {
    const gem_label host = gem_summary_host(summary);
    if (strcmp(host.text, gem_summary_host(self->timings.summaries).text) != 0)
        cli_warn("%s is from another host: %s", path, host.text);
}

static gem_status check_file(planner *self, const char *path, gem_timings *other) {
    GEM_TRY(gem_timings_read(path, other));
    warn_of_other_host(self, path, other->summaries);
    const gem_status status =
        gem_check_add(&self->check, self->speed, other, basename(path), cli_progress);
    cli_progress_end();
    return status == GEM_OK ? GEM_OK : gem_fail(status, "%s: %s", path, gem_error_message());
}

static gem_status check(planner *self) {
    GEM_TRY(fit(self));
    for (size_t i = 0; i < self->checked.count; i++) {
        gem_timings other = {0};
        const gem_status status = check_file(self, self->checked.of[i], &other);
        gem_timings_release(&other);
        GEM_TRY(status);
    }
    GEM_TRY(gem_check_require_held_out(&self->check));
    if (self->json)
        GEM_TRY(gem_json_print(gem_check_json(&self->check)));
    else
        gem_check_print(&self->check, stdout);
    return self->figure ? gem_check_draw(&self->check, self->host.text, self->figure) : GEM_OK;
}

static gem_status report(const planner *self) {
    const gem_quantity_id quantity = self->quantity ? self->quantity : GEM_Q_HEADROOM;
    const char *host = self->host.text;
    if (self->json) {
        json_t *object = gem_capacity_json(&self->plan, host);
        if (self->series.count)
            gem_json_put(&object, "points", gem_series_json(&self->series, host));
        GEM_TRY(gem_json_print(object));
    } else if (self->series.count) {
        gem_series_print(&self->series, quantity, stdout);
    } else {
        gem_capacity_print(&self->plan, host, stdout);
    }
    return self->figure ? gem_series_draw(&self->series, quantity, host, self->figure) : GEM_OK;
}

static gem_status plan(planner *self) {
    GEM_TRY(cli_base_settings(NULL, &self->settings));
    GEM_TRY(cli_apply_layers(&self->layers, self->settings));
    self->experiment.settings = *self->settings;
    self->experiment.progress = cli_progress;
    if (self->experiment.axis_count)
        GEM_TRY(gem_series_open(&self->experiment, &self->series));
    GEM_TRY(gem_capacity_of_detector(self->settings, &self->assumptions, &self->plan));
    if (!self->from.count)
        GEM_TRY(gem_survey(self->settings, &self->plan, cli_progress, &self->timings));
    cli_progress_end();
    GEM_TRY(fit(self));
    gem_capacity_of_servers(self->speed, &self->plan);
    GEM_TRY(gem_series_plan(&self->series, &self->assumptions, self->speed));
    cli_progress_end();
    return report(self);
}

static gem_status enter_contender(planner *self, gem_contender *own) {
    own->settings = *self->settings;
    GEM_TRY(gem_settings_load(&own->settings, own->name));
    return cli_apply_layers(&self->layers, &own->settings);
}

static gem_status compare_readouts(planner *self) {
    gem_contest *contest = &self->contest;
    contest->assumptions = self->assumptions;
    GEM_TRY(cli_base_settings(NULL, &self->settings));
    for (size_t c = 0; c < contest->count; c++)
        GEM_TRY(enter_contender(self, &contest->contenders[c]));
    GEM_TRY(gem_contest_prepare(contest, self->experiment.axes));
    for (size_t c = 0; !self->from.count && c < contest->count; c++) {
        const gem_settings *settings = &contest->contenders[c].settings;
        GEM_TRY(gem_capacity_of_flows(settings, &self->assumptions, &self->plan));
        GEM_TRY(gem_survey(settings, &self->plan, cli_progress, &self->timings));
        cli_progress_end();
    }
    GEM_TRY(fit(self));
    const gem_status status = gem_contest_run(contest, self->speed, cli_progress);
    cli_progress_end();
    GEM_TRY(status);
    if (self->json)
        GEM_TRY(gem_json_print(gem_contest_json(contest, self->host.text)));
    else
        gem_contest_print(contest, self->host.text, stdout);
    return self->figure ? gem_contest_draw(contest, self->host.text, self->figure) : GEM_OK;
}

static gem_status run(planner *self) {
    if (self->path)
        GEM_TRY(gem_figure_open(self->path, false, &self->figure));
    for (size_t i = 0; i < self->from.count; i++) {
        GEM_TRY(gem_timings_read(self->from.of[i], &self->timings));
        warn_of_other_host(self, self->from.of[i], &self->timings.summaries[i]);
    }
    return self->checked.count   ? check(self)
           : self->contest.count ? compare_readouts(self)
                                 : plan(self);
}

gem_status cli_plan(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_layers_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .doc =
            "Say what a detector sends and loses, and what servers keep up with it. It starts "
            "from the profile `reference`; change detector.channels, detector.channels_per_card, "
            "source.photon_rate and the bins with --set.",
        .children = children};
    static planner self;
    const gem_status status = argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &self) == 0
                                  ? run(&self)
                                  : gem_fail_memory();
    free(self.check.findings);
    free(self.series.plans);
    gem_speed_free(self.speed);
    gem_timings_release(&self.timings);
    gem_settings_free(self.settings);
    if (self.figure)
        gem_figure_close(self.figure);
    return status;
}
