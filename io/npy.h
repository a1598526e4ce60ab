/* NumPy's .npy files: histograms, and tables. */
#ifndef GEM_IO_NPY_H
#define GEM_IO_NPY_H

#include <stdio.h>

#include "base/file.h"
#include "io/layout.h"

typedef struct gem_npy {
    const uint8_t *data, *end;
    gem_layout item; /* a plain type is one field with no name */
    bool is_fortran;
    size_t axes;
    uint64_t shape[3];
} gem_npy;

/* Whether the bytes begin as a .npy file does. */
bool gem_npy_begins(gem_mapping bytes);

/* Also checks the file's length. `name` is for messages. */
gem_status gem_npy_parse(gem_mapping file, const char *name, gem_npy *npy);

bool gem_npy_is_plain(const gem_npy *npy, gem_field_kind kind, unsigned bits);

/* The header's length does not depend on the first axis's, so it can be written again once that is
 * known. The caller checks `file` for errors. */
void gem_npy_write_header(FILE *file, const gem_layout *item, size_t axes, const uint64_t *shape);

#endif
