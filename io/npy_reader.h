/* Reads a table from a .npy file. */
#ifndef GEM_IO_NPY_READER_H
#define GEM_IO_NPY_READER_H

#include "base/table.h"

/* A structured array, or a plain one with two axes, or several that were saved into one file. The
 * columns of a plain one are named 0, 1 and so on, and also by `plain_names`, which ends with NULL.
 */
gem_status gem_npy_read_table(const char *path, const char *const *plain_names,
                              const gem_query *query);

#endif
