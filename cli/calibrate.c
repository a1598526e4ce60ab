#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "core/data.h"
#include "detector/gain_fit.h"
#include "io/output.h"

enum { LINE = CLI_OWN_KEYS };

typedef struct calibrate {
    cli_layers layers;
    cli_data named;
    const char *path;
    gem_decimal line_kev; /* 0 when not given */

    gem_output *output;
    gem_data *data;
    gem_settings *settings;
    gem_gain_fit fit;
} calibrate;

static const struct argp_option options[] = {
    {"output", 'o', "GAINS.csv", 0, "Write each channel's gain and mask", 0},
    {"line", LINE, "KEV", 0,
     "The line's energy, such as 5.9; with it, dataset.counts_per_kev is found too", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    calibrate *self = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->layers;
        state->child_inputs[1] = &self->named;
        break;
    case 'o':
        self->path = argument;
        break;
    case LINE:
        cli_require(state, "--line", gem_parse_kev(argument, &self->line_kev));
        if (!self->line_kev.digits || gem_decimal_to_double(self->line_kev) > 1000)
            argp_error(state, "--line: '%s' is not above 0 and at most 1000 keV", argument);
        break;
    case ARGP_KEY_END:
        if (!self->named.count || !self->path)
            argp_error(state, "DATA and -o GAINS.csv are needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status run(calibrate *self) {
    const gem_gain_fit *fit = &self->fit;
    gem_config config;
    GEM_TRY(gem_output_open(self->path, &self->output));
    GEM_TRY(
        cli_open_configured(&self->named, &self->layers, &self->data, &self->settings, &config));
    GEM_TRY(
        gem_data_explain(self->data, gem_gain_fit_make(&self->data->streams, &config, &self->fit)));
    gem_calibration_write(gem_output_file(self->output), fit->calibration, fit->channels);
    GEM_TRY(gem_output_commit(&self->output, 1));
    printf("%s: %" PRIu32 " of %" PRIu32 " channels fitted, %" PRIu32
           " masked as hot; the responses spread by %.1f %%, and the "
           "largest standard error is %.2f %%\n",
           self->path, fit->fitted, fit->channels, fit->masked, 100 * fit->spread,
           100 * fit->worst_error);
    printf("with these gains the line is at %.1f ADC counts\n", fit->line_charge);
    if (self->line_kev.digits)
        printf("dataset.counts_per_kev=%.5g\n",
               fit->line_charge / gem_decimal_to_double(self->line_kev));
    if (fit->fitted + fit->masked < fit->channels)
        cli_warn("%" PRIu32 " channel(s) have too few clusters, and keep a gain of 1",
                 fit->channels - fit->fitted - fit->masked);
    if (fit->saturated > 0.02)
        cli_warn("on some channel %.0f %% of the peak saturates, so its gain comes out too high",
                 100 * fit->saturated);
    return GEM_OK;
}

gem_status cli_calibrate(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {.options = options,
                                     .parser = parse,
                                     .args_doc = "DATA... -o GAINS.csv",
                                     .doc = "Find the gains that make all channels answer alike, "
                                            "from a run with one line, such as Fe-55's.",
                                     .children = children};
    calibrate self = {0};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? run(&self) : gem_fail_memory();
    free(self.fit.calibration);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_output_close(self.output);
    return status;
}
