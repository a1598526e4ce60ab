/* What the page shows of a pulse, summed from its slices. It is a plain value of a fixed size,
 * whatever the histogram's, and it depends on nothing but the slices. */
#ifndef GEM_LIVE_DISPLAY_H
#define GEM_LIVE_DISPLAY_H

#include "core/pileup.h"
#include "io/json.h"
#include "plasma/frame.h"
#include "plasma/sight.h"

enum {
    GEM_DISPLAY_COLUMNS = 400,
    GEM_DISPLAY_ROWS = 256,    /* for a row's positions */
    GEM_DISPLAY_SIDE = 128,    /* of the detector's image */
    GEM_DISPLAY_PIXELS = 96,   /* the same, of the tomogram */
    GEM_DISPLAY_ENERGIES = 512 /* of the spectrum */
};

/* An axis whose bins are shown `group` to a cell. */
typedef struct gem_display_axis {
    uint32_t bins, group, cells;
} gem_display_axis;

/* A stretch of time. */
typedef struct gem_display_column {
    uint64_t slices, counters[GEM_COUNTERS];
    double ratio, usual; /* of its last slice */
    bool is_flagged, is_alarm;
    float counts[GEM_DISPLAY_ROWS];
} gem_display_column;

/* The spectrum and the image are summed over a fixed number of slices. */
typedef struct gem_exposure {
    uint64_t slices, spectrum[GEM_DISPLAY_ENERGIES];
    float image[GEM_DISPLAY_SIDE * GEM_DISPLAY_SIDE];
} gem_exposure;

typedef struct gem_display {
    gem_scale scales[GEM_AXES];
    gem_display_axis x, y, energy; /* a row's positions lie along x */
    bool is_image;
    gem_pileup no_pileup;
    gem_outline outline;

    /* The rest begins anew with each pulse. */
    uint64_t slices, slices_a_column;
    double start_seconds;
    gem_display_column columns[GEM_DISPLAY_COLUMNS]; /* a ring */
    gem_exposure open, finished;
    gem_plasma_view view; /* with no pixels if there is none; its image is `tomogram` */
    float tomogram[GEM_DISPLAY_PIXELS * GEM_DISPLAY_PIXELS];
} gem_display;

/* It starts zeroed. */
void gem_display_start(gem_display *display, const gem_config *config, const gem_axes *axes);

/* Slice 0 begins a pulse. `view` may be NULL. */
void gem_display_add(gem_display *display, const gem_slice *slice, uint32_t flags,
                     const gem_plasma_view *view);

/* It is null before the first slice. */
json_t *gem_json_display(const gem_display *display);

#endif
