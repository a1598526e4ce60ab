#include <fnmatch.h>
#include <math.h>

#include "cli/cli.h"
#include "plasma/tomogram.h"
#include "plots/clusters.h"
#include "plots/histogram.h"
#include "plots/result.h"
#include "plots/roofline.h"
#include "plots/tomogram.h"

enum { KEEP = CLI_OWN_KEYS, KIND, LOG, TIME, POSITION, ENERGY, Y };

typedef struct arguments {
    cli_layers layers;
    const char *const *inputs;
    size_t input_count;
    const char *path;
    gem_histogram_view view;
    bool keep, selects, is_roofline;
    unsigned kind;
} arguments;

static const struct argp_option options[] = {
    {"output", 'o', "FIGURE", 0, "Write the figure: .svg, .png or .pdf", 0},
    {"kind", KIND, "KIND", 0,
     "Of a result: bars, lines, phases, timeline or latency; by default, what suits it. Of Nsight "
     "Compute's counters: roofline",
     0},
    {"time", TIME, "FROM:TO", 0,
     "Of a histogram: only these times, in seconds or as in 10ms:20ms; either end may be left out",
     0},
    {"position", POSITION, "FROM:TO", 0, "Only these channels; of an image, these x", 0},
    {"x", POSITION, 0, OPTION_ALIAS, 0, 0},
    {"y", Y, "FROM:TO", 0, "Of an image: only these y, in pads or strips", 0},
    {"energy", ENERGY, "FROM:TO", 0,
     "Only these energies, as in 2keV:8keV; plain numbers are keV, or ADC counts if the settings "
     "give no keV",
     0},
    {"charge", ENERGY, 0, OPTION_ALIAS, 0, 0},
    {"log", LOG, 0, 0, "Of a histogram: draw the spectrum's counts on a logarithmic scale", 0},
    {"keep", KEEP, 0, 0,
     "Leave the gnuplot script and its data beside it, as FIGURE.gp and FIGURE.dat", 0},
    {0}};

static gem_status parse_limit(const char *text, int axis, gem_range *range, double *limit) {
    gem_decimal value;
    const char *unit;
    if (!*text)
        return GEM_OK;
    GEM_TRY(gem_scan_decimal(text, &value, &unit));
    if (!*unit || axis == GEM_POSITION || axis == GEM_VIEW_Y) {
        GEM_TRY(gem_parse_decimal(text, &value));
    } else if (axis == GEM_CHARGE) {
        GEM_TRY(gem_parse_kev(text, &value));
        range->unit = "keV";
    } else if (gem_parse_seconds(text, &value) == GEM_OK) {
        range->unit = "s";
    } else {
        return gem_fail(GEM_INVALID, "'%s' is not a time in s, ms, us, ns or ps", text);
    }
    *limit = gem_decimal_to_double(value);
    return GEM_OK;
}

static gem_status parse_range(char *text, int axis, gem_range *range) {
    if (!strchr(text, ':'))
        return gem_fail(GEM_INVALID, "'%s' is not a range, as FROM:TO", text);
    GEM_TRY(parse_limit(strsep(&text, ":"), axis, range, &range->from));
    return parse_limit(text, axis, range, &range->to);
}

static bool is_histogram(const char *path) {
    return gem_path_has_extension(path, ".npy") || gem_path_is_hdf5(path);
}

static gem_status parse_kind(const char *text, arguments *given) {
    given->is_roofline = !strcasecmp(text, "roofline");
    return given->is_roofline || gem_parse_choice(text, gem_figure_kinds, &given->kind) == GEM_OK
               ? GEM_OK
               : gem_fail(GEM_INVALID, "%s; or roofline, for counters", gem_error_message());
}

static void check_inputs(const arguments *given, struct argp_state *state) {
    for (size_t i = 0; i < given->input_count; i++) {
        const char *input = given->inputs[i];
        const bool is_result = gem_path_has_extension(input, ".json");
        const bool is_table = given->is_roofline || gem_path_has_extension(input, ".csv");
        if (given->is_roofline && (is_result || is_histogram(input)))
            argp_error(state, "a roofline needs Nsight Compute's CSV, and %s is none", input);
        if (!is_table && given->input_count > 1)
            argp_error(state, "%s: only lists of clusters (.csv) can be drawn together", input);
        if (!is_table && !is_result && !is_histogram(input))
            argp_error(state,
                       "%s is neither a result (.json), a histogram (.npy, .h5) nor a list of "
                       "clusters (.csv)",
                       input);
        if (given->selects && !is_histogram(input))
            argp_error(state, "a range selects from a histogram, and %s is none", input);
        if (given->view.has_log_spectrum && !is_histogram(input))
            argp_error(state, "--log is for a histogram, and %s is none", input);
    }
    if (!given->input_count || !given->path)
        argp_error(state, "an input and -o FIGURE are needed");
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    arguments *given = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &given->layers;
        break;
    case 'o':
        given->path = argument;
        break;
    case KIND:
        cli_require(state, "--kind", parse_kind(argument, given));
        break;
    case KEEP:
        given->keep = true;
        break;
    case LOG:
        given->view.has_log_spectrum = true;
        break;
    case TIME:
    case POSITION:
    case ENERGY:
    case Y:
        cli_require(state, "", parse_range(argument, key - TIME, &given->view.ranges[key - TIME]));
        given->selects = true;
        break;
    case ARGP_KEY_ARGS:
        given->inputs = (const char *const *)state->argv + state->next;
        given->input_count = (size_t)(state->argc - state->next);
        given->is_roofline |=
            !given->kind && fnmatch("*.ncu.csv", given->inputs[0], FNM_CASEFOLD) == 0;
        break;
    case ARGP_KEY_END:
        check_inputs(given, state);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status plot_open_histogram(const arguments *given, const gem_histogram_file *file,
                                      gem_settings *settings, gem_figure *figure) {
    const bool described = given->layers.profile_count || given->layers.set_count ||
                           gem_path_is_hdf5(given->inputs[0]);
    gem_config config;
    GEM_TRY(cli_apply_layers(&given->layers, settings));
    GEM_TRY(gem_settings_resolve(settings, &config));
    return gem_histogram_figure_draw(file, described ? &config : NULL, &given->view, figure);
}

static gem_status plot_histogram(const arguments *given, gem_figure *figure) {
    gem_settings settings;
    gem_histogram_file file;
    gem_settings_init(&settings);
    gem_status status = gem_histogram_file_open(&file, given->inputs[0], &settings);
    if (status == GEM_OK)
        status = plot_open_histogram(given, &file, &settings, figure);
    gem_histogram_file_close(&file);
    return status;
}

static gem_status plot_result(const arguments *given, gem_figure *figure) {
    if (given->layers.profile_count || given->layers.set_count)
        return gem_fail(GEM_INVALID, "a result holds its own settings; drop --profile and --set");
    gem_summary summary;
    gem_status status = gem_summary_read(given->inputs[0], &summary);
    if (status == GEM_OK)
        status = gem_result_figure_draw(&summary, (gem_figure_kind)given->kind, figure);
    gem_summary_release(&summary);
    return status;
}

gem_status cli_plot(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_layers_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "RESULT.json|HIST.h5|HIST.npy|CLUSTERS.csv...|BACKEND.ncu.csv... -o FIGURE",
        .doc =
            "Draw a benchmark result, a histogram, a tomogram, the sizes and spectra of lists of "
            "clusters, or a roofline, with gnuplot.\vA .npy file holds no axes. They "
            "are shown in bins, unless --profile and --set give the settings that it was made "
            "with, as in --profile DATA/dataset.ini.",
        .children = children};
    arguments given = {.view.warn = cli_warn_text};
    for (int axis = 0; axis < GEM_MOST_AXES; axis++)
        given.view.ranges[axis] = (gem_range){.from = -INFINITY, .to = INFINITY};
    if (argp_parse(&argp, argc, argv, 0, NULL, &given) != 0)
        return gem_fail_memory();
    gem_figure *figure;
    GEM_TRY(gem_figure_open(given.path, given.keep, &figure));
    const gem_status status =
        given.is_roofline
            ? gem_roofline_draw(given.inputs, given.input_count, cli_warn_text, figure)
        : gem_path_is_tomogram(given.inputs[0])
            ? gem_tomogram_figure_draw(given.inputs[0], &given.view, figure)
        : is_histogram(given.inputs[0]) ? plot_histogram(&given, figure)
        : gem_path_has_extension(given.inputs[0], ".json")
            ? plot_result(&given, figure)
            : gem_cluster_figure_draw(given.inputs, given.input_count, figure);
    gem_figure_close(figure);
    return status;
}
