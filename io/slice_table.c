#include "io/slice_table.h"

/* A row in memory has every counter, and one in the file only the first `counters`. */
static gem_status make_row_type(gem_hdf5 *file, size_t counters, size_t bytes, hid_t *type) {
    static const char *const leading[] = {"start", "version", "flags"};
    GEM_TRY(gem_hdf5_hold(file, H5Tcreate(H5T_COMPOUND, bytes), type));
    for (size_t i = 0; i < GEM_COUNT(leading) + counters; i++) {
        const char *name = i < GEM_COUNT(leading)
                               ? leading[i]
                               : gem_counter_name((gem_counter)(i - GEM_COUNT(leading)));
        GEM_HDF5_TRY(file, H5Tinsert(*type, name, i * sizeof(uint64_t), H5T_STD_U64LE));
    }
    return GEM_OK;
}

gem_status gem_slice_table_create(gem_slice_table *table, gem_hdf5 *file,
                                  gem_readout_layout layout) {
    const size_t counters = gem_counters_shown(layout);
    hid_t space, properties, stored;
    *table = (gem_slice_table){.file = file};
    GEM_TRY(make_row_type(file, counters, sizeof(gem_slice_row), &table->row_type));
    GEM_TRY(make_row_type(
        file, counters, offsetof(gem_slice_row, counters) + counters * sizeof(uint64_t), &stored));
    GEM_TRY(
        gem_hdf5_hold(file, H5Screate_simple(1, &(hsize_t){0}, &(hsize_t){H5S_UNLIMITED}), &space));
    GEM_TRY(gem_hdf5_compression(file, 1, &(hsize_t){GEM_COUNT(table->rows)}, &properties));
    if (file->is_lasting) /* its last chunk is rewritten in place, so it is not compressed */
        GEM_HDF5_TRY(file, H5Premove_filter(properties, H5Z_FILTER_ALL));
    GEM_TRY(gem_hdf5_hold(
        file, H5Dcreate2(file->file, "slices", stored, space, H5P_DEFAULT, properties, H5P_DEFAULT),
        &table->dataset));
    return gem_hdf5_put_number(file, table->dataset, "format", GEM_SLICE_TABLE_FORMAT);
}

gem_status gem_slice_table_flush(gem_slice_table *table) {
    const hsize_t length = table->length, count = table->held, first = length - count;
    table->held = 0;
    GEM_HDF5_TRY(table->file, H5Dset_extent(table->dataset, &length));
    return gem_hdf5_transfer(table->file, table->dataset, table->row_type, 1, &first, &count,
                             table->rows);
}

gem_status gem_slice_table_add(gem_slice_table *table, const gem_slice_row *row) {
    if (table->held == GEM_COUNT(table->rows))
        GEM_TRY(gem_slice_table_flush(table));
    table->rows[table->held++] = *row;
    table->length++;
    return GEM_OK;
}
