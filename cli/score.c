#include "plots/score.h"
#include "bench/score_sweep.h"
#include "cli/cli.h"
#include "core/units.h"

enum { CLUSTERS = CLI_OWN_KEYS, TIME_WINDOW, POSITION_WINDOW, BY_ORIGIN, AXIS, JSON };

typedef struct score {
    cli_layers layers;
    cli_data named;
    const char *path, *time_window;
    bool json;
    gem_scoring scoring;
    gem_experiment experiment;

    gem_figure *figure;
    gem_data *data;
    gem_settings *settings;
    json_t *points;
} score;

static const struct argp_option options[] = {
    {"clusters", CLUSTERS, "FILE", 0,
     "Score this list, with the columns time, position, in two dimensions y, and charge or energy, "
     "and not our own clusters",
     0},
    {"time-window", TIME_WINDOW, "TICKS", 0,
     "How far a cluster may be from its photon in time; default: 1 more than the jitter's reach",
     0},
    {"position-window", POSITION_WINDOW, "CHANNELS", 0, "The same in position; default 1.5", 0},
    {"by-origin", BY_ORIGIN, 0, 0,
     "On a row too, let a cluster find only a photon that made it, and not any that is near", 0},
    {"axis", AXIS, "NAME=VALUES", 0, "Vary any section.key, or profile, as bench does", 0},
    {"output", 'o', "FIGURE", 0, "Draw efficiency and fakes against an axis: .svg, .png or .pdf",
     0},
    {"json", JSON, 0, 0, "Print one JSON object", 0},
    {0}};

static void parse_axis(score *self, char *argument, struct argp_state *state) {
    const char *values = cli_split_pair(state, "NAME=VALUES", argument);
    cli_add_axis(state, &self->experiment, argument, values);
}

static bool has_line(const gem_experiment *experiment) {
    for (size_t a = 0; a < experiment->axis_count; a++)
        if (experiment->axes[a].count > 1)
            return true;
    return false;
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    score *self = state->input;
    gem_decimal window = {0, 0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        state->child_inputs[2] = &self->layers;
        break;
    case CLUSTERS:
        self->scoring.clusters = argument;
        break;
    case TIME_WINDOW:
        self->time_window = argument;
        break;
    case POSITION_WINDOW:
        cli_require(state, "--position-window", gem_parse_decimal(argument, &window));
        self->scoring.position_window = gem_decimal_to_double(window);
        break;
    case BY_ORIGIN:
        self->scoring.by_origin = true;
        break;
    case AXIS:
        parse_axis(self, argument, state);
        break;
    case 'o':
        self->path = argument;
        break;
    case JSON:
        self->json = true;
        break;
    case ARGP_KEY_END:
        if (self->scoring.clusters && !self->named.count)
            argp_error(state, "--clusters needs the DATA that they were found in");
        if (self->scoring.clusters && self->scoring.by_origin)
            argp_error(
                state,
                "--by-origin needs each cluster's events, which the list of --clusters lacks");
        if (self->path && !has_line(&self->experiment))
            argp_error(state, "a figure needs an --axis with several values");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void print_measure(const json_t *point, const char *key, double scale, const char *unit) {
    if (!json_is_null(json_object_get(point, key)))
        printf("%-20s %10.3f %s\n", key, scale * gem_json_number_at(point, key), unit);
}

static double lost_to(const json_t *point, gem_loss loss) {
    return gem_json_number_at(json_object_get(point, "losses"), gem_loss_names[loss]);
}

static double silent(const json_t *point, gem_silence cause) {
    return gem_json_number_at(json_object_get(point, "threshold_causes"), gem_silence_names[cause]);
}

/* The losses of strip planes are left out where there are none. */
static bool is_shown(const json_t *points, gem_loss loss) {
    bool shown = loss != GEM_LOST_UNMATCHED && loss != GEM_LOST_AMBIGUOUS;
    for (size_t i = 0; i < json_array_size(points); i++)
        shown |= lost_to(json_array_get(points, i), loss) > 0;
    return shown;
}

static void print_point(const json_t *points) {
    const json_t *point = json_array_get(points, 0);
    const double photons = gem_json_number_at(point, "photons"),
                 scale = photons > 0 ? 100 / photons : 0,
                 by_chance = gem_json_number_at(point, "found_by_chance");
    printf("%-20s %10.0f\n", "photons", photons);
    printf("%-20s %10.0f  %7.3f %%  (the efficiency)\n", "found",
           gem_json_number_at(point, "found"), scale * gem_json_number_at(point, "found"));
    if (!json_is_true(json_object_get(point, "by_origin")))
        printf("%-20s %10.0f  %7.3f %%  (what the same clusters find at the wrong times)\n",
               "chance level", by_chance, scale * by_chance);
    for (gem_loss loss = 0; loss < GEM_LOSSES; loss++) {
        const double lost = lost_to(point, loss);
        if (is_shown(points, loss))
            printf("lost: %-14s %10.0f  %7.3f %%\n", gem_loss_names[loss], lost, scale * lost);
        for (gem_silence cause = 0; loss == GEM_LOST_THRESHOLD && lost > 0 && cause < GEM_SILENCES;
             cause++)
            printf("        %-12s %10.0f  %7.3f %%  (part of threshold)\n",
                   gem_silence_names[cause], silent(point, cause), scale * silent(point, cause));
    }
    printf("\n%-20s %10.0f\n", "accepted clusters", gem_json_number_at(point, "accepted"));
    if (json_is_null(json_object_get(point, "fakes")))
        printf("%-20s %10s  (some streams have no truth)\n\n", "fakes", "unknown");
    else
        printf("%-20s %10.0f  %7.3f %%\n        %-12s %10.0f  %7.3f %%  (part of fakes)\n\n",
               "fakes", gem_json_number_at(point, "fakes"),
               100 * gem_json_number_at(point, "fake_share"), "ghosts",
               gem_json_number_at(point, "ghosts"), 100 * gem_json_number_at(point, "ghost_share"));
    print_measure(point, "position_bias", 1, "channels");
    print_measure(point, "position_resolution", 1, "channels (sigma)");
    print_measure(point, "y_bias", 1, "channels");
    print_measure(point, "y_resolution", 1, "channels (sigma)");
    print_measure(point, "energy_bias", 100, "%");
    print_measure(point, "energy_resolution", 100, "% (FWHM)");
}

static void print_cell(const json_t *point, const char *key, double scale, int width, int places) {
    if (json_is_null(json_object_get(point, key)))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, places, scale * gem_json_number_at(point, key));
}

static void print_table(const gem_experiment *experiment, const json_t *points) {
    for (size_t a = 0; a < experiment->axis_count; a++)
        printf("%-12s ", experiment->axes[a].name);
    printf("   photons  found %%");
    for (gem_loss loss = 0; loss < GEM_LOSSES; loss++)
        if (is_shown(points, loss))
            printf(" %7s", gem_loss_names[loss]);
    printf("  fakes %%  position  energy %%  chance %% dead_time  ghosts %%      y\n");
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        const double photons = gem_json_number_at(point, "photons"),
                     scale = photons > 0 ? 100 / photons : 0;
        for (const gem_axis *axis = experiment->axes;
             axis < experiment->axes + experiment->axis_count; axis++)
            printf("%-*s ", (int)GEM_MAX(strlen(axis->name), 12),
                   gem_json_string_at(json_object_get(point, "axes"), axis->name));
        printf("%10.0f %8.2f", photons, scale * gem_json_number_at(point, "found"));
        for (gem_loss loss = 0; loss < GEM_LOSSES; loss++)
            if (is_shown(points, loss))
                printf(" %*.2f", (int)GEM_MAX(strlen(gem_loss_names[loss]), 7),
                       scale * lost_to(point, loss));
        print_cell(point, "fake_share", 100, 8, 2);
        print_cell(point, "position_resolution", 1, 9, 3);
        print_cell(point, "energy_resolution", 100, 9, 1);
        print_cell(point, "chance_efficiency", 100, 9, 2);
        printf(" %9.2f", scale * silent(point, GEM_DEAD_TIME));
        print_cell(point, "ghost_share", 100, 9, 2);
        print_cell(point, "y_resolution", 1, 6, 3);
        putchar('\n');
    }
    printf("\nLosses are per cent of the photons. Position and y are a sigma in channels, and "
           "energy a "
           "FWHM.\nChance is what the same clusters find at the wrong times. Dead time is a part "
           "of threshold, and ghosts of fakes.\n");
}

static void warn_of_chance(const json_t *points) {
    size_t doubtful = 0;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        doubtful +=
            2 * gem_json_number_at(point, "found_by_chance") > gem_json_number_at(point, "found");
    }
    if (doubtful)
        cli_warn("in %zu of %zu score(s) the chance level is over half of the efficiency, which "
                 "then says little; check the clusters' times, or narrow --time-window and "
                 "--position-window",
                 doubtful, json_array_size(points));
}

static gem_status print_points(const score *self) {
    if (!self->json) {
        if (self->experiment.axis_count)
            print_table(&self->experiment, self->points);
        else
            print_point(self->points);
        return GEM_OK;
    }
    if (!self->experiment.axis_count)
        return gem_json_write(stdout, json_array_get(self->points, 0));
    json_t *object = json_pack("{sO}", "points", self->points);
    return gem_json_print(object);
}

static gem_status run(score *self) {
    gem_experiment *experiment = &self->experiment;
    gem_config config;
    if (self->path)
        GEM_TRY(gem_figure_open(self->path, false, &self->figure));
    GEM_TRY(cli_open_data(&self->named, &self->data));
    GEM_TRY(cli_base_settings(self->data, &self->settings));
    if (!self->data)
        GEM_TRY(gem_settings_set(self->settings, "source.events", "1e6"));
    GEM_TRY(cli_apply_layers(&self->layers, self->settings));
    GEM_TRY(gem_settings_resolve(self->settings, &config));
    self->scoring.time_window.given = self->time_window != NULL;
    const gem_amount_form window = {"--time-window", GEM_IN_TICKS, &config.dataset.clock_hz, 0,
                                    UINT32_MAX};
    if (self->time_window &&
        gem_parse_amount(self->time_window, &window, &self->scoring.time_window.value) != GEM_OK)
        return gem_fail(GEM_INVALID, "--time-window: %s", gem_error_message());
    experiment->data = self->data;
    experiment->settings = *self->settings;
    experiment->progress = cli_progress;
    GEM_TRY(gem_score_sweep(experiment, &self->scoring, &self->points));
    cli_progress_end();
    GEM_TRY(print_points(self));
    warn_of_chance(self->points);
    return self->figure ? gem_score_figure_draw(experiment, self->points, self->figure) : GEM_OK;
}

gem_status cli_score(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {.argp = &cli_calibration_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "[DATA]",
        .doc = "Match clusters with the true photons: efficiency and its chance level, fakes and "
               "ghosts, "
               "losses and resolution. "
               "With no DATA, a million events are generated in memory, starting from the profile "
               "`reference`.",
        .children = children};
    static score self = {.scoring.position_window = GEM_USUAL_POSITION_WINDOW};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? run(&self) : gem_fail_memory();
    json_decref(self.points);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    if (self.figure)
        gem_figure_close(self.figure);
    return status;
}
