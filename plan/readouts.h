/* Which readout to build: several, side by side along the photon rate, and advice for the highest.
 * docs/choose-a-readout.md describes it. */
#ifndef GEM_PLAN_READOUTS_H
#define GEM_PLAN_READOUTS_H

#include "bench/experiment.h"
#include "plan/capacity.h"

enum { GEM_MOST_READOUTS = 8, GEM_MOST_RATES = 64 };

/* A readout holds a rate if it loses at most GEM_LOSS_LIMIT of the photons, and at most this share
 * of what it accepts is ghosts. */
#define GEM_GHOST_LIMIT 0.01

typedef enum gem_merit {
    GEM_EFFICIENCY,
    GEM_GHOSTS,
    GEM_RESOLUTION,
    GEM_DATA_RATE,
    GEM_SERVERS,
    GEM_MERITS
} gem_merit;

/* One detector at one rate. */
typedef struct gem_prospect {
    double rate;
    gem_estimate of[GEM_MERITS];
    const char *design;         /* the one with the fewest servers; NULL if none could be planned */
    const char *servers_set_by; /* NULL if one will do */
    gem_loss main_loss;
    double cards, link_headroom;
} gem_prospect;

/* Whether most of what it loses is due to the rate, and not to its settings. */
static inline bool gem_prospect_is_crowded(const gem_prospect *prospect) {
    return prospect->main_loss == GEM_LOST_PILEUP || prospect->main_loss == GEM_LOST_AMBIGUOUS;
}

typedef struct gem_contender {
    const char *name;
    gem_settings settings;
    gem_config config;
    gem_prospect at[GEM_MOST_RATES];
    double limit; /* the highest rate that it holds; NaN if that is below all that were tried */
} gem_contender;

typedef struct gem_advice {
    const gem_contender *choice; /* NULL if none makes an image */
    bool holds;
    unsigned scale;    /* how many times wider it is to be, at the same pitch */
    gem_config config; /* with that, and with as many cards as its data need */
    gem_prospect prospect;
} gem_advice;

typedef struct gem_contest {
    gem_assumptions assumptions;
    size_t count, rates;
    gem_contender contenders[GEM_MOST_READOUTS];
    gem_advice advice;
} gem_contest;

/* The contenders have their names and settings. This checks those and the rates, before any work.
 */
gem_status gem_contest_prepare(gem_contest *contest, const gem_axis *rates);

gem_status gem_contest_run(gem_contest *contest, const gem_speed *speed, gem_progress *progress);

#endif
