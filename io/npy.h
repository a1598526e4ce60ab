/* Histograms as NumPy .npy files: little-endian u32 in C order, with three axes. */
#ifndef GEM_IO_NPY_H
#define GEM_IO_NPY_H

#include <stdio.h>

#include "gemsxr.h"

/* The caller checks `file` for errors. */
void gem_npy_write(FILE *file, const uint64_t shape[3], const uint32_t *bins);

/* Reads the header, checks the file's length against it, and leaves `file` at the first bin. */
gem_status gem_npy_read_header(FILE *file, const char *path, uint64_t shape[3]);

#endif
