#include <stdarg.h>
#include <string.h>

#include "bench/experiment.h"
#include "cli/cli.h"
#include "core/data.h"
#include "core/input.h"
#include "gen/truth.h"
#include "io/histogram_file.h"

enum {
    PROFILE = CLI_SHARED_KEYS,
    SET,
    CALIBRATION,
    ALLOW_TRUNCATED,
    BACKEND,
    THREADS,
    CHUNK,
    JSON
};

void cli_require(struct argp_state *state, const char *option, gem_status status) {
    if (status != GEM_OK)
        argp_failure(state, (int)status, 0, "%s%s%s", option, *option ? ": " : "",
                     gem_error_message());
}

const char *cli_split_pair(struct argp_state *state, const char *form, char *argument) {
    char *value = strchr(argument, '=');
    if (!value) {
        argp_error(state, "'%s' is not %s", argument, form);
        return "";
    }
    *value = '\0';
    for (char *end = value; end > argument && end[-1] == ' ';)
        *--end = '\0';
    return value + 1;
}

void cli_add_axis(struct argp_state *state, gem_experiment *experiment, const char *name,
                  const char *values) {
    const size_t before = experiment->axis_count;
    cli_require(state, "", gem_experiment_add_axis(experiment, name, values));
    if (experiment->axis_count == before)
        argp_error(state, "axis %s is given twice; list its values with commas", name);
}

void cli_parse_bands(struct argp_state *state, char *list, gem_bands *bands) {
    bands->edges = 0;
    for (char *text; (text = strsep(&list, ","));) {
        gem_decimal edge = {0};
        cli_require(state, "--bands", gem_parse_decimal(text, &edge));
        if (bands->edges == GEM_COUNT(bands->edge))
            argp_error(state, "--bands: there can be %d at most", GEM_MAX_BANDS);
        else
            bands->edge[bands->edges++] = gem_decimal_to_double(edge);
    }
    if (bands->edges < 2)
        argp_error(state, "--bands: a band has two edges");
}

static error_t parse_layer(int key, char *argument, struct argp_state *state) {
    cli_layers *layers = state->input;
    if (key != PROFILE && key != SET && key != CALIBRATION)
        return ARGP_ERR_UNKNOWN;
    if (layers->profile_count + layers->set_count == CLI_MAX_LAYERS) {
        argp_error(state, "more than %d of --profile and --set", CLI_MAX_LAYERS);
    } else if (key == PROFILE) {
        layers->profiles[layers->profile_count++] = argument;
    } else if (key == CALIBRATION) {
        layers->values[layers->set_count] = argument;
        layers->keys[layers->set_count++] = "dataset.calibration";
    } else {
        layers->values[layers->set_count] = cli_split_pair(state, "section.key=value", argument);
        layers->keys[layers->set_count++] = argument;
    }
    return 0;
}

static const struct argp_option layer_options[] = {
    {"profile", PROFILE, "NAME|FILE", 0, "Overlay a built-in profile or an INI file", 0},
    {"set", SET, "KEY=VALUE", 0, "Then set one key; `gemsxr info --keys` lists them", 0},
    {0}};
const struct argp cli_layers_argp = {.options = layer_options, .parser = parse_layer};

static const struct argp_option calibration_options[] = {
    {"calibration", CALIBRATION, "GAINS.csv", 0,
     "Apply each channel's gain and mask first; it sets dataset.calibration", 0},
    {0}};
const struct argp cli_calibration_argp = {.options = calibration_options, .parser = parse_layer};

gem_status cli_base_settings(const gem_data *data, gem_settings **settings) {
    GEM_TRY(gem_settings_new(data, settings));
    return data ? GEM_OK : gem_settings_load(*settings, "reference");
}

gem_status cli_apply_layers(const cli_layers *layers, gem_settings *settings) {
    for (size_t i = 0; i < layers->profile_count; i++)
        GEM_TRY(gem_settings_load(settings, layers->profiles[i]));
    for (size_t i = 0; i < layers->set_count; i++)
        if (gem_settings_set(settings, layers->keys[i], layers->values[i]) != GEM_OK)
            return gem_fail(GEM_INVALID, "--set: %s", gem_error_message());
    return GEM_OK;
}

static error_t parse_data(int key, char *argument, struct argp_state *state) {
    cli_data *named = state->input;
    (void)argument;
    if (key == ALLOW_TRUNCATED) {
        named->flags |= GEM_ALLOW_TRUNCATED;
    } else if (key == ARGP_KEY_ARGS) {
        named->paths = (const char *const *)state->argv + state->next;
        named->count = (size_t)(state->argc - state->next);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option data_options[] = {
    {"allow-truncated", ALLOW_TRUNCATED, 0, 0, "Use the whole records of a file cut short", 0},
    {0}};
const struct argp cli_data_argp = {
    .options = data_options,
    .parser = parse_data,
    .doc = "\vDATA is a data set's folder, its dataset.ini, or bare stream files, each as FILE or "
           "FILE@FIRST_CHANNEL."};

static error_t parse_analysis(int key, char *argument, struct argp_state *state) {
    cli_analysis *given = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->child_inputs[1] = &given->layers;
        break;
    case BACKEND:
        cli_require(state, "", gem_options_set(given->options, "backend", argument));
        break;
    case THREADS:
        given->has_threads = true;
        cli_require(state, "", gem_options_set(given->options, "threads", argument));
        break;
    case JSON:
        given->json = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option analysis_options[] = {
    {"backend", BACKEND, "NAME", 0,
     "Default: cpu; `gemsxr info` lists them. A plug-in is given as a file", 0},
    {"threads", THREADS, "N", 0, "For the analysis. Default: every core that it has to itself", 0},
    {"json", JSON, 0, 0, "Print the result as one JSON object", 0},
    {0}};
static const struct argp_child analysis_children[] = {
    {.argp = &cli_layers_argp}, {.argp = &cli_calibration_argp}, {0}};
const struct argp cli_analysis_argp = {
    .options = analysis_options, .parser = parse_analysis, .children = analysis_children};

static error_t parse_file_analysis(int key, char *argument, struct argp_state *state) {
    cli_analysis *given = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = given;
        state->child_inputs[1] = &given->named;
        break;
    case 'o':
        given->output = argument;
        break;
    case CHUNK:
        cli_require(state, "", gem_options_set(given->options, "chunk", argument));
        break;
    case ARGP_KEY_END:
        if (!given->named.count)
            argp_error(state, "DATA is needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option file_analysis_options[] = {
    {"output", 'o', "HIST", 0, "Write the histogram: .h5, with its axes and settings, or .npy", 0},
    {"chunk", CHUNK, "SIZE", 0, "Input handled at a time, such as 64MiB; it never changes a result",
     0},
    {0}};
static const struct argp_child file_analysis_children[] = {
    {.argp = &cli_analysis_argp}, {.argp = &cli_data_argp}, {0}};
const struct argp cli_file_analysis_argp = {.options = file_analysis_options,
                                            .parser = parse_file_analysis,
                                            .children = file_analysis_children};

/* The library reads no histograms, so it would take one for hits and advise an import. */
static gem_status refuse_histogram(const char *path) {
    if (!gem_path_is_hdf5(path) && !gem_path_has_extension(path, ".npy"))
        return GEM_OK;
    gem_histogram_file file;
    const bool is_histogram = gem_histogram_file_open(&file, path, NULL) == GEM_OK;
    gem_histogram_file_close(&file);
    return is_histogram ? gem_fail(GEM_FAILED,
                                   "%s is a histogram, but this command needs events; give the "
                                   "data that it was made from",
                                   path)
                        : GEM_OK;
}

gem_status cli_open_data(const cli_data *named, gem_data **data) {
    *data = NULL;
    if (!named->count)
        return GEM_OK;
    for (size_t i = 0; i < named->count; i++)
        GEM_TRY(refuse_histogram(named->paths[i]));
    GEM_TRY(gem_data_open(named->paths, named->count, named->flags, data));
    for (size_t i = 0; gem_data_warning(*data, i); i++)
        cli_warn("%s", gem_data_warning(*data, i));
    return gem_truth_note_inputs(*data);
}

void cli_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gemsxr: warning: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void cli_warn_text(const char *text) {
    cli_warn("%s", text);
}

gem_status cli_note_record(const cli_layers *layers, cli_data *named) {
    gem_settings *settings;
    GEM_TRY(gem_settings_new(NULL, &settings));
    const gem_status status = cli_apply_layers(layers, settings);
    if (gem_settings_imply_wide(settings))
        named->flags |= GEM_WIDE_FILES;
    gem_settings_free(settings);
    return status;
}

gem_status cli_open_layered(const cli_data *named, const cli_layers *layers, gem_data **data) {
    cli_data flagged = *named;
    *data = NULL;
    GEM_TRY(cli_note_record(layers, &flagged));
    return cli_open_data(&flagged, data);
}

gem_status cli_open_configured(const cli_data *named, const cli_layers *layers, gem_data **data,
                               gem_settings **settings, gem_config *config) {
    GEM_TRY(cli_open_layered(named, layers, data));
    GEM_TRY(gem_settings_new(*data, settings));
    GEM_TRY(cli_apply_layers(layers, *settings));
    GEM_TRY(gem_settings_resolve(*settings, config));
    return *data ? gem_input_check_record(&(*data)->streams, config) : GEM_OK;
}
