/* What tomography makes of one slice and one band. */
#ifndef GEM_PLASMA_FRAME_H
#define GEM_PLASMA_FRAME_H

#include <stdbool.h>
#include <stdint.h>

/* Square pixels that cover the plasma, in rows of rising z. Lengths are in metres. */
typedef struct gem_pixels {
    uint32_t rows, columns;
    double r, z, side; /* the centre of the first */
} gem_pixels;

typedef struct gem_frame {
    float *emissivity;  /* rows x columns, in counts a slice, for each metre and unit of etendue */
    double total, core; /* its integrals over the plane, and over rho < 0.3 */
    double r, z;        /* its centroid; the magnetic axis if it is dark */
    double chi_squared; /* for each channel */
    bool is_poor;       /* the image does not explain the counts */
} gem_frame;

/* What a live analysis knows of the plasma after a slice. */
typedef struct gem_plasma_view {
    gem_pixels pixels;
    gem_frame frame;     /* of all energies */
    double ratio, usual; /* the core's impurity band over the rest; NaN while it is unknown */
    bool is_alarm;
} gem_plasma_view;

#endif
