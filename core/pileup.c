#include "core/pileup.h"

#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "core/clusters.h"

enum { EVENTS_A_POOL = 8192 };

static const uint64_t unknown_tick = UINT64_MAX;

static const double loss_to_warn_of = 0.15;

gem_pileup gem_pileup_start(const gem_config *config) {
    return (gem_pileup){.clock_hz = gem_decimal_to_double(config->dataset.clock_hz),
                        .max_size = config->clusters.max_size,
                        .is_local = config->packs.kind == GEM_LOCAL_RULE,
                        .layout = config->readout.layout};
}

static double passed_of(const uint64_t *counters) {
    double passed = (double)counters[GEM_CLUSTERS];
    for (int cut = GEM_REJECTED_SIZE; cut <= GEM_REJECTED_SHAPE; cut++)
        passed -= (double)counters[cut];
    return passed;
}

/* The share of the clusters that hold several photons. Those fail the cuts, but so do single
 * photons where the cuts are tight. So a rejection counts only as far as there are signs of photons
 * that come together: packs with several clusters, and channels that fire twice. */
static double merged_share(const uint64_t *counters) {
    const double clusters = (double)counters[GEM_CLUSTERS];
    const double beside_another = clusters - (double)counters[GEM_PACKS];
    const double explained = beside_another / 2 + 10 * (double)counters[GEM_REJECTED_REPEAT];
    return fmax(fmin(clusters - passed_of(counters), explained), 0) / clusters;
}

/* The same under the local rule, where repeats are the only sign. Size is judged before them, and
 * so hides many. The later cuts see only the photons that touch without sharing a channel. */
static double merged_share_of_local(const uint64_t *counters) {
    const double repeats = (double)counters[GEM_REJECTED_REPEAT];
    const double later = (double)counters[GEM_REJECTED_SPAN] + (double)counters[GEM_REJECTED_SHAPE];
    return (repeats + fmin((double)counters[GEM_REJECTED_SIZE], 10 * repeats) +
            fmin(later, repeats)) /
           fmax((double)counters[GEM_CLUSTERS], 1);
}

/* Where clusters hardly end, a few giant ones hold most photons, and only the events tell. This is
 * 0 where they tell nothing. */
static double fewest_photons(const gem_pileup *pileup, const uint64_t *counters) {
    const double passed = passed_of(counters), clusters = (double)counters[GEM_CLUSTERS];
    /* Under the local rule, a spark or a channel that never stops makes a giant that costs few
     * photons. Where photons make one, many of the other clusters fail the cuts too. */
    if (pileup->is_local && passed > 0.9 * clusters)
        return 0;
    /* A tight max_size cuts single photons too, so it is trusted only where it is wide. On pads
     * where most clusters fail, a photon may be large along both x and y. */
    const double largest =
        gem_layout_has_pads(pileup->layout) && passed < 0.5 * clusters ? 16 * 16 : 16;
    return (double)counters[GEM_EVENTS] / fmax(pileup->max_size, largest);
}

/* The share of the photons that are lost, less `sigmas` times its statistical error. */
static double loss_of(const gem_pileup *pileup, const uint64_t *counters, double sigmas) {
    /* Under the local rule, a long cluster counts only in the slice where it ends. */
    const double clusters = fmax((double)counters[GEM_CLUSTERS], pileup->is_local);
    if (!counters[GEM_EVENTS] || clusters == 0)
        return 0;
    /* A photon survives if it touches neither the one before it nor the one after. */
    const double merged =
        pileup->is_local ? merged_share_of_local(counters) : merged_share(counters);
    const double apart = 1 - fmax(merged - sigmas * sqrt(merged / clusters), 0);
    const double photons = fewest_photons(pileup, counters);
    /* On strip planes it has to survive on each, and then to be matched beyond doubt. */
    const double doubtful = (double)counters[GEM_AMBIGUOUS] / fmax(passed_of(counters), 1);
    const double survives = pow(apart, 2 * gem_clusters_a_photon(pileup->layout)) *
                            (1 - fmax(doubtful - sigmas * sqrt(4 * doubtful / clusters), 0));
    return 1 - fmin(survives, photons > 0 ? (clusters + sigmas * sqrt(clusters)) / photons : 1);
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

void gem_pileup_add_totals(gem_pileup *pileup, const uint64_t totals[GEM_COUNTERS]) {
    gem_pileup_add(pileup, unknown_tick, totals);
}

gem_pileup_estimate gem_pileup_estimated(const gem_pileup *pileup) {
    gem_pileup all = *pileup;
    judge_pool(&all);
    const bool is_dated = all.worst_loss > 0 && all.worst_tick != unknown_tick;
    return (gem_pileup_estimate){.loss = all.lost_events / fmax(all.events, 1),
                                 .worst_loss = all.worst_loss,
                                 .worst_seconds =
                                     is_dated ? (double)all.worst_tick / all.clock_hz : NAN};
}

gem_warning gem_pileup_warning(const gem_pileup *pileup) {
    const gem_pileup_estimate estimate = gem_pileup_estimated(pileup);
    gem_warning warning = {""};
    char worst[64] = "";
    if (!isnan(estimate.worst_seconds))
        snprintf(worst, sizeof worst, ", and %.0f %% at its worst, at %.13g s",
                 100 * estimate.worst_loss, estimate.worst_seconds);
    if (estimate.worst_loss > 0)
        snprintf(warning.text, sizeof warning.text,
                 "pile-up lost about %.0f %% of the photons%s; %s; lower the photon rate or "
                 "%s",
                 100 * estimate.loss, worst,
                 pileup->accepted
                     ? "the brightest channels lose more, so rates and profiles are distorted"
                     : "no cluster was accepted",
                 gem_layout_planes(pileup->layout) ? "match.max_gap" : "packs.max_gap");
    return warning;
}

/* ---- Samples, for a run that has only totals ---- */

enum { MOST_SAMPLES = 64 };

/* Adds samples of a pool's worth of events each, evenly spread from the event of rank `first` on.
 */
static gem_status add_samples(gem_pileup *pileup, const gem_input *input, size_t first,
                              size_t count) {
    const gem_axes *axes = &input->rule.axes;
    gem_sample samples[MOST_SAMPLES];
    GEM_TRY(gem_clusters_sample(input, first, EVENTS_A_POOL, count, samples));
    for (const gem_sample *sample = samples; sample < samples + count; sample++)
        gem_pileup_add(
            pileup, (uint64_t)gem_axes_slice_start(axes, gem_axes_open_slice(axes, sample->time)),
            sample->counters);
    return GEM_OK;
}

/* Of all runs of `events` events that start at a multiple of that within a stream, the quickest. */
static gem_span quickest_run(const gem_streams *streams, const gem_span *spans, size_t count,
                             size_t events) {
    enum { PROBES_A_RELEASE = 128 };
    gem_span quickest = {0};
    uint64_t fewest_ticks = UINT64_MAX;
    for (size_t s = 0, probes = 0; s < count; s++)
        for (gem_span rest = spans[s]; rest.events >= events;) {
            const gem_span run = gem_span_take(&rest, events);
            const uint64_t ticks = gem_span_time(&run, events - 1) - gem_span_time(&run, 0);
            if (ticks < fewest_ticks)
                quickest = run, fewest_ticks = ticks;
            if (++probes % PROBES_A_RELEASE == 0)
                gem_streams_release(streams);
        }
    return quickest;
}

/* The rank of the event at which one stream's events come fastest; 0 if there are too few to tell.
 */
static size_t busiest_rank(const gem_streams *streams) {
    enum { RUNS = 1024, SHORTEST_RUN = EVENTS_A_POOL / 4, PARTS = 16 };
    const size_t events = GEM_MAX(gem_streams_events(streams) / RUNS, SHORTEST_RUN);
    gem_span run = quickest_run(streams, streams->span, streams->count, events);
    while (run.events > SHORTEST_RUN)
        run = quickest_run(streams, &run, 1, GEM_MAX(run.events / PARTS, SHORTEST_RUN));
    gem_edge edge = {{0}};
    if (run.events)
        gem_edge_after_time(streams, gem_span_time(&run, 0), &edge);
    size_t rank = 0;
    for (size_t s = 0; s < streams->count; s++)
        rank += edge.before[s];
    return rank;
}

static bool warns(const gem_pileup *pileup) {
    return gem_pileup_estimated(pileup).worst_loss > 0;
}

gem_status gem_pileup_sample(gem_pileup *pileup, const gem_input *input,
                             const uint64_t totals[GEM_COUNTERS]) {
    gem_pileup sampled = *pileup;
    gem_pileup_add_totals(pileup, totals);
    GEM_TRY(add_samples(&sampled, input, busiest_rank(&input->streams), 1));
    judge_pool(&sampled);
    if (warns(&sampled) || warns(pileup)) {
        /* The mean loss comes from the even samples alone, since the busiest time is not typical.
         */
        sampled.events = sampled.lost_events = 0;
        GEM_TRY(add_samples(&sampled, input, 0, MOST_SAMPLES));
        sampled.accepted = totals[GEM_ACCEPTED];
        /* On a large detector a sample lasts so few ticks that it cuts giant clusters to pieces. */
        const double unseen =
            gem_pileup_estimated(pileup).loss - gem_pileup_estimated(&sampled).worst_loss;
        if (warns(&sampled) && !(pileup->is_local && unseen > 0))
            *pileup = sampled;
    }
    return GEM_OK;
}
