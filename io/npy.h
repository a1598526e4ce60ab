/* NumPy's .npy files: histograms, and tables. */
#ifndef GEM_IO_NPY_H
#define GEM_IO_NPY_H

#include <stdio.h>

#include "core/file.h"
#include "io/layout.h"

typedef struct gem_npy {
    const uint8_t *data;
    gem_layout item; /* a plain type is one field with no name */
    bool is_fortran;
    size_t axes;
    uint64_t shape[3];
} gem_npy;

/* Also checks the file's length. `name` is for messages. */
gem_status gem_npy_parse(gem_mapping file, const char *name, gem_npy *npy);

bool gem_npy_is_plain(const gem_npy *npy, gem_field_kind kind, unsigned bits);

/* A structured array, or a plain one with two axes. The columns of that are named 0, 1 and so on,
 * and also by `plain_names`, which ends with NULL. */
gem_status gem_npy_read_table(const char *path, const char *const *plain_names,
                              const gem_query *query);

/* The header's length does not depend on the first axis's, so it can be written again once that is
 * known. The caller checks `file` for errors. */
void gem_npy_write_header(FILE *file, const gem_layout *item, size_t axes, const uint64_t *shape);

#endif
