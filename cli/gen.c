#include <inttypes.h>

#include "cli/cli.h"
#include "core/units.h"
#include "gen/estimate.h"
#include "gen/generate.h"
#include "gen/overlay.h"
#include "kernels/backends.h"

enum { EVENTS = CLI_OWN_KEYS, SIZE, DURATION, SEED, THREADS, FORCE, TRUTH, OVERLAY };

typedef struct arguments {
    cli_layers layers;
    gem_options options;
    int extent;      /* which of EVENTS, SIZE and DURATION was given */
    uint64_t amount; /* of events, or of bytes */
    const char *duration, *seed, *folder, *overlay;
    bool force, truth;

    gem_data *base; /* of an overlay */
    gem_settings *settings;
    gem_dataset_writer writer;
} arguments;

static const struct argp_option options[] = {
    {"output", 'o', "DIR", 0, "Write the data set into this folder", 0},
    {"events", EVENTS, "N", 0, "Exactly this many events", 0},
    {"size", SIZE, "SIZE", 0, "As many events as fit in this size, such as 2GiB", 0},
    {"duration", DURATION, "TIME", 0, "All events before this time, such as 10s", 0},
    {"seed", SEED, "N", 0, "Any 64-bit number; the same seed gives the same bytes", 0},
    {"truth", TRUTH, 0, 0,
     "Also write each photon, and which one made each event; it does not change the streams", 0},
    {"overlay", OVERLAY, "DATA", 0,
     "Inject the photons, with their truth, into a copy of this data set, over its whole time", 0},
    {"threads", THREADS, "N", 0, "Default: every core; it does not change the bytes", 0},
    {"force", FORCE, 0, 0, "Replace a data set that is in DIR already", 0},
    {0}};

static void parse_extent(int key, const char *argument, struct argp_state *state) {
    arguments *given = state->input;
    if (given->extent && given->extent != key)
        argp_error(state, "give only one of --events, --size and --duration");
    given->extent = key;
    if (key == EVENTS)
        cli_require(state, "--events", gem_parse_whole(argument, 0, UINT64_MAX, &given->amount));
    else if (key == SIZE)
        cli_require(state, "--size", gem_parse_bytes(argument, &given->amount));
    else
        given->duration = argument;
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    arguments *given = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &given->layers;
        break;
    case 'o':
        given->folder = argument;
        break;
    case EVENTS:
    case SIZE:
    case DURATION:
        parse_extent(key, argument, state);
        break;
    case SEED:
        given->seed = argument;
        break;
    case THREADS:
        cli_require(state, "", gem_options_set(&given->options, "threads", argument));
        break;
    case OVERLAY:
        given->overlay = argument;
        given->truth = true;
        break;
    case TRUTH:
        given->truth = true;
        break;
    case FORCE:
        given->force = true;
        break;
    case ARGP_KEY_END:
        if (!given->folder)
            argp_error(state, "-o DIR is needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status configure(arguments *given, gem_config *config, gem_generation *generation) {
    GEM_TRY(cli_open_data(&(cli_data){&given->overlay, given->overlay != NULL, 0}, &given->base));
    GEM_TRY(cli_base_settings(NULL, &given->settings));
    gem_settings *settings = given->settings;
    if (given->base)
        GEM_TRY(gem_overlay_settings(given->base, settings));
    GEM_TRY(cli_apply_layers(&given->layers, settings));
    if (given->base)
        GEM_TRY(gem_overlay_delay_planes(settings));
    if (given->seed)
        GEM_TRY(gem_settings_set(settings, "source.seed", given->seed));
    GEM_TRY(gem_settings_resolve(settings, config));
    if (given->extent == EVENTS || given->extent == SIZE) {
        const size_t unit = given->extent == SIZE ? gem_record_bytes(gem_config_record(config)) : 1;
        GEM_TRY(gem_settings_set_whole(settings, "source.events", given->amount / unit));
        GEM_TRY(gem_settings_resolve(settings, config));
    }
    *generation = (gem_generation){.end_time.given = given->duration != NULL,
                                   .threads = given->options.threads,
                                   .progress = cli_progress};
    const gem_amount_form duration = {"--duration", GEM_IN_TICKS, &config->dataset.clock_hz, 0,
                                      UINT64_MAX};
    if (given->duration &&
        gem_parse_amount(given->duration, &duration, &generation->end_time.value) != GEM_OK)
        return gem_fail(GEM_INVALID, "--duration: %s", gem_error_message());
    if (given->base && !given->extent) {
        const uint64_t latest = gem_streams_latest(&given->base->streams);
        generation->end_time = (gem_optional){true, latest - GEM_MIN(config->source.start, latest)};
    }
    return GEM_OK;
}

static gem_status open_files(arguments *given, const gem_config *config, FILE **streams,
                             gem_truth_files *truth) {
    gem_dataset_writer *writer = &given->writer;
    size_t cards;
    GEM_TRY(gem_generate_count_cards(config, &cards));
    GEM_TRY(gem_dataset_writer_open(writer, given->folder, config, given->force));
    if (given->base)
        GEM_TRY(gem_overlay_copy_streams(given->base, writer));
    for (size_t card = 0; card < cards; card++) {
        GEM_TRY(gem_dataset_writer_add_stream(
            writer, (uint32_t)(card * config->detector.channels_per_card), &streams[card]));
        if (given->truth)
            GEM_TRY(gem_dataset_writer_add_photons(writer, &truth->origins[card]));
    }
    if (given->truth)
        GEM_TRY(gem_dataset_writer_add_file(writer, GEM_TRUTH_FILE, &truth->photons));
    if (given->truth && (config->detector.gain_spread.digits || *config->detector.hot_channels))
        GEM_TRY(
            gem_dataset_writer_add_file(writer, GEM_TRUE_CALIBRATION_FILE, &truth->calibration));
    return GEM_OK;
}

static gem_status check_room(const arguments *given, const gem_config *config,
                             gem_optional end_time) {
    double bytes =
        (double)config->source.events * (double)(gem_record_bytes(gem_config_record(config)) +
                                                 (given->truth ? sizeof(int64_t) : 0));
    if (end_time.given)
        GEM_TRY(gem_estimate_bytes(config, given->truth, end_time.value, &bytes));
    if (gem_output_has_room(given->writer.index, bytes))
        return GEM_OK;
    return gem_fail(GEM_FAILED, "%s%s do not fit on the disk of %s; ask for %s",
                    end_time.given ? "about " : "", gem_format_bytes(bytes).text,
                    given->writer.path,
                    end_time.given ? "a shorter --duration or a lower rate" : "fewer events");
}

static gem_status generate(arguments *given) {
    gem_dataset_writer *writer = &given->writer;
    gem_config config;
    gem_generation generation;
    FILE *streams[GEM_MAX_STREAMS];
    gem_truth_files truth = {0};
    GEM_TRY(configure(given, &config, &generation));
    GEM_TRY(open_files(given, &config, streams, &truth));
    generation.truth = given->truth ? &truth : NULL;
    GEM_TRY(check_room(given, &config, generation.end_time));

    const size_t first = given->base ? given->base->streams.count : 0,
                 cards = writer->streams - first;
    const uint64_t began = gem_now_ns();
    GEM_TRY(gem_generate(&config, &generation, streams, writer->files + first));
    config.source.events = 0;
    for (size_t s = first; s < writer->streams; s++)
        config.source.events += writer->files[s].events.value;
    GEM_TRY(gem_dataset_writer_commit(writer, &config, true));
    const double seconds = (double)(gem_now_ns() - began) * 1e-9;
    const double events = (double)config.source.events;
    cli_progress_end();
    printf("%s: %" PRIu64 " events (%s) in %zu %sstream%s, made in %.2f s (%.1f M events/s)\n",
           writer->path, config.source.events,
           gem_format_bytes(events * (double)gem_record_bytes(writer->record)).text, cards,
           given->base ? "new " : "", cards == 1 ? "" : "s", seconds, events / seconds * 1e-6);
    return GEM_OK;
}

gem_status cli_gen(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_layers_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "-o DIR",
        .doc = "Generate a data set. The settings start from the profile `reference`.",
        .children = children};
    arguments given = {.options = gem_options_default()};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &given) == 0 ? generate(&given) : gem_fail_memory();
    gem_dataset_writer_close(&given.writer);
    gem_settings_free(given.settings);
    gem_data_free(given.base);
    return status;
}
