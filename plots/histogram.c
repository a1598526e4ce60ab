#include "plots/histogram.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/pileup.h"

enum {
    TIME = GEM_TIME,
    POSITION = GEM_POSITION,
    CHARGE = GEM_CHARGE,
    AXES = GEM_AXES,
    MAX_CELLS = 512
};

/* A long axis is shown in cells of several bins, as the mean of each cell. */
typedef struct axis {
    char label[96];
    const char *unit;
    double origin, bin_width; /* the origin is that of the first bin shown */
    uint64_t first, bins, bins_a_cell, cells;
    double filled; /* `bins`, less the part of the last that lies after the end of the data */
} axis;

typedef struct projections {
    axis axes[AXES];
    uint64_t by_time[MAX_CELLS][MAX_CELLS], by_charge[MAX_CELLS][MAX_CELLS]; /* [cell][position] */
} projections;

static gem_status check_length(const char *name, uint64_t set, uint64_t found) {
    return set == found ? GEM_OK
                        : gem_fail(GEM_INVALID,
                                   "the settings do not describe this histogram: they give %" PRIu64
                                   " %s bins, and it has %" PRIu64,
                                   set, name, found);
}

static gem_status apply_units(const gem_histogram_file *file, const gem_config *config,
                              axis axes[AXES]) {
    if (file->has_pads != (config->readout.layout != GEM_ROW))
        return gem_fail(
            GEM_INVALID,
            "the settings do not describe this histogram: it is of %s, and readout.layout is not",
            file->has_pads ? "pads" : "a row");
    GEM_TRY(check_length("charge", config->histogram.charge_bins, axes[CHARGE].bins));
    const uint64_t top = config->detector.channels.value, first = config->histogram.first_channel;
    gem_rule rule = gem_config_rule(config);
    if (!config->histogram.channels.given && top > first)
        rule.axes.channels = (uint32_t)(top - first);
    GEM_TRY(gem_rule_fit_image(&rule));
    const gem_shape shape = gem_shape_of(config, &rule.axes);
    const gem_scale scales[AXES] = {shape.of[0], shape.of[shape.axes - 2],
                                    shape.of[shape.axes - 1]};
    if (scales[POSITION].bins)
        GEM_TRY(check_length(scales[POSITION].name, scales[POSITION].bins, axes[POSITION].bins));
    if (file->has_pads && rule.axes.y_bins)
        GEM_TRY(check_length("y", rule.axes.y_bins, file->y_bins));
    for (int a = 0; a < AXES; a++) {
        const bool is_relative = a == TIME && !config->histogram.time_start.given;
        snprintf(axes[a].label, sizeof axes[a].label, "%s%s (%s)%s", scales[a].name,
                 is_relative ? " from the first bin" : "", scales[a].unit,
                 a == POSITION && file->has_pads ? ", summed over y" : "");
        axes[a].unit = scales[a].unit;
        axes[a].origin = scales[a].origin;
        axes[a].bin_width = scales[a].bin_width;
    }
    return GEM_OK;
}

/* Late times have too many digits for a label, so the figure counts them from this round time. */
static double label_offset(const axis *time) {
    const double span = (double)time->bins * time->bin_width, decade = pow(10, ceil(log10(span)));
    return time->origin < 1000 * span ? 0 : floor(time->origin / decade) * decade;
}

static gem_status refuse_range(const axis *a) {
    gem_error_set(
        "no bin lies in that range of %s; the axis runs from %.15g to %.15g, in bins of %g",
        a->label, a->origin, a->origin + (double)a->bins * a->bin_width, a->bin_width);
    if (!strcmp(a->unit, "s") && label_offset(a) > 0)
        gem_error_set(
            "%s. The figure shows times after %.15g s, so add that to what you read off it",
            gem_error_message(), label_offset(a));
    return GEM_INVALID;
}

static gem_status select_bins(gem_range range, axis *a) {
    if (range.unit && strcmp(range.unit, a->unit) != 0)
        return gem_fail(
            GEM_INVALID,
            "the range is in %s, but this histogram's axis is in %s; give plain numbers, "
            "or %s",
            range.unit, a->unit,
            strcmp(a->unit, "bins") ? "--set dataset.counts_per_kev=N"
                                    : "its settings with --profile");
    const double slack = 1e-6; /* for a limit that is typed as a bin's very centre */
    const double first = fmax(ceil((range.from - a->origin) / a->bin_width - 0.5 - slack), 0);
    const double last =
        fmin(floor((range.to - a->origin) / a->bin_width - 0.5 + slack), (double)a->bins - 1);
    if (first > last)
        return refuse_range(a);
    a->first = (uint64_t)first;
    a->bins = (uint64_t)(last - first) + 1;
    a->filled = (double)a->bins;
    a->origin += first * a->bin_width;
    a->bins_a_cell = (a->bins - 1) / MAX_CELLS + 1;
    a->cells = (a->bins - 1) / a->bins_a_cell + 1;
    return GEM_OK;
}

/* The share of the file's last slice that the data cover, or NaN if the file does not tell. */
static double share_of_last_slice(const gem_histogram_file *file, const gem_config *config) {
    if (!config || !file->last_time.given)
        return NAN;
    const uint64_t width = config->histogram.time_width;
    const gem_u128 start =
        config->histogram.time_start.value + (gem_u128)(file->shape[TIME] - 1) * width;
    /* An axis that goes on long after the data was asked for, and its empty end is true. */
    if (file->last_time.value < start)
        return 1;
    return fmin(((double)(uint64_t)(file->last_time.value - start) + 1) / (double)width, 1);
}

/* The data mostly end within the last slice, which would look like a collapse of the plasma. It is
 * scaled up to a whole one, or left out if too little of it is known to be filled. Returns a note.
 */
static const char *fit_last_slice(const gem_histogram_file *file, const gem_config *config,
                                  axis *time) {
    const double share = share_of_last_slice(file, config);
    if (time->first + time->bins < file->shape[TIME])
        return "";
    if (share >= 0.25 || (time->bins == 1 && share > 0)) {
        time->filled -= 1 - share;
        return "";
    }
    if (time->bins == 1)
        return "";
    time->filled--;
    time->cells = (time->bins - 2) / time->bins_a_cell + 1;
    return ", without the last slice";
}

static void shorten_times(axis *time) {
    const double offset = label_offset(time);
    if (offset == 0)
        return;
    const size_t length = strlen(time->label);
    snprintf(time->label + length, sizeof time->label - length, " after %.15g s", offset);
    time->origin -= offset;
}

/* What the counters and flags say about the slices shown. */
typedef struct doubts {
    const axis *time;
    gem_pileup pileup;
    uint64_t flagged, first_flagged_tick;
} doubts;

static void weigh_slice(void *context, uint64_t slice, const gem_slice_row *row) {
    doubts *self = context;
    if (slice - self->time->first >= self->time->bins)
        return;
    gem_pileup_add(&self->pileup, row->start, row->counters);
    if (row->flags && !self->flagged++)
        self->first_flagged_tick = row->start;
}

/* A figure is passed on without the messages, so it carries the first clause of each. */
static gem_status warn_of_doubts(const gem_histogram_file *file, const gem_config *config,
                                 const gem_histogram_view *view, const axis *time,
                                 gem_figure *figure) {
    gem_warning warnings[2] = {0};
    if (config) {
        doubts found = {.time = time, .pileup = gem_pileup_start(config)};
        GEM_TRY(gem_histogram_file_visit_slices(file, weigh_slice, &found));
        if (!file->has_slices)
            gem_pileup_add_totals(&found.pileup, file->totals);
        warnings[0] = gem_pileup_warning(&found.pileup);
        if (found.flagged)
            snprintf(warnings[1].text, sizeof warnings[1].text,
                     "%" PRIu64 " of %" PRIu64 " slices may lack events, the first at %.13g s; "
                     "the flags in /slices say why",
                     found.flagged, time->bins,
                     (double)found.first_flagged_tick / found.pileup.clock_hz);
    }
    gem_figure_array(figure, "warning", GEM_COUNT(warnings));
    for (size_t i = 0; i < GEM_COUNT(warnings); i++) {
        char *text = warnings[i].text;
        if (*text)
            view->warn(text);
        text[strcspn(text, ";")] = '\0';
        gem_figure_element(figure, "warning", i, text);
    }
    return GEM_OK;
}

static void add_row(projections *p, uint64_t t, uint64_t x, const uint32_t *bins) {
    const axis *axes = p->axes;
    const uint64_t position = x / axes[POSITION].bins_a_cell;
    uint64_t sum = 0;
    for (uint64_t q = 0; q < axes[CHARGE].bins; q++) {
        const uint32_t count = bins[axes[CHARGE].first + q];
        sum += count;
        p->by_charge[q / axes[CHARGE].bins_a_cell][position] += count;
    }
    if ((double)t < axes[TIME].filled)
        p->by_time[t / axes[TIME].bins_a_cell][position] += sum;
}

static gem_status project(const gem_histogram_file *file, projections *p) {
    const axis *axes = p->axes;
    const uint64_t levels = file->shape[CHARGE], at_once = GEM_MIB / levels + 1;
    uint32_t *bins = calloc(at_once * levels, sizeof *bins);
    gem_status status = bins ? GEM_OK : gem_fail_memory();
    for (uint64_t line = 0; line < axes[TIME].bins * file->y_bins && status == GEM_OK; line++)
        for (uint64_t x = 0; x < axes[POSITION].bins && status == GEM_OK; x += at_once) {
            const uint64_t t = line / file->y_bins,
                           rows = GEM_MIN(at_once, axes[POSITION].bins - x);
            status = gem_histogram_file_read(file, axes[TIME].first + t, line % file->y_bins,
                                             axes[POSITION].first + x, rows, bins);
            for (uint64_t row = 0; row < rows; row++)
                add_row(p, t, x + row, bins + row * levels);
        }
    free(bins);
    return status;
}

static double bins_in(const axis *a, uint64_t cell) {
    return fmin((double)a->bins_a_cell, a->filled - (double)(cell * a->bins_a_cell));
}

static double centre_of(const axis *a, uint64_t cell) {
    return a->origin + ((double)cell + 0.5) * (double)a->bins_a_cell * a->bin_width;
}

/* Two blocks: the map against position, and its sum over position divided by `per`. gnuplot cannot
 * draw an image that is one cell wide, so each axis gets one more, outside the range shown. */
static void write_projection(FILE *data, const axis *along, const axis *position,
                             uint64_t (*counts)[MAX_CELLS], double per) {
    for (uint64_t i = 0; i <= along->cells; i++)
        for (uint64_t x = 0; x <= position->cells; x++) {
            const bool real = i < along->cells && x < position->cells;
            fprintf(data, "%.12g %.12g %.6g\n", centre_of(along, i), centre_of(position, x),
                    real ? (double)counts[i][x] / bins_in(along, i) / bins_in(position, x) : 0);
        }
    fputs("\n\n", data);
    for (uint64_t i = 0; i < along->cells; i++) {
        uint64_t sum = 0;
        for (uint64_t x = 0; x < position->cells; x++)
            sum += counts[i][x];
        for (uint64_t side = 0; side < 2; side++)
            fprintf(data, "%.12g %.9g\n",
                    along->origin + (double)((i + side) * along->bins_a_cell) * along->bin_width,
                    (double)sum / bins_in(along, i) / per);
    }
    fputs("\n\n", data);
}

static void describe_axes(const axis axes[AXES], gem_figure *figure) {
    static const char *const names[AXES][3] = {{"time_label", "time_from", "time_to"},
                                               {"position_label", "position_from", "position_to"},
                                               {"charge_label", "charge_from", "charge_to"}};
    for (int a = 0; a < AXES; a++) {
        gem_figure_text(figure, names[a][0], axes[a].label);
        gem_figure_number(figure, names[a][1], axes[a].origin);
        gem_figure_number(figure, names[a][2],
                          axes[a].origin + ceil(axes[a].filled) * axes[a].bin_width);
    }
}

static gem_status draw(const gem_histogram_file *file, const gem_config *config,
                       const gem_histogram_view *view, projections *p, gem_figure *figure) {
    static const axis in_bins[AXES] = {
        {.label = "time bin"}, {.label = "position bin"}, {.label = "charge bin"}};
    for (int a = 0; a < AXES; a++) {
        p->axes[a] = in_bins[a];
        p->axes[a].unit = "bins";
        p->axes[a].bin_width = 1;
        p->axes[a].bins = file->shape[a];
    }
    if (file->has_pads)
        strcpy(p->axes[POSITION].label, "x bin, summed over y");
    if (config)
        GEM_TRY(apply_units(file, config, p->axes));
    for (int a = 0; a < AXES; a++)
        GEM_TRY(select_bins(view->ranges[a], &p->axes[a]));
    GEM_TRY(warn_of_doubts(file, config, view, &p->axes[TIME], figure));
    gem_figure_text(figure, "rate_note", fit_last_slice(file, config, &p->axes[TIME]));
    gem_figure_number(figure, "spectrum_is_log", view->has_log_spectrum);
    shorten_times(&p->axes[TIME]);
    GEM_TRY(project(file, p));
    FILE *data = gem_figure_data(figure);
    write_projection(data, &p->axes[TIME], &p->axes[POSITION], p->by_time, p->axes[TIME].bin_width);
    write_projection(data, &p->axes[CHARGE], &p->axes[POSITION], p->by_charge, 1);
    describe_axes(p->axes, figure);
    gem_figure_text(figure, "heading", config ? config->dataset.title : "");
    gem_figure_text(figure, "rate_label", config ? "clusters a second" : "clusters a time bin");
    return gem_figure_draw(figure, "histogram", 1000, 680);
}

gem_status gem_histogram_figure_draw(const gem_histogram_file *file, const gem_config *config,
                                     const gem_histogram_view *view, gem_figure *figure) {
    projections *p = calloc(1, sizeof *p);
    const gem_status status = p ? draw(file, config, view, p, figure) : gem_fail_memory();
    free(p);
    return status;
}
