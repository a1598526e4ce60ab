/* Histograms in files: .npy, which is the bins alone, and HDF5, which describes itself. */
#ifndef GEM_IO_HISTOGRAM_FILE_H
#define GEM_IO_HISTOGRAM_FILE_H

#include "core/shape.h"
#include "io/hdf5_file.h"
#include "io/npy.h"
#include "io/slice_table.h"

typedef struct gem_histogram_file {
    uint64_t shape[GEM_AXES]; /* in an image, the positions are those along x */
    bool is_image;            /* it has y too: that of pads or of strip planes */
    uint64_t y_bins;          /* 1 on a row */
    gem_mapping mapping;
    gem_npy npy;
    gem_hdf5 hdf5;
    hid_t dataset;
    /* What an .h5 file may tell beside its bins. */
    gem_optional last_time; /* the tick of the latest event */
    gem_counters totals;    /* zero if it has none */
    bool has_slices;
} gem_histogram_file;

/* Overlays `settings`, which may be NULL, with the file's, if it has any. Close it even after a
 * failure. */
gem_status gem_histogram_file_open(gem_histogram_file *file, const char *path,
                                   gem_settings *settings);

/* Reads every charge bin of some positions in one slice, at one y. */
gem_status gem_histogram_file_read(const gem_histogram_file *file, uint64_t slice, uint64_t y,
                                   uint64_t first, uint64_t positions, uint32_t *bins);

typedef void gem_slice_row_visitor(void *context, uint64_t slice, const gem_slice_row *row);

/* Hands over the start, the flags and the counters of each row of /slices, if the file has that
 * table. */
gem_status gem_histogram_file_visit_slices(const gem_histogram_file *file,
                                           gem_slice_row_visitor *visit, void *context);

void gem_histogram_file_close(gem_histogram_file *file);

#endif
