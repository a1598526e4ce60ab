/* The strip that a photon lands on takes the most charge, and how much does not depend on the other
 * strips, or on whether there are any. So a channel's response is the peak of its charges in the
 * clusters that it leads. Which channel leads depends on the gains, so the two are found in turn.
 */
#include "core/gain_fit.h"

#include <math.h>
#include <stdlib.h>

#include "core/clusters.h"
#include "core/error.h"
#include "core/histogram.h"
#include "core/occupancy.h"

enum {
    ROUNDS = 30,
    LEAST_CLUSTERS = 100, /* for a channel to be fitted */
    ENOUGH_CLUSTERS = 20000,
    MOST_HITS = 1 << 25
};

/* The peak is the mean of what lies this near it, which leaves out an escape peak and pile-up. */
static const double window_low = 0.7, window_high = 1.5;

typedef struct hit {
    uint16_t channel, charge;
    bool is_last; /* of its cluster */
} hit;

typedef struct channel {
    double peak;
    double count, sum, squares, saturated; /* of a round */
    uint32_t sampled;
} channel;

typedef struct fitter {
    hit *hits;
    size_t count;
    uint32_t highest_charge;
    size_t next[GEM_MAX_CHANNELS / 2]; /* for each cluster of a pack: where its next hit goes */
    channel channels[GEM_MAX_CHANNELS];
} fitter;

/* Uneven gains make valleys, so shape is no reason to leave a cluster out. */
static bool is_wanted(fitter *self, const gem_found_cluster *cluster) {
    const gem_counter outcome = cluster->outcome;
    if (outcome == GEM_REJECTED_SIZE || outcome == GEM_REJECTED_SPAN || !cluster->charge ||
        cluster->size != cluster->measures.fired_channels ||
        self->count + cluster->size > MOST_HITS)
        return false;
    uint32_t *sampled = &self->channels[lround(gem_found_position(cluster))].sampled;
    return *sampled < ENOUGH_CLUSTERS && ++*sampled;
}

static gem_status sample_pack(void *context, const gem_found_pack *pack) {
    fitter *self = context;
    for (size_t c = 0; c < pack->count; c++) {
        self->next[c] = is_wanted(self, &pack->clusters[c]) ? self->count : SIZE_MAX;
        if (self->next[c] != SIZE_MAX) {
            self->count += pack->clusters[c].size;
            self->hits[self->count - 1].is_last = true;
        }
    }
    for (const gem_span *span = pack->events.span; span < pack->events.span + pack->events.count;
         span++)
        for (size_t i = 0; i < span->events; i++) {
            const gem_event event = gem_span_event(span, i);
            size_t *next = &self->next[gem_found_cluster_at(pack, event.channel)];
            if (*next == SIZE_MAX)
                continue;
            self->hits[*next].channel = (uint16_t)event.channel;
            self->hits[(*next)++].charge = (uint16_t)event.charge;
            self->highest_charge = GEM_MAX(self->highest_charge, event.charge);
        }
    return GEM_OK;
}

static void count_leader(fitter *self, hit leader, bool within_window) {
    channel *own = &self->channels[leader.channel];
    const double charge = leader.charge;
    if (within_window && (charge < window_low * own->peak || charge > window_high * own->peak))
        return;
    own->count++;
    own->sum += charge;
    own->squares += charge * charge;
    own->saturated += leader.charge == self->highest_charge;
}

/* The first round has no peaks to go by. It takes a mean that favours large charges, to start well
 * above noise. A channel with too few clusters gets the others' mean, which is returned. */
static double fit_once(fitter *self, uint32_t channels, bool is_first) {
    for (channel *own = self->channels; own < self->channels + channels; own++)
        *own = (channel){.peak = is_first ? 1 : own->peak};
    const hit *leader = NULL;
    for (const hit *at = self->hits; at < self->hits + self->count; at++) {
        if (!leader || at->charge * self->channels[leader->channel].peak >
                           leader->charge * self->channels[at->channel].peak)
            leader = at;
        if (at->is_last) {
            count_leader(self, *leader, !is_first);
            leader = NULL;
        }
    }
    double sum = 0, fitted = 0;
    for (channel *own = self->channels; own < self->channels + channels; own++)
        if (own->count >= LEAST_CLUSTERS) {
            sum += own->peak = is_first ? own->squares / own->sum : own->sum / own->count;
            fitted++;
        }
    for (channel *own = self->channels; own < self->channels + channels; own++)
        if (own->count < LEAST_CLUSTERS)
            own->peak = fitted ? sum / fitted : 1;
    return fitted ? sum / fitted : 0;
}

static gem_status fit_gains(fitter *self, gem_gain_fit *fit) {
    double mean = 0, squares = 0;
    for (int round = 0; round < ROUNDS; round++)
        mean = fit_once(self, fit->channels, round == 0);
    if (mean == 0)
        return gem_fail(GEM_FAILED,
                        "no channel has the %d clusters in a peak that it takes to find "
                        "its gain; take a longer run",
                        LEAST_CLUSTERS);
    for (uint32_t c = 0; c < fit->channels; c++) {
        const channel *own = &self->channels[c];
        if (own->count < LEAST_CLUSTERS)
            continue;
        const double variance = own->squares / own->count / (own->peak * own->peak) - 1;
        fit->calibration->gain[c] =
            (uint32_t)lround(GEM_UNIT_GAIN * fmin(mean / own->peak, GEM_MAX_GAIN));
        fit->worst_error = fmax(fit->worst_error, sqrt(fmax(variance, 0) / own->count));
        fit->saturated = fmax(fit->saturated, own->saturated / own->count);
        fit->fitted++;
        squares += pow(own->peak / mean - 1, 2);
    }
    fit->spread = sqrt(squares / fit->fitted);
    return GEM_OK;
}

static gem_status mask_hot_channels(const gem_streams *raw, const gem_config *config,
                                    gem_gain_fit *fit) {
    gem_occupancy *occupancy;
    GEM_TRY(gem_occupancy_measure(raw, config, &occupancy));
    fit->channels = occupancy->channels;
    for (uint32_t c = 0; c < fit->channels; c++)
        fit->masked += fit->calibration->masked[c] = occupancy->health[c] == GEM_HOT;
    free(occupancy);
    return GEM_OK;
}

static gem_status sample_and_fit(const gem_streams *streams, const gem_config *config,
                                 gem_gain_fit *fit) {
    gem_rule rule;
    GEM_TRY(gem_histogram_fit(config, streams, &rule));
    fitter *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->hits = calloc(GEM_MIN(gem_streams_events(streams) + 1, MOST_HITS), sizeof *self->hits);
    gem_status status =
        self->hits ? gem_clusters_find(streams, &rule, sample_pack, self) : gem_fail_memory();
    if (status == GEM_OK)
        status = fit_gains(self, fit);
    free(self->hits);
    free(self);
    return status;
}

gem_status gem_gain_fit_make(const gem_streams *raw, const gem_config *config, gem_gain_fit *fit) {
    *fit = (gem_gain_fit){0};
    GEM_TRY(gem_calibration_new(&fit->calibration));
    GEM_TRY(mask_hot_channels(raw, config, fit));
    gem_input input = {.streams = *raw};
    gem_status status = fit->masked ? gem_input_calibrate(raw, fit->calibration, &input) : GEM_OK;
    if (status == GEM_OK)
        status = sample_and_fit(&input.streams, config, fit);
    gem_unmap(&input.copy);
    return status;
}
