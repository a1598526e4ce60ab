/* Tables in HDF5: a dataset with one axis, whose rows have named fields. */
#ifndef GEM_IO_HDF5_TABLE_H
#define GEM_IO_HDF5_TABLE_H

#include "io/hdf5_file.h"
#include "io/layout.h"

enum { GEM_HDF5_CHUNK_ROWS = 1 << 16 };

typedef struct gem_hdf5_table {
    gem_hdf5 file;
    hid_t dataset, type;
    hsize_t rows;
} gem_hdf5_table;

/* The layout's fields are little-endian, of 1, 2, 4 or 8 bytes. Close `file` even after a failure.
 */
gem_status gem_hdf5_table_create(gem_hdf5_table *table, const gem_output *output,
                                 const gem_config *config, const char *name,
                                 const gem_layout *layout);

gem_status gem_hdf5_table_append(gem_hdf5_table *table, void *records, size_t count);

/* Reads a table, which may also be a group with a dataset for each column. A `name` that begins
 * with / says where the table is. Any other `name` is only tried first; a file that lacks it must
 * have just one table with the query's columns. */
gem_status gem_hdf5_table_read(const char *path, const char *name, const gem_query *query);

#endif
