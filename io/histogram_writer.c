#include "io/histogram_writer.h"

#include <inttypes.h>

enum { CHUNK_BINS = 1 << 18, BEST_COMPRESSION = 250 };

/* With no disk to set a limit, a mistyped bin width would mean hours of hashing zeroes. */
static const double most_bytes_unwritten = 1024.0 * GEM_GIB;

static bool writes_hdf5(const gem_histogram_writer *writer) {
    return writer->output && gem_path_is_hdf5(gem_output_path(writer->output));
}

static size_t slice_bytes(const gem_histogram_writer *writer) {
    return writer->shape[GEM_POSITION] * writer->shape[GEM_CHARGE] * sizeof(uint32_t);
}

gem_shape gem_histogram_writer_shape(const gem_histogram_writer *writer) {
    gem_shape shape = gem_shape_of(&writer->config, &writer->axes);
    shape.of[GEM_TIME].bins = writer->shape[GEM_TIME];
    return shape;
}

/* Returns the number of axes. */
static int get_extents(const gem_histogram_writer *writer, hsize_t extents[GEM_MOST_AXES]) {
    const gem_shape shape = gem_histogram_writer_shape(writer);
    for (size_t axis = 0; axis < GEM_MOST_AXES; axis++)
        extents[axis] = shape.of[axis].bins;
    return (int)shape.axes;
}

gem_status gem_histogram_writer_open(gem_histogram_writer *writer, const char *path) {
    if (path && !gem_path_has_extension(path, ".npy") && !gem_path_is_hdf5(path))
        return gem_fail(GEM_INVALID, "%s: a histogram's name ends in .npy or .h5", path);
    writer->hash = XXH3_createState();
    if (!writer->hash || XXH3_64bits_reset(writer->hash) != XXH_OK)
        return gem_fail_memory();
    return path ? gem_output_open(path, &writer->output) : GEM_OK;
}

gem_status gem_histogram_writer_open_lasting(gem_histogram_writer *writer, const char *path) {
    GEM_TRY(gem_histogram_writer_open(writer, NULL));
    return gem_output_open_as(path, GEM_LASTING, &writer->output);
}

gem_status gem_histogram_writer_save(gem_histogram_writer *writer) {
    gem_hdf5 *file = &writer->hdf5;
    if (H5Lexists(file->file, "settings", H5P_DEFAULT) <= 0)
        GEM_TRY(gem_hdf5_put_settings(file, &writer->config));
    GEM_HDF5_TRY(file, H5Fflush(file->file, H5F_SCOPE_LOCAL));
    return gem_output_sync(writer->output);
}

static gem_status check_room(const gem_histogram_writer *writer) {
    const double bytes = (double)writer->shape[GEM_TIME] * (double)slice_bytes(writer);
    if (!writer->output)
        return bytes <= most_bytes_unwritten
                   ? GEM_OK
                   : gem_histogram_refuse(writer->shape, "the 1 TiB of a run that writes no file");
    return gem_output_has_room(writer->output,
                               writes_hdf5(writer) ? bytes / BEST_COMPRESSION : bytes)
               ? GEM_OK
               : gem_histogram_refuse(writer->shape, "the disk's free space");
}

static gem_status create_dataset(gem_histogram_writer *writer) {
    gem_hdf5 *file = &writer->hdf5;
    hsize_t shape[GEM_MOST_AXES], limit[GEM_MOST_AXES], chunk[GEM_MOST_AXES] = {0},
                                                        room = CHUNK_BINS;
    const int axes = get_extents(writer, shape);
    for (int axis = axes - 1; axis >= 0; axis--) {
        limit[axis] = shape[axis] ? shape[axis] : H5S_UNLIMITED;
        chunk[axis] = GEM_MAX(GEM_MIN(limit[axis], room), 1);
        room /= chunk[axis];
    }
    if (writer->chunk_slices)
        chunk[GEM_TIME] = GEM_MIN(chunk[GEM_TIME], writer->chunk_slices);
    writer->chunk_slices = chunk[GEM_TIME];
    GEM_TRY(gem_chunker_open(axes, shape, chunk, writer->threads, &writer->chunker));
    hid_t space, properties;
    GEM_TRY(gem_hdf5_create(file, writer->output, &writer->config));
    GEM_TRY(gem_hdf5_hold(file, H5Screate_simple(axes, shape, limit), &space));
    GEM_TRY(gem_hdf5_compression(file, axes, chunk, &properties));
    return gem_hdf5_hold(file,
                         H5Dcreate2(file->file, "histogram", H5T_STD_U32LE, space, H5P_DEFAULT,
                                    properties, H5P_DEFAULT),
                         &writer->dataset);
}

static void write_npy_header(const gem_histogram_writer *writer) {
    const gem_shape shape = gem_histogram_writer_shape(writer);
    uint64_t extents[GEM_MOST_AXES];
    for (size_t axis = 0; axis < GEM_MOST_AXES; axis++)
        extents[axis] = shape.of[axis].bins;
    gem_npy_write_header(gem_output_file(writer->output),
                         &(gem_layout){.count = 1, .fields = {{.bits = 32}}}, shape.axes, extents);
}

gem_status gem_histogram_writer_begin(gem_histogram_writer *writer, const gem_config *config,
                                      const gem_rule *rule) {
    writer->config = *config;
    writer->config.histogram.channels = (gem_optional){true, rule->axes.channels};
    writer->config.histogram.time_start = (gem_optional){true, rule->axes.time_start};
    writer->axes = rule->axes;
    gem_histogram_shape(rule, writer->shape);
    GEM_TRY(check_room(writer));
    if (writes_hdf5(writer))
        return create_dataset(writer);
    if (writer->output)
        write_npy_header(writer);
    return GEM_OK;
}

/* Adds to the digest, and to a .npy file. */
static gem_status append(gem_histogram_writer *writer, const void *bins, size_t bytes) {
    XXH3_64bits_update(writer->hash, bins, bytes);
    if (writer->output && !writer->dataset &&
        fwrite(bins, 1, bytes, gem_output_file(writer->output)) != bytes)
        return gem_fail(GEM_FAILED, "cannot write %s: %m", gem_output_path(writer->output));
    return GEM_OK;
}

/* The slices up to `end` are empty. In HDF5, what is never written is. */
static gem_status skip_to(gem_histogram_writer *writer, uint64_t end) {
    static const uint8_t zeroes[16 * GEM_KIB];
    for (size_t left = (end - writer->slices) * slice_bytes(writer), step; left; left -= step) {
        step = GEM_MIN(left, sizeof zeroes);
        GEM_TRY(append(writer, zeroes, step));
    }
    writer->slices = end;
    return GEM_OK;
}

static gem_status store_part_of_chunk(gem_histogram_writer *writer, uint64_t first, uint64_t end,
                                      const uint32_t *bins) {
    hsize_t extents[GEM_MOST_AXES];
    const int axes = get_extents(writer, extents);
    extents[GEM_TIME] = end - first;
    return first < end ? gem_hdf5_transfer(&writer->hdf5, writer->dataset, H5T_STD_U32LE, axes,
                                           (hsize_t[GEM_MOST_AXES]){first}, extents, (void *)bins)
                       : GEM_OK;
}

/* The library keeps a chunk that the slices fill only in part, until the rest comes. */
static gem_status store(gem_histogram_writer *writer, uint64_t first, uint64_t end,
                        const uint32_t *bins) {
    const uint64_t each = writer->chunk_slices, slice_bins = slice_bytes(writer) / sizeof *bins;
    const uint64_t whole = GEM_MIN((first + each - 1) / each * each, end),
                   rest = GEM_MAX(end / each * each, whole);
    GEM_TRY(store_part_of_chunk(writer, first, whole, bins));
    GEM_TRY(gem_chunker_write(writer->chunker, &writer->hdf5, writer->dataset, whole, rest - whole,
                              bins + (whole - first) * slice_bins));
    return store_part_of_chunk(writer, rest, end, bins + (rest - first) * slice_bins);
}

gem_status gem_histogram_writer_take(void *context, uint64_t first_slice, uint64_t slices,
                                     const uint32_t *bins) {
    gem_histogram_writer *writer = context;
    uint64_t *shape = writer->shape;
    GEM_TRY(skip_to(writer, first_slice));
    GEM_TRY(append(writer, bins, slices * slice_bytes(writer)));
    writer->slices += slices;
    const bool grows = writer->slices > shape[GEM_TIME];
    shape[GEM_TIME] = GEM_MAX(shape[GEM_TIME], writer->slices);
    if (!writer->dataset)
        return GEM_OK;
    hsize_t extents[GEM_MOST_AXES];
    get_extents(writer, extents);
    if (grows)
        GEM_HDF5_TRY(&writer->hdf5, H5Dset_extent(writer->dataset, extents));
    return store(writer, first_slice, first_slice + slices, bins);
}

static gem_status put_digest(const gem_hdf5 *file, const char *name, uint64_t digest) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, digest);
    return gem_hdf5_put_text(file, file->file, name, text);
}

static gem_status describe(gem_histogram_writer *writer, const gem_run_facts *facts) {
    gem_hdf5 *file = &writer->hdf5;
    gem_config *config = &writer->config;
    if (writer->slices && writer->slices <= UINT32_MAX)
        config->histogram.time_bins = (gem_optional){true, writer->slices};
    GEM_TRY(gem_hdf5_put_settings(file, config));
    GEM_TRY(gem_hdf5_put_text(file, file->file, "title", config->dataset.title));
    GEM_TRY(gem_hdf5_put_text(file, file->file, "backend", facts->backend));
    GEM_TRY(put_digest(file, "digest", gem_histogram_writer_digest(writer)));
    if (facts->input_digest.given)
        GEM_TRY(put_digest(file, "input_digest", facts->input_digest.value));
    if (facts->last_time.given)
        GEM_TRY(gem_hdf5_put_number(file, file->file, "last_time", facts->last_time.value));
    hid_t counters;
    GEM_TRY(gem_hdf5_hold(file,
                          H5Gcreate2(file->file, "counters", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                          &counters));
    for (gem_counter c = 0; c < gem_counters_shown(writer->config.readout.layout); c++)
        GEM_TRY(gem_hdf5_put_number(file, counters, gem_counter_name(c), facts->counters[c]));
    GEM_TRY(gem_hdf5_put_number(file, counters, "masked", facts->masked));
    const gem_shape shape = gem_histogram_writer_shape(writer);
    for (unsigned axis = 0; axis < shape.axes; axis++)
        GEM_TRY(gem_hdf5_put_scale(file, writer->dataset, axis, &shape.of[axis]));
    return GEM_OK;
}

gem_status gem_histogram_writer_finish(gem_histogram_writer *writer, const gem_run_facts *facts) {
    GEM_TRY(skip_to(writer, writer->shape[GEM_TIME]));
    if (writer->dataset)
        return gem_hdf5_close(&writer->hdf5, describe(writer, facts));
    if (!writer->output)
        return GEM_OK;
    if (fseek(gem_output_file(writer->output), 0, SEEK_SET) != 0)
        return gem_fail(GEM_FAILED, "cannot write %s: %m", gem_output_path(writer->output));
    write_npy_header(writer); /* now with the length of an open time axis */
    return GEM_OK;
}

uint64_t gem_histogram_writer_digest(const gem_histogram_writer *writer) {
    return XXH3_64bits_digest(writer->hash);
}

void gem_histogram_writer_close(gem_histogram_writer *writer) {
    gem_hdf5_close(&writer->hdf5, GEM_FAILED); /* still open only after another failure */
    gem_output_close(writer->output);
    gem_chunker_close(writer->chunker);
    XXH3_freeState(writer->hash);
}
