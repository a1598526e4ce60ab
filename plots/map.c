#include "plots/map.h"

#include <gsl/gsl_statistics_double.h>
#include <stdlib.h>

#include "base/error.h"

/* More hexagons than these would be too small to tell from squares, and more outlines would hide
 * the image. */
enum { MOST_HEXAGONS = 20000, MOST_OUTLINES = 2500 };

static double mean_of_cell(const gem_map *map, uint64_t i, uint64_t j) {
    return (double)map->counts[i][j] / gem_bins_in_cell(map->across, i) /
           gem_bins_in_cell(map->up, j);
}

static double cell_width(const gem_shown_axis *axis) {
    return (double)axis->bins_a_cell * axis->bin_width;
}

static double centre_of(const gem_shown_axis *axis, uint64_t cell) {
    return axis->origin + ((double)cell + 0.5) * (double)axis->bins_a_cell * axis->bin_width;
}

/* gnuplot cannot draw an image that is one cell wide, so each axis gets one more, outside the range
 * shown. */
void gem_map_write(const gem_map *map, FILE *data) {
    for (uint64_t i = 0; i <= map->across->cells; i++)
        for (uint64_t j = 0; j <= map->up->cells; j++)
            fprintf(data, "%.12g %.12g %.6g\n", centre_of(map->across, i), centre_of(map->up, j),
                    i < map->across->cells && j < map->up->cells ? mean_of_cell(map, i, j) : 0);
    fputs("\n\n", data);
}

/* A few hot pads would leave the rest of the image dark, so the colours may end below them. */
static gem_status choose_colours(const gem_map *map, gem_figure *figure) {
    enum { CELLS_AN_OUTLIER = 500, OUTLIER_FACTOR = 3 };
    double *lit = malloc(map->across->cells * map->up->cells * sizeof *lit);
    if (!lit)
        return gem_fail_memory();
    size_t count = 0;
    for (uint64_t i = 0; i < map->across->cells; i++)
        for (uint64_t j = 0; j < map->up->cells; j++)
            if (map->counts[i][j])
                lit[count++] = mean_of_cell(map, i, j);
    const double brightest = count ? gsl_stats_max(lit, 1, count) : 1;
    const double usual =
        count ? gsl_stats_select(lit, 1, count, count - 1 - count / CELLS_AN_OUTLIER) : 1;
    free(lit);
    gem_figure_number(figure, "brightest", brightest);
    gem_figure_number(figure, "colour_top", brightest > OUTLIER_FACTOR * usual ? usual : brightest);
    return GEM_OK;
}

static bool find_cell(const gem_shown_axis *axis, double at, uint64_t *cell) {
    if (at < axis->origin || at >= gem_shown_end(axis))
        return false;
    *cell = GEM_MIN((uint64_t)((at - axis->origin) / cell_width(axis)), axis->cells - 1);
    return true;
}

/* Writes the corners of each pad whose centre is shown, with the value of the cell that holds that
 * centre, and counts those pads. With no `data` it only counts. y is in rows, which lie closer than
 * the columns, so a hexagon is 4/3 high. */
static size_t write_hexagons(const gem_map *map, const gem_readout *readout, uint32_t channels,
                             FILE *data) {
    static const int corners[][2] = {{0, 2}, {1, 1}, {1, -1}, {0, -2}, {-1, -1}, {-1, 1}, {0, 2}};
    size_t count = 0;
    for (uint32_t channel = 0; channel < channels; channel++) {
        const gem_place pad = gem_readout_place(readout, channel);
        const double x = pad.x + (pad.y % 2 ? 0.25 : -0.25);
        uint64_t i, j;
        if (!find_cell(map->across, x, &i) || !find_cell(map->up, pad.y, &j))
            continue;
        count++;
        for (size_t c = 0; data && c < GEM_COUNT(corners); c++)
            fprintf(data, "%.2f %.3f %.6g\n%s", x + corners[c][0] / 2.0,
                    pad.y + corners[c][1] / 3.0, mean_of_cell(map, i, j),
                    c + 1 == GEM_COUNT(corners) ? "\n" : "");
    }
    if (data)
        fputc('\n', data);
    return count;
}

gem_status gem_map_write_image(const gem_map *map, const gem_readout *readout, uint32_t channels,
                               gem_figure *figure) {
    FILE *data = gem_figure_data(figure);
    const bool is_hexagonal = readout->layout == GEM_HEXAGONAL;
    const size_t pads = is_hexagonal ? write_hexagons(map, readout, channels, NULL) : 0;
    /* Bins that are finer than the pads are drawn as they are, under the pads' outlines. */
    const bool fills_hexagons = pads && pads <= MOST_HEXAGONS && map->across->bin_width >= 1;
    const bool has_outlines = pads && pads <= MOST_OUTLINES;
    if (!fills_hexagons)
        gem_map_write(map, data);
    if (fills_hexagons || has_outlines)
        write_hexagons(map, readout, channels, data);
    gem_figure_number(figure, "fills_hexagons", fills_hexagons);
    gem_figure_number(figure, "has_outlines", has_outlines);
    gem_figure_number(figure, "row_pitch", is_hexagonal ? sqrt(0.75) : 1);
    return choose_colours(map, figure);
}
