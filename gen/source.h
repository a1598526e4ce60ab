/* The plasma as the detector sees it: when photons come, where, and with what energy. Times count
 * from the source's start. */
#ifndef GEM_GEN_SOURCE_H
#define GEM_GEN_SOURCE_H

#include "gen/spectrum.h"

/* The area on which photons land, as rows and columns of cells. A cell is a strip of a row, a pad,
 * or the crossing of an X and a Y strip. The last row of pads may be short. */
typedef struct gem_grid {
    gem_readout_layout layout;
    uint32_t columns, rows, cells;
} gem_grid;

gem_grid gem_grid_of(const gem_config *config);

/* On hexagons, a photon lands in the rectangle, one pad wide and one row high, that has the pad's
 * centre. These rectangles fill the plane too. */
typedef struct gem_photon {
    uint64_t tick;
    double within_tick;  /* 0 to 1 */
    uint32_t strip;      /* or other cell */
    double within_strip; /* 0 to 1 */
    double within_row;   /* 0 to 1, but 0 on a row */
    double energy;       /* keV */
} gem_photon;

/* A point of the area, in the units of the cluster list: a strip's or square pad's centre is its
 * number. */
typedef struct gem_spot {
    double x, y;
} gem_spot;

gem_spot gem_photon_spot(const gem_grid *grid, const gem_photon *photon);

/* The reverse. Returns false for a point that is off the area. */
bool gem_photon_land(const gem_grid *grid, gem_spot at, gem_photon *photon);

/* The values select random streams, so changing them changes the data. */
typedef enum gem_emitter { GEM_PLASMA, GEM_IMPURITY, GEM_EMITTERS } gem_emitter;

typedef struct gem_photon_source {
    gem_grid grid;
    gem_spectrum spectra[GEM_EMITTERS];
    gsl_ran_discrete_t *strips[GEM_EMITTERS]; /* the chance of landing on each strip */
    double clock_hz, per_tick[GEM_EMITTERS];
    /* Photons a second against seconds; if it has points, it replaces the plasma's rate. */
    gem_curve rates;
    struct {
        uint64_t period;
        double depth, crash;
        float *shape; /* for each strip: at most 1, and below 0 outside the core */
    } sawtooth;
    struct {
        double start, rise, decay;
    } influx;
} gem_photon_source;

/* `source` starts zeroed, and is closed even after a failure. */
gem_status gem_photon_source_open(const gem_config *config, gem_photon_source *source);
void gem_photon_source_close(gem_photon_source *source);

/* From -1 to 1, at this share of the sawtooth's period. */
double gem_sawtooth_swing(const gem_photon_source *source, double phase);

/* A rate, in photons a tick, that the emitter does not exceed between these two ticks. */
double gem_photon_bound(const gem_photon_source *source, gem_emitter emitter, double from,
                        double to);

/* A Poisson process is a Poisson number of photons, each at a uniform time. Drawing it so keeps
 * time in integers, where summed exponential gaps would pile up libm's last bits. A rate that
 * varies is drawn at its `bound` and thinned: this returns how many of the `count` photons are
 * left. */
size_t gem_photons_draw(const gem_photon_source *source, gem_emitter emitter, double bound,
                        gem_random *random, uint64_t start, uint64_t ticks, gem_photon *photons,
                        size_t count);

#endif
