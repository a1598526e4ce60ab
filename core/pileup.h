/* Estimates from the counters how many photons were lost because they shared a cluster with another
 * one. docs/pile-up.md gives the method, its accuracy and its limits. */
#ifndef GEM_CORE_PILEUP_H
#define GEM_CORE_PILEUP_H

#include "core/histogram.h"

/* Slices are pooled until they hold enough events to be judged. */
typedef struct gem_pileup_pool {
    gem_counters counters;
    uint64_t most_events, tick; /* of its fullest slice */
} gem_pileup_pool;

/* It is a plain value, which owns no memory. */
typedef struct gem_pileup {
    double clock_hz, max_size;
    bool is_local;
    gem_readout_layout layout;
    gem_pileup_pool pool;
    uint64_t accepted;
    double events, lost_events, worst_loss; /* of the pools that have been judged */
    uint64_t worst_tick;
} gem_pileup;

gem_pileup gem_pileup_start(const gem_config *config);

/* Adds the counters of the slice that starts at `tick`. Slices may be left out. */
void gem_pileup_add(gem_pileup *pileup, uint64_t tick, const uint64_t counters[GEM_COUNTERS]);

/* The same for a run's totals, of which the time is not known. */
void gem_pileup_add_totals(gem_pileup *pileup, const uint64_t totals[GEM_COUNTERS]);

/* For a run that did not count by slice, in place of adding anything: judges its totals and a
 * sample of its busiest time. Only if those show pile-up does it take samples all over the streams.
 */
gem_status gem_pileup_sample(gem_pileup *pileup, const gem_input *input,
                             const uint64_t totals[GEM_COUNTERS]);

/* Losses are shares of the photons, from 0 to 1. */
typedef struct gem_pileup_estimate {
    double loss;
    double worst_loss;    /* 0 unless it is surely large enough for a warning */
    double worst_seconds; /* NaN if there is no such loss, or if only totals are known */
} gem_pileup_estimate;

/* These two tell of all that was added so far, and more may be added afterwards. */
gem_pileup_estimate gem_pileup_estimated(const gem_pileup *pileup);

/* Empty, unless over 15 % of the photons were lost at some time. */
gem_warning gem_pileup_warning(const gem_pileup *pileup);

#endif
