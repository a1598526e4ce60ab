#include "io/hdf5_table.h"

#include <stdlib.h>

static hid_t type_of(const gem_field *field) {
    const hid_t types[][4] = {{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE},
                              {H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE},
                              {-1, -1, H5T_IEEE_F32LE, H5T_IEEE_F64LE}};
    return types[field->kind][__builtin_ctz(field->bits / 8)];
}

gem_status gem_hdf5_table_create(gem_hdf5_table *table, const gem_output *output,
                                 const gem_config *config, const char *name,
                                 const gem_layout *layout) {
    gem_hdf5 *file = &table->file;
    hid_t space, properties;
    table->rows = 0;
    GEM_TRY(gem_hdf5_create(file, output));
    GEM_TRY(gem_hdf5_put_settings(file, config));
    GEM_TRY(gem_hdf5_hold(file, H5Tcreate(H5T_COMPOUND, layout->record_bytes), &table->type));
    for (const gem_field *field = layout->fields; field < layout->fields + layout->count; field++)
        GEM_HDF5_TRY(file,
                     H5Tinsert(table->type, field->name, field->first_bit / 8, type_of(field)));
    GEM_TRY(
        gem_hdf5_hold(file, H5Screate_simple(1, &table->rows, &(hsize_t){H5S_UNLIMITED}), &space));
    GEM_TRY(gem_hdf5_compression(file, 1, &(hsize_t){GEM_HDF5_CHUNK_ROWS}, &properties));
    return gem_hdf5_hold(
        file,
        H5Dcreate2(file->file, name, table->type, space, H5P_DEFAULT, properties, H5P_DEFAULT),
        &table->dataset);
}

gem_status gem_hdf5_table_append(gem_hdf5_table *table, void *records, size_t count) {
    const hsize_t first = table->rows;
    table->rows += count;
    GEM_HDF5_TRY(&table->file, H5Dset_extent(table->dataset, &table->rows));
    return gem_hdf5_transfer(&table->file, table->dataset, table->type, 1, &first,
                             &(hsize_t){count}, records);
}

/* Rows are read as they are stored, since the library's conversions clamp. */
static gem_status add_member(const gem_hdf5_table *table, unsigned number, gem_layout *layout) {
    const hid_t type = H5Tget_member_type(table->type, number);
    GEM_HDF5_TRY(&table->file, type);
    const H5T_class_t class = H5Tget_class(type);
    const size_t bytes = H5Tget_size(type);
    gem_status status = GEM_OK;
    if ((class == H5T_INTEGER && bytes <= 8) ||
        (class == H5T_FLOAT && (bytes == 4 || bytes == 8))) {
        char *name = H5Tget_member_name(table->type, number);
        const gem_field field = {.kind = class == H5T_FLOAT               ? GEM_FLOAT
                                         : H5Tget_sign(type) == H5T_SGN_2 ? GEM_SIGNED
                                                                          : GEM_UNSIGNED,
                                 .is_big_endian = H5Tget_order(type) == H5T_ORDER_BE,
                                 .bits = 8 * (unsigned)bytes,
                                 .first_bit = 8 * H5Tget_member_offset(table->type, number)};
        status = name ? gem_layout_add(layout, name, field) : gem_fail_memory();
        H5free_memory(name);
    }
    H5Tclose(type);
    return status;
}

static gem_status describe(gem_hdf5_table *table, const char *name, gem_layout *layout) {
    gem_hdf5 *file = &table->file;
    hid_t space;
    if (H5Lexists(file->file, name, H5P_DEFAULT) <= 0)
        return gem_fail(GEM_FAILED, "%s has no dataset /%s", file->name, name);
    GEM_TRY(gem_hdf5_hold(file, H5Dopen2(file->file, name, H5P_DEFAULT), &table->dataset));
    GEM_TRY(gem_hdf5_hold(file, H5Dget_type(table->dataset), &table->type));
    GEM_TRY(gem_hdf5_hold(file, H5Dget_space(table->dataset), &space));
    if (H5Tget_class(table->type) != H5T_COMPOUND || H5Sget_simple_extent_ndims(space) != 1)
        return gem_fail(GEM_FAILED, "%s: /%s is no table: it needs named fields and one axis",
                        file->name, name);
    GEM_HDF5_TRY(file, H5Sget_simple_extent_dims(space, &table->rows, NULL));
    layout->record_bytes = H5Tget_size(table->type);
    for (int member = 0; member < H5Tget_nmembers(table->type); member++)
        GEM_TRY(add_member(table, (unsigned)member, layout));
    return GEM_OK;
}

static gem_status read_rows(gem_hdf5_table *table, const char *name, const gem_query *query) {
    gem_layout layout = {0};
    GEM_TRY(describe(table, name, &layout));
    uint8_t *records = calloc(GEM_HDF5_CHUNK_ROWS, GEM_MAX(layout.record_bytes, 1));
    gem_status status =
        records ? gem_layout_read(&layout, table->file.name, NULL, 0, 0, query) : gem_fail_memory();
    for (hsize_t first = 0; first < table->rows && status == GEM_OK; first += GEM_HDF5_CHUNK_ROWS) {
        const hsize_t count = GEM_MIN(table->rows - first, GEM_HDF5_CHUNK_ROWS);
        status = gem_hdf5_transfer(&table->file, table->dataset, table->type, 1, &first, &count,
                                   records);
        if (status == GEM_OK)
            status = gem_layout_read(&layout, table->file.name, records, first, count, query);
    }
    free(records);
    return status;
}

gem_status gem_hdf5_table_read(const char *path, const char *name, const gem_query *query) {
    gem_hdf5_table table = {0};
    gem_status status = gem_hdf5_open(&table.file, path, NULL);
    if (status == GEM_OK)
        status = read_rows(&table, name, query);
    return gem_hdf5_close(&table.file, status);
}
