#include "io/histogram_figure.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"
#include "io/npy.h"

enum { TIME, POSITION, CHARGE, AXES, MAX_CELLS = 512 };

/* A long axis is shown in cells of several bins, as the mean of each cell. */
typedef struct axis {
    const char *label;
    double origin, bin_width;
    uint64_t bins, bins_a_cell, cells;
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
    const double clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    const double per_kev = gem_decimal_to_double(config->dataset.counts_per_kev);
    const double per_unit = per_kev > 0 ? per_kev : 1;
    GEM_TRY(check_length("charge", config->histogram.charge_bins, axes[CHARGE].bins));
    const uint64_t top = config->detector.channels.value, first = config->histogram.first_channel;
    const uint64_t channels = config->histogram.channels.given ? config->histogram.channels.value
                              : top > first                    ? top - first
                                                               : 0;
    if (channels)
        GEM_TRY(check_length("position", channels * config->histogram.subdivisions,
                             axes[POSITION].bins));
    axes[TIME].label = config->histogram.time_start.value || !config->histogram.time_start.given
                           ? "time from the first bin (s)"
                           : "time (s)";
    axes[TIME].bin_width = (double)config->histogram.time_width / clock_hz;
    axes[POSITION].label = "position (channel)";
    axes[POSITION].origin = (double)config->histogram.first_channel - 0.5;
    axes[POSITION].bin_width = 1 / (double)config->histogram.subdivisions;
    axes[CHARGE].label = per_kev > 0 ? "energy (keV)" : "charge (ADC counts)";
    axes[CHARGE].origin = (double)config->histogram.charge_min / per_unit;
    axes[CHARGE].bin_width = (double)config->histogram.charge_width / per_unit;
    return GEM_OK;
}

static gem_status project(FILE *file, const char *path, projections *p) {
    const axis *axes = p->axes;
    uint32_t bins[4096];
    for (uint64_t t = 0; t < axes[TIME].bins; t++)
        for (uint64_t x = 0; x < axes[POSITION].bins; x++) {
            const uint64_t position = x / axes[POSITION].bins_a_cell;
            uint64_t sum = 0;
            for (uint64_t q = 0; q < axes[CHARGE].bins; q++) {
                const size_t wanted = GEM_MIN(axes[CHARGE].bins - q, GEM_COUNT(bins));
                if (q % GEM_COUNT(bins) == 0 && fread(bins, sizeof *bins, wanted, file) != wanted)
                    return gem_fail(GEM_FAILED, "cannot read %s: %m", path);
                sum += bins[q % GEM_COUNT(bins)];
                p->by_charge[q / axes[CHARGE].bins_a_cell][position] += bins[q % GEM_COUNT(bins)];
            }
            p->by_time[t / axes[TIME].bins_a_cell][position] += sum;
        }
    return GEM_OK;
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
        gem_figure_text(figure, names[a][0], axes[a].label);
        gem_figure_number(figure, names[a][1], axes[a].origin);
        gem_figure_number(figure, names[a][2],
                          axes[a].origin + (double)axes[a].bins * axes[a].bin_width);
    }
}

static gem_status draw(FILE *file, const char *path, const gem_config *config, projections *p,
                       gem_figure *figure) {
    static const char *const labels[AXES] = {"time bin", "position bin", "charge bin"};
    uint64_t shape[AXES];
    GEM_TRY(gem_npy_read_header(file, path, shape));
    for (int a = 0; a < AXES; a++) {
        const uint64_t bins_a_cell = (shape[a] - 1) / MAX_CELLS + 1;
        p->axes[a] =
            (axis){labels[a], 0, 1, shape[a], bins_a_cell, (shape[a] - 1) / bins_a_cell + 1};
    }
    if (config)
        GEM_TRY(apply_units(config, p->axes));
    GEM_TRY(project(file, path, p));
    FILE *data = gem_figure_data(figure);
    write_projection(data, &p->axes[TIME], &p->axes[POSITION], p->by_time, p->axes[TIME].bin_width);
    write_projection(data, &p->axes[CHARGE], &p->axes[POSITION], p->by_charge, 1);
    describe_axes(p->axes, figure);
    gem_figure_text(figure, "heading", config ? config->dataset.title : "");
    gem_figure_text(figure, "rate_label", config ? "clusters a second" : "clusters a time bin");
    return gem_figure_draw(figure, "histogram", 1000, 680);
}

gem_status gem_histogram_figure_draw(const char *npy_path, const gem_config *config,
                                     gem_figure *figure) {
    FILE *file = fopen(npy_path, "re");
    if (!file)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", npy_path);
    projections *p = calloc(1, sizeof *p);
    const gem_status status = p ? draw(file, npy_path, config, p, figure) : gem_fail_memory();
    free(p);
    fclose(file);
    return status;
}
