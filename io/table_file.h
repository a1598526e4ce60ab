/* Tables in files of any format, which a name's extension chooses: .npy, .h5, or else CSV. */
#ifndef GEM_IO_TABLE_FILE_H
#define GEM_IO_TABLE_FILE_H

#include "io/hdf5_table.h"

/* `name` is the table's in an HDF5 file, as gem_hdf5_table_read takes it. The columns of a plain
 * .npy array take the names of `plain_names`, which ends with NULL. */
gem_status gem_table_file_read(const char *path, const char *name, const char *const *plain_names,
                               const gem_query *query);

typedef enum gem_table_format { GEM_CSV, GEM_NPY, GEM_HDF5, GEM_RAW } gem_table_format;

gem_table_format gem_table_format_of(const char *path);

/* Whether the name's extension is that of a format that is written here. */
bool gem_path_is_table(const char *path);

/* The caller zeroes it, and fills in the first three fields. */
typedef struct gem_table_writer {
    gem_table_format format;
    gem_layout layout;
    const char *name; /* of the dataset in HDF5 */

    gem_output *output; /* NULL for standard output */
    FILE *file;
    gem_hdf5_table hdf5;
    uint8_t *records;
    size_t held, capacity;
    uint64_t rows;
} gem_table_writer;

/* The path "-" is standard output. Close the writer even after a failure. */
gem_status gem_table_writer_open(gem_table_writer *writer, const char *path,
                                 const gem_config *config);

/* A value for each field, as gem_field_put takes it. CSV takes only whole numbers. */
gem_status gem_table_writer_add(gem_table_writer *writer, const uint64_t *values);

/* Adds rows that are in the file's form already: packed records, or lines of CSV. A writer takes
 * either these or values. */
gem_status gem_table_writer_add_encoded(gem_table_writer *writer, const void *bytes, size_t size,
                                        size_t rows);

/* Leaves writer->output ready for gem_output_commit. */
gem_status gem_table_writer_finish(gem_table_writer *writer);

void gem_table_writer_close(gem_table_writer *writer);

#endif
