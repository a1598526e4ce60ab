#include "plots/tomogram.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plasma/pixels.h"
#include "plasma/tomogram.h"

enum { MOST_FRAMES = 5, MOST_POINTS = 2000 };

typedef struct drawing {
    gem_tomogram tomogram;
    gem_scale scales[GEM_AXES];
    uint64_t first_slice, slices; /* that are shown */
    size_t first_band, end_band;
    float *image, *sum;
} drawing;

static double time_of(const drawing *self, double slice) {
    return self->scales[GEM_TIME].origin + (slice + 0.5) * self->scales[GEM_TIME].bin_width;
}

static gem_status select_ranges(drawing *self, const gem_histogram_view *view) {
    const gem_range time = view->ranges[GEM_TIME], energy = view->ranges[GEM_CHARGE];
    const double *edges = self->tomogram.edges, width = self->scales[GEM_TIME].bin_width;
    const double first = fmax(ceil((time.from - time_of(self, 0)) / width), 0);
    const double last =
        fmin(floor((time.to - time_of(self, 0)) / width), (double)self->tomogram.slices - 1);
    if (first > last)
        return gem_fail(GEM_INVALID, "--time selects no slice; they are from %g to %g s",
                        time_of(self, -0.5), time_of(self, (double)self->tomogram.slices - 0.5));
    self->first_slice = (uint64_t)first;
    self->slices = (uint64_t)(last - first) + 1;
    for (size_t band = 0; band < self->tomogram.bands; band++) {
        const double centre = (edges[band] + edges[band + 1]) / 2;
        self->first_band += centre < energy.from;
        self->end_band += centre <= energy.to;
    }
    if (self->first_band >= self->end_band ||
        (energy.unit && strcmp(energy.unit, self->scales[GEM_CHARGE].unit) != 0))
        return gem_fail(GEM_INVALID,
                        "--energy holds the centre of no band; they reach from %g to %g %s",
                        edges[0], edges[self->tomogram.bands], self->scales[GEM_CHARGE].unit);
    return GEM_OK;
}

/* A point is the mean of as many slices as it takes to keep the figure small. */
static gem_status write_traces(const drawing *self, FILE *data) {
    static const gem_frame_figure shown[] = {GEM_FRAME_TOTAL, GEM_FRAME_CORE, GEM_FRAME_POOR};
    const uint64_t step = (self->slices - 1) / MOST_POINTS + 1,
                   end = self->first_slice + self->slices;
    for (uint64_t from = self->first_slice; from < end; from += step) {
        const uint64_t count = GEM_MIN(step, end - from);
        fprintf(data, "%.12g", time_of(self, (double)from + (double)(count - 1) / 2));
        for (size_t f = 0; f < GEM_COUNT(shown); f++) {
            double values[GEM_MAX_BANDS], sum = 0;
            for (uint64_t slice = from; slice < from + count; slice++) {
                GEM_TRY(gem_tomogram_read_figure(&self->tomogram, shown[f], slice, values));
                for (size_t band = self->first_band; band < self->end_band; band++)
                    sum += values[band];
            }
            fprintf(data, " %.6g", sum / (double)count);
        }
        fputc('\n', data);
    }
    return GEM_OK;
}

static gem_status write_frame(const drawing *self, uint64_t slice, double *brightest, FILE *data) {
    const gem_pixels *pixels = &self->tomogram.pixels;
    memset(self->sum, 0, gem_pixels_count(pixels) * sizeof *self->sum);
    for (size_t band = self->first_band; band < self->end_band; band++) {
        GEM_TRY(gem_tomogram_read_image(&self->tomogram, slice, band, self->image));
        for (size_t i = 0; i < gem_pixels_count(pixels); i++)
            self->sum[i] += self->image[i];
    }
    fputs("\n\n", data);
    for (uint32_t row = 0, i = 0; row < pixels->rows; row++)
        for (uint32_t column = 0; column < pixels->columns; column++, i++) {
            fprintf(data, "%.9g %.9g %.5g\n", pixels->r + column * pixels->side,
                    pixels->z + row * pixels->side, self->sum[i]);
            *brightest = fmax(*brightest, self->sum[i]);
        }
    return GEM_OK;
}

static gem_status draw(drawing *self, const char *path, const gem_histogram_view *view,
                       gem_figure *figure) {
    gem_config config;
    GEM_TRY(gem_tomogram_open(&self->tomogram, path, &config));
    gem_histogram_scales(&config, self->scales);
    GEM_TRY(select_ranges(self, view));
    if (!(self->image = calloc(gem_pixels_count(&self->tomogram.pixels), sizeof *self->image)) ||
        !(self->sum = calloc(gem_pixels_count(&self->tomogram.pixels), sizeof *self->sum)))
        return gem_fail_memory();
    GEM_TRY(write_traces(self, gem_figure_data(figure)));
    const size_t frames = GEM_MIN(self->slices, MOST_FRAMES);
    double brightest = 0;
    char text[GEM_VALUE_BYTES + 128];
    gem_figure_array(figure, "frame_time", frames);
    for (size_t i = 0; i < frames; i++) {
        const uint64_t slice = self->first_slice + (2 * i + 1) * self->slices / (2 * frames);
        snprintf(text, sizeof text, "%.9g", time_of(self, (double)slice));
        gem_figure_element(figure, "frame_time", i, text);
        GEM_TRY(write_frame(self, slice, &brightest, gem_figure_data(figure)));
    }
    snprintf(text, sizeof text, "%s%sEmissivity from %g to %g %s", config.dataset.title,
             *config.dataset.title ? ": " : "", self->tomogram.edges[self->first_band],
             self->tomogram.edges[self->end_band], self->scales[GEM_CHARGE].unit);
    gem_figure_text(figure, "heading", text);
    const gem_outline outline = gem_outline_of(&config);
    gem_figure_number(figure, "axis_r", outline.r);
    gem_figure_number(figure, "axis_z", outline.z);
    gem_figure_number(figure, "half_width", outline.half_width);
    gem_figure_number(figure, "half_height", outline.half_height);
    gem_figure_number(figure, "brightest", brightest > 0 ? brightest : 1);
    gem_figure_number(figure, "time_from", time_of(self, (double)self->first_slice - 0.5));
    gem_figure_number(figure, "time_to",
                      time_of(self, (double)(self->first_slice + self->slices) - 0.5));
    return gem_figure_draw(figure, "tomogram", 1100, 640);
}

gem_status gem_tomogram_figure_draw(const char *path, const gem_histogram_view *view,
                                    gem_figure *figure) {
    for (int axis = GEM_POSITION; axis <= GEM_VIEW_Y; axis += 2)
        if (isfinite(view->ranges[axis].from) || isfinite(view->ranges[axis].to) ||
            view->has_log_spectrum)
            return gem_fail(GEM_INVALID, "%s is a tomogram, which takes only --time and --energy",
                            path);
    drawing self = {0};
    const gem_status status = draw(&self, path, view, figure);
    gem_hdf5_close(&self.tomogram.file, GEM_FAILED);
    free(self.image);
    free(self.sum);
    return status;
}
