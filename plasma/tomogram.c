#include "plasma/tomogram.h"

#include <hdf5_hl.h>
#include <stdlib.h>

#include "core/histogram.h"
#include "plasma/pixels.h"

enum { TIME, BAND, Z, R, AXES };

static const char *const figure_names[GEM_FRAME_FIGURES] = {
    "total", "core", "centroid_r", "centroid_z", "chi_squared", "poor"};

static gem_status create_array(gem_tomogram *self, const char *name, hid_t type, int axes,
                               const hsize_t *shape, hid_t *array) {
    hid_t space;
    GEM_TRY(gem_hdf5_hold(&self->file, H5Screate_simple(axes, shape, NULL), &space));
    return gem_hdf5_hold(
        &self->file,
        H5Dcreate2(self->file.file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
        array);
}

static gem_status put_axes(gem_tomogram *self, const gem_config *config,
                           const gem_band_bins *bands) {
    gem_hdf5 *file = &self->file;
    const gem_pixels *pixels = &self->pixels;
    gem_scale scales[GEM_AXES];
    hid_t edges, time;
    gem_histogram_scales(config, scales);
    scales[GEM_TIME].bins = self->slices;
    GEM_TRY(gem_hdf5_put_scale(file, self->images, TIME, &scales[GEM_TIME]));
    GEM_TRY(gem_hdf5_put_scale(
        file, self->images, Z,
        &(gem_scale){"z", "m", pixels->z - pixels->side / 2, pixels->side, pixels->rows}));
    GEM_TRY(gem_hdf5_put_scale(
        file, self->images, R,
        &(gem_scale){"r", "m", pixels->r - pixels->side / 2, pixels->side, pixels->columns}));
    GEM_HDF5_TRY(file, H5DSset_label(self->images, BAND, "band"));
    GEM_TRY(gem_hdf5_hold(file, H5Dopen2(file->file, "time", H5P_DEFAULT), &time));
    for (int f = 0; f < GEM_FRAME_FIGURES; f++)
        GEM_HDF5_TRY(file, H5DSattach_scale(self->figures[f], time, TIME));
    for (size_t i = 0; i <= bands->count; i++)
        self->edges[i] = scales[GEM_CHARGE].origin + bands->start[i] * scales[GEM_CHARGE].bin_width;
    GEM_TRY(
        create_array(self, "band_edges", H5T_IEEE_F64LE, 1, &(hsize_t){bands->count + 1}, &edges));
    GEM_TRY(gem_hdf5_put_text(file, edges, "units", scales[GEM_CHARGE].unit));
    return gem_hdf5_transfer(file, edges, H5T_IEEE_F64LE, 1, &(hsize_t){0},
                             &(hsize_t){bands->count + 1}, self->edges);
}

gem_status gem_tomogram_create(gem_tomogram *self, const gem_output *output,
                               const gem_config *config, const gem_band_bins *bands,
                               const gem_pixels *pixels) {
    self->slices = config->histogram.time_bins.value;
    self->bands = bands->count;
    self->pixels = *pixels;
    const hsize_t shape[AXES] = {self->slices, self->bands, pixels->rows, pixels->columns};
    const double bytes =
        (double)self->slices * (double)(self->bands * gem_pixels_count(pixels) * sizeof(float));
    if (!gem_output_has_room(output, bytes))
        return gem_fail(GEM_FAILED,
                        "%s would take %s, more than its disk has free; raise histogram.time_width "
                        "or tomography.pixel",
                        gem_output_path(output), gem_format_bytes(bytes).text);
    GEM_TRY(gem_hdf5_create(&self->file, output, config));
    GEM_TRY(gem_hdf5_put_settings(&self->file, config));
    GEM_TRY(create_array(self, "emissivity", H5T_IEEE_F32LE, AXES, shape, &self->images));
    GEM_TRY(gem_hdf5_put_text(&self->file, self->images, "units", "counts / (slice m etendue)"));
    for (int f = 0; f < GEM_FRAME_FIGURES; f++)
        GEM_TRY(create_array(self, figure_names[f],
                             f == GEM_FRAME_POOR ? H5T_STD_U8LE : H5T_IEEE_F64LE, 2, shape,
                             &self->figures[f]));
    return put_axes(self, config, bands);
}

/* Writes or reads, as the file was opened. */
static gem_status transfer_image(const gem_tomogram *self, uint64_t slice, size_t band,
                                 float *image) {
    return gem_hdf5_transfer(&self->file, self->images, H5T_IEEE_F32LE, AXES,
                             (hsize_t[]){slice, band, 0, 0},
                             (hsize_t[]){1, 1, self->pixels.rows, self->pixels.columns}, image);
}

gem_status gem_tomogram_put(const gem_tomogram *self, uint64_t slice, size_t band,
                            const gem_frame *frame) {
    double values[GEM_FRAME_FIGURES] = {frame->total, frame->core,        frame->r,
                                        frame->z,     frame->chi_squared, frame->is_poor};
    for (int f = 0; f < GEM_FRAME_FIGURES; f++)
        GEM_TRY(gem_hdf5_transfer(&self->file, self->figures[f], H5T_IEEE_F64LE, 2,
                                  (hsize_t[]){slice, band}, (hsize_t[]){1, 1}, &values[f]));
    return transfer_image(self, slice, band, frame->emissivity);
}

static gem_status open_file(gem_hdf5 *file, const char *path, gem_config *config) {
    gem_settings *settings;
    GEM_TRY(gem_settings_new(NULL, &settings));
    gem_status status = gem_hdf5_open(file, path, settings);
    if (status == GEM_OK)
        status = gem_settings_resolve(settings, config);
    gem_settings_free(settings);
    return status;
}

bool gem_path_is_tomogram(const char *path) {
    gem_hdf5 file = {0};
    gem_config config;
    const bool is_one = gem_path_is_hdf5(path) && open_file(&file, path, &config) == GEM_OK &&
                        H5Lexists(file.file, "emissivity", H5P_DEFAULT) > 0;
    gem_hdf5_close(&file, GEM_FAILED);
    return is_one;
}

gem_status gem_tomogram_open(gem_tomogram *self, const char *path, gem_config *config) {
    gem_hdf5 *file = &self->file;
    hid_t space, edges;
    hsize_t shape[AXES] = {0};
    GEM_TRY(open_file(file, path, config));
    GEM_TRY(gem_pixels_of(config, &self->pixels));
    GEM_TRY(gem_hdf5_hold(file, H5Dopen2(file->file, "emissivity", H5P_DEFAULT), &self->images));
    GEM_TRY(gem_hdf5_hold(file, H5Dget_space(self->images), &space));
    if (H5Sget_simple_extent_ndims(space) == AXES)
        GEM_HDF5_TRY(file, H5Sget_simple_extent_dims(space, shape, NULL));
    if (!shape[TIME] || !shape[BAND] || shape[BAND] > GEM_MAX_BANDS ||
        shape[Z] != self->pixels.rows || shape[R] != self->pixels.columns)
        return gem_fail(GEM_FAILED,
                        "%s: /emissivity does not have the shape that its settings give", path);
    self->slices = shape[TIME];
    self->bands = shape[BAND];
    for (int f = 0; f < GEM_FRAME_FIGURES; f++)
        GEM_TRY(gem_hdf5_hold(file, H5Dopen2(file->file, figure_names[f], H5P_DEFAULT),
                              &self->figures[f]));
    GEM_TRY(gem_hdf5_hold(file, H5Dopen2(file->file, "band_edges", H5P_DEFAULT), &edges));
    return gem_hdf5_transfer(file, edges, H5T_IEEE_F64LE, 1, &(hsize_t){0},
                             &(hsize_t){self->bands + 1}, self->edges);
}

gem_status gem_tomogram_read_figure(const gem_tomogram *self, gem_frame_figure figure,
                                    uint64_t slice, double *values) {
    return gem_hdf5_transfer(&self->file, self->figures[figure], H5T_IEEE_F64LE, 2,
                             (hsize_t[]){slice, 0}, (hsize_t[]){1, self->bands}, values);
}

gem_status gem_tomogram_read_image(const gem_tomogram *self, uint64_t slice, size_t band,
                                   float *image) {
    return transfer_image(self, slice, band, image);
}
