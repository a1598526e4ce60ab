#include "io/hdf5_table.h"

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
    GEM_TRY(gem_hdf5_create(file, output, config));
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
