#include "io/export.h"
#include "cli/cli.h"
#include "gen/truth.h"

enum { LAYOUT = CLI_OWN_KEYS, COLUMNS, BY_STREAM, FORCE };

typedef struct arguments {
    cli_layers layers;
    cli_data named;
    const char *path;
    bool force;
    gem_layout layout;
    gem_export export;

    gem_data *data;
    gem_settings *settings;
    gem_truth truth;
} arguments;

static const struct argp_option options[] = {
    {"output", 'o', "FILE|DIR", 0,
     "A .csv, .npy or .h5 file; with --layout, any file; a folder, or a name with no extension, "
     "for a file for each stream; by default or with -, standard output",
     0},
    {"layout", LAYOUT, "FIELDS", 0,
     "Write raw records, such as time:u48be,charge:u16le,channel:u16be,skip:1", 0},
    {"columns", COLUMNS, "A,B", 0,
     "Of channel, charge, time, stream, card_channel and photon; on pads also x and y, and on "
     "strip planes plane, beside which channel is the strip. Default: the first three, and photon "
     "if there is a truth",
     0},
    {"by-stream", BY_STREAM, 0, 0,
     "In one file, one stream after the other, and not merged in time", 0},
    {"force", FORCE, 0, 0, "Replace all the stream files of this format that are in DIR", 0},
    {0}};

static bool names_folder(const char *path) {
    return gem_path_is_folder(path) || (strcmp(path, "-") != 0 && !strchr(basename(path), '.'));
}

static void check_output(const arguments *given, struct argp_state *state) {
    const bool is_table = gem_path_is_table(given->path);
    if (given->export.layout && (is_table || given->export.columns))
        argp_error(state,
                   "--layout writes raw records, so it excludes --columns and a table's extension");
    if (!given->export.layout && !is_table && strcmp(given->path, "-") != 0 &&
        !names_folder(given->path))
        argp_error(state, "%s: give a name that ends in .csv, .npy or .h5, a folder, or a --layout",
                   given->path);
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    arguments *given = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &given->layers;
        state->child_inputs[1] = &given->named;
        break;
    case 'o':
        given->path = argument;
        break;
    case LAYOUT:
        cli_require(state, "--layout", gem_layout_parse(argument, &given->layout));
        given->export.layout = &given->layout;
        break;
    case COLUMNS:
        given->export.columns = argument;
        break;
    case BY_STREAM:
        given->export.by_stream = true;
        break;
    case FORCE:
        given->force = true;
        break;
    case ARGP_KEY_END:
        if (!given->named.count)
            argp_error(state, "DATA is needed");
        check_output(given, state);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status run(arguments *given) {
    gem_config config;
    gem_export export = given->export;
    GEM_TRY(cli_open_configured(&given->named, &given->layers, &given->data, &given->settings,
                                &config));
    if (gem_data_has_truth(given->data)) {
        GEM_TRY(gem_truth_open(given->data, &given->truth));
        export.photons = given->truth.origins;
    }
    export.streams = &given->data->streams;
    export.config = &config;
    const bool is_folder = names_folder(given->path);
    if (!is_folder && !export.by_stream)
        GEM_TRY(gem_data_check_order(given->data));
    return is_folder ? gem_export_folder(&export, given->path, given->force)
                     : gem_export_file(&export, given->path);
}

gem_status cli_export(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "DATA... [-o FILE|DIR]",
        .doc = "Write the events, as they are stored, for other programs.",
        .children = children};
    static arguments given = {.path = "-"};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &given) == 0 ? run(&given) : gem_fail_memory();
    gem_truth_close(&given.truth);
    gem_settings_free(given.settings);
    gem_data_free(given.data);
    return status;
}
