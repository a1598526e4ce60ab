/* Checks on how an HDF5 dataset is stored, for faults that the library hides or explains badly. */
#ifndef GEM_IO_HDF5_STORAGE_H
#define GEM_IO_HDF5_STORAGE_H

#include "io/hdf5_file.h"

/* A virtual dataset takes its rows from others, its sources. This fails if one is missing, where
 * the library would make rows up from the fill value. */
gem_status gem_hdf5_check_sources(const gem_hdf5 *file, hid_t dataset);

/* Call it after a read has failed. It fails too, and names a filter that is missing, if any. */
gem_status gem_hdf5_blame_filter(const gem_hdf5 *file, hid_t dataset);

#endif
