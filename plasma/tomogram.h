/* A tomogram: the frames of every slice and band, as an HDF5 file (docs/tomography.md). */
#ifndef GEM_PLASMA_TOMOGRAM_H
#define GEM_PLASMA_TOMOGRAM_H

#include "io/hdf5_file.h"
#include "plasma/bands.h"
#include "plasma/frame.h"

/* What each frame has beside its image. */
typedef enum gem_frame_figure {
    GEM_FRAME_TOTAL,
    GEM_FRAME_CORE,
    GEM_FRAME_R,
    GEM_FRAME_Z,
    GEM_FRAME_CHI_SQUARED,
    GEM_FRAME_POOR,
    GEM_FRAME_FIGURES
} gem_frame_figure;

/* It starts zeroed. Close `file` even after a failure. */
typedef struct gem_tomogram {
    gem_hdf5 file;
    hid_t images, figures[GEM_FRAME_FIGURES];
    uint64_t slices;
    size_t bands;
    double edges[GEM_MAX_BANDS + 1]; /* of the bands, in the unit of the charge axis */
    gem_pixels pixels;
} gem_tomogram;

/* The settings have no `auto` left, but for a time_start, which then counts as 0. */
gem_status gem_tomogram_create(gem_tomogram *self, const gem_output *output,
                               const gem_config *config, const gem_band_bins *bands,
                               const gem_pixels *pixels);
gem_status gem_tomogram_put(const gem_tomogram *self, uint64_t slice, size_t band,
                            const gem_frame *frame);

/* Whether this HDF5 file is one. */
bool gem_path_is_tomogram(const char *path);

/* Gives the settings that it was made with. */
gem_status gem_tomogram_open(gem_tomogram *self, const char *path, gem_config *config);

/* Reads one figure of every band of a slice, or one image. */
gem_status gem_tomogram_read_figure(const gem_tomogram *self, gem_frame_figure figure,
                                    uint64_t slice, double *values);
gem_status gem_tomogram_read_image(const gem_tomogram *self, uint64_t slice, size_t band,
                                   float *image);

#endif
