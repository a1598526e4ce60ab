#include "plots/histogram.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/pileup.h"
#include "plots/map.h"

enum { TIME = GEM_TIME, POSITION = GEM_POSITION, CHARGE = GEM_CHARGE, Y = GEM_VIEW_Y, AXES };

typedef gem_shown_axis axis;

/* A row is shown in the first two maps, and two dimensions in the image. */
typedef struct projections {
    axis axes[AXES];
    gem_rule rule; /* zero if the settings are not known */
    gem_map by_time, by_charge, image;
} projections;

static gem_status check_length(const char *name, uint64_t set, uint64_t found) {
    return set == found ? GEM_OK
                        : gem_fail(GEM_INVALID,
                                   "the settings do not describe this histogram: they give %" PRIu64
                                   " %s bins, and it has %" PRIu64,
                                   set, name, found);
}

static gem_status apply_units(const gem_histogram_file *file, const gem_config *config,
                              gem_rule *rule, axis axes[AXES]) {
    if (file->is_image != (config->readout.layout != GEM_ROW))
        return gem_fail(
            GEM_INVALID,
            "the settings do not describe this histogram: it is of %s, and readout.layout is not",
            file->is_image ? "pads or strip planes" : "a row");
    GEM_TRY(check_length("charge", config->histogram.charge_bins, axes[CHARGE].bins));
    const uint64_t top = config->detector.channels.value, first = config->histogram.first_channel;
    *rule = gem_config_rule(config);
    if (!config->histogram.channels.given && top > first)
        rule->axes.channels = (uint32_t)(top - first);
    GEM_TRY(gem_rule_fit_image(rule));
    const gem_shape shape = gem_shape_of(config, &rule->axes);
    const gem_scale scales[AXES] = {shape.of[0], shape.of[shape.axes - 2], shape.of[shape.axes - 1],
                                    shape.of[1]};
    for (int a = 0; a < (file->is_image ? AXES : Y); a++) {
        if ((a == POSITION || a == Y) && scales[a].bins)
            GEM_TRY(check_length(scales[a].name, scales[a].bins, axes[a].bins));
        const bool is_relative = a == TIME && !config->histogram.time_start.given;
        snprintf(axes[a].label, sizeof axes[a].label, "%s%s (%s)", scales[a].name,
                 is_relative ? " from the first bin" : "", scales[a].unit);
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
    a->bins_a_cell = (a->bins - 1) / GEM_MOST_CELLS + 1;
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
    gem_warning warnings[3] = {0};
    if (config) {
        doubts found = {.time = time, .pileup = gem_pileup_start(config)};
        GEM_TRY(gem_histogram_file_visit_slices(file, weigh_slice, &found));
        if (!file->has_slices)
            gem_pileup_add_totals(&found.pileup, file->totals);
        warnings[0] = gem_pileup_warning(&found.pileup);
        warnings[2] = gem_unmatched_warning(file->totals);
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

static void add_row(projections *p, uint64_t t, uint64_t y, uint64_t x, const uint32_t *bins) {
    const axis *axes = p->axes;
    const uint64_t position = x / axes[POSITION].bins_a_cell;
    uint64_t sum = 0;
    for (uint64_t q = 0; q < axes[CHARGE].bins; q++) {
        const uint32_t count = bins[axes[CHARGE].first + q];
        if (!count)
            continue;
        sum += count;
        p->by_charge.counts[q / axes[CHARGE].bins_a_cell][position] += count;
    }
    if ((double)t < axes[TIME].filled)
        p->by_time.counts[t / axes[TIME].bins_a_cell][position] += sum;
    p->image.counts[position][y / axes[Y].bins_a_cell] += sum;
}

static gem_status project(const gem_histogram_file *file, projections *p) {
    const axis *axes = p->axes;
    const uint64_t levels = file->shape[CHARGE], at_once = GEM_MIB / levels + 1;
    uint32_t *bins = calloc(at_once * levels, sizeof *bins);
    gem_status status = bins ? GEM_OK : gem_fail_memory();
    for (uint64_t line = 0; line < axes[TIME].bins * axes[Y].bins && status == GEM_OK; line++)
        for (uint64_t x = 0; x < axes[POSITION].bins && status == GEM_OK; x += at_once) {
            const uint64_t t = line / axes[Y].bins, y = line % axes[Y].bins,
                           rows = GEM_MIN(at_once, axes[POSITION].bins - x);
            status = gem_histogram_file_read(file, axes[TIME].first + t, axes[Y].first + y,
                                             axes[POSITION].first + x, rows, bins);
            for (uint64_t row = 0; row < rows; row++)
                add_row(p, t, y, x + row, bins + row * levels);
        }
    free(bins);
    return status;
}

/* A block of steps: the map's sum over position, divided by `per`. */
static void write_sum(const gem_map *map, double per, FILE *data) {
    const axis *along = map->across;
    for (uint64_t i = 0; i < along->cells; i++) {
        uint64_t sum = 0;
        for (uint64_t x = 0; x < map->up->cells; x++)
            sum += map->counts[i][x];
        for (uint64_t side = 0; side < 2; side++)
            fprintf(data, "%.12g %.9g\n",
                    along->origin + (double)((i + side) * along->bins_a_cell) * along->bin_width,
                    (double)sum / gem_bins_in_cell(along, i) / per);
    }
    fputs("\n\n", data);
}

static gem_status write_data(const gem_histogram_file *file, const projections *p,
                             gem_figure *figure) {
    FILE *data = gem_figure_data(figure);
    gem_figure_number(figure, "is_image", file->is_image);
    if (!file->is_image)
        gem_map_write(&p->by_time, data);
    write_sum(&p->by_time, p->axes[TIME].bin_width, data);
    if (!file->is_image)
        gem_map_write(&p->by_charge, data);
    write_sum(&p->by_charge, 1, data);
    if (!file->is_image)
        return GEM_OK;
    /* A .npy file's settings may leave the number of pads open. Then every row shown is whole. */
    const gem_rule *rule = &p->rule;
    return gem_map_write_image(&p->image, &rule->readout,
                               rule->axes.channels ? rule->axes.channels : GEM_MAX_LOCAL_CHANNELS,
                               figure);
}

static void describe_axes(const axis axes[AXES], gem_figure *figure) {
    static const char *const names[AXES][3] = {{"time_label", "time_from", "time_to"},
                                               {"position_label", "position_from", "position_to"},
                                               {"charge_label", "charge_from", "charge_to"},
                                               {"y_label", "y_from", "y_to"}};
    for (int a = 0; a < AXES; a++) {
        gem_figure_text(figure, names[a][0], axes[a].label);
        gem_figure_number(figure, names[a][1], axes[a].origin);
        gem_figure_number(figure, names[a][2], gem_shown_end(&axes[a]));
    }
}

static gem_status choose_bins(const gem_histogram_file *file, const gem_config *config,
                              const gem_histogram_view *view, projections *p) {
    const char *const labels[AXES] = {"time bin", file->is_image ? "x bin" : "position bin",
                                      "charge bin", "y bin"};
    if (!file->is_image && (isfinite(view->ranges[Y].from) || isfinite(view->ranges[Y].to)))
        return gem_fail(GEM_INVALID, "--y is for pads and strip planes, and this is a row");
    for (int a = 0; a < AXES; a++) {
        p->axes[a] =
            (axis){.unit = "bins", .bin_width = 1, .bins = a == Y ? file->y_bins : file->shape[a]};
        snprintf(p->axes[a].label, sizeof p->axes[a].label, "%s", labels[a]);
    }
    if (config)
        GEM_TRY(apply_units(file, config, &p->rule, p->axes));
    for (int a = 0; a < AXES; a++)
        GEM_TRY(select_bins(view->ranges[a], &p->axes[a]));
    p->by_time.across = &p->axes[TIME];
    p->by_charge.across = &p->axes[CHARGE];
    p->by_time.up = p->by_charge.up = p->image.across = &p->axes[POSITION];
    p->image.up = &p->axes[Y];
    return GEM_OK;
}

static gem_status draw(const gem_histogram_file *file, const gem_config *config,
                       const gem_histogram_view *view, projections *p, gem_figure *figure) {
    GEM_TRY(choose_bins(file, config, view, p));
    GEM_TRY(warn_of_doubts(file, config, view, &p->axes[TIME], figure));
    gem_figure_text(figure, "rate_note", fit_last_slice(file, config, &p->axes[TIME]));
    gem_figure_number(figure, "spectrum_is_log", view->has_log_spectrum);
    shorten_times(&p->axes[TIME]);
    GEM_TRY(project(file, p));
    GEM_TRY(write_data(file, p, figure));
    describe_axes(p->axes, figure);
    gem_figure_text(figure, "heading", config ? config->dataset.title : "");
    gem_figure_text(figure, "counted",
                    gem_layout_planes(p->rule.readout.layout) ? "photons" : "clusters");
    gem_figure_text(figure, "rate_unit", config ? "second" : "time bin");
    return file->is_image ? gem_figure_draw(figure, "histogram", 1100, 600)
                          : gem_figure_draw(figure, "histogram", 1000, 680);
}

gem_status gem_histogram_figure_draw(const gem_histogram_file *file, const gem_config *config,
                                     const gem_histogram_view *view, gem_figure *figure) {
    projections *p = calloc(1, sizeof *p);
    const gem_status status = p ? draw(file, config, view, p, figure) : gem_fail_memory();
    free(p);
    return status;
}
