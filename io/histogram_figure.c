#include "io/histogram_figure.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    TIME = GEM_TIME,
    POSITION = GEM_POSITION,
    CHARGE = GEM_CHARGE,
    AXES = GEM_AXES,
    MAX_CELLS = 512
};

/* A long axis is shown in cells of several bins, as the mean of each cell. */
typedef struct axis {
    gem_short_text label;
    double origin, bin_width; /* the origin is that of the first bin shown */
    uint64_t first, bins, bins_a_cell, cells;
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

static gem_status apply_units(const gem_config *config, axis axes[AXES]) {
    GEM_TRY(check_length("charge", config->histogram.charge_bins, axes[CHARGE].bins));
    const uint64_t top = config->detector.channels.value, first = config->histogram.first_channel;
    const uint64_t channels = config->histogram.channels.given ? config->histogram.channels.value
                              : top > first                    ? top - first
                                                               : 0;
    if (channels)
        GEM_TRY(check_length("position", channels * config->histogram.subdivisions,
                             axes[POSITION].bins));
    gem_scale scales[AXES];
    gem_histogram_scales(config, scales);
    for (int a = 0; a < AXES; a++) {
        const bool is_relative = a == TIME && !config->histogram.time_start.given;
        snprintf(axes[a].label.text, sizeof axes[a].label.text, "%s%s (%s)", scales[a].name,
                 is_relative ? " from the first bin" : "", scales[a].unit);
        axes[a].origin = scales[a].origin;
        axes[a].bin_width = scales[a].bin_width;
    }
    return GEM_OK;
}

static gem_status select_bins(gem_range range, axis *a) {
    const double slack = 1e-6; /* for a limit that is typed as a bin's very centre */
    const double first = fmax(ceil((range.from - a->origin) / a->bin_width - 0.5 - slack), 0);
    const double last =
        fmin(floor((range.to - a->origin) / a->bin_width - 0.5 + slack), (double)a->bins - 1);
    if (first > last)
        return gem_fail(
            GEM_INVALID,
            "no bin lies in that range of %s; the axis runs from %.10g to %.10g, in bins of %g",
            a->label.text, a->origin, a->origin + (double)a->bins * a->bin_width, a->bin_width);
    a->first = (uint64_t)first;
    a->bins = (uint64_t)(last - first) + 1;
    a->origin += first * a->bin_width;
    a->bins_a_cell = (a->bins - 1) / MAX_CELLS + 1;
    a->cells = (a->bins - 1) / a->bins_a_cell + 1;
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
    p->by_time[t / axes[TIME].bins_a_cell][position] += sum;
}

static gem_status project(const gem_histogram_file *file, projections *p) {
    const axis *axes = p->axes;
    const uint64_t levels = file->shape[CHARGE], at_once = GEM_MIB / levels + 1;
    uint32_t *bins = calloc(at_once * levels, sizeof *bins);
    gem_status status = bins ? GEM_OK : gem_fail_memory();
    for (uint64_t t = 0; t < axes[TIME].bins && status == GEM_OK; t++)
        for (uint64_t x = 0; x < axes[POSITION].bins && status == GEM_OK; x += at_once) {
            const uint64_t rows = GEM_MIN(at_once, axes[POSITION].bins - x);
            status = gem_histogram_file_read(file, axes[TIME].first + t, axes[POSITION].first + x,
                                             rows, bins);
            for (uint64_t row = 0; row < rows; row++)
                add_row(p, t, x + row, bins + row * levels);
        }
    free(bins);
    return status;
}

static double bins_in(const axis *a, uint64_t cell) {
    return (double)GEM_MIN(a->bins_a_cell, a->bins - cell * a->bins_a_cell);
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
        gem_figure_text(figure, names[a][0], axes[a].label.text);
        gem_figure_number(figure, names[a][1], axes[a].origin);
        gem_figure_number(figure, names[a][2],
                          axes[a].origin + (double)axes[a].bins * axes[a].bin_width);
    }
}

static gem_status draw(const gem_histogram_file *file, const gem_config *config,
                       const gem_range *ranges, projections *p, gem_figure *figure) {
    static const gem_short_text labels[AXES] = {{"time bin"}, {"position bin"}, {"charge bin"}};
    for (int a = 0; a < AXES; a++)
        p->axes[a] = (axis){.label = labels[a], .bin_width = 1, .bins = file->shape[a]};
    if (config)
        GEM_TRY(apply_units(config, p->axes));
    for (int a = 0; a < AXES; a++)
        GEM_TRY(select_bins(ranges[a], &p->axes[a]));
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
                                     const gem_range ranges[GEM_AXES], gem_figure *figure) {
    projections *p = calloc(1, sizeof *p);
    const gem_status status = p ? draw(file, config, ranges, p, figure) : gem_fail_memory();
    free(p);
    return status;
}
