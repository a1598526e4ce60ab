/* NumPy's .npy files: histograms, and tables. */
#ifndef GEM_IO_NPY_H
#define GEM_IO_NPY_H

#include <stdio.h>

#include "base/file.h"
#include "io/layout.h"

/* A field that is passed over, since it is not one number that can be read. */
typedef struct gem_npy_unread {
    char name[64];
    const char *type; /* for messages, such as "timedelta64" or "an array" */
} gem_npy_unread;

typedef struct gem_npy {
    const uint8_t *data, *end;
    gem_layout item; /* a plain type is one field with no name */
    size_t unread_count;
    gem_npy_unread unread[GEM_MAX_FIELDS];
    bool is_fortran;
    size_t axes;
    uint64_t shape[4];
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
