/* Each description is made as JSON, and most of the text for people is printed from that. */
#include <inttypes.h>
#include <stdlib.h>

#include "bench/host.h"
#include "bench/sweep.h"
#include "cli/cli.h"
#include "cli/health.h"
#include "core/data.h"
#include "core/histogram.h"
#include "detector/saturation.h"
#include "kernels/backends.h"

enum { VERIFY = CLI_OWN_KEYS, KEYS, JSON };

typedef struct info {
    cli_layers layers;
    cli_data named;
    bool verify, keys, json;

    gem_data *data;
    gem_settings *settings;
    gem_occupancy *occupancy;
    json_t *description;
} info;

static const struct argp_option options[] = {
    {"verify", VERIFY, 0, 0, "Read all of DATA: check its checksums and its time order", 0},
    {"keys", KEYS, 0, 0, "List the settings instead, with their values and ranges", 0},
    {"json", JSON, 0, 0, "Print one JSON object", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    info *self = state->input;
    (void)argument;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        break;
    case VERIFY:
        self->verify = true;
        break;
    case KEYS:
        self->keys = true;
        break;
    case JSON:
        self->json = true;
        break;
    case ARGP_KEY_END:
        if (self->verify && !self->named.count)
            argp_error(state, "--verify needs DATA");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void print_keys(const json_t *values) {
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        printf("%-27s %-10s %s", key->name, gem_json_string_at(values, key->name), key->help);
        if (key->kind == GEM_KEY_CHOICE)
            printf(" (one of: %s)", key->min);
        else if (*key->min)
            printf(" (%s to %s%s)", key->min, key->max,
                   key->kind == GEM_KEY_TICKS    ? " ticks"
                   : key->kind == GEM_KEY_CHARGE ? " counts"
                                                 : "");
        putchar('\n');
    }
}

static json_t *describe_files(const gem_embedded *file) {
    json_t *list = json_array();
    for (; file->name; file++) {
        const char *comment = file->text + strspn(file->text, "; ");
        gem_json_append(&list, json_pack("{ss ss%}", "name", file->name, "summary", comment,
                                         strcspn(comment, "\n")));
    }
    return list;
}

static json_t *describe_host(void) {
    json_t *host = gem_host_describe(), *backends = json_array();
    for (const gem_backend *const *backend = gem_backends; *backend; backend++) {
        gem_options chosen = gem_options_default();
        chosen.backend = *backend;
        const bool available = gem_options_probe(&chosen) == GEM_OK;
        gem_json_append(&backends, json_pack("{ss ss sb so}", "name", (*backend)->name, "summary",
                                             (*backend)->summary, "available", available, "reason",
                                             gem_json_text(available ? "" : gem_error_message())));
    }
    gem_json_put(&host, "backends", backends);
    gem_json_put(&host, "profiles", describe_files(gem_profiles));
    gem_json_put(&host, "sweeps", describe_files(gem_sweeps));
    return host;
}

static void print_list(const json_t *host, const char *key, const char *heading) {
    const json_t *list = json_object_get(host, key);
    printf("\n%s\n", heading);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *reason = gem_json_string_at(item, "reason");
        printf("  %-11s %s%s\n", gem_json_string_at(item, "name"), *reason ? "not available: " : "",
               *reason ? reason : gem_json_string_at(item, "summary"));
    }
}

static void print_host(const json_t *host) {
    printf("gemsxr %s, commit %.12s%s, %s\n", GEM_VERSION, gem_build_commit,
           gem_build_dirty ? " with changes" : "", gem_json_string_at(host, "compiler"));
    printf("CPU: %s, %.0f cores, %s, %s\n", gem_json_string_at(host, "cpu"),
           gem_json_number_at(host, "num_cpus"), gem_json_string_at(host, "isa"),
           gem_format_bytes(gem_json_number_at(host, "memory_bytes")).text);
    const json_t *gpu = json_object_get(host, "gpu");
    if (json_is_object(gpu))
        printf("GPU: %s, %s, %s, CUDA %s\n", gem_json_string_at(gpu, "name"),
               gem_json_string_at(gpu, "architecture"),
               gem_format_bytes(gem_json_number_at(gpu, "memory_bytes")).text,
               gem_json_string_at(gpu, "cuda_driver"));
    print_list(host, "backends", "Back ends");
    print_list(host, "profiles", "Profiles");
    print_list(host, "sweeps", "Sweeps");
}

/* Over the whole set's `ticks`. Occupancy is the chance that a channel which ever fires does so in
 * any one tick. */
static json_t *describe_streams(const info *self, double ticks, double clock_hz) {
    const gem_data *data = self->data;
    json_t *streams = json_array();
    for (size_t s = 0; s < data->streams.count; s++) {
        const gem_span *span = &data->streams.span[s];
        const double events = (double)span->events, fired = self->occupancy->fired[s];
        const uint64_t lasts =
            span->events ? gem_span_time(span, span->events - 1) - gem_span_time(span, 0) : 0;
        gem_json_append(&streams,
                        json_pack("{so sI sI sf sf si sf sb}", "file",
                                  gem_json_text(data->source[s].name), "first_channel",
                                  (json_int_t)span->first_channel, "events",
                                  (json_int_t)span->events, "seconds", (double)lasts / clock_hz,
                                  "rate", events / ticks * clock_hz, "channels", (int)fired,
                                  "occupancy", fired > 0 ? events / fired / ticks : 0,
                                  "checksum_verified", self->verify && data->source[s].xxh3.given));
    }
    return streams;
}

static gem_status describe_channels(info *self, const gem_config *config, double ticks) {
    const double clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    json_t **data = &self->description;
    GEM_TRY(gem_occupancy_measure(&self->data->streams, config, &self->occupancy));
    gem_json_put(data, "rate",
                 json_real((double)gem_streams_events(&self->data->streams) / ticks * clock_hz));
    gem_json_put(data, "streams", describe_streams(self, ticks, clock_hz));
    cli_describe_health(self->occupancy, &config->readout, data);
    return GEM_OK;
}

/* A cluster with a saturated strip reads too low, and such clusters gather in false peaks. */
static gem_status describe_saturation(info *self, const gem_config *config) {
    const double large_share = 0.005;
    const gem_streams *streams = &self->data->streams;
    gem_saturation found;
    GEM_TRY(gem_saturation_measure(streams, config, &found));
    const double share =
        found.events ? (double)found.events / (double)gem_streams_events(streams) : 0;
    json_t **data = &self->description;
    gem_json_put(data, "saturation_charge",
                 found.top.given ? json_integer((json_int_t)found.top.value) : json_null());
    gem_json_put(data, "saturated_events", json_integer((json_int_t)found.events));
    gem_json_put(data, "saturated_share", json_real(share));
    const double counts_per_kev = gem_decimal_to_double(config->dataset.counts_per_kev);
    const bool in_kev = counts_per_kev > 0;
    if (share > large_share)
        cli_warn("%.2f %% of the events are at the ADC's top, so the spectrum above %.*f %s is "
                 "distorted, and may have false peaks",
                 100 * share, in_kev, (double)found.top.value / (in_kev ? counts_per_kev : 1),
                 in_kev ? "keV" : "counts");
    return GEM_OK;
}

static gem_status describe_data(info *self, const gem_config *config) {
    const gem_streams *streams = &self->data->streams;
    const size_t events = gem_streams_events(streams);
    const uint64_t latest = gem_streams_latest(streams);
    const uint64_t earliest = GEM_MIN(gem_streams_earliest(streams), latest);
    gem_input input;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        if (span->events && gem_span_time(span, 0) > gem_span_time(span, span->events - 1))
            return gem_data_check_order(self->data);
    /* Data that cannot be analysed are the very ones that need a look, so that is only a warning.
     */
    const gem_status fitted = gem_input_open(streams, config, &input);
    const gem_axes axes = input.rule.axes;
    gem_input_close(&input);
    if (fitted != GEM_OK) {
        GEM_TRY(gem_data_check_order(self->data));
        cli_warn("%s", gem_error_message());
    }

    json_t **data = &self->description;
    *data = json_object();
    gem_json_put(data, "title", gem_json_text(config->dataset.title));
    gem_json_put(data, "events", json_integer((json_int_t)events));
    gem_json_put(data, "bytes", json_integer((json_int_t)gem_streams_bytes(streams)));
    gem_json_put(data, "record", json_string(gem_record_name(self->data->record)));
    gem_json_put(data, "first_time", json_sprintf("%" PRIu64, earliest));
    gem_json_put(data, "last_time", json_sprintf("%" PRIu64, latest));
    gem_json_put(
        data, "seconds",
        json_real((double)(latest - earliest) / gem_decimal_to_double(config->dataset.clock_hz)));
    gem_json_put(data, "shape",
                 fitted == GEM_OK ? gem_json_shape(gem_shape_of(config, &axes)) : json_null());
    GEM_TRY(describe_channels(self, config, (double)(latest - earliest) + 1));
    GEM_TRY(describe_saturation(self, config));
    gem_json_put(data, "verified", json_boolean(self->verify));
    if (self->verify)
        gem_json_put(data, "digest", gem_json_digest(gem_streams_digest(streams)));
    return GEM_OK;
}

static void print_shape(const json_t *shape) {
    if (!json_array_size(shape))
        return;
    double bytes = sizeof(uint32_t);
    printf("%-10s", "histogram");
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const json_int_t bins = json_integer_value(json_array_get(shape, axis));
        printf("%s %lld", axis ? " x" : "", bins);
        bytes *= (double)bins;
    }
    printf(" (%s)\n", gem_format_bytes(bytes).text);
}

static void print_data(const info *self, const gem_config *config) {
    const json_t *data = self->description, *streams = json_object_get(data, "streams");
    if (*gem_json_string_at(data, "title"))
        printf("title      %s\n", gem_json_string_at(data, "title"));
    printf("events     %.0f (%s%s)\n", gem_json_number_at(data, "events"),
           gem_format_bytes(gem_json_number_at(data, "bytes")).text,
           strcmp(gem_json_string_at(data, "record"), "wide") ? "" : ", in wide records");
    printf("duration   %.6g s (ticks %s to %s)\n", gem_json_number_at(data, "seconds"),
           gem_json_string_at(data, "first_time"), gem_json_string_at(data, "last_time"));
    printf("rate       %.4g events a second\n", gem_json_number_at(data, "rate"));
    cli_print_health(self->occupancy, &config->readout);
    if (gem_json_number_at(data, "saturated_events") > 0)
        printf("saturated  %.3g %% of the events, at a charge of %.0f\n",
               100 * gem_json_number_at(data, "saturated_share"),
               gem_json_number_at(data, "saturation_charge"));
    else
        printf("saturated  none\n");
    print_shape(json_object_get(data, "shape"));
    if (json_is_true(json_object_get(data, "verified")))
        printf("digest     %s; every stream is in time order\n",
               gem_json_string_at(data, "digest"));
    printf("\nfirst channel       events    seconds   events/s channels  occupancy  file\n");
    for (size_t s = 0; s < json_array_size(streams); s++) {
        const json_t *stream = json_array_get(streams, s);
        printf("%13.0f %12.0f %10.4g %10.4g %8.0f %10.3g  %s%s\n",
               gem_json_number_at(stream, "first_channel"), gem_json_number_at(stream, "events"),
               gem_json_number_at(stream, "seconds"), gem_json_number_at(stream, "rate"),
               gem_json_number_at(stream, "channels"), gem_json_number_at(stream, "occupancy"),
               gem_json_string_at(stream, "file"),
               json_is_true(json_object_get(stream, "checksum_verified")) ? " (checksum matches)"
                                                                          : "");
    }
}

static gem_status describe(info *self) {
    gem_config config;
    GEM_TRY(
        cli_open_configured(&self->named, &self->layers, &self->data, &self->settings, &config));
    if (self->verify)
        GEM_TRY(gem_data_verify(self->data));
    if (self->keys)
        self->description = gem_json_settings(&config);
    else if (self->data)
        GEM_TRY(describe_data(self, &config));
    else
        self->description = describe_host();
    if (self->json || !self->description)
        return gem_json_write(stdout, self->description);
    if (self->keys)
        print_keys(self->description);
    else if (self->data)
        print_data(self, &config);
    else
        print_host(self->description);
    return GEM_OK;
}

gem_status cli_info(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {.options = options,
                                     .parser = parse,
                                     .args_doc = "[DATA...]",
                                     .doc = "Describe DATA; without it, this host, its back ends, "
                                            "and the built-in profiles and sweeps.",
                                     .children = children};
    info self = {0};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? describe(&self) : gem_fail_memory();
    json_decref(self.description);
    free(self.occupancy);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    return status;
}
