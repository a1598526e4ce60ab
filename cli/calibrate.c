#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "core/data.h"
#include "detector/gain_fit.h"
#include "detector/match_fit.h"
#include "io/output.h"

enum { LINE = CLI_OWN_KEYS, MATCH };

typedef struct calibrate {
    cli_layers layers;
    cli_data named;
    const char *path;
    gem_decimal line_kev; /* 0 when not given */
    bool finds_match;

    gem_output *output;
    gem_data *data;
    gem_settings *settings;
    gem_gain_fit fit;
} calibrate;

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Write each channel's gain and mask, or with --match a profile", 0},
    {"match", MATCH, 0, 0, "Of strip planes: find match.delays and match.u instead of gains", 0},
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
    case MATCH:
        self->finds_match = true;
        break;
    case ARGP_KEY_END:
        if (!self->named.count || !self->path)
            argp_error(state, "DATA and -o %s are needed",
                       self->finds_match ? "MATCH.ini" : "GAINS.csv");
        else if (self->finds_match && gem_path_has_extension(self->path, ".csv"))
            argp_error(state, "--match writes a profile, not a table; name it as in -o MATCH.ini");
        else if (!self->finds_match && gem_path_has_extension(self->path, ".ini"))
            cli_warn("%s will be a CSV file of gains; for a profile of how strip planes match, "
                     "give --match",
                     self->path);
        if (self->finds_match && self->line_kev.digits)
            argp_error(state, "--line belongs to the gains, which --match does not fit");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status find_gains(calibrate *self, const gem_config *config) {
    const gem_gain_fit *fit = &self->fit;
    GEM_TRY(
        gem_data_explain(self->data, gem_gain_fit_make(&self->data->streams, config, &self->fit)));
    gem_calibration_write(gem_output_file(self->output), fit->calibration, fit->channels);
    GEM_TRY(gem_output_commit(&self->output, 1));
    printf("%s: %" PRIu32 " of %" PRIu32 " channels fitted, %" PRIu32
           " masked as hot; the responses spread by %.1f %%, and the "
           "largest standard error is %.2f %%\n",
           self->path, fit->fitted, fit->channels, fit->masked, 100 * fit->spread,
           100 * fit->worst_error);
    if (fit->grouped)
        printf("%" PRIu32 " pads have too few clusters for gains of their own, and share them in "
               "groups of up to %" PRIu32 " x %" PRIu32 "\n",
               fit->grouped, fit->widest_group, fit->widest_group);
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

static void report_match(const gem_match_fit *fit) {
    const double few = 0.5, too_tight = 0.9;
    for (uint32_t plane = 1; plane < fit->planes; plane++) {
        const gem_lag *lag = &fit->lags[plane];
        printf("%c comes %.2f ticks %s X, with a sigma of %.2f\n", gem_plane_letter(plane),
               fabs(lag->ticks), lag->ticks < 0 ? "before" : "after", lag->sigma);
        if (lag->share < few)
            cli_warn("only %.0f %% of the clusters on X have a partner on %c at that delay; the "
                     "rest may be noise, or the planes cover different areas",
                     100 * lag->share, gem_plane_letter(plane));
    }
    if (fit->planes == GEM_MOST_PLANES)
        printf("%zu of %zu lone coincidences obey the relation, with a sigma of %.2f strips\n",
               fit->photons, fit->lone, fit->relation.sigma);
    if ((double)fit->photons < 0.8 * (double)fit->lone)
        cli_warn("many coincidences do not obey the relation; the rate may be high, or some strips "
                 "out of order");
    for (const gem_match_limit *limit = fit->limits; limit < fit->limits + fit->planes; limit++) {
        printf("%s=%.10g keeps %.1f %% of the photons, and %.10g keeps 98 %%\n", limit->key,
               limit->set, 100 * limit->kept, limit->ample);
        if (limit->kept < too_tight)
            cli_warn("%s=%.10g loses %.0f %% of the photons; try --set %s=%.10g", limit->key,
                     limit->set, 100 * (1 - limit->kept), limit->key, limit->ample);
    }
}

static gem_status find_match(calibrate *self, const gem_config *config) {
    gem_match_fit fit;
    GEM_TRY(gem_data_explain(self->data, gem_match_fit_make(&self->data->streams, config, &fit)));
    gem_match_fit_write(gem_output_file(self->output), &fit);
    GEM_TRY(gem_output_commit(&self->output, 1));
    printf("%s:\n", self->path);
    gem_match_fit_write(stdout, &fit);
    putchar('\n');
    report_match(&fit);
    return GEM_OK;
}

static gem_status run(calibrate *self) {
    gem_config config;
    GEM_TRY(gem_output_open(self->path, &self->output));
    GEM_TRY(
        cli_open_configured(&self->named, &self->layers, &self->data, &self->settings, &config));
    return self->finds_match ? find_match(self, &config) : find_gains(self, &config);
}

gem_status cli_calibrate(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_layers_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "DATA... -o GAINS.csv\nDATA... --match -o MATCH.ini",
        .doc = "Find the gains that make all channels answer alike, "
               "from a run with one line, such as Fe-55's; or find how "
               "strip planes match, from any run.",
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
