#include <inttypes.h>

#include "cli/network.h"
#include "core/data.h"
#include "core/input.h"
#include "gen/in_memory.h"
#include "io/json.h"
#include "kernels/backends.h"
#include "live/sender.h"
#include "live/socket.h"

enum {
    TO = CLI_OWN_KEYS,
    SPEED,
    GBITS,
    FLAT_OUT,
    BATCH,
    INTERVAL,
    ONLY,
    TIMEOUT,
    IO_THREADS,
    JSON
};

typedef struct replay {
    cli_layers layers;
    cli_data named;
    gem_sender_options options;
    int pacing; /* which of SPEED, GBITS and FLAT_OUT was given */
    const char *only;
    bool json, is_sent[GEM_MAX_STREAMS];

    gem_data *data;
    gem_settings *settings;
    gem_sender *sender;
} replay;

static const struct argp_option options[] = {
    {"to", TO, "ADDRESS", 0, "Where `gemsxr serve` listens", 0},
    {"speed", SPEED, "FACTOR", 0, "Send at this multiple of real time; default: 1", 0},
    {"gbits", GBITS, "RATE", 0, "Send this many Gbit/s of records", 0},
    {"flat-out", FLAT_OUT, 0, 0, "Send as fast as the server takes it", 0},
    {"batch", BATCH, "SIZE", 0, "The most in a message; default: 1MiB, or less past 16 cards", 0},
    {"interval", INTERVAL, "TIME", 0,
     "The longest between paced messages; default: 1ms, or more past 16 cards", 0},
    {"only", ONLY, "CARDS", 0, "Send just these streams, as in 0,4-7", 0},
    {"timeout", TIMEOUT, "TIME", 0, "Fail if the server is silent for so long; default: 30s", 0},
    {"io-threads", IO_THREADS, "N", 0, "For ZeroMQ; default: a quarter of the cores", 0},
    {"json", JSON, 0, 0, "Print what was sent as one JSON object", 0},
    {0}};

static void parse_pace(int key, const char *argument, struct argp_state *state) {
    replay *self = state->input;
    if (self->pacing && self->pacing != key)
        argp_error(state, "give only one of --speed, --gbits and --flat-out");
    self->pacing = key;
    gem_decimal number = {0};
    if (key != FLAT_OUT) {
        cli_require(state, key == SPEED ? "--speed" : "--gbits",
                    gem_parse_decimal(argument, &number));
        if (!number.digits)
            argp_error(state, "a pace must be above 0; --flat-out has no limit");
    }
    self->options.pace.speed = key == SPEED ? gem_decimal_to_double(number) : 0;
    self->options.pace.bits_per_second = key == GBITS ? gem_decimal_to_double(number) * 1e9 : 0;
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    replay *self = state->input;
    gem_sender_options *given = &self->options;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        break;
    case TO:
        given->address = argument;
        break;
    case SPEED:
    case GBITS:
    case FLAT_OUT:
        parse_pace(key, argument, state);
        break;
    case BATCH:
        given->pace.batch_bytes = cli_size(state, "--batch", argument, GEM_NARROW_BYTES, GEM_GIB);
        break;
    case INTERVAL:
        given->pace.interval_ns = cli_nanoseconds(state, "--interval", argument);
        break;
    case ONLY:
        self->only = argument;
        break;
    case TIMEOUT:
        given->timeout_ns = cli_nanoseconds(state, "--timeout", argument);
        break;
    case IO_THREADS:
        given->io_threads = (unsigned)cli_whole(state, "--io-threads", argument, 1, 64);
        break;
    case JSON:
        self->json = true;
        break;
    case ARGP_KEY_END:
        if (!given->address)
            argp_error(state, "--to ADDRESS is needed");
        cli_require(state, "--to", gem_address_check(given->address, false));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status load(replay *self) {
    gem_config config;
    GEM_TRY(cli_open_layered(&self->named, &self->layers, &self->data));
    GEM_TRY(cli_base_settings(self->data, &self->settings));
    GEM_TRY(cli_apply_layers(&self->layers, self->settings));
    GEM_TRY(gem_settings_resolve(self->settings, &config));
    self->options.clock_hz = gem_decimal_to_double(config.dataset.clock_hz);
    GEM_TRY(self->data
                ? gem_data_check_order(self->data)
                : gem_generate_data(self->settings, gem_options_default().threads, &self->data));
    GEM_TRY(gem_input_check_record(&self->data->streams, &config));
    if (!self->options.pace.interval_ns) /* keeps part-filled messages below 16,000 a second */
        self->options.pace.interval_ns =
            GEM_MAX(self->data->streams.count, 16) * GEM_NS_PER_MS / 16;
    if (!self->only)
        return GEM_OK;
    self->options.only = self->is_sent;
    if (gem_parse_channels(self->only, self->data->streams.count, self->is_sent) != GEM_OK ||
        !memchr(self->is_sent, true, sizeof self->is_sent))
        return gem_fail(GEM_INVALID, "--only: '%s' is not a list of card numbers below %zu",
                        self->only, self->data->streams.count);
    return GEM_OK;
}

static gem_status print_totals(const gem_sender_totals *totals, bool json) {
    const double seconds = (double)totals->elapsed_ns / GEM_NS_PER_S;
    const double lag = (double)totals->lag_ns / GEM_NS_PER_S;
    if (!json) {
        printf("sent %s in %" PRIu64 " messages and %.3f s: %.3g Gbit/s, at most %.3g ms late\n",
               gem_format_bytes((double)totals->bytes).text, totals->messages, seconds,
               (double)totals->bytes * 8e-9 / seconds, lag * 1e3);
        return GEM_OK;
    }
    json_t *object = json_pack("{sI sI sf sf}", "messages", (json_int_t)totals->messages, "bytes",
                               (json_int_t)totals->bytes, "seconds", seconds, "lag_seconds", lag);
    return gem_json_print(object);
}

static gem_status send_data(replay *self) {
    gem_sender_totals totals;
    GEM_TRY(load(self));
    GEM_TRY(gem_sender_open(&self->data->streams, &self->options, &self->sender));
    GEM_TRY(gem_sender_run(self->sender, &totals));
    cli_progress_end();
    return print_totals(&totals, self->json);
}

gem_status cli_replay(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "[DATA...]",
        .doc = "Send data to `gemsxr serve`, one connection a card. With no DATA, it generates "
               "them, starting from the profile `reference`.\v" CLI_ADDRESS_HELP,
        .children = children};
    replay self = {.options = {.pace = {.speed = 1},
                               .timeout_ns = (uint64_t)30 * GEM_NS_PER_S,
                               .progress = cli_progress}};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? send_data(&self) : gem_fail_memory();
    gem_sender_close(self.sender);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    return status;
}
