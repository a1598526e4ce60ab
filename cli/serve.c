#include <inttypes.h>
#include <math.h>
#include <signal.h>

#include "cli/network.h"
#include "io/json.h"
#include "io/output.h"
#include "live/server.h"

enum { IO_THREADS = CLI_OWN_KEYS, CARDS, BANDS, LINES, UNTIL_END };
enum { TIMEOUT = UNTIL_END + 1, MAX_HOLD, MAX_LEAP, MAX_MESSAGE, QUEUE, DISK_QUEUE, PUBLISH_QUEUE };
enum { GRACE = PUBLISH_QUEUE + 1, ADDRESS }; /* and the keys after it, by gem_port */

static const char *const port_names[GEM_PORTS] = {"listen", "publish", "control", "metrics", "web"};

typedef struct serve {
    cli_analysis given;
    gem_server_options options;

    gem_settings *settings;
    gem_server *server;
} serve;

static const struct argp_option options[] = {
    {"cards", CARDS, "N", 0, "The number of cards that send", 0},
    {"listen", ADDRESS + GEM_LISTEN, "ADDRESS", 0, "Take the cards' messages here", 0},
    /* These stay short for --listen. Since --usage cannot show that, it leaves --lines out. */
    {"l", 0, 0, OPTION_ALIAS | OPTION_HIDDEN, 0, 0},
    {"li", 0, 0, OPTION_ALIAS | OPTION_HIDDEN, 0, 0},
    {"publish", ADDRESS + GEM_PUBLISH, "ADDRESS", 0, "Publish each slice here", 0},
    {"control", ADDRESS + GEM_CONTROL, "ADDRESS", 0, "Take `gemsxr retune` here", 0},
    {"metrics", ADDRESS + GEM_METRICS, "ADDRESS", 0, "Answer Prometheus here, over HTTP", 0},
    {"web", ADDRESS + GEM_WEB, "ADDRESS", 0, "Serve the control room's page here", 0},
    {"lines", LINES, "LINES.csv", OPTION_NO_USAGE,
     "Reconstruct along these lines of sight, and raise the alarm", 0},
    {"output", 'o', "HIST.h5", 0, "Record the slices; with %d in the name, a file for each pulse",
     0},
    {"bands", BANDS, "EDGES", 0, "Of the published bands, in keV or else ADC counts: 2,4,8", 0},
    {"until-end", UNTIL_END, 0, 0, "Stop once every card has ended", 0},
    {"io-threads", IO_THREADS, "N", 0, "For ZeroMQ; default: a quarter of the cores", 0},
    {"timeout", TIMEOUT, "TIME", 0, "Go on without a card that is quiet so long; default: 2s", 1},
    {"max-hold", MAX_HOLD, "TIME", 0, "Shut a pack that holds slices back so long; default: 1s", 1},
    {"max-leap", MAX_LEAP, "SLICES", 0,
     "A clock that skips more begins a pulse, or is dropped; default: 1e6", 1},
    {"max-message", MAX_MESSAGE, "SIZE", 0, "Drop a message that is larger; default: 16MiB", 1},
    {"queue", QUEUE, "SIZE", 0, "For messages that wait; default: 256MiB", 1},
    {"disk-queue", DISK_QUEUE, "SIZE", 0, "For slices that wait for the disk; default: 512MiB", 1},
    {"publish-queue", PUBLISH_QUEUE, "SIZE", 0, "For a slow subscriber; default: 256MiB", 1},
    {"grace", GRACE, "TIME", 0, "At the end, leave a subscriber that stalls so long; default: 10s",
     1},
    {0}};

static error_t parse_limit(int key, const char *argument, struct argp_state *state) {
    gem_server_options *given = &((serve *)state->input)->options;
    if (key == TIMEOUT)
        given->patience.quiet_ns = cli_nanoseconds(state, "--timeout", argument);
    else if (key == MAX_HOLD)
        given->patience.hold_ns = cli_nanoseconds(state, "--max-hold", argument);
    else if (key == GRACE)
        given->linger_ns = cli_nanoseconds(state, "--grace", argument);
    else if (key == MAX_LEAP)
        given->patience.leap_slices = cli_whole(state, "--max-leap", argument, 1, UINT64_MAX);
    else if (key == MAX_MESSAGE)
        given->max_message = cli_size(state, "--max-message", argument, GEM_NARROW_BYTES, GEM_GIB);
    else if (key == QUEUE)
        given->queue_bytes = cli_size(state, "--queue", argument, GEM_MIB, 1024 * GEM_GIB);
    else if (key == DISK_QUEUE)
        given->disk_queue_bytes = cli_size(state, "--disk-queue", argument, 1, 1024 * GEM_GIB);
    else if (key == PUBLISH_QUEUE)
        given->publish_queue_bytes =
            cli_size(state, "--publish-queue", argument, 1, 1024 * GEM_GIB);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    serve *self = state->input;
    gem_server_options *given = &self->options;
    if (key >= ADDRESS && key < ADDRESS + GEM_PORTS) {
        cli_require(state, "", gem_address_check(argument, true));
        given->addresses[key - ADDRESS] = argument;
        return 0;
    }
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->given;
        break;
    case CARDS:
        given->cards = cli_whole(state, "--cards", argument, 1, GEM_MAX_STREAMS);
        break;
    case 'o':
        if (!gem_path_is_hdf5(argument))
            argp_error(state, "%s: a recording's name ends in .h5", argument);
        given->recording = argument;
        break;
    case BANDS:
        cli_parse_bands(state, argument, &given->bands);
        break;
    case LINES:
        given->watches_plasma = true;
        given->lines = argument;
        break;
    case UNTIL_END:
        given->until_end = true;
        break;
    case IO_THREADS:
        given->io_threads = (unsigned)cli_whole(state, "--io-threads", argument, 1, 64);
        break;
    case ARGP_KEY_END:
        if (!given->cards || !given->addresses[GEM_LISTEN])
            argp_error(state, "--cards N and --listen ADDRESS are needed");
        break;
    default:
        return parse_limit(key, argument, state);
    }
    return 0;
}

static void log_line(const char *line) {
    fprintf(stderr, "gemsxr: %s\n", line);
}

/* There are no data yet to fit the position axis to. */
static gem_status configure(serve *self) {
    gem_config config;
    GEM_TRY(gem_settings_new(NULL, &self->settings));
    GEM_TRY(cli_apply_layers(&self->given.layers, self->settings));
    GEM_TRY(gem_settings_resolve(self->settings, &config));
    if (config.histogram.channels.given || config.detector.channels.given)
        return GEM_OK;
    const gem_short_text channels = gem_format_decimal(
        (gem_decimal){self->options.cards * config.detector.channels_per_card, 0});
    cli_warn("detector.channels is not set, so it is taken as %s: %" PRIu64 " a card",
             channels.text, config.detector.channels_per_card);
    return gem_settings_set(self->settings, "detector.channels", channels.text);
}

static void announce(const gem_server *server) {
    for (gem_port port = GEM_PORTS; port-- > 0;) {
        const char *address = gem_server_address(server, port);
        if (!gem_address_is_local(address))
            cli_warn("%s is open to the network, with no authentication", address);
        if (port == GEM_WEB && !strncmp(address, "tcp", strlen("tcp")))
            fprintf(stderr, "gemsxr: web at http%s/\n", address + strlen("tcp"));
        else if (*address)
            fprintf(stderr, "gemsxr: %s at %s\n", port_names[port], address);
    }
}

static json_t *json_by_incident(const uint64_t *counts) {
    json_t *object = json_object();
    for (size_t kind = 0; kind < GEM_INCIDENTS; kind++)
        gem_json_put(&object, gem_incident_names[kind], json_integer((json_int_t)counts[kind]));
    return object;
}

static gem_status print_json(const serve *self, const gem_server_totals *totals) {
    json_t *counters = gem_json_counters(totals->counters, totals->layout);
    gem_json_put(&counters, "masked", json_integer((json_int_t)totals->masked));
    json_t *object = json_pack(
        "{ss sI sI so so so sI}", "backend", self->options.analysis.backend->name, "slices",
        (json_int_t)totals->slices, "flagged_slices", (json_int_t)totals->flagged_slices,
        "counters", counters, "incidents", json_by_incident(totals->losses.incidents),
        "dropped_events", json_by_incident(totals->losses.dropped_events), "missing_messages",
        (json_int_t)GEM_MIN(totals->losses.missing_messages, INT64_MAX));
    gem_json_put(&object, "pulses", json_integer((json_int_t)totals->pulses));
    if (totals->alarm.is_watched)
        gem_json_put(&object, "alarm", gem_json_alarm(&totals->alarm));
    json_t *files = gem_server_recordings(self->server), *first = json_array_get(files, 0);
    if (first) {
        gem_json_put(&object, "shape", json_incref(json_object_get(first, "shape")));
        gem_json_put(&object, "digest", json_incref(json_object_get(first, "digest")));
    }
    if (files)
        gem_json_put(&object, "recordings", json_incref(files));
    return gem_json_print(object);
}

static void print_alarm(const gem_alarm_totals *alarm) {
    printf("%-16s %" PRIu64, "alarms", alarm->count);
    if (alarm->count)
        printf(", over %" PRIu64 " slices; the last began at %.13g s%s", alarm->slices,
               alarm->began_seconds, alarm->is_on ? " and is still on" : "");
    if (alarm->unjudged)
        printf("; %" PRIu64 " slices could not be judged", alarm->unjudged);
    putchar('\n');
    if (!isnan(alarm->ratio) && !isnan(alarm->usual))
        printf("%-16s %.3g at the end, and usually %.3g\n", "impurity_ratio", alarm->ratio,
               alarm->usual);
}

static void print_text(const serve *self, const gem_server_totals *totals) {
    const gem_losses *losses = &totals->losses;
    printf("%-16s %" PRIu64 ", of which %" PRIu64 " flagged\n", "slices", totals->slices,
           totals->flagged_slices);
    if (totals->pulses > 1)
        printf("%-16s %" PRIu64 "\n", "pulses", totals->pulses);
    const json_t *files = gem_server_recordings(self->server);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        printf("%-16s %s", "digest", gem_json_string_at(file, "digest"));
        if (totals->pulses > 1)
            printf("  %s", gem_json_string_at(file, "path"));
        putchar('\n');
    }
    for (gem_counter c = 0; c < gem_counters_shown(totals->layout); c++)
        printf("%-16s %" PRIu64 "\n", gem_counter_name(c), totals->counters[c]);
    if (totals->masked)
        printf("%-16s %" PRIu64 "\n", "masked", totals->masked);
    for (size_t kind = 0; kind < GEM_INCIDENTS; kind++)
        if (losses->incidents[kind])
            printf("%-16s %" PRIu64 " time(s), %" PRIu64 " events dropped\n",
                   gem_incident_names[kind], losses->incidents[kind], losses->dropped_events[kind]);
    if (losses->missing_messages)
        printf("%-16s %" PRIu64 "\n", "missing_messages", losses->missing_messages);
    if (totals->alarm.is_watched)
        print_alarm(&totals->alarm);
}

static void warn_of_totals(const gem_server_totals *totals) {
    const gem_warning unmatched = gem_unmatched_warning(totals->counters);
    if (*unmatched.text)
        cli_warn("%s", unmatched.text);
    if (gem_clusters_a_photon(totals->layout) * totals->counters[GEM_OUT_OF_RANGE] >
        totals->counters[GEM_CLUSTERS] / 100)
        cli_warn("over 1 %% of the clusters were out of range; see histogram.channels, "
                 "histogram.charge_bins, histogram.time_start and histogram.time_bins");
}

static gem_status run_server(serve *self) {
    gem_output_defer_interrupt();
    signal(SIGPIPE, SIG_IGN); /* the log's reader may go; the recording must not go with it */
    GEM_TRY(configure(self));
    GEM_TRY(gem_server_open(self->settings, &self->options, &self->server));
    announce(self->server);
    gem_server_totals totals;
    const gem_status status = gem_server_run(self->server, &totals);
    warn_of_totals(&totals);
    if (self->given.json)
        GEM_TRY(print_json(self, &totals));
    else
        print_text(self, &totals);
    return status;
}

gem_status cli_serve(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_analysis_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .doc = "Analyse the cards' messages as they come, until SIGTERM, SIGHUP or "
               "Ctrl-C. The back end is cpu or cuda.\v" CLI_ADDRESS_HELP
               " A PORT of * takes a free one. Nothing is authenticated or encrypted.",
        .children = children};
    serve self = {.options = gem_server_options_default()};
    self.given.options = &self.options.analysis;
    self.options.log = log_line;
    self.options.warn = cli_warn_text;
    self.options.is_interrupted = gem_output_interrupted;
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? run_server(&self) : gem_fail_memory();
    gem_server_close(self.server);
    gem_settings_free(self.settings);
    return status;
}
