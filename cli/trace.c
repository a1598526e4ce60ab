/* `gemsxr trace` writes the rows of plasma/traces.h as CSV, or draws them. */
#include <inttypes.h>

#include "cli/cli.h"
#include "plots/traces.h"

enum { POSITIONS = CLI_OWN_KEYS, BANDS, TRUTH };

typedef struct trace {
    cli_analysis given;
    gem_trace_request request;

    gem_data *data;
    gem_settings *settings;
    gem_truth truth;
    gem_traces *traces;
    gem_output *table;
    gem_trace_figure drawing;
} trace;

static const struct argp_option options[] = {
    {"positions", POSITIONS, "FROM:TO", 0,
     "A range of channels, with both ends; may be repeated. Default: all", 0},
    {"bands", BANDS, "KEV,KEV,...", 0, "The edges of the energy bands. Default: one of everything",
     0},
    {"truth", TRUTH, 0, 0, "Add the rate of the photons that `gen --truth` recorded", 0},
    {"output", 'o', "TRACE", 0, "A table, .csv, or a figure: .svg, .png or .pdf", 0},
    {0}};

static void parse_positions(struct argp_state *state, char *text, gem_trace_request *request) {
    const char *whole = text, *first = strsep(&text, ":");
    uint64_t from = 0, to = 0;
    if (!text) {
        argp_error(state, "--positions: '%s' is not FROM:TO", whole);
    } else if (request->ranges == GEM_MAX_RANGES) {
        argp_error(state, "--positions: there can be %d at most", GEM_MAX_RANGES);
    } else {
        cli_require(state, "--positions", gem_parse_whole(first, 0, UINT32_MAX, &from));
        cli_require(state, "--positions", gem_parse_whole(text, 0, UINT32_MAX, &to));
        request->range[request->ranges++] = (gem_channel_range){(uint32_t)from, (uint32_t)to};
    }
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    trace *self = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->given;
        state->child_inputs[1] = &self->given.named;
        break;
    case POSITIONS:
        parse_positions(state, argument, &self->request);
        break;
    case BANDS:
        cli_parse_bands(state, argument, &self->request.bands);
        break;
    case TRUTH:
        self->request.truth = &self->truth;
        break;
    case 'o':
        self->given.output = argument;
        break;
    case ARGP_KEY_END:
        if (!self->given.named.count || !self->given.output)
            argp_error(state, "DATA and -o are needed");
        if (self->request.truth && self->request.bands.edges)
            argp_error(state, "--truth takes no --bands, as true energies are not measured ones");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void show_warning(const char *text) {
    cli_progress_end();
    cli_warn("%s", text);
}

static gem_status write_row(void *context, const gem_trace_row *row) {
    const trace *self = context;
    FILE *file = gem_output_file(self->table);
    fprintf(file, "%.15g,%.10g,%" PRIu32 ",%" PRIu32 ",%.10g,%.10g,%" PRIu64 ",%.10g,%.10g,%d",
            row->time, row->duration, row->channels.from, row->channels.to, row->band_from,
            row->band_to, row->counts, row->rate, row->corrected_rate, row->is_saturated);
    if (self->request.truth)
        fprintf(file, ",%.10g", row->true_rate);
    return fputc('\n', file) == EOF || ferror(file)
               ? gem_fail(GEM_FAILED, "cannot write %s: %m", self->given.output)
               : GEM_OK;
}

static gem_status write_table(trace *self) {
    self->request.handle = write_row;
    self->request.context = self;
    fprintf(gem_output_file(self->table),
            "time,duration,first_channel,last_channel,band_from,band_to,counts,rate,"
            "corrected_rate,saturated%s\n",
            self->request.truth ? ",true_rate" : "");
    GEM_TRY(gem_traces_run(self->traces));
    return gem_output_commit(&self->table, 1);
}

static gem_status draw_figure(trace *self) {
    self->request.handle = gem_trace_figure_add;
    self->request.context = &self->drawing;
    GEM_TRY(gem_trace_figure_begin(&self->drawing, gem_traces_shape(self->traces),
                                   self->request.truth));
    GEM_TRY(gem_traces_run(self->traces));
    return gem_trace_figure_draw(&self->drawing);
}

static gem_status open_output(trace *self) {
    const char *path = self->given.output;
    if (gem_path_has_extension(path, ".csv"))
        return gem_output_open(path, &self->table);
    const gem_status status = gem_figure_open(path, false, &self->drawing.figure);
    return status == GEM_INVALID
               ? gem_fail(status, "%s, and a table's in .csv", gem_error_message())
               : status;
}

static void print_shape(gem_trace_shape shape) {
    printf("{\"slices\": %" PRIu64 ", \"ranges\": %zu, \"bands\": %zu, \"band_unit\": \"%s\"}\n",
           shape.slices, shape.ranges, shape.bands, shape.band_unit);
}

static gem_status make_traces(trace *self) {
    gem_config config;
    GEM_TRY(open_output(self));
    GEM_TRY(cli_open_configured(&self->given.named, &self->given.layers, &self->data,
                                &self->settings, &config));
    if (self->request.truth)
        GEM_TRY(gem_truth_open(self->data, &self->truth));
    GEM_TRY(gem_traces_open(self->data, self->settings, self->given.options, &self->request,
                            &self->traces));
    GEM_TRY(self->table ? write_table(self) : draw_figure(self));
    if (self->given.json)
        print_shape(gem_traces_shape(self->traces));
    return GEM_OK;
}

gem_status cli_trace(int argc, char **argv) {
    static const struct argp_child children[] = {
        {.argp = &cli_analysis_argp}, {.argp = &cli_data_argp}, {0}};
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "DATA... -o TRACE",
        .doc =
            "Give the rate against time, by position and energy band, and correct it for pile-up.",
        .children = children};
    trace self = {.request = {.warn = show_warning, .progress = cli_analysis_progress}};
    GEM_TRY(gem_options_new(&self.given.options));
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? make_traces(&self) : gem_fail_memory();
    cli_progress_end();
    gem_traces_close(self.traces);
    gem_truth_close(&self.truth);
    gem_settings_free(self.settings);
    gem_data_free(self.data);
    gem_output_close(self.table);
    if (self.drawing.figure)
        gem_figure_close(self.drawing.figure);
    gem_options_free(self.given.options);
    return status;
}
