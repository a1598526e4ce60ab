#include "core/pileup.h"

#include <math.h>
#include <stdio.h>

enum { EVENTS_A_POOL = 8192 };

static const double loss_to_warn_of = 0.15;

gem_pileup gem_pileup_start(const gem_config *config) {
    /* A tight max_size cuts single photons too, so it is trusted only where it is wide. */
    return (gem_pileup){.clock_hz = gem_decimal_to_double(config->dataset.clock_hz),
                        .most_events_a_photon = fmax((double)config->clusters.max_size, 16)};
}

/* The share of the clusters that hold several photons. Those fail the cuts, but so do single
 * photons where the cuts are tight. So a rejection counts only as far as there are signs of photons
 * that come together: packs with several clusters, and channels that fire twice. */
static double merged_share(const uint64_t *counters) {
    const double clusters = (double)counters[GEM_CLUSTERS];
    const double passed = (double)counters[GEM_ACCEPTED] + (double)counters[GEM_OUT_OF_RANGE];
    const double beside_another = clusters - (double)counters[GEM_PACKS];
    const double explained = beside_another / 2 + 10 * (double)counters[GEM_REJECTED_REPEAT];
    return fmax(fmin(clusters - passed, explained), 0) / clusters;
}

/* The share of the photons that are lost, less `sigmas` times its statistical error. */
static double loss_of(const gem_pileup *pileup, const uint64_t *counters, double sigmas) {
    const double events = (double)counters[GEM_EVENTS], clusters = (double)counters[GEM_CLUSTERS];
    if (!counters[GEM_EVENTS] || !counters[GEM_CLUSTERS])
        return 0;
    /* A photon survives if it touches neither the one before it nor the one after. */
    const double merged = merged_share(counters);
    const double apart = 1 - fmax(merged - sigmas * sqrt(merged / clusters), 0);
    /* Where packs hardly end, a few giant clusters hold most photons, and only the events tell. */
    const double fewest_photons = events / pileup->most_events_a_photon;
    return 1 - fmin(apart * apart, (clusters + sigmas * sqrt(clusters)) / fewest_photons);
}

/* Events do not pile up, so they measure a pool's share of the photons. */
static void judge_pool(gem_pileup *pileup) {
    const uint64_t *counters = pileup->pool.counters;
    const double loss = loss_of(pileup, counters, 0);
    pileup->events += (double)counters[GEM_EVENTS];
    pileup->lost_events += loss * (double)counters[GEM_EVENTS];
    if (loss > pileup->worst_loss && loss_of(pileup, counters, 3) > loss_to_warn_of) {
        pileup->worst_loss = loss;
        pileup->worst_tick = pileup->pool.tick;
    }
    pileup->pool = (gem_pileup_pool){0};
}

void gem_pileup_add(gem_pileup *pileup, uint64_t tick, const uint64_t counters[GEM_COUNTERS]) {
    gem_pileup_pool *pool = &pileup->pool;
    pileup->accepted += counters[GEM_ACCEPTED];
    gem_counters_add(pool->counters, counters);
    if (counters[GEM_EVENTS] > pool->most_events) {
        pool->most_events = counters[GEM_EVENTS];
        pool->tick = tick;
    }
    if (pool->counters[GEM_EVENTS] >= EVENTS_A_POOL)
        judge_pool(pileup);
}

gem_pileup_estimate gem_pileup_estimated(const gem_pileup *pileup) {
    gem_pileup all = *pileup;
    judge_pool(&all);
    return (gem_pileup_estimate){.loss = all.lost_events / fmax(all.events, 1),
                                 .worst_loss = all.worst_loss,
                                 .worst_seconds = (double)all.worst_tick / all.clock_hz};
}

gem_warning gem_pileup_warning(const gem_pileup *pileup) {
    const gem_pileup_estimate estimate = gem_pileup_estimated(pileup);
    gem_warning warning = {""};
    if (estimate.worst_loss > 0)
        snprintf(warning.text, sizeof warning.text,
                 "pile-up lost about %.0f %% of the photons, and %.0f %% at its worst, at %.9g s; "
                 "%s; lower the photon rate or packs.max_gap",
                 100 * estimate.loss, 100 * estimate.worst_loss, estimate.worst_seconds,
                 pileup->accepted ? "the brightest channels lose more, so rates and profiles are "
                                    "distorted"
                                  : "no cluster was accepted");
    return warning;
}
