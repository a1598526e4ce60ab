/* The strip that a photon lands on takes the most charge, and how much does not depend on the other
 * strips. So a channel's response is the peak of its charges where it leads both its neighbours.
 * Which channel leads depends on the gains, so the two are found in turn.
 *
 * A channel beside a dead or masked strip is blind on that side. It also seems to lead the photons
 * that land there, which leave it less charge. How far that lowers its peak is measured on the
 * channels that see both sides, by ignoring one neighbour of theirs or both.
 */
#include "detector/gain_fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "core/clusters.h"
#include "detector/occupancy.h"
#include "detector/spectral_line.h"

enum {
    MOST_ROUNDS = 30,
    LEAST_CLUSTERS = 100, /* for a channel to be fitted */
    LEAST_TO_GUESS = 10,  /* for it to have a peak of its own, to hold its neighbours against */
    ENOUGH_HITS = 60000,
    MOST_HITS = 1 << 25,
    SIDES = 2
};

/* The peak is the mean of what lies this near it, which leaves out an escape peak and pile-up. */
static const double window_low = 0.7, window_high = 1.5;

typedef struct reading {
    uint16_t channel, charge;
    bool is_sampled;
    bool is_last; /* of its cluster */
} reading;

typedef struct tally {
    double count, sum, squares, below_peak, saturated;
} tally;

typedef struct channel {
    double peak, last_peak; /* of this round, and of the one before */
    tally readings;         /* those sampled, in ADC counts */
    tally leads;            /* of a round, over the peak */
    int blind_sides;        /* an end of the row is none: no photons land beyond it */
    bool sees_both_sides, has_peak;
} channel;

typedef struct fitter {
    gem_input input;   /* whose calibration only masks the hot channels, and is not its own */
    reading *readings; /* cluster after cluster, each by rising channel */
    size_t count;
    uint32_t lowest_charge, highest_charge;
    /* By the number of sides ignored: the leads of channels that see both, over their peaks. */
    tally as_if_blind[SIDES + 1];
    channel channels[GEM_MAX_CHANNELS];
} fitter;

static void add_to(tally *self, double weight, double value) {
    self->count += weight;
    self->sum += weight * value;
    self->squares += weight * value * value;
    self->below_peak += weight * (value < 1);
}

static double mean_of(const tally *self) {
    return self->sum / self->count;
}

/* Uneven gains make valleys, so shape is no reason to leave a cluster out. */
static bool is_usable(const gem_listed_cluster *cluster) {
    return cluster->outcome != GEM_REJECTED_SIZE && cluster->outcome != GEM_REJECTED_SPAN &&
           cluster->charge && cluster->size == cluster->channels;
}

static int by_channel(const void *left, const void *right) {
    return ((const reading *)left)->channel - ((const reading *)right)->channel;
}

/* Each channel's sample is its first readings. A cluster is kept if any of its readings is in a
 * sample, for to leave some of a channel's clusters out would favour some places within its strip.
 */
static gem_status sample_cluster(void *context, const gem_found_cluster *cluster) {
    fitter *self = context;
    const size_t size = cluster->row.size;
    if (!is_usable(&cluster->row) || self->count + size > MOST_HITS)
        return GEM_OK;
    reading *const first = self->readings + self->count;
    bool is_wanted = false;
    for (size_t i = 0; i < size; i++) {
        const gem_event event = cluster->events[i].event;
        channel *own = &self->channels[event.channel];
        const bool is_sampled = own->readings.count < ENOUGH_HITS;
        add_to(&own->readings, is_sampled, event.charge);
        is_wanted |= is_sampled;
        self->lowest_charge = GEM_MIN(self->lowest_charge, event.charge);
        self->highest_charge = GEM_MAX(self->highest_charge, event.charge);
        first[i] = (reading){(uint16_t)event.channel, (uint16_t)event.charge, is_sampled, false};
    }
    qsort(first, size, sizeof *first, by_channel);
    first[size - 1].is_last = true;
    self->count += is_wanted ? size : 0;
    return GEM_OK;
}

static bool is_fitted(const channel *own) {
    return own->has_peak && own->leads.count >= LEAST_CLUSTERS;
}

static double over_peak(const fitter *self, const reading *at) {
    return at->charge / self->channels[at->channel].peak;
}

static bool touches_next(const reading *at) {
    return !at->is_last && at[1].channel == at->channel + 1;
}

static void count_reading(fitter *self, const reading *at, bool is_first) {
    channel *own = &self->channels[at->channel];
    const double value = over_peak(self, at);
    if (!is_first && (value < window_low || value > window_high))
        return;
    const int sides_led =
        !(at > self->readings && touches_next(at - 1) && over_peak(self, at - 1) >= value) +
        !(touches_next(at) && over_peak(self, at + 1) > value);
    if (sides_led == SIDES) {
        add_to(&own->leads, 1, value);
        own->leads.saturated += at->charge == self->highest_charge;
    }
    if (own->sees_both_sides && own->has_peak) {
        add_to(&self->as_if_blind[0], sides_led == SIDES, value);
        add_to(&self->as_if_blind[1], sides_led, value); /* once for each side that it leads */
        add_to(&self->as_if_blind[SIDES], 1, value);
    }
}

/* The factor by which so many blind sides lower a peak; 1 until there is something to go by. */
static double lowering(const fitter *self, int blind_sides) {
    const tally *seeing = &self->as_if_blind[0], *blind = &self->as_if_blind[blind_sides];
    return seeing->sum > 0 ? mean_of(blind) / mean_of(seeing) : 1;
}

static bool lies_between_peaks(const channel *all, uint32_t count, uint32_t c) {
    bool left = false, right = false;
    for (uint32_t step = 1; step <= 2; step++) {
        left |= c >= step && all[c - step].has_peak;
        right |= c + step < count && all[c + step].has_peak;
    }
    return left && right;
}

/* A channel that seldom leads gets the others' mean peak. But one that lies between lit channels
 * is weak rather than dark, and would never lead with that, so it goes by the size of its readings.
 */
static void guess_the_rest(channel *all, uint32_t count) {
    tally peaks = {0}, over_readings = {0};
    for (const channel *own = all; own < all + count; own++)
        if (own->has_peak) {
            add_to(&peaks, 1, own->peak);
            add_to(&over_readings, 1, own->peak / mean_of(&own->readings));
        }
    for (uint32_t c = 0; c < count; c++)
        if (!all[c].has_peak && peaks.count > 0)
            all[c].peak = all[c].readings.sum > 0 && lies_between_peaks(all, count, c)
                              ? mean_of(&all[c].readings) * mean_of(&over_readings)
                              : mean_of(&peaks);
}

/* The first round has no peaks to go by. It takes a mean that favours large charges, to start well
 * above noise. Returns the mean peak of the fitted channels, or 0 if there are none. */
static double fit_once(fitter *self, uint32_t channels, bool is_first) {
    memset(self->as_if_blind, 0, sizeof self->as_if_blind);
    for (channel *own = self->channels; own < self->channels + channels; own++) {
        own->leads = (tally){0};
        own->last_peak = own->peak;
    }
    for (const reading *at = self->readings; at < self->readings + self->count; at++)
        if (at->is_sampled)
            count_reading(self, at, is_first);
    tally fitted = {0};
    for (channel *own = self->channels; own < self->channels + channels; own++) {
        const tally *leads = &own->leads;
        own->has_peak = leads->count >= LEAST_TO_GUESS && leads->sum > 0;
        if (own->has_peak)
            own->peak *= is_first ? leads->squares / leads->sum
                                  : mean_of(leads) / lowering(self, own->blind_sides);
        add_to(&fitted, is_fitted(own), own->peak);
    }
    guess_the_rest(self->channels, channels);
    return fitted.count > 0 ? mean_of(&fitted) : 0;
}

static bool has_settled(const fitter *self, uint32_t channels) {
    for (const channel *own = self->channels; own < self->channels + channels; own++)
        if (fabs(own->peak - own->last_peak) > 1e-9 * own->last_peak)
            return false;
    return true;
}

/* Noise readings are most common just above the threshold, and a fit takes that edge for a peak. */
static bool is_edge_of_noise(const fitter *self, uint32_t channels, double mean_peak) {
    const double lopsided = 0.55; /* a line has half of its charges below their mean */
    double count = 0, below = 0;
    for (const channel *own = self->channels; own < self->channels + channels; own++) {
        count += own->leads.count;
        below += own->leads.below_peak;
    }
    return self->lowest_charge > window_low * mean_peak && below > lopsided * count;
}

/* Looks for the line among the calibrated clusters. */
static gem_status find_line(const fitter *self, double mean_peak, gem_gain_fit *fit) {
    if (is_edge_of_noise(self, fit->channels, mean_peak))
        return gem_fail(GEM_FAILED, "the run has no line: its charges crowd just above the "
                                    "threshold, as those of noise do");
    gem_line_search search = {0};
    double charge = 0, largest = 0;
    for (const reading *at = self->readings; at < self->readings + self->count; at++) {
        charge +=
            is_fitted(&self->channels[at->channel]) ? over_peak(self, at) : at->charge / mean_peak;
        largest = fmax(largest, over_peak(self, at));
        if (!at->is_last)
            continue;
        gem_line_search_add(&search, charge, largest >= window_low && largest <= window_high);
        charge = largest = 0;
    }
    GEM_TRY(gem_line_search_finish(&search, &fit->line_charge));
    fit->line_charge *= mean_peak;
    return GEM_OK;
}

static gem_status fit_gains(fitter *self, gem_gain_fit *fit) {
    double mean = 0, squares = 0;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        mean = fit_once(self, fit->channels, round == 0);
        if (round > 0 && has_settled(self, fit->channels))
            break;
    }
    if (mean == 0)
        return gem_fail(GEM_FAILED,
                        "no channel has the %d clusters in a peak that it takes to find "
                        "its gain; take a longer run",
                        LEAST_CLUSTERS);
    for (uint32_t c = 0; c < fit->channels; c++) {
        const channel *own = &self->channels[c];
        const tally *leads = &own->leads;
        if (!is_fitted(own))
            continue;
        const double variance = leads->squares * leads->count / (leads->sum * leads->sum) - 1;
        gem_set_gain(fit->calibration, c,
                     (uint32_t)lround(GEM_UNIT_GAIN * fmin(mean / own->peak, GEM_MAX_GAIN)));
        fit->worst_error = fmax(fit->worst_error, sqrt(fmax(variance, 0) / leads->count));
        fit->saturated = fmax(fit->saturated, leads->saturated / leads->count);
        fit->fitted++;
        squares += pow(own->peak / mean - 1, 2);
    }
    fit->spread = sqrt(squares / fit->fitted);
    return find_line(self, mean, fit);
}

/* Masks the hot channels, and notes which channels have a neighbour that tells nothing. */
static gem_status survey_channels(fitter *self, const gem_streams *raw, const gem_config *config,
                                  gem_gain_fit *fit) {
    gem_occupancy *occupancy;
    GEM_TRY(gem_occupancy_measure(raw, config, &occupancy));
    fit->channels = occupancy->channels;
    for (uint32_t c = 0; c < fit->channels; c++) {
        channel *own = &self->channels[c];
        const bool has_left = c > 0, has_right = c + 1 < fit->channels;
        own->peak = 1;
        own->blind_sides = (has_left && occupancy->health[c - 1] != GEM_HEALTHY) +
                           (has_right && occupancy->health[c + 1] != GEM_HEALTHY);
        own->sees_both_sides = has_left && has_right && !own->blind_sides &&
                               occupancy->events[c - 1] && occupancy->events[c + 1];
        fit->masked += fit->calibration->masked[c] = occupancy->health[c] == GEM_HOT;
    }
    free(occupancy);
    return GEM_OK;
}

static gem_status sample_and_fit(fitter *self, const gem_streams *raw, const gem_config *config,
                                 gem_gain_fit *fit) {
    gem_input *input = &self->input;
    GEM_TRY(survey_channels(self, raw, config, fit));
    *input = (gem_input){.streams = *raw, .calibration = fit->masked ? fit->calibration : NULL};
    if (!gem_trim_masked(input->calibration, &input->streams))
        return gem_fail_disorder();
    GEM_TRY(gem_input_fit(input, config));
    self->readings =
        calloc(GEM_MIN(gem_streams_events(raw) + 1, MOST_HITS), sizeof *self->readings);
    if (!self->readings)
        return gem_fail_memory();
    self->lowest_charge = UINT16_MAX;
    GEM_TRY(gem_clusters_find(input, true, sample_cluster, self));
    return fit_gains(self, fit);
}

gem_status gem_gain_fit_make(const gem_streams *raw, const gem_config *config, gem_gain_fit *fit) {
    *fit = (gem_gain_fit){0};
    if (config->readout.layout != GEM_ROW)
        return gem_fail(GEM_INVALID,
                        "gains can be fitted only for readout.layout=row, not for pads");
    if (config->detector.channels.value > GEM_MAX_CHANNELS || gem_input_check_pack_channels(raw))
        return gem_fail(GEM_INVALID, "gains can be fitted for at most 65536 channels");
    GEM_TRY(gem_calibration_new(&fit->calibration));
    fitter *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    const gem_status status = sample_and_fit(self, raw, config, fit);
    free(self->readings);
    free(self);
    return status;
}
