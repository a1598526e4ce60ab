/* Writes whole chunks of a histogram in the form of gem_hdf5_compression's filters. HDF5 itself
 * would do that on one thread, and without knowing that most of the bytes are runs of zeroes. */
#ifndef GEM_IO_HDF5_CHUNKS_H
#define GEM_IO_HDF5_CHUNKS_H

#include "core/shape.h"
#include "io/hdf5_file.h"

typedef struct gem_chunker gem_chunker;

/* A chunk must be one stretch of the bins: whole along the last axes, and 1 along those before the
 * one that it divides. Close the chunker even after a failure. */
gem_status gem_chunker_open(int axes, const hsize_t *shape, const hsize_t *chunk, unsigned threads,
                            gem_chunker **chunker);

/* Both numbers of slices are multiples of a chunk's. Chunks with no counts are left unwritten. */
gem_status gem_chunker_write(gem_chunker *chunker, const gem_hdf5 *file, hid_t dataset,
                             uint64_t first_slice, uint64_t slices, const uint32_t *bins);

void gem_chunker_close(gem_chunker *chunker);

#endif
