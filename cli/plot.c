#include "bench/result_figure.h"
#include "cli/cli.h"
#include "core/settings.h"
#include "io/histogram_figure.h"

enum { KEEP = CLI_OWN_KEYS, KIND };

typedef struct arguments {
    cli_layers layers;
    const char *input, *path;
    bool keep;
    unsigned kind;
} arguments;

static const struct argp_option options[] = {
    {"output", 'o', "FIGURE", 0, "Write the figure: .svg, .png or .pdf", 0},
    {"kind", KIND, "KIND", 0,
     "Of a result: bars, lines, phases or timeline; by default, what suits it", 0},
    {"keep", KEEP, 0, 0,
     "Leave the gnuplot script and its data beside it, as FIGURE.gp and FIGURE.dat", 0},
    {0}};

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
        cli_require(state, "--kind", gem_parse_choice(argument, gem_figure_kinds, &given->kind));
        break;
    case KEEP:
        given->keep = true;
        break;
    case ARGP_KEY_ARG:
        if (given->input)
            return ARGP_ERR_UNKNOWN;
        if (!gem_path_has_extension(argument, ".json") && !gem_path_has_extension(argument, ".npy"))
            argp_error(state, "%s is neither a result (.json) nor a histogram (.npy)", argument);
        given->input = argument;
        break;
    case ARGP_KEY_END:
        if (!given->input || !given->path)
            argp_error(state, "an input and -o FIGURE are needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status plot_histogram(const arguments *given, gem_figure *figure) {
    const bool described = given->layers.profile_count || given->layers.set_count;
    gem_settings *settings;
    gem_config config;
    gem_status status = cli_settings(&given->layers, NULL, NULL, &settings);
    if (status == GEM_OK)
        status = gem_settings_resolve(settings, &config);
    gem_settings_free(settings);
    GEM_TRY(status);
    return gem_histogram_figure_draw(given->input, described ? &config : NULL, figure);
}

static gem_status plot_result(const arguments *given, gem_figure *figure) {
    if (given->layers.profile_count || given->layers.set_count)
        return gem_fail(GEM_INVALID, "a result holds its own settings; drop --profile and --set");
    gem_summary summary;
    gem_status status = gem_summary_read(given->input, &summary);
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
        .args_doc = "RESULT.json|HIST.npy -o FIGURE",
        .doc =
            "Draw a benchmark result or a histogram with gnuplot.\vA .npy file holds no axes. They "
            "are shown in bins, unless --profile and --set give the settings that it was made "
            "with, as in --profile DATA/dataset.ini.",
        .children = children};
    arguments given = {0};
    if (argp_parse(&argp, argc, argv, 0, NULL, &given) != 0)
        return gem_fail_memory();
    gem_figure *figure;
    GEM_TRY(gem_figure_open(given.path, given.keep, &figure));
    const gem_status status = gem_path_has_extension(given.input, ".npy")
                                  ? plot_histogram(&given, figure)
                                  : plot_result(&given, figure);
    gem_figure_close(figure);
    return status;
}
