/* The strip or pad that a photon lands on takes the most charge, and how much does not depend on
 * the others. So a channel's response is the peak of its charges where it leads the neighbours on
 * all its sides. Which channel leads depends on the gains, so the two are found in turn.
 *
 * A channel beside a dead or masked one is blind on that side. It also seems to lead the photons
 * that land there, which leave it less charge. How far that lowers its peak is measured on the
 * channels that see all sides, by ignoring so many of their neighbours.
 */
#include "detector/gain_fit.h"

#include <gsl/gsl_sf_gamma.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "core/clusters.h"
#include "detector/occupancy.h"
#include "detector/pad_groups.h"
#include "detector/spectral_line.h"

enum {
    MOST_ROUNDS = 30,
    LEAST_CLUSTERS = 100, /* for a strip to be fitted */
    /* Pads are many, so they must do with fewer. A group is made to expect twice as many. */
    LEAST_ON_PADS = 25,
    LEAST_TO_GUESS = 10, /* for it to have a peak of its own, to hold its neighbours against */
    ENOUGH_HITS = 60000,
    MOST_HITS = 1 << 25,
    MOST_SIDES = 6
};

/* The peak is the mean of what lies this near it, which leaves out an escape peak and pile-up. */
static const double window_low = 0.7, window_high = 1.5;

typedef struct reading {
    uint32_t channel; /* counted from the fitter's first */
    uint16_t charge;
    bool is_sampled;
    bool is_last; /* of its cluster */
} reading;

typedef struct tally {
    double count, sum, squares, below_peak, saturated;
} tally;

typedef struct channel {
    double peak, last_peak; /* of this round, and of the one before */
    tally readings;         /* those sampled, in ADC counts */
    tally leads;            /* of a round, over the peak; those of its whole group */
    uint32_t sides[MOST_SIDES], side_count; /* its neighbours that exist */
    int blind_sides; /* the detector's edge is none: no photons land beyond it */
    bool sees_all_sides, has_peak;
} channel;

/* It fits a row, all pads, or one plane of strips. */
typedef struct fitter {
    gem_readout readout;
    uint32_t first_channel, channel_count;
    channel *channels;
    gem_pad_share *shares; /* for each channel; on a row, every one is a group by itself */
    reading *readings;     /* cluster after cluster, each by rising channel */
    size_t count;
    uint32_t lowest_charge, highest_charge;
    /* The readings of channels that see all sides, over their peaks, by how many neighbours have
     * more. */
    tally outdone[MOST_SIDES + 1];
} fitter;

static void add_to(tally *self, double weight, double value) {
    self->count += weight;
    self->sum += weight * value;
    self->squares += weight * value * value;
    self->below_peak += weight * (value < 1);
}

static void add_tally(tally *self, double weight, const tally *more) {
    self->count += weight * more->count;
    self->sum += weight * more->sum;
    self->squares += weight * more->squares;
    self->below_peak += weight * more->below_peak;
    self->saturated += weight * more->saturated;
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
    return (int)((const reading *)left)->channel - (int)((const reading *)right)->channel;
}

/* Each channel's sample is its first readings. A cluster is kept if any of its readings is in a
 * sample, for to leave some of a channel's clusters out would favour some places within its strip.
 */
static gem_status sample_cluster(void *context, const gem_found_cluster *cluster) {
    fitter *self = context;
    const size_t size = cluster->row.size;
    if (!is_usable(&cluster->row) || self->count + size > MOST_HITS ||
        cluster->row.first_channel - self->first_channel >= self->channel_count)
        return GEM_OK;
    reading *const first = self->readings + self->count;
    bool is_wanted = false;
    for (size_t i = 0; i < size; i++) {
        const gem_event event = cluster->events[i].event;
        const uint32_t c = event.channel - self->first_channel;
        channel *own = &self->channels[c];
        self->shares[c].clusters += 1.0 / (double)size;
        const bool is_sampled = own->readings.count < ENOUGH_HITS;
        add_to(&own->readings, is_sampled, event.charge);
        is_wanted |= is_sampled;
        self->lowest_charge = GEM_MIN(self->lowest_charge, event.charge);
        self->highest_charge = GEM_MAX(self->highest_charge, event.charge);
        first[i] = (reading){c, (uint16_t)event.charge, is_sampled, false};
    }
    qsort(first, size, sizeof *first, by_channel);
    first[size - 1].is_last = true;
    self->count += is_wanted ? size : 0;
    return GEM_OK;
}

static int all_sides(const fitter *self) {
    return self->readout.layout == GEM_HEXAGONAL ? 6 : self->readout.layout == GEM_SQUARE ? 4 : 2;
}

static int least_clusters(const fitter *self) {
    return self->readout.layout == GEM_ROW ? LEAST_CLUSTERS : LEAST_ON_PADS;
}

static bool is_fitted(const fitter *self, const channel *own) {
    return own->has_peak && own->leads.count >= least_clusters(self);
}

static double over_peak(const fitter *self, const reading *at) {
    return at->charge / self->channels[at->channel].peak;
}

static bool is_beside(const channel *own, uint32_t other) {
    for (uint32_t side = 0; side < own->side_count; side++)
        if (own->sides[side] == other)
            return true;
    return false;
}

/* Of two equal neighbours, the lower channel leads. */
static void count_cluster(fitter *self, const reading *cluster, size_t size, bool is_first) {
    double values[GEM_MAX_CLUSTER_SIZE];
    for (size_t i = 0; i < size; i++)
        values[i] = over_peak(self, &cluster[i]);
    for (size_t i = 0; i < size; i++) {
        const double value = values[i];
        if (!cluster[i].is_sampled || (!is_first && (value < window_low || value > window_high)))
            continue;
        channel *own = &self->channels[cluster[i].channel];
        int higher = 0;
        for (size_t j = 0; j < size; j++)
            higher += (j < i ? values[j] >= value : values[j] > value) &&
                      is_beside(own, cluster[j].channel);
        if (!higher) {
            add_to(&own->leads, 1, value);
            own->leads.saturated += cluster[i].charge == self->highest_charge;
        }
        if (own->sees_all_sides && own->has_peak)
            add_to(&self->outdone[higher], 1, value);
    }
}

/* The factor by which so many blind sides lower a peak; 1 until there is something to go by. A
 * reading counts once for each choice of those sides that hides all its higher neighbours. */
static double lowering(const fitter *self, int blind_sides) {
    tally blind = {0};
    for (int higher = 0; higher <= blind_sides; higher++)
        add_tally(
            &blind,
            gsl_sf_choose((unsigned)(all_sides(self) - higher), (unsigned)(blind_sides - higher)),
            &self->outdone[higher]);
    return self->outdone[0].sum > 0 ? mean_of(&blind) / mean_of(&self->outdone[0]) : 1;
}

/* Leaves each channel with the leads of its group, as they would be with no blind side. */
static void count_leads(fitter *self, bool is_first) {
    memset(self->outdone, 0, sizeof self->outdone);
    for (uint32_t c = 0; c < self->channel_count; c++)
        self->channels[c].leads = (tally){0};
    for (size_t first = 0, i = 0; i < self->count; i++)
        if (self->readings[i].is_last) {
            count_cluster(self, self->readings + first, i + 1 - first, is_first);
            first = i + 1;
        }
    for (uint32_t c = 0; c < self->channel_count; c++) {
        channel *own = &self->channels[c];
        const double factor = lowering(self, own->blind_sides);
        own->leads.sum /= factor;
        own->leads.squares /= factor * factor;
        if (self->shares[c].group != c)
            add_tally(&self->channels[self->shares[c].group].leads, 1, &own->leads);
    }
    for (uint32_t c = 0; c < self->channel_count; c++)
        self->channels[c].leads = self->channels[self->shares[c].group].leads;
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
static double fit_once(fitter *self, bool is_first) {
    count_leads(self, is_first);
    tally fitted = {0};
    for (channel *own = self->channels; own < self->channels + self->channel_count; own++) {
        const tally *leads = &own->leads;
        own->last_peak = own->peak;
        own->has_peak = leads->count >= LEAST_TO_GUESS && leads->sum > 0;
        if (own->has_peak)
            own->peak *= is_first ? leads->squares / leads->sum : mean_of(leads);
        add_to(&fitted, is_fitted(self, own), own->peak);
    }
    guess_the_rest(self->channels, self->channel_count);
    for (uint32_t c = 0; c < self->channel_count; c++)
        self->channels[c].peak = self->channels[self->shares[c].group].peak;
    return fitted.count > 0 ? mean_of(&fitted) : 0;
}

static bool has_settled(const fitter *self) {
    for (const channel *own = self->channels; own < self->channels + self->channel_count; own++)
        if (fabs(own->peak - own->last_peak) > 1e-9 * own->last_peak)
            return false;
    return true;
}

/* Noise readings are most common just above the threshold, and a fit takes that edge for a peak. */
static bool is_edge_of_noise(const fitter *self, double mean_peak) {
    const double lopsided = 0.55; /* a line has half of its charges below their mean */
    tally leads = {0};
    for (uint32_t c = 0; c < self->channel_count; c++)
        add_tally(&leads, self->shares[c].group == c, &self->channels[c].leads);
    return self->lowest_charge > window_low * mean_peak &&
           leads.below_peak > lopsided * leads.count;
}

/* Looks for the line among the calibrated clusters. A photon's charge is that of all its planes. */
static gem_status add_line(const fitter *self, double mean_peak, gem_gain_fit *fit) {
    if (is_edge_of_noise(self, mean_peak))
        return gem_fail(GEM_FAILED, "the run has no line: its charges crowd just above the "
                                    "threshold, as those of noise do");
    gem_line_search search = {0};
    double charge = 0, largest = 0;
    for (const reading *at = self->readings; at < self->readings + self->count; at++) {
        charge += is_fitted(self, &self->channels[at->channel]) ? over_peak(self, at)
                                                                : at->charge / mean_peak;
        largest = fmax(largest, over_peak(self, at));
        if (!at->is_last)
            continue;
        gem_line_search_add(&search, charge, largest >= window_low && largest <= window_high);
        charge = largest = 0;
    }
    GEM_TRY(gem_line_search_finish(&search, &charge));
    fit->line_charge += charge * mean_peak;
    return GEM_OK;
}

static gem_status fit_gains(fitter *self, gem_gain_fit *fit) {
    double mean = 0, squares = fit->fitted * pow(fit->spread, 2);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        mean = fit_once(self, round == 0);
        if (round > 0 && has_settled(self))
            break;
    }
    if (mean == 0)
        return gem_fail(GEM_FAILED,
                        "no channel has the %d clusters in a peak that it takes to find "
                        "its gain; take a longer run",
                        least_clusters(self));
    for (uint32_t c = 0; c < self->channel_count; c++) {
        const channel *own = &self->channels[c];
        const tally *leads = &own->leads;
        if (!is_fitted(self, own))
            continue;
        const double variance = leads->squares * leads->count / (leads->sum * leads->sum) - 1;
        gem_set_gain(fit->calibration, self->first_channel + c,
                     (uint32_t)lround(GEM_UNIT_GAIN * fmin(mean / own->peak, GEM_MAX_GAIN)));
        fit->worst_error = fmax(fit->worst_error, sqrt(fmax(variance, 0) / leads->count));
        fit->saturated = fmax(fit->saturated, leads->saturated / leads->count);
        fit->fitted++;
        fit->grouped += self->shares[c].side > 1;
        fit->widest_group = GEM_MAX(fit->widest_group, self->shares[c].side);
        squares += pow(own->peak / mean - 1, 2);
    }
    fit->spread = sqrt(squares / fit->fitted);
    return add_line(self, mean, fit);
}

/* Square pads that touch only at a corner share too little charge to matter. */
static void find_sides(const fitter *self, uint32_t c, channel *own) {
    const gem_readout *readout = &self->readout;
    const uint32_t columns = readout->layout == GEM_ROW ? self->channel_count : readout->columns;
    const gem_place at = gem_readout_place(readout, c);
    for (uint32_t y = at.y ? at.y - 1 : 0; y <= at.y + 1; y++)
        for (uint32_t x = at.x ? at.x - 1 : 0; x <= at.x + 1 && x < columns; x++) {
            const uint32_t other = y * columns + x;
            const bool is_corner = readout->layout == GEM_SQUARE && x != at.x && y != at.y;
            if (other != c && other < self->channel_count && !is_corner &&
                gem_readout_are_neighbours(readout, at, (gem_place){x, y}))
                own->sides[own->side_count++] = other;
        }
}

/* Notes which channels have a neighbour that tells nothing. */
static void survey_channels(fitter *self, const gem_occupancy *occupancy) {
    const uint8_t *health = occupancy->health + self->first_channel;
    const uint64_t *events = occupancy->events + self->first_channel;
    for (uint32_t c = 0; c < self->channel_count; c++) {
        channel *own = &self->channels[c];
        int lit_sides = 0;
        find_sides(self, c, own);
        for (uint32_t side = 0; side < own->side_count; side++) {
            own->blind_sides += health[own->sides[side]] != GEM_HEALTHY;
            lit_sides += events[own->sides[side]] > 0;
        }
        own->peak = 1;
        own->sees_all_sides = lit_sides == all_sides(self) && !own->blind_sides;
        self->shares[c] = (gem_pad_share){.is_sound = health[c] == GEM_HEALTHY, .group = c};
    }
}

/* What all fitters work from. */
typedef struct gain_run {
    gem_input input; /* whose calibration only masks the hot channels, and is not its own */
    gem_occupancy *occupancy;
} gain_run;

static gem_status sample_and_fit(fitter *self, const gain_run *run, gem_gain_fit *fit) {
    survey_channels(self, run->occupancy);
    GEM_TRY(gem_clusters_find(&run->input, true, sample_cluster, self));
    if (self->readout.layout != GEM_ROW)
        gem_pads_group(self->shares, self->channel_count, self->readout.columns, 2 * LEAST_ON_PADS);
    return fit_gains(self, fit);
}

static gem_status fit_part(const gain_run *run, uint32_t first, uint32_t count, gem_gain_fit *fit) {
    const gem_readout *readout = &run->input.rule.readout;
    fitter self = {.readout = {1, gem_layout_has_pads(readout->layout) ? readout->layout : GEM_ROW,
                               readout->columns},
                   .first_channel = first,
                   .channel_count = count,
                   .channels = calloc(count + 1, sizeof *self.channels),
                   .shares = calloc(count + 1, sizeof *self.shares),
                   .readings =
                       calloc(GEM_MIN(gem_streams_events(&run->input.streams) + 1, MOST_HITS),
                              sizeof *self.readings),
                   .lowest_charge = UINT16_MAX};
    const gem_status status = self.channels && self.shares && self.readings
                                  ? sample_and_fit(&self, run, fit)
                                  : gem_fail_memory();
    free(self.channels);
    free(self.shares);
    free(self.readings);
    return status;
}

static gem_status fit_parts(gain_run *run, const gem_config *config, gem_gain_fit *fit) {
    const uint32_t planes = gem_layout_planes(config->readout.layout),
                   strips = config->readout.columns;
    fit->channels = planes ? planes * strips : run->occupancy->channels;
    for (uint32_t c = 0; c < fit->channels; c++)
        fit->masked += fit->calibration->masked[c] = run->occupancy->health[c] == GEM_HOT;
    run->input.calibration = fit->masked ? fit->calibration : NULL;
    if (!gem_trim_masked(run->input.calibration, &run->input.streams))
        return gem_fail_disorder();
    GEM_TRY(gem_input_fit(&run->input, config));
    if (!planes)
        return fit_part(run, 0, fit->channels, fit);
    for (uint32_t plane = 0; plane < planes; plane++) {
        const gem_status status = fit_part(run, plane * strips, strips, fit);
        if (status != GEM_OK)
            return gem_fail(status, "plane %c: %s", gem_plane_letter(plane), gem_error_message());
    }
    return GEM_OK;
}

gem_status gem_gain_fit_make(const gem_streams *raw, const gem_config *config, gem_gain_fit *fit) {
    *fit = (gem_gain_fit){0};
    gain_run run = {.input.streams = *raw};
    GEM_TRY(gem_calibration_new(&fit->calibration));
    GEM_TRY(gem_occupancy_measure(raw, config, &run.occupancy));
    const gem_status status = fit_parts(&run, config, fit);
    free(run.occupancy);
    return status;
}
