/* Holds clusters against the truth (docs/truth.md has the matching rule). */
#ifndef GEM_GEN_SCORE_H
#define GEM_GEN_SCORE_H

#include "gen/no_events.h"

typedef enum gem_loss {
    GEM_LOST_THRESHOLD, /* it has no events, for any gem_silence */
    GEM_LOST_MASK,
    GEM_LOST_PILEUP,
    GEM_LOST_SIZE, /* this and the next six are in the order of gem_counter */
    GEM_LOST_REPEAT,
    GEM_LOST_SPAN,
    GEM_LOST_SHAPE,
    GEM_LOST_RANGE,
    GEM_LOST_UNMATCHED, /* these two only on strip planes */
    GEM_LOST_AMBIGUOUS,
    GEM_LOST_OTHERWISE,
    GEM_LOSSES
} gem_loss;

extern const char *const gem_loss_names[GEM_LOSSES];

#define GEM_USUAL_POSITION_WINDOW 1.5

typedef struct gem_scoring {
    const char *clusters;     /* another program's list; NULL for ours */
    gem_optional time_window; /* in ticks; by default, the longest delay of an event and one more */
    double position_window;   /* in channels */
    /* A cluster finds only a photon that made it (gen/origins.h), and not any that is near. Our own
     * clusters in two dimensions are always matched so, and another program's never can be. */
    bool by_origin;
} gem_scoring;

/* What cannot be known, for want of a match or of a charge, is NaN. */
typedef struct gem_score {
    uint64_t photons, found, lost[GEM_LOSSES];
    uint64_t silent[GEM_SILENCES]; /* the parts of lost[GEM_LOST_THRESHOLD] */
    uint64_t found_by_chance;      /* by the same clusters at the wrong times */
    uint64_t accepted;
    /* The accepted that find no photon, and those of them that are not even a piece of one. Neither
     * is known in an overlay, whose other streams have photons of their own. */
    gem_optional fakes, ghosts;
    bool is_by_origin;                         /* then nothing is found by chance */
    double position_bias, position_resolution; /* mean and sigma, in channels */
    double y_bias, y_resolution;               /* the same in rows of pads, or in strips of Y */
    double energy_bias, energy_resolution;     /* median and FWHM, as shares of the true energy */
} gem_score;

gem_status gem_score_make(const gem_data *data, const gem_truth *truth, const gem_config *config,
                          const gem_scoring *scoring, gem_score *score);

#endif
