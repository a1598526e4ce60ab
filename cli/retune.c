#include <inttypes.h>
#include <stdlib.h>

#include "cli/network.h"
#include "live/retune.h"

enum { TO = CLI_OWN_KEYS, SLICE, TIMEOUT };

/* No key can have this value, so it shows the keys that the user did not name. */
static const char unnamed[] = "\n";

typedef struct retune {
    cli_layers layers;
    const char *address;
    uint64_t timeout_ns;
    gem_retuning change;
    gem_settings settings;
    gem_calibration *calibration;
} retune;

static const struct argp_option options[] = {
    {"to", TO, "ADDRESS", 0, "The --control address of `gemsxr serve`", 0},
    {"slice", SLICE, "N", 0, "Take effect no earlier than at this slice; default: the next", 0},
    {"timeout", TIMEOUT, "TIME", 0, "Fail if the server is silent for so long; default: 10s", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    retune *self = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->child_inputs[1] = &self->layers;
    else if (key == TO)
        self->address = argument;
    else if (key == SLICE)
        self->change.slice = cli_whole(state, "--slice", argument, 0, INT64_MAX);
    else if (key == TIMEOUT)
        self->timeout_ns = cli_nanoseconds(state, "--timeout", argument);
    else if (key == ARGP_KEY_END && !self->address)
        argp_error(state, "--to ADDRESS is needed");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static bool is_calibration(const gem_key *key) {
    return key->offset == offsetof(gem_config, dataset.calibration);
}

static gem_status collect_changes(retune *self) {
    for (size_t i = 0; i < self->layers.set_count; i++) {
        const gem_key *key;
        GEM_TRY(gem_key_find(self->layers.keys[i], &key));
        if (!(key->meaning & GEM_CHANGES_LIVE) && !is_calibration(key))
            return gem_fail(GEM_INVALID, "%s cannot change while a server runs", key->name);
    }
    for (size_t k = 0; k < GEM_KEYS; k++)
        memcpy(self->settings.value[k].text, unnamed, sizeof unnamed);
    GEM_TRY(cli_apply_layers(&self->layers, &self->settings));
    bool has_cuts = false;
    const char *calibration = "";
    gem_config detector = {0}; /* a calibration by planes needs the readout */
    for (size_t k = 0; k < GEM_KEYS; k++) {
        const char *text = self->settings.value[k].text;
        if (!strcmp(text, unnamed))
            continue;
        if (!strncmp(gem_keys[k].name, "readout.", strlen("readout.")))
            GEM_TRY(gem_key_parse(&gem_keys[k], text, NULL, &detector));
        if (gem_keys[k].meaning & GEM_CHANGES_LIVE) {
            self->change.cuts[k] = text;
            has_cuts = true;
        } else if (gem_retune_confirms(&gem_keys[k])) {
            self->change.cuts[k] = text;
        } else if (is_calibration(&gem_keys[k])) {
            calibration = text;
            self->change.has_calibration = true;
        }
    }
    GEM_TRY(gem_calibration_read(calibration, &detector, &self->calibration));
    self->change.calibration = self->calibration;
    return has_cuts || self->change.has_calibration
               ? GEM_OK
               : gem_fail(GEM_INVALID, "give a calibration, or keys of [packs] or [clusters]");
}

static gem_status send_changes(retune *self) {
    GEM_TRY(collect_changes(self));
    GEM_TRY(gem_retune(self->address, self->timeout_ns, &self->change));
    printf("version %" PRIu64 " takes effect at slice %" PRIu64 "\n", self->change.version,
           self->change.slice);
    return GEM_OK;
}

gem_status cli_retune(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_calibration_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .doc =
            "Send a calibration, or keys of [packs] and [clusters], to a running server. What is "
            "not named stays, and an empty --calibration removes it.\v" CLI_ADDRESS_HELP,
        .children = children};
    retune self = {.timeout_ns = (uint64_t)10 * GEM_NS_PER_S};
    const gem_status status = argp_parse(&argp, argc, argv, 0, NULL, &self) == 0
                                  ? send_changes(&self)
                                  : gem_fail_memory();
    free(self.calibration);
    return status;
}
