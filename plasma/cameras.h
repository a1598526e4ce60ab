/* The cameras as a histogram shows them: where each line's counts are, and which lines to trust. */
#ifndef GEM_PLASMA_CAMERAS_H
#define GEM_PLASMA_CAMERAS_H

#include "core/calibration.h"
#include "plasma/bands.h"
#include "plasma/solver.h"

typedef struct gem_cameras {
    gem_sight sight; /* the lines that lie on the position axis */
    size_t off_axis; /* how many others there were */
    gem_axes axes;
    gem_solver *solver;
    bool is_masked[GEM_MOST_SIGHT_LINES];
    bool
        is_grazing[GEM_MOST_SIGHT_LINES]; /* it sees only the plasma's edge, and may well be dark */
    uint8_t dead_for[GEM_MOST_SIGHT_LINES]; /* the slices for which it is still taken for dead */
} gem_cameras;

/* `lines` is as for gem_sight_read. The settings' calibration gives the masks. The cameras start
 * zeroed, and are closed even after a failure. */
gem_status gem_cameras_open(gem_cameras *self, const char *lines, const gem_config *config,
                            const gem_axes *axes);

/* Takes the masks of another calibration, which may be NULL. */
void gem_cameras_mask(gem_cameras *self, const gem_calibration *calibration);

/* Each line's counts in one band of a slice. */
void gem_cameras_count(const gem_cameras *self, const uint32_t *bins, const gem_band_bins *bands,
                       size_t band, double *counts);

/* Leaves out the channels that are dark between bright ones, in these counts of all energies, until
 * they have counted again for a while. */
void gem_cameras_find_dead(gem_cameras *self, const double *counts);

void gem_cameras_close(gem_cameras *self);

#endif
