#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "io/hdf5_file.h"
#include "io/import.h"
#include "io/timepix.h"

enum {
    COLUMNS = CLI_OWN_KEYS,
    WHERE,
    LAYOUT,
    CABLING,
    CLOCK,
    TABLE,
    TIME_BITS,
    TIME_PERIOD,
    GLOBAL_COUNTER,
    TIME_SCALE,
    TIME_OFFSET,
    MEMORY,
    FORCE
};
enum { MAX_OFFSETS = 4096 };

typedef struct arguments {
    cli_layers layers;
    char **paths;
    size_t path_count, offset_count;
    const char *folder, *scale;
    char *offsets[MAX_OFFSETS];
    gem_decimal clock_hz;
    uint64_t time_bits, time_period;
    char table[PATH_MAX];
    bool force;
    gem_layout layout;
    gem_import import;

    gem_import_file *files;
    gem_data *data; /* if the input is a data set */
    gem_settings *settings;
    gem_dataset_writer writer;
} arguments;

static const struct argp_option options[] = {
    {"output", 'o', "DIR", 0, "Write the data set into this folder", 0},
    {"columns", COLUMNS, "channel=A,...", 0,
     "What the input calls channel, charge, time or card; x and y, for pads in rows of "
     "readout.columns; or plane, for planes of that many strips. A name alone, as in x,y, stands "
     "for itself",
     0},
    {"where", WHERE, "COLUMN=VALUE", 0,
     "Take only such rows, or those with !=, <, <=, > or >=, as in 'charge>=1'; several must all "
     "hold",
     0},
    {"table", TABLE, "PATH", 0, "The dataset or group to read from an HDF5 file that has several",
     0},
    {"layout", LAYOUT, "FIELDS", 0,
     "Read raw records, such as header:16,time:u48be,charge:u16le,channel:u16be,skip:1", 0},
    {"cabling", CABLING, "FILE.csv", 0,
     "A table of card, channel and strip. With no card column, a file's card is its place among "
     "the files, from 0",
     0},
    {"clock", CLOCK, "RATE", 0, "Of the data set's ticks, such as 40MHz or 25ns", 0},
    {"time-bits", TIME_BITS, "N", 0, "Unwrap a counter that rolls over at 2^N", 0},
    {"time-period", TIME_PERIOD, "N", 0, "Unwrap a counter that rolls over at N", 0},
    {"global-counter", GLOBAL_COUNTER, 0, 0,
     "All cards share that counter, and each file continues the one before", 0},
    {"time-scale", TIME_SCALE, "FACTOR", 0,
     "Ticks for a unit of the input's time, as 0.25 or 1/4000; or that unit, as 1ps", 0},
    {"time-offset", TIME_OFFSET, "[FILE=]TICKS", 0,
     "Then add this, which may be negative, or a duration. With no FILE, give one for all files, "
     "or one for each in turn",
     0},
    {"memory", MEMORY, "SIZE", 0, "For sorting; what does not fit goes through DIR. Default 256MiB",
     0},
    {"force", FORCE, 0, 0, "Replace a data set that is in DIR already", 0},
    {0}};

static void parse_columns(gem_import *import, char *list, struct argp_state *state) {
    while (list) {
        char *item = strsep(&list, ",");
        const char *column = strchr(item, '=') ? cli_split_pair(state, "", item) : item;
        unsigned which = 0;
        cli_require(state, "--columns",
                    gem_parse_choice(item + strspn(item, " "), gem_import_column_names, &which));
        import->columns[which] = column + strspn(column, " ");
    }
}

static void parse_filter(gem_import *import, char *text, struct argp_state *state) {
    if (import->filter_count == GEM_MAX_FILTERS) {
        argp_error(state, "more than %d of --where", GEM_MAX_FILTERS);
        return;
    }
    cli_require(state, "--where", gem_filter_parse(text, &import->filters[import->filter_count++]));
}

static void parse_offsets(arguments *given, char *list, struct argp_state *state) {
    while (list && given->offset_count < MAX_OFFSETS)
        given->offsets[given->offset_count++] = strsep(&list, strchr(list, '=') ? "" : ",");
    if (list)
        argp_error(state, "more than %d offsets", MAX_OFFSETS);
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    arguments *given = state->input;
    const char *const *columns = given->import.columns;
    uint64_t bytes = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &given->layers;
        break;
    case 'o':
        given->folder = argument;
        break;
    case COLUMNS:
        parse_columns(&given->import, argument, state);
        break;
    case WHERE:
        parse_filter(&given->import, argument, state);
        break;
    case LAYOUT:
        cli_require(state, "--layout", gem_layout_parse(argument, &given->layout));
        given->import.layout = &given->layout;
        break;
    case CABLING:
        given->import.cabling = argument;
        break;
    case CLOCK:
        cli_require(state, "--clock", gem_parse_clock(argument, &given->clock_hz));
        if (!given->clock_hz.digits)
            argp_error(state, "--clock: a clock cannot stand still");
        break;
    case TABLE:
        snprintf(given->table, sizeof given->table, "/%s", argument + (*argument == '/'));
        given->import.table = given->table;
        break;
    case TIME_BITS:
        cli_require(state, "--time-bits", gem_parse_whole(argument, 2, 64, &given->time_bits));
        break;
    case TIME_PERIOD:
        cli_require(state, "--time-period",
                    gem_parse_whole(argument, 4, UINT64_MAX, &given->time_period));
        break;
    case GLOBAL_COUNTER:
        given->import.has_one_counter = true;
        break;
    case TIME_SCALE:
        given->scale = argument;
        break;
    case TIME_OFFSET:
        parse_offsets(given, argument, state);
        break;
    case MEMORY:
        cli_require(state, "--memory", gem_parse_bytes(argument, &bytes));
        given->import.memory = bytes;
        break;
    case FORCE:
        given->force = true;
        break;
    case ARGP_KEY_ARGS:
        given->paths = state->argv + state->next;
        given->path_count = (size_t)(state->argc - state->next);
        break;
    case ARGP_KEY_END:
        if (!given->path_count || !given->folder)
            argp_error(state, "FILE and -o DIR are needed");
        if (!columns[GEM_X_COLUMN] != !columns[GEM_Y_COLUMN] ||
            (columns[GEM_X_COLUMN] && (columns[GEM_CHANNEL_COLUMN] || columns[GEM_PLANE_COLUMN])))
            argp_error(state,
                       "--columns takes either channel, with or without plane, or both x and y");
        if (given->time_bits && given->time_period)
            argp_error(state, "give --time-bits or --time-period, not both");
        if (given->import.has_one_counter && !given->time_bits && !given->time_period)
            argp_error(state, "--global-counter needs --time-bits or --time-period");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* A data set stands for its streams. */
static gem_status list_files(arguments *given) {
    for (size_t i = 0; i < given->path_count; i++)
        if (gem_is_data_set(given->paths[i]) && !given->data)
            GEM_TRY(
                cli_open_data(&(cli_data){(const char *const *)given->paths, given->path_count, 0},
                              &given->data));
    const size_t count = given->import.file_count =
        given->data ? given->data->streams.count : given->path_count;
    given->import.files = given->files = calloc(GEM_MAX(count, 1), sizeof *given->files);
    if (!given->files)
        return gem_fail_memory();
    for (size_t i = 0; i < count; i++) {
        gem_import_file *file = &given->files[i];
        file->is_stream = given->data != NULL;
        if (!given->data) {
            GEM_TRY(gem_split_file_argument(given->paths[i], file->path, &file->first_channel));
            continue;
        }
        snprintf(file->path, sizeof file->path, "%s", given->data->source[i].name);
        if (!given->import.cabling) /* which says anew where each channel lies */
            file->first_channel = given->data->streams.span[i].first_channel;
    }
    return GEM_OK;
}

static bool is_given(const gem_settings *settings, const char *name) {
    const gem_key *key;
    return gem_key_find(name, &key) == GEM_OK && settings->value[key - gem_keys].is_given;
}

/* Columns of x and y, or of planes, choose the layout and the rule if nothing else has. */
static gem_status imply_readout(gem_import *import, gem_settings *settings) {
    const bool has_planes = import->columns[GEM_PLANE_COLUMN];
    if (!has_planes && !import->columns[GEM_X_COLUMN])
        return GEM_OK;
    if (!is_given(settings, "readout.layout")) {
        import->fits_planes = has_planes;
        GEM_TRY(gem_settings_set(settings, "readout.layout", has_planes ? "xyu" : "square"));
    }
    return is_given(settings, "clusters.rule")
               ? GEM_OK
               : gem_settings_set(settings, "clusters.rule", "local");
}

/* Later wins: what an input holds or implies, --profile, --set, --clock. */
static gem_status configure(arguments *given, gem_config *config) {
    GEM_TRY(gem_settings_new(given->data, &given->settings));
    gem_settings *settings = given->settings;
    const gem_key *clock;
    GEM_TRY(gem_key_find("dataset.clock_hz", &clock));
    char *clock_text = settings->value[clock - gem_keys].text;
    if (!given->data)
        *clock_text = '\0'; /* to see whether any layer sets it */
    if (!given->import.layout && gem_path_is_hdf5(given->files[0].path)) {
        gem_hdf5 file = {0};
        GEM_TRY(gem_hdf5_close(&file, gem_hdf5_open(&file, given->files[0].path, settings)));
    }
    const bool is_timepix = given->import.file_count && gem_import_is_timepix(&given->import, 0);
    if (is_timepix)
        GEM_TRY(gem_timepix_settings(settings));
    GEM_TRY(cli_apply_layers(&given->layers, settings));
    GEM_TRY(imply_readout(&given->import, settings));
    if (given->clock_hz.digits)
        GEM_TRY(gem_settings_set(settings, clock->name, gem_format_decimal(given->clock_hz).text));
    if (!*clock_text) {
        cli_warn("no --clock is given, so times in seconds will assume %s ticks a second",
                 clock->fallback);
        GEM_TRY(gem_settings_set(settings, clock->name, clock->fallback));
    }
    GEM_TRY(gem_settings_resolve(settings, config));
    return is_timepix ? gem_timepix_check(config, given->import.cabling != NULL) : GEM_OK;
}

static gem_status apply_offset(const arguments *given, size_t number, gem_decimal clock_hz) {
    const char *offset = given->offsets[number], *equals = strrchr(offset, '=');
    const size_t count = given->import.file_count;
    bool applies = false;
    if (!equals && given->offset_count != 1 && given->offset_count != count)
        return gem_fail(GEM_INVALID, "%zu offsets do not suit %zu files; name each as FILE=TICKS",
                        given->offset_count, count);
    for (size_t i = 0; i < count; i++) {
        gem_import_file *file = &given->files[i];
        if (equals ? strlen(file->path) == (size_t)(equals - offset) &&
                         !strncmp(file->path, offset, (size_t)(equals - offset))
                   : given->offset_count == 1 || i == number) {
            GEM_TRY(
                gem_timebase_set_offset(&file->timebase, equals ? equals + 1 : offset, clock_hz));
            applies = true;
        }
    }
    return applies ? GEM_OK : gem_fail(GEM_INVALID, "'%s' names none of the files", offset);
}

static gem_status set_timebases(const arguments *given, gem_decimal clock_hz) {
    gem_timebase base = {.period = given->time_bits ? (gem_i128)1 << given->time_bits
                                                    : given->time_period};
    if (given->scale && gem_timebase_set_scale(&base, given->scale, clock_hz) != GEM_OK)
        return gem_fail(GEM_INVALID, "--time-scale: %s", gem_error_message());
    for (size_t i = 0; i < given->import.file_count; i++)
        given->files[i].timebase = base;
    for (size_t i = 0; i < given->offset_count; i++)
        if (apply_offset(given, i, clock_hz) != GEM_OK)
            return gem_fail(GEM_INVALID, "--time-offset: %s", gem_error_message());
    return GEM_OK;
}

static gem_status run(arguments *given) {
    gem_config config;
    gem_import_counts counts;
    GEM_TRY(list_files(given));
    GEM_TRY(configure(given, &config));
    given->import.record = given->data ? given->data->record : config.dataset.record;
    GEM_TRY(set_timebases(given, config.dataset.clock_hz));
    GEM_TRY(gem_dataset_writer_open(&given->writer, given->folder, &config, given->force));
    GEM_TRY(gem_import_run(&given->import, &config, &given->writer, &counts));
    GEM_TRY(gem_dataset_writer_commit(&given->writer, &config, false));
    printf("%s: %" PRIu64 " events in %zu stream%s", given->folder, counts.events,
           given->writer.streams, given->writer.streams == 1 ? "" : "s");
    if (counts.filtered)
        printf("; --where left out %" PRIu64, counts.filtered);
    if (counts.unconnected)
        printf("; %" PRIu64 " were on no strip", counts.unconnected);
    if (counts.other_words)
        printf("; %" PRIu64 " words were not hits", counts.other_words);
    putchar('\n');
    return GEM_OK;
}

gem_status cli_import(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_layers_argp}, {0}};
    static const struct argp argp = {.options = options,
                                     .parser = parse,
                                     .args_doc = "FILE[@FIRST_CHANNEL]... -o DIR",
                                     .doc =
                                         "Make a data set of hits in any order.\vA FILE is .npy, "
                                         ".h5, Timepix3's .tpx3, a stream file (.bin), "
                                         "or else CSV, with or without gzip; - is standard input. "
                                         "A data set in its place is sorted anew.",
                                     .children = children};
    static arguments given = {.import = {.memory = 256 * GEM_MIB, .warn = cli_warn_text}};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &given) == 0 ? run(&given) : gem_fail_memory();
    gem_dataset_writer_close(&given.writer);
    gem_settings_free(given.settings);
    gem_data_free(given.data);
    free(given.files);
    return status;
}
