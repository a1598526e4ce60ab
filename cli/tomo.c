#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/trace.h"
#include "cli/cli.h"
#include "io/histogram_file.h"
#include "io/json.h"
#include "plasma/cameras.h"
#include "plasma/tomogram.h"

enum { LINES = CLI_OWN_KEYS, BANDS };

typedef struct tomographer {
    cli_analysis given;
    const char *lines;
    gem_bands bands;

    gem_output *output;
    gem_data *data;
    gem_settings *settings;
    gem_analyser *analyser;
    gem_histogram_file histogram;
    uint32_t *bins;     /* of one of its slices */
    bool *lacks_events; /* for each of its slices, if it is a recording */
    gem_cameras cameras;
    gem_band_bins all, placed;
    gem_tomogram tomogram;

    uint64_t poor, lacking, solving_ns;
    bool was_dead[GEM_MOST_SIGHT_LINES];
} tomographer;

static const struct argp_option options[] = {
    {"output", 'o', "FILE.h5", 0, "Write the emissivity of each slice and band", 0},
    {"lines", LINES, "LINES.csv", 0,
     "Each channel's line of sight; or two-cameras, for the built-in ones. Default: those of the "
     "settings",
     0},
    {"bands", BANDS, "EDGES", 0,
     "In keV or else ADC counts: 2,4,8. Default: one band of everything", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    tomographer *self = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->given;
        state->child_inputs[1] = &self->given.named;
        break;
    case 'o':
        self->given.output = argument;
        break;
    case LINES:
        self->lines = argument;
        break;
    case BANDS:
        cli_parse_bands(state, argument, &self->bands);
        break;
    case ARGP_KEY_END:
        if (!self->given.named.count || !self->given.output ||
            !gem_path_is_hdf5(self->given.output))
            argp_error(state, "data or a histogram, and -o FILE.h5, are needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status take_slice(void *context, const gem_slice *slice) {
    tomographer *self = context;
    gem_cameras *cameras = &self->cameras;
    double counts[GEM_MOST_SIGHT_LINES];
    gem_cameras_count(cameras, slice->bins, &self->all, 0, counts);
    const bool lacks_events = self->lacks_events && self->lacks_events[slice->number];
    self->lacking += lacks_events;
    if (!lacks_events)
        gem_cameras_find_dead(cameras, counts);
    for (size_t l = 0; l < cameras->sight.count; l++)
        self->was_dead[l] |= cameras->dead_for[l] && !cameras->is_masked[l];
    for (size_t band = 0; band < self->placed.count; band++) {
        const uint64_t began = gem_now_ns();
        gem_cameras_count(cameras, slice->bins, &self->placed, band, counts);
        gem_frame frame = *gem_solver_solve(cameras->solver, counts);
        self->solving_ns += gem_now_ns() - began;
        self->poor += frame.is_poor && !lacks_events;
        frame.is_poor |= lacks_events;
        GEM_TRY(gem_tomogram_put(&self->tomogram, slice->number, band, &frame));
    }
    cli_progress((double)(slice->number + 1) / (double)self->tomogram.slices);
    return GEM_OK;
}

/* The settings have the histogram's axes. */
static gem_status begin(tomographer *self, const gem_settings *settings, gem_optional last_time) {
    gem_config config;
    GEM_TRY(gem_settings_resolve(settings, &config));
    const gem_axes axes = gem_config_rule(&config).axes;
    GEM_TRY(gem_bands_place(&(gem_bands){0}, &config, &self->all));
    GEM_TRY(gem_bands_place(&self->bands, &config, &self->placed));
    GEM_TRY(gem_cameras_open(&self->cameras, self->lines, &config, &axes));
    if (self->cameras.off_axis)
        cli_warn("%zu lines are left out, as the histogram lacks their channels",
                 self->cameras.off_axis);
    if (self->bands.edges && !config.dataset.counts_per_kev.digits)
        cli_warn("the bands are in ADC counts, since dataset.counts_per_kev is not set");
    const double filled =
        ((double)last_time.value - (double)gem_axes_slice_start(&axes, axes.time_bins - 1)) /
        (double)axes.time_width;
    if (last_time.given && filled > 0 && filled < 0.98)
        cli_warn("the data fill only %.0f %% of the last slice, so its frame is too dim",
                 100 * filled);
    if (self->lines) { /* so that the file names the lines that it was made with */
        config.detector.two_cameras = !strcmp(self->lines, "two-cameras");
        snprintf(config.detector.sight, sizeof config.detector.sight, "%s",
                 config.detector.two_cameras ? "" : self->lines);
    }
    return gem_tomogram_create(&self->tomogram, self->output, &config, &self->placed,
                               gem_solver_pixels(self->cameras.solver));
}

static gem_status reconstruct_data(tomographer *self) {
    gem_config config;
    const gem_result *result;
    GEM_TRY(cli_open_configured(&self->given.named, &self->given.layers, &self->data,
                                &self->settings, &config));
    GEM_TRY(gem_analyser_open_sliced(self->data, self->settings, self->given.options, 0, take_slice,
                                     self, &self->analyser));
    GEM_TRY(begin(self, gem_analyser_settings(self->analyser),
                  (gem_optional){true, gem_analyser_last_time(self->analyser)}));
    GEM_TRY(gem_analyser_run(self->analyser, &result));
    cli_progress_end();
    for (size_t i = 0; gem_result_warning(result, i); i++)
        cli_warn("%s", gem_result_warning(result, i));
    return GEM_OK;
}

/* An .h5 file knows its axes, and other settings would only mislabel them. */
static gem_status apply_layers(tomographer *self, const char *path) {
    static gem_settings own;
    const cli_layers *layers = &self->given.layers;
    own = *self->settings;
    GEM_TRY(cli_apply_layers(layers, self->settings));
    if (!gem_path_is_hdf5(path))
        return GEM_OK;
    for (size_t i = 0; i < layers->set_count; i++)
        if (!strncasecmp(layers->keys[i], "histogram.", strlen("histogram.")))
            return gem_fail(GEM_INVALID,
                            "%s has its own axes, so %s cannot be set; give the data instead", path,
                            layers->keys[i]);
    for (size_t k = 0; k < GEM_KEYS; k++)
        if (!strncmp(gem_keys[k].name, "histogram.", strlen("histogram.")) ||
            gem_keys[k].kind == GEM_KEY_CLOCK)
            self->settings->value[k] = own.value[k];
    return GEM_OK;
}

static void note_flags(void *context, uint64_t slice, const gem_slice_row *row) {
    tomographer *self = context;
    if (slice < self->histogram.shape[GEM_TIME])
        self->lacks_events[slice] = row->flags;
}

/* The file's shape overrides the settings, since a .npy file may come with none. */
static gem_status fit_to_file(tomographer *self, const char *path) {
    const uint64_t *shape = self->histogram.shape;
    gem_config config;
    GEM_TRY(apply_layers(self, path));
    GEM_TRY(gem_settings_resolve(self->settings, &config));
    if (self->histogram.is_image || shape[GEM_POSITION] % config.histogram.subdivisions)
        return gem_fail(GEM_INVALID,
                        "%s is not the histogram of a row with histogram.subdivisions=%" PRIu64,
                        path, config.histogram.subdivisions);
    GEM_TRY(gem_settings_set_whole(self->settings, "histogram.time_bins", shape[GEM_TIME]));
    GEM_TRY(gem_settings_set_whole(self->settings, "histogram.channels",
                                   shape[GEM_POSITION] / config.histogram.subdivisions));
    return gem_settings_set_whole(self->settings, "histogram.charge_bins", shape[GEM_CHARGE]);
}

static gem_status reconstruct_histogram(tomographer *self, const char *path) {
    const uint64_t *shape = self->histogram.shape;
    GEM_TRY(gem_settings_new(NULL, &self->settings));
    GEM_TRY(gem_histogram_file_open(&self->histogram, path, self->settings));
    GEM_TRY(fit_to_file(self, path));
    GEM_TRY(begin(self, self->settings, self->histogram.last_time));
    if (!(self->bins = calloc(shape[GEM_POSITION] * shape[GEM_CHARGE], sizeof *self->bins)) ||
        !(self->lacks_events = calloc(shape[GEM_TIME], sizeof *self->lacks_events)))
        return gem_fail_memory();
    GEM_TRY(gem_histogram_file_visit_slices(&self->histogram, note_flags, self));
    for (uint64_t slice = 0; slice < shape[GEM_TIME]; slice++) {
        GEM_TRY(gem_histogram_file_read(&self->histogram, slice, 0, 0, shape[GEM_POSITION],
                                        self->bins));
        GEM_TRY(take_slice(self, &(gem_slice){.number = slice, .bins = self->bins}));
    }
    cli_progress_end();
    return GEM_OK;
}

static void warn_of_doubts(const tomographer *self, uint64_t frames) {
    char dead[256] = "";
    for (size_t l = 0, used = 0; l < self->cameras.sight.count; l++, used = strlen(dead))
        if (self->was_dead[l])
            snprintf(dead + used, sizeof dead - used, " %u", self->cameras.sight.of[l].channel);
    if (*dead)
        cli_warn("these channels were dark between bright ones, and were left out with their "
                 "neighbours:%s",
                 dead);
    if (self->lacking)
        cli_warn("%" PRIu64 " slices may lack events, and are marked in /poor", self->lacking);
    if (self->poor)
        cli_warn("%" PRIu64 " of %" PRIu64
                 " frames do not explain their counts, and are marked in /poor; "
                 "check the lines, the cameras' etendues against each other, hot channels, pile-up "
                 "and [plasma]",
                 self->poor, frames);
}

static gem_status report(const tomographer *self) {
    const gem_tomogram *made = &self->tomogram;
    const uint64_t frames = made->slices * made->bands;
    const double ms = (double)self->solving_ns * 1e-6 / (double)frames;
    warn_of_doubts(self, frames);
    if (self->given.json)
        return gem_json_print(json_pack(
            "{s[IIII] sI sI sf}", "shape", (json_int_t)made->slices, (json_int_t)made->bands,
            (json_int_t)made->pixels.rows, (json_int_t)made->pixels.columns, "lines",
            (json_int_t)self->cameras.sight.count, "poor", (json_int_t)self->poor, "frame_ms", ms));
    printf("%s: %" PRIu64 " frames of %u x %u pixels from %zu lines, in %.3f ms each\n",
           self->given.output, frames, made->pixels.columns, made->pixels.rows,
           self->cameras.sight.count, ms);
    return GEM_OK;
}

static gem_status reconstruct(tomographer *self) {
    const char *first = self->given.named.paths[0];
    const bool is_histogram = gem_path_is_hdf5(first) || gem_path_has_extension(first, ".npy");
    if (is_histogram && self->given.named.count > 1)
        return gem_fail(GEM_INVALID, "%s is a histogram, which must be given alone", first);
    GEM_TRY(gem_output_open(self->given.output, &self->output));
    const gem_status status =
        is_histogram ? reconstruct_histogram(self, first) : reconstruct_data(self);
    GEM_TRY(gem_hdf5_close(&self->tomogram.file, status));
    GEM_TRY(gem_output_commit(&self->output, 1));
    return report(self);
}

gem_status cli_tomo(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_analysis_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "DATA...|HIST.h5|HIST.npy -o FILE.h5",
        .doc = "Reconstruct the plasma's emissivity from the counts along lines of sight.\vA .npy "
               "file holds no settings; give them as in --profile DATA/dataset.ini.",
        .children = children};
    static tomographer self;
    GEM_TRY(gem_options_new(&self.given.options));
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? reconstruct(&self) : gem_fail_memory();
    gem_cameras_close(&self.cameras);
    gem_histogram_file_close(&self.histogram);
    free(self.bins);
    free(self.lacks_events);
    gem_analyser_free(self.analyser);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_output_close(self.output);
    gem_options_free(self.given.options);
    return status;
}
