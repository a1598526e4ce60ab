#include "gen/image.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "io/npy.h"
#include "io/npy_reader.h"

static const double most_intensity = 1e100; /* so that no sum overflows */

typedef struct canvas {
    const char *path;
    gem_grid grid;
    double *weights;
    bool has_rows; /* of a table */
} canvas;

/* ---- A table ---- */

enum { X, Y, INTENSITY };

/* A row of strips sums the table over y, as it does an image. */
static gem_status add_table_row(void *context, const gem_cell *cells) {
    canvas *self = context;
    self->has_rows = true;
    const gem_grid grid = self->grid;
    uint64_t x, y = 0;
    double intensity;
    GEM_TRY(gem_cell_whole(&cells[X], grid.columns - 1, &x));
    if (grid.layout != GEM_ROW)
        GEM_TRY(gem_cell_whole(&cells[Y], grid.rows - 1, &y));
    GEM_TRY(gem_cell_real(&cells[INTENSITY], most_intensity, &intensity));
    if (y * grid.columns + x >= grid.cells)
        return gem_fail(GEM_FAILED, "the last row of pads ends before x = %" PRIu64, x);
    self->weights[y * grid.columns + x] += intensity;
    return GEM_OK;
}

static gem_query table_query(canvas *self) {
    return (gem_query){.count = 3,
                       .names = {"x", "y", "intensity"},
                       .optional = self->grid.layout == GEM_ROW ? 1u << Y : 0,
                       .handle = add_table_row,
                       .context = self};
}

/* ---- An image ---- */

/* One of `pixels` is stretched with them over `cells`. It covers the cells from `first` to before
 * `end`. Lengths are whole numbers, in which a pixel is `cells` long and a cell `pixels`. */
typedef struct cover {
    uint64_t from, to, pixels, first, end;
} cover;

static cover cover_of(uint64_t pixel, uint64_t pixels, uint64_t cells) {
    const uint64_t from = pixel * cells, to = from + cells;
    return (cover){from, to, pixels, from / pixels, (to + pixels - 1) / pixels};
}

static double overlap(cover self, uint64_t cell) {
    return (double)(GEM_MIN(self.to, (cell + 1) * self.pixels) -
                    GEM_MAX(self.from, cell * self.pixels));
}

static double pixel_at(const gem_npy *npy, uint64_t index) {
    const gem_field *field = npy->item.fields;
    const uint64_t bits = gem_field_get(field, npy->data + index * npy->item.record_bytes);
    return field->kind == GEM_FLOAT    ? gem_double_of(bits)
           : field->kind == GEM_SIGNED ? (double)(int64_t)bits
                                       : (double)bits;
}

/* `line` has room for a row of cells. */
static gem_status stretch(const canvas *self, const gem_npy *npy, double *line) {
    const gem_grid grid = self->grid;
    const uint64_t width = npy->shape[npy->axes - 1], height = npy->axes == 2 ? npy->shape[0] : 1;
    for (uint64_t y = 0; width && y < height; y++) {
        memset(line, 0, grid.columns * sizeof *line);
        for (uint64_t x = 0; x < width; x++) {
            const double value = pixel_at(npy, npy->is_fortran ? x * height + y : y * width + x);
            if (!(value >= 0 && value <= most_intensity))
                return gem_fail(GEM_FAILED,
                                "%s has %g at x = %" PRIu64 ", y = %" PRIu64
                                ", and an intensity must be from 0 to %g",
                                self->path, value, x, y, most_intensity);
            const cover across = cover_of(x, width, grid.columns);
            for (uint64_t column = across.first; column < across.end; column++)
                line[column] += value * overlap(across, column);
        }
        const cover down = cover_of(y, height, grid.rows);
        for (uint64_t row = down.first; row < down.end; row++)
            for (uint64_t x = 0; x < GEM_MIN(grid.columns, grid.cells - row * grid.columns); x++)
                self->weights[row * grid.columns + x] += line[x] * overlap(down, row);
    }
    return GEM_OK;
}

static gem_status read_npy(canvas *self, gem_mapping file) {
    gem_npy npy;
    GEM_TRY(gem_npy_parse(file, self->path, &npy));
    if (*npy.item.fields[0].name) {
        const gem_query query = table_query(self);
        return gem_npy_read_table(self->path, (const char *[]){NULL}, &query);
    }
    if (npy.axes != 2 && (npy.axes != 1 || self->grid.layout != GEM_ROW))
        return gem_fail(GEM_FAILED,
                        "%s has %zu axes, and an image needs two, y and x; sum over any others",
                        self->path, npy.axes);
    double *line = malloc(self->grid.columns * sizeof *line);
    const gem_status status = line ? stretch(self, &npy, line) : gem_fail_memory();
    free(line);
    return status;
}

/* ---- Either ---- */

static gem_status paint(canvas *self) {
    if (!gem_path_has_extension(self->path, ".npy")) {
        const gem_query query = table_query(self);
        if (gem_table_read(self->path, &query) == GEM_OK)
            return GEM_OK;
        return self->has_rows || access(self->path, R_OK) != 0
                   ? GEM_FAILED
                   : gem_fail(GEM_FAILED,
                              "%s; a picture or a matrix must be saved as .npy, as numpy.save does",
                              gem_error_message());
    }
    gem_mapping file;
    GEM_TRY(gem_map_path(self->path, &file));
    const gem_status status = read_npy(self, file);
    gem_unmap(&file);
    return status;
}

gem_status gem_source_image_read(const char *path, gem_grid grid, double *weights) {
    if (paint(&(canvas){path, grid, weights, false}) != GEM_OK)
        return gem_fail(GEM_FAILED, "source.image: %s", gem_error_message());
    double brightest = 0;
    for (size_t cell = 0; cell < grid.cells; cell++)
        brightest = fmax(brightest, weights[cell]);
    if (brightest == 0)
        return gem_fail(GEM_FAILED, "source.image: %s has no intensity above 0 on the detector",
                        path);
    for (size_t cell = 0; cell < grid.cells; cell++)
        weights[cell] /= brightest;
    return GEM_OK;
}
