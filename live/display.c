#include "live/display.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "live/alarm.h"

/* Columns are merged in pairs as a pulse goes on, until they last this long. Then they scroll. */
static const double column_seconds = 0.025, exposure_seconds = 0.05;

static gem_display_axis fit_axis(uint32_t bins, uint32_t most_cells) {
    const uint32_t group = (bins - 1) / most_cells + 1;
    return (gem_display_axis){bins, group, (bins - 1) / group + 1};
}

void gem_display_start(gem_display *display, const gem_config *config, const gem_axes *axes) {
    gem_histogram_scales(config, display->scales);
    display->is_image = axes->x_bins != 0;
    display->x = display->is_image ? fit_axis(axes->x_bins, GEM_DISPLAY_SIDE)
                                   : fit_axis(gem_axes_positions(axes), GEM_DISPLAY_ROWS);
    display->y = fit_axis(display->is_image ? axes->y_bins : 1, GEM_DISPLAY_SIDE);
    display->energy = fit_axis(axes->charge_bins, GEM_DISPLAY_ENERGIES);
    display->no_pileup = gem_pileup_start(config);
    display->outline = gem_outline_of(config);
}

/* ---- Summing, on the analysis's thread ---- */

static void merge_columns(gem_display *self) {
    for (size_t c = 0; c < GEM_DISPLAY_COLUMNS / 2; c++) {
        const gem_display_column *earlier = &self->columns[2 * c];
        gem_display_column both = earlier[1];
        both.slices += earlier->slices;
        both.is_flagged |= earlier->is_flagged;
        both.is_alarm |= earlier->is_alarm;
        gem_counters_add(both.counters, earlier->counters);
        for (size_t row = 0; row < GEM_DISPLAY_ROWS; row++)
            both.counts[row] += earlier->counts[row];
        self->columns[c] = both;
    }
    self->slices_a_column *= 2;
}

static gem_display_column *next_column(gem_display *self) {
    if (self->slices == GEM_DISPLAY_COLUMNS * self->slices_a_column &&
        (double)self->slices_a_column * self->scales[GEM_TIME].bin_width < column_seconds)
        merge_columns(self);
    gem_display_column *column =
        &self->columns[self->slices / self->slices_a_column % GEM_DISPLAY_COLUMNS];
    if (self->slices++ % self->slices_a_column == 0)
        *column = (gem_display_column){.ratio = NAN, .usual = NAN};
    return column;
}

/* Returns the position's counts. */
static uint64_t add_spectrum(gem_display_axis energy, const uint32_t *bins, uint64_t *spectrum) {
    uint64_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t bin = 0; bin < energy.bins; bin++)
        sum += bins[bin];
    if (sum && energy.group == 1) {
#pragma omp simd
        for (size_t bin = 0; bin < energy.bins; bin++)
            spectrum[bin] += bins[bin];
    } else if (sum) {
        for (size_t bin = 0; bin < energy.bins; spectrum++)
            for (const size_t end = GEM_MIN(bin + energy.group, energy.bins); bin < end; bin++)
                *spectrum += bins[bin];
    }
    return sum;
}

/* Of a tomogram that is too fine, it keeps every second pixel, or fewer. */
static void keep_view(gem_display *self, const gem_plasma_view *view) {
    const gem_pixels *all = &view->pixels;
    const uint32_t step = fit_axis(GEM_MAX(all->rows, all->columns), GEM_DISPLAY_PIXELS).group;
    self->view = *view;
    self->view.frame.emissivity = NULL;
    self->view.pixels.rows = (all->rows - 1) / step + 1;
    self->view.pixels.columns = (all->columns - 1) / step + 1;
    self->view.pixels.side *= step;
    float *kept = self->tomogram;
    for (size_t row = 0; row < all->rows; row += step)
        for (size_t column = 0; column < all->columns; column += step)
            *kept++ = view->frame.emissivity[row * all->columns + column];
}

void gem_display_add(gem_display *display, const gem_slice *slice, uint32_t flags,
                     const gem_plasma_view *view) {
    gem_exposure *open = &display->open;
    if (!slice->number) {
        display->slices = display->finished.slices = 0;
        display->slices_a_column = 1;
        display->start_seconds = (double)slice->start / display->no_pileup.clock_hz;
        memset(open, 0, sizeof *open);
    }
    gem_display_column *column = next_column(display);
    column->slices++;
    column->is_flagged |= flags != 0;
    gem_counters_add(column->counters, slice->counters);
    const gem_display_axis x = display->x, y = display->y;
    const uint32_t *bins = slice->bins;
    for (uint32_t row = 0; row < y.bins; row++) {
        float *cells =
            display->is_image ? open->image + (size_t)(row / y.group) * x.cells : column->counts;
        for (uint32_t at = 0; at < x.bins; at++, bins += slice->charge_bins)
            cells[at / x.group] += (float)add_spectrum(display->energy, bins, open->spectrum);
    }
    if ((double)++open->slices >= round(exposure_seconds / display->scales[GEM_TIME].bin_width)) {
        display->finished = *open;
        memset(open, 0, sizeof *open);
    }
    if (view) {
        column->is_alarm |= view->is_alarm;
        column->ratio = view->ratio;
        column->usual = view->usual;
        keep_view(display, view);
    }
}

/* ---- Describing, on the page's thread ---- */

/* A picture in rows from the bottom, with a character for each cell: '0' for nothing, and 63 more
 * for the peak, which is given times `scale`. */
static json_t *json_picture(const float *cells, size_t columns, size_t rows, double scale) {
    const size_t count = rows * columns;
    char *levels = malloc(count + 1);
    if (!levels)
        return NULL;
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmaxf(peak, cells[i]);
    for (size_t i = 0; i < count; i++)
        levels[i] = (char)('0' + (cells[i] > 0 ? lrintf(cells[i] / peak * 63) : 0));
    json_t *picture =
        json_pack("{sI sI so ss%}", "columns", (json_int_t)columns, "rows", (json_int_t)rows,
                  "peak", gem_json_figure(peak * scale), "levels", levels, count);
    free(levels);
    return picture;
}

static json_t *json_axis(const gem_scale *scale, double origin, double cell, uint64_t cells) {
    return json_pack("{ss ss sf sf}", "name", scale->name, "unit", scale->unit, "from", origin,
                     "to", origin + cell * (double)cells);
}

static json_t *json_cells(const gem_scale *scale, gem_display_axis axis) {
    return json_axis(scale, scale->origin, scale->bin_width * axis.group, axis.cells);
}

static json_t *json_column(const gem_display *self, const gem_display_column *column) {
    gem_pileup pileup = self->no_pileup;
    gem_pileup_add_totals(&pileup, column->counters);
    const double seconds = (double)column->slices * self->scales[GEM_TIME].bin_width;
    return json_pack("{sf so so so sb sb}", "rate",
                     (double)column->counters[GEM_ACCEPTED] / seconds, "loss",
                     gem_json_figure(gem_pileup_estimated(&pileup).loss), "ratio",
                     gem_json_figure(column->ratio), "usual", gem_json_figure(column->usual),
                     "alarm", column->is_alarm, "flagged", column->is_flagged);
}

static json_t *json_positions(const gem_display *self, uint64_t first, size_t count) {
    float *cells = malloc(GEM_DISPLAY_COLUMNS * sizeof self->columns->counts);
    if (!cells)
        return NULL;
    for (size_t c = 0; c < count; c++) {
        const gem_display_column *column = &self->columns[(first + c) % GEM_DISPLAY_COLUMNS];
        for (size_t row = 0; row < self->x.cells; row++)
            cells[row * count + c] = column->counts[row] / (float)column->slices;
    }
    json_t *picture =
        json_picture(cells, count, self->x.cells, 1 / self->scales[GEM_TIME].bin_width);
    free(cells);
    gem_json_put(&picture, "y", json_cells(&self->scales[GEM_POSITION], self->x));
    return picture;
}

static void put_history(const gem_display *self, json_t **object) {
    const uint64_t end = (self->slices - 1) / self->slices_a_column + 1;
    const uint64_t count = GEM_MIN(end, GEM_DISPLAY_COLUMNS), first = end - count;
    const gem_scale *time = &self->scales[GEM_TIME];
    const double seconds = (double)self->slices_a_column * time->bin_width;
    json_t *history = json_array();
    for (uint64_t c = first; c < end; c++)
        gem_json_append(&history, json_column(self, &self->columns[c % GEM_DISPLAY_COLUMNS]));
    gem_json_put(object, "history", history);
    gem_json_put(object, "time",
                 json_axis(time, self->start_seconds + (double)first * seconds, seconds,
                           GEM_DISPLAY_COLUMNS));
    gem_json_put(object, "column_seconds", json_real(seconds));
    if (!self->is_image)
        gem_json_put(object, "positions", json_positions(self, first, count));
}

static void put_exposure(const gem_display *self, json_t **object) {
    const gem_exposure *exposure = self->finished.slices ? &self->finished : &self->open;
    const double seconds = (double)exposure->slices * self->scales[GEM_TIME].bin_width;
    json_t *spectrum = json_array();
    for (size_t cell = 0; cell < self->energy.cells; cell++)
        gem_json_append(&spectrum, json_integer((json_int_t)exposure->spectrum[cell]));
    gem_json_put(object, "spectrum", spectrum);
    gem_json_put(object, "energy", json_cells(&self->scales[GEM_CHARGE], self->energy));
    gem_json_put(object, "exposure_seconds", json_real(seconds));
    if (!self->is_image)
        return;
    json_t *image = json_picture(exposure->image, self->x.cells, self->y.cells, 1 / seconds);
    gem_json_put(&image, "x", json_cells(&(gem_scale){"x", "bin", 0, 1, 0}, self->x));
    gem_json_put(&image, "y", json_cells(&(gem_scale){"y", "bin", 0, 1, 0}, self->y));
    gem_json_put(object, "image", image);
}

static json_t *json_tomogram(const gem_display *self) {
    const gem_pixels *pixels = &self->view.pixels;
    const gem_outline *edge = &self->outline;
    const double side = pixels->side;
    json_t *picture = json_picture(self->tomogram, pixels->columns, pixels->rows, 1);
    gem_json_put(&picture, "x",
                 json_axis(&(gem_scale){.name = "R", .unit = "m"}, pixels->r - side / 2, side,
                           pixels->columns));
    gem_json_put(&picture, "y",
                 json_axis(&(gem_scale){.name = "Z", .unit = "m"}, pixels->z - side / 2, side,
                           pixels->rows));
    gem_json_put(&picture, "figures", gem_json_plasma(&self->view));
    gem_json_put(&picture, "outline",
                 json_pack("[ffff]", edge->r, edge->z, edge->half_width, edge->half_height));
    return picture;
}

json_t *gem_json_display(const gem_display *display) {
    if (!display->slices)
        return json_null();
    json_t *object = json_pack("{sI sf}", "slices", (json_int_t)display->slices, "slice_seconds",
                               display->scales[GEM_TIME].bin_width);
    put_history(display, &object);
    put_exposure(display, &object);
    if (display->view.pixels.rows)
        gem_json_put(&object, "tomogram", json_tomogram(display));
    return object;
}
