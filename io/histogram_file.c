#include "io/histogram_file.h"

#include <hdf5_hl.h>
#include <string.h>

#include "io/hdf5_table.h"

static gem_status refuse(const char *path) {
    return gem_fail(
        GEM_FAILED,
        "%s is not a histogram: uint32 in C order, with three axes, or four for an image", path);
}

static void note_shape(gem_histogram_file *file, size_t axes, const uint64_t *extents) {
    file->is_image = axes == GEM_MOST_AXES;
    file->y_bins = file->is_image ? extents[1] : 1;
    file->shape[GEM_TIME] = extents[0];
    file->shape[GEM_POSITION] = extents[1 + file->is_image];
    file->shape[GEM_CHARGE] = extents[2 + file->is_image];
}

static gem_optional number_at(const gem_hdf5 *hdf5, const char *object, const char *name) {
    uint64_t value = 0;
    int axes;
    const bool given = H5LTget_attribute_ndims(hdf5->file, object, name, &axes) >= 0 && !axes &&
                       H5LTget_attribute(hdf5->file, object, name, H5T_STD_U64LE, &value) >= 0;
    return (gem_optional){given, value};
}

static gem_status open_hdf5(gem_histogram_file *file, const char *path, gem_settings *settings) {
    gem_hdf5 *hdf5 = &file->hdf5;
    hid_t space;
    hsize_t shape[GEM_MOST_AXES] = {0};
    GEM_TRY(gem_hdf5_open(hdf5, path, settings));
    if (H5Lexists(hdf5->file, "histogram", H5P_DEFAULT) <= 0 ||
        H5Aexists(hdf5->file, "gemsxr_format") <= 0)
        return gem_fail(GEM_FAILED, "%s has no /histogram from `gemsxr run`", path);
    GEM_TRY(gem_hdf5_hold(hdf5, H5Dopen2(hdf5->file, "histogram", H5P_DEFAULT), &file->dataset));
    GEM_TRY(gem_hdf5_hold(hdf5, H5Dget_space(file->dataset), &space));
    const int axes = H5Sget_simple_extent_ndims(space);
    if (axes != GEM_AXES && axes != GEM_MOST_AXES)
        return refuse(path);
    GEM_HDF5_TRY(hdf5, H5Sget_simple_extent_dims(space, shape, NULL));
    note_shape(file, (size_t)axes, (uint64_t[]){shape[0], shape[1], shape[2], shape[3]});
    file->last_time = number_at(hdf5, ".", "last_time");
    for (gem_counter c = 0; gem_counter_name(c); c++)
        file->totals[c] = number_at(hdf5, "counters", gem_counter_name(c)).value;
    file->has_slices = H5Lexists(hdf5->file, "slices", H5P_DEFAULT) > 0;
    return GEM_OK;
}

static gem_status open_npy(gem_histogram_file *file, const char *path) {
    GEM_TRY(gem_map_path(path, &file->mapping));
    GEM_TRY(gem_npy_parse(file->mapping, path, &file->npy));
    note_shape(file, file->npy.axes, file->npy.shape);
    return gem_npy_is_plain(&file->npy, GEM_UNSIGNED, 32) && !file->npy.is_fortran ? GEM_OK
                                                                                   : refuse(path);
}

gem_status gem_histogram_file_open(gem_histogram_file *file, const char *path,
                                   gem_settings *settings) {
    *file = (gem_histogram_file){0};
    GEM_TRY(gem_path_is_hdf5(path) ? open_hdf5(file, path, settings) : open_npy(file, path));
    for (int axis = 0; axis < GEM_AXES; axis++)
        if (!file->shape[axis] || file->shape[axis] > UINT32_MAX)
            return refuse(path);
    return file->y_bins ? GEM_OK : refuse(path);
}

gem_status gem_histogram_file_read(const gem_histogram_file *file, uint64_t slice, uint64_t y,
                                   uint64_t first, uint64_t positions, uint32_t *bins) {
    const uint64_t levels = file->shape[GEM_CHARGE];
    if (file->dataset && file->is_image)
        return gem_hdf5_transfer(&file->hdf5, file->dataset, H5T_STD_U32LE, GEM_MOST_AXES,
                                 (hsize_t[]){slice, y, first, 0},
                                 (hsize_t[]){1, 1, positions, levels}, bins);
    if (file->dataset)
        return gem_hdf5_transfer(&file->hdf5, file->dataset, H5T_STD_U32LE, GEM_AXES,
                                 (hsize_t[]){slice, first, 0}, (hsize_t[]){1, positions, levels},
                                 bins);
    const uint64_t before = (slice * file->y_bins + y) * file->shape[GEM_POSITION] + first;
    memcpy(bins, file->npy.data + before * levels * sizeof *bins,
           positions * levels * sizeof *bins);
    return GEM_OK;
}

enum { START = GEM_COUNTERS, FLAGS, COLUMNS };
_Static_assert((int)COLUMNS <= GEM_MAX_COLUMNS, "a query has room for every counter");

typedef struct slice_visit {
    gem_slice_row_visitor *visit;
    void *context;
    uint64_t slice;
} slice_visit;

static gem_status visit_row(void *context, const gem_cell *cells) {
    slice_visit *self = context;
    gem_slice_row row = {0};
    for (int c = 0; c < GEM_COUNTERS; c++)
        if (cells[c].column)
            GEM_TRY(gem_cell_whole(&cells[c], UINT64_MAX, &row.counters[c]));
    GEM_TRY(gem_cell_whole(&cells[START], UINT64_MAX, &row.start));
    GEM_TRY(gem_cell_whole(&cells[FLAGS], UINT64_MAX, &row.flags));
    self->visit(self->context, self->slice++, &row);
    return GEM_OK;
}

gem_status gem_histogram_file_visit_slices(const gem_histogram_file *file,
                                           gem_slice_row_visitor *visit, void *context) {
    gem_query query = {.count = COLUMNS,
                       .names = {[START] = "start", [FLAGS] = "flags"},
                       .handle = visit_row,
                       .context = &(slice_visit){visit, context, 0}};
    for (gem_counter c = 0; gem_counter_name(c); c++)
        query.names[c] = gem_counter_name(c);
    /* Only strip planes have the counters after this one, which otherwise count as 0. */
    query.optional = (1u << GEM_COUNTERS) - (2u << GEM_OUT_OF_RANGE);
    return file->has_slices ? gem_hdf5_table_read(file->hdf5.name, "slices", &query) : GEM_OK;
}

void gem_histogram_file_close(gem_histogram_file *file) {
    gem_hdf5_close(&file->hdf5,
                   GEM_FAILED); /* nothing was written, so there is nothing to report */
    gem_unmap(&file->mapping);
}
