/* The table `/slices` of a histogram file: a row for each slice, with its counters and flags. */
#ifndef GEM_IO_SLICE_TABLE_H
#define GEM_IO_SLICE_TABLE_H

#include "core/rule.h"
#include "io/hdf5_file.h"

enum { GEM_SLICE_TABLE_FORMAT = 1 };

typedef struct gem_slice_row {
    uint64_t start, version, flags, counters[GEM_COUNTERS];
} gem_slice_row;

typedef struct gem_slice_table {
    gem_hdf5 *file;
    hid_t dataset, row_type; /* held by the file */
    uint64_t length;         /* with the rows that are still held here */
    size_t held;
    gem_slice_row rows[512];
} gem_slice_table;

gem_status gem_slice_table_create(gem_slice_table *table, gem_hdf5 *file,
                                  gem_readout_layout layout);
gem_status gem_slice_table_add(gem_slice_table *table, const gem_slice_row *row);

/* Hands the held rows to the file. Call it before the file is closed. */
gem_status gem_slice_table_flush(gem_slice_table *table);

#endif
