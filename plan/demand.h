/* What a detector sends and what it loses, from short generated samples with their truth. */
#ifndef GEM_PLAN_DEMAND_H
#define GEM_PLAN_DEMAND_H

#include "gen/score.h"
#include "plan/pulse.h"
#include "plan/work.h"

/* Each is a number a second. */
typedef struct gem_rates {
    double events, packs, clusters;
    double card_events[GEM_MAX_STREAMS];
    double photons, lost[GEM_LOSSES]; /* of those that pass the window */
} gem_rates;

typedef struct gem_demand {
    gem_work_kind kind;
    size_t cards;
    double slice_seconds, slice_bytes; /* of the histogram */
    gem_rates mean, peak;              /* over the pulse */
    gem_stage peak_stage;
    double max_size; /* clusters.max_size */
    bool is_rough;   /* a sample had few events, or was short beside the dead time */
} gem_demand;

/* Without the losses, which take most of the time, the rates of photons are 0. */
gem_status gem_demand_find(const gem_settings *settings, double pulse_seconds, bool with_losses,
                           gem_demand *demand);

static inline double gem_demand_event_bytes(const gem_demand *demand) {
    return (double)gem_record_bytes(demand->kind.record);
}

/* Its events a second. */
double gem_rates_busiest_card(const gem_rates *rates);

/* Sets of causes, as bits by gem_loss. On strip planes, a match that is in doubt is pile-up, and a
 * missing one is a cut. */
enum {
    GEM_BY_PILEUP = 1 << GEM_LOST_PILEUP | 1 << GEM_LOST_AMBIGUOUS,
    GEM_BY_CUTS = 1 << GEM_LOST_SIZE | 1 << GEM_LOST_REPEAT | 1 << GEM_LOST_SPAN |
                  1 << GEM_LOST_SHAPE | 1 << GEM_LOST_UNMATCHED,
    GEM_BY_OTHERS = (1 << GEM_LOSSES) - 1 - GEM_BY_PILEUP - GEM_BY_CUTS
};

/* The share of the photons that is lost to those causes; NaN if there are no photons. */
double gem_rates_lost(const gem_rates *rates, unsigned causes);

static inline double gem_rates_lost_to_pileup_and_cuts(const gem_rates *rates) {
    return gem_rates_lost(rates, GEM_BY_PILEUP | GEM_BY_CUTS);
}

/* How the losses of a steady source grow with its rate. */
typedef struct gem_loss_curve {
    gem_rates quiet; /* at a rate so low that photons hardly ever meet */
    double limit; /* the source.photon_rate at which pile-up and cuts take `share` of the photons:
                     0 if they do at any rate, and NaN if they never do */
} gem_loss_curve;

gem_status gem_loss_curve_find(const gem_settings *settings, double share, gem_loss_curve *curve);

#endif
