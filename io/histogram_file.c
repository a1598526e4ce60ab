#include "io/histogram_file.h"

#include <hdf5_hl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/histogram.h"

void gem_histogram_scales(const gem_config *config, gem_scale scales[GEM_AXES]) {
    const double clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    const double per_kev = gem_decimal_to_double(config->dataset.counts_per_kev);
    const double per_unit = per_kev > 0 ? per_kev : 1;
    scales[GEM_TIME] =
        (gem_scale){"time", "s", (double)config->histogram.time_start.value / clock_hz,
                    (double)config->histogram.time_width / clock_hz};
    scales[GEM_POSITION] =
        (gem_scale){"position", "channel", (double)config->histogram.first_channel - 0.5,
                    1 / (double)config->histogram.subdivisions};
    scales[GEM_CHARGE] =
        (gem_scale){per_kev > 0 ? "energy" : "charge", per_kev > 0 ? "keV" : "ADC counts",
                    (double)config->histogram.charge_min / per_unit,
                    (double)config->histogram.charge_width / per_unit};
}

static gem_status write_scale(gem_hdf5 *file, hid_t histogram, unsigned axis, hsize_t bins,
                              const gem_scale *scale) {
    hid_t space, dataset;
    GEM_TRY(gem_hdf5_hold(file, H5Screate_simple(1, &bins, NULL), &space));
    GEM_TRY(gem_hdf5_hold(file,
                          H5Dcreate2(file->file, scale->name, H5T_IEEE_F64LE, space, H5P_DEFAULT,
                                     H5P_DEFAULT, H5P_DEFAULT),
                          &dataset));
    double centres[4096];
    for (hsize_t first = 0; first < bins; first += GEM_COUNT(centres)) {
        const hsize_t count = GEM_MIN(bins - first, GEM_COUNT(centres));
        for (hsize_t i = 0; i < count; i++)
            centres[i] = scale->origin + ((double)(first + i) + 0.5) * scale->bin_width;
        GEM_TRY(gem_hdf5_transfer(file, dataset, H5T_IEEE_F64LE, 1, &first, &count, centres));
    }
    GEM_TRY(gem_hdf5_put_text(file, dataset, "units", scale->unit));
    GEM_HDF5_TRY(file, H5DSset_scale(dataset, scale->name));
    GEM_HDF5_TRY(file, H5DSattach_scale(histogram, dataset, axis));
    return gem_hdf5_check(file, H5DSset_label(histogram, axis, scale->name));
}

static gem_status write_bins(gem_hdf5 *file, const gem_config *config,
                             const gem_histogram_record *record) {
    enum { CHUNK_BINS = 1 << 18 };
    uint64_t lengths[GEM_AXES];
    hsize_t shape[GEM_AXES], chunk[GEM_AXES], room = CHUNK_BINS;
    gem_histogram_shape(record->rule, lengths);
    for (int axis = GEM_AXES - 1; axis >= 0; axis--) {
        shape[axis] = lengths[axis];
        chunk[axis] = GEM_MAX(GEM_MIN(shape[axis], room), 1);
        room /= chunk[axis];
    }
    hid_t space, properties, dataset;
    GEM_TRY(gem_hdf5_hold(file, H5Screate_simple(GEM_AXES, shape, NULL), &space));
    GEM_TRY(gem_hdf5_compression(file, GEM_AXES, chunk, &properties));
    GEM_TRY(gem_hdf5_hold(file,
                          H5Dcreate2(file->file, "histogram", H5T_STD_U32LE, space, H5P_DEFAULT,
                                     properties, H5P_DEFAULT),
                          &dataset));
    GEM_HDF5_TRY(file, H5Dwrite(dataset, H5T_STD_U32LE, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                                gem_result_bins(record->result)));
    gem_scale scales[GEM_AXES];
    gem_histogram_scales(config, scales);
    for (unsigned axis = 0; axis < GEM_AXES; axis++)
        GEM_TRY(write_scale(file, dataset, axis, shape[axis], &scales[axis]));
    return GEM_OK;
}

static gem_status put_digest(const gem_hdf5 *file, const char *name, uint64_t digest) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, digest);
    return gem_hdf5_put_text(file, file->file, name, text);
}

static gem_status write_all(gem_hdf5 *file, const gem_output *output,
                            const gem_histogram_record *record) {
    gem_config fitted = *record->config;
    fitted.histogram.channels = (gem_optional){true, record->rule->channels};
    fitted.histogram.time_start = (gem_optional){true, record->rule->time_start};
    fitted.histogram.time_bins = (gem_optional){true, record->rule->time_bins};
    GEM_TRY(gem_hdf5_create(file, output, &fitted));
    GEM_TRY(gem_hdf5_put_text(file, file->file, "title", fitted.dataset.title));
    GEM_TRY(gem_hdf5_put_text(file, file->file, "backend", record->backend));
    GEM_TRY(put_digest(file, "digest", gem_result_digest(record->result)));
    GEM_TRY(put_digest(file, "input_digest", record->input_digest));
    hid_t counters;
    GEM_TRY(gem_hdf5_hold(file,
                          H5Gcreate2(file->file, "counters", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                          &counters));
    for (gem_counter c = 0; gem_counter_name(c); c++)
        GEM_TRY(gem_hdf5_put_number(file, counters, gem_counter_name(c),
                                    gem_result_counter(record->result, c)));
    GEM_TRY(gem_hdf5_put_number(file, counters, "masked", gem_result_masked(record->result)));
    return write_bins(file, &fitted, record);
}

gem_status gem_histogram_write_hdf5(const gem_output *output, const gem_histogram_record *record) {
    gem_hdf5 file = {0};
    return gem_hdf5_close(&file, write_all(&file, output, record));
}

static gem_status refuse(const char *path) {
    return gem_fail(GEM_FAILED, "%s is not a histogram: uint32 in C order, with three axes", path);
}

static gem_status open_hdf5(gem_histogram_file *file, const char *path, gem_settings *settings) {
    gem_hdf5 *hdf5 = &file->hdf5;
    hid_t space;
    hsize_t shape[GEM_AXES];
    GEM_TRY(gem_hdf5_open(hdf5, path, settings));
    if (H5Lexists(hdf5->file, "histogram", H5P_DEFAULT) <= 0 ||
        H5Aexists(hdf5->file, "gemsxr_format") <= 0)
        return gem_fail(GEM_FAILED, "%s has no /histogram from `gemsxr run`", path);
    GEM_TRY(gem_hdf5_hold(hdf5, H5Dopen2(hdf5->file, "histogram", H5P_DEFAULT), &file->dataset));
    GEM_TRY(gem_hdf5_hold(hdf5, H5Dget_space(file->dataset), &space));
    if (H5Sget_simple_extent_ndims(space) != GEM_AXES)
        return refuse(path);
    GEM_HDF5_TRY(hdf5, H5Sget_simple_extent_dims(space, shape, NULL));
    for (int axis = 0; axis < GEM_AXES; axis++)
        file->shape[axis] = shape[axis];
    return GEM_OK;
}

static gem_status open_npy(gem_histogram_file *file, const char *path) {
    GEM_TRY(gem_map_path(path, &file->mapping));
    GEM_TRY(gem_npy_parse(file->mapping, path, &file->npy));
    memcpy(file->shape, file->npy.shape, sizeof file->shape);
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
    return GEM_OK;
}

gem_status gem_histogram_file_read(const gem_histogram_file *file, uint64_t slice, uint64_t first,
                                   uint64_t positions, uint32_t *bins) {
    const uint64_t levels = file->shape[GEM_CHARGE];
    if (file->dataset)
        return gem_hdf5_transfer(&file->hdf5, file->dataset, H5T_STD_U32LE, GEM_AXES,
                                 (hsize_t[]){slice, first, 0}, (hsize_t[]){1, positions, levels},
                                 bins);
    memcpy(bins,
           file->npy.data + (slice * file->shape[GEM_POSITION] + first) * levels * sizeof *bins,
           positions * levels * sizeof *bins);
    return GEM_OK;
}

void gem_histogram_file_close(gem_histogram_file *file) {
    gem_hdf5_close(&file->hdf5,
                   GEM_FAILED); /* nothing was written, so there is nothing to report */
    gem_unmap(&file->mapping);
}
