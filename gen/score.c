/* Clusters and photons are matched by time and position alone, so that any program's are scored
 * alike. Why a photon was lost is told by what became of its events. */
#include "gen/score.h"

#include <math.h>
#include <stdlib.h>

#include "core/clusters.h"
#include "gen/detector.h"
#include "io/cluster_list.h"

const char *const gem_loss_names[] = {"threshold", "mask",  "pileup",       "size", "repeat",
                                      "span",      "shape", "out_of_range", "other"};

enum { RATIO_BINS = 1 << 14, MOST_RATIO = 4 };
enum { DISPLACED_WINDOWS = 10 };

/* The chance level comes from matching every cluster a second time, at a time that is not its own.
 */
typedef enum trial { IN_TIME, DISPLACED, TRIALS } trial;

typedef struct fate {
    bool is_found[TRIALS], has_events;
    uint32_t shared_events; /* those that no cluster has shown to be free of pile-up */
    uint8_t cut;            /* a gem_loss, or 0 for none */
} fate;

typedef struct scorer {
    const gem_data *data;
    const gem_truth *truth;
    const gem_scoring *scoring;
    gem_score *score;
    gem_input input;
    uint64_t time_window, displacement;
    double counts_per_kev;
    fate *fates;
    size_t near[TRIALS]; /* the photon at which the last search ended */

    double offsets, squared_offsets;
    uint64_t ratio_count, ratios[RATIO_BINS]; /* of the measured energy to the true */
} scorer;

/* Clusters come nearly in time order, so the search widens from where the last one ended. */
static size_t first_photon_from(const gem_truth *truth, uint64_t time, size_t near) {
    size_t low = near, high = near;
    for (size_t step = 1; low && truth->photons[low - 1].time >= time; step *= 2)
        low -= GEM_MIN(step, low);
    for (size_t step = 1; high < truth->count && truth->photons[high].time < time; step *= 2)
        high += GEM_MIN(step, truth->count - high);
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (truth->photons[middle].time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The nearest photon in the windows that has events and no cluster yet, or SIZE_MAX. */
static size_t nearest_photon(scorer *self, trial which, uint64_t time, double position) {
    const gem_truth *truth = self->truth;
    const uint64_t last = time + GEM_MIN(self->time_window, UINT64_MAX - time);
    size_t nearest = SIZE_MAX;
    double least = self->scoring->position_window;
    size_t *first = &self->near[which];
    *first = first_photon_from(truth, time - GEM_MIN(time, self->time_window), *first);
    for (size_t p = *first; p < truth->count && truth->photons[p].time <= last; p++) {
        const double distance = fabs(position - truth->photons[p].position);
        if (truth->photons[p].events && !self->fates[p].is_found[which] && distance <= least) {
            least = distance;
            nearest = p;
        }
    }
    return nearest;
}

/* Later by far more than the windows and the jitter, yet by so little that the rate is the same.
 * Past the last photon, time starts again from the first. */
static uint64_t displace(const scorer *self, uint64_t time) {
    const gem_truth *truth = self->truth;
    if (!truth->count)
        return time;
    const uint64_t first = truth->photons[0].time, last = truth->photons[truth->count - 1].time;
    if (time > last + GEM_MIN(self->time_window, UINT64_MAX - last) ||
        time < first - GEM_MIN(self->time_window, first))
        return time; /* it is near no photon as it is */
    const gem_u128 length = (gem_u128)(last - first) + 1;
    const gem_u128 since = time - GEM_MIN(time, first);
    return first + (uint64_t)((since + GEM_MIN(self->displacement, length / 2)) % length);
}

static void match_by_chance(scorer *self, uint64_t time, double position) {
    const size_t p = nearest_photon(self, DISPLACED, displace(self, time), position);
    if (p != SIZE_MAX) {
        self->fates[p].is_found[DISPLACED] = true;
        self->score->found_by_chance++;
    }
}

static void match(scorer *self, uint64_t time, double position, double energy) {
    const size_t p = nearest_photon(self, IN_TIME, time, position);
    match_by_chance(self, time, position);
    self->score->accepted++;
    if (p == SIZE_MAX) {
        self->score->fakes.value++;
        return;
    }
    const gem_true_photon photon = self->truth->photons[p];
    self->fates[p].is_found[IN_TIME] = true;
    self->offsets += position - photon.position;
    self->squared_offsets += pow(position - photon.position, 2);
    if (!isnan(energy) && photon.energy > 0) {
        self->ratios[(size_t)fmin(energy / photon.energy * RATIO_BINS / MOST_RATIO,
                                  RATIO_BINS - 1)]++;
        self->ratio_count++;
    }
}

static uint8_t loss_of(gem_counter outcome) {
    return (uint8_t)GEM_MIN(GEM_LOST_SIZE + (outcome - GEM_REJECTED_SIZE), GEM_LOST_OTHERWISE);
}

/* The photon that made an event of the input, or a negative number if none did. */
static int64_t origin_at(const scorer *self, size_t stream, size_t index) {
    const size_t first =
        gem_span_index_of(&self->data->streams.span[stream], &self->input.streams.span[stream]);
    return self->truth->origins[stream] ? self->truth->origins[stream][first + index] : -1;
}

static void count_events(scorer *self) {
    const gem_streams *streams = &self->input.streams;
    for (size_t s = 0; s < streams->count; s++)
        for (size_t i = 0; self->truth->origins[s] && i < streams->span[s].events; i++) {
            const int64_t origin = origin_at(self, s, i);
            const uint32_t channel = gem_span_event(&streams->span[s], i).channel;
            if (origin >= 0 && !gem_is_masked(self->input.calibration, channel)) {
                self->fates[origin].has_events = true;
                self->fates[origin].shared_events++;
            }
        }
}

/* The photon that made all of a cluster's events, or a negative number. No photon makes so many
 * that they are not listed. */
static int64_t sole_origin(const scorer *self, const gem_found_cluster *cluster) {
    int64_t sole = -1;
    for (size_t i = 0; cluster->events && i < cluster->row.size; i++) {
        const gem_labelled_event *event = &cluster->events[i];
        const int64_t origin = origin_at(self, gem_found_stream(event), gem_found_index(event));
        if (i && origin != sole)
            return -1;
        sole = origin;
    }
    return sole;
}

static gem_status score_cluster(void *context, const gem_found_cluster *cluster) {
    scorer *self = context;
    const gem_listed_cluster *row = &cluster->row;
    const int64_t origin = sole_origin(self, cluster);
    if (origin >= 0)
        self->fates[origin].shared_events -= (uint32_t)row->size;
    if (self->scoring->clusters)
        return GEM_OK;
    if (row->outcome == GEM_ACCEPTED)
        match(self, row->time, row->position, (double)row->charge / self->counts_per_kev);
    else if (origin >= 0 && !self->fates[origin].cut)
        self->fates[origin].cut = loss_of(row->outcome);
    return GEM_OK;
}

enum { TIME, POSITION, CHARGE, ENERGY, OUTCOME };

static gem_status score_row(void *context, const gem_cell *cells) {
    scorer *self = context;
    gem_counter outcome;
    gem_decimal exact_time;
    uint64_t time;
    double position, energy = NAN;
    bool is_whole;
    GEM_TRY(gem_cluster_list_outcome(&cells[OUTCOME], &outcome));
    if (outcome != GEM_ACCEPTED &&
        (gem_cell_is_empty(&cells[POSITION]) || gem_cell_equals(&cells[POSITION], "nan")))
        return GEM_OK;
    GEM_TRY(gem_cell_decimal(&cells[TIME], 0x1p64, &exact_time));
    gem_decimal_times(exact_time, 1, &time, &is_whole);
    if (is_whole)
        GEM_TRY(gem_cell_whole(&cells[TIME], UINT64_MAX, &time));
    GEM_TRY(gem_cell_signed(&cells[POSITION], GEM_MAX_LOCAL_CHANNELS, &position));
    if (cells[ENERGY].column) {
        GEM_TRY(gem_cell_real(&cells[ENERGY], 1e12, &energy));
    } else if (cells[CHARGE].column) {
        GEM_TRY(gem_cell_real(&cells[CHARGE], 0x1p64, &energy));
        energy /= self->counts_per_kev;
    }
    if (outcome == GEM_ACCEPTED) {
        match(self, time, position, energy);
        return GEM_OK;
    }
    const size_t p = nearest_photon(self, IN_TIME, time, position);
    if (p != SIZE_MAX && !self->fates[p].cut)
        self->fates[p].cut = loss_of(outcome);
    return GEM_OK;
}

static double ratio_quantile(const scorer *self, double share) {
    double wanted = share * (double)self->ratio_count;
    for (size_t bin = 0; bin < RATIO_BINS && self->ratio_count; bin++) {
        const double count = (double)self->ratios[bin];
        if (wanted <= count)
            return ((double)bin + wanted / count) * MOST_RATIO / RATIO_BINS;
        wanted -= count;
    }
    return NAN;
}

static void sum_up(const scorer *self, gem_score *score) {
    const double fwhm_per_quartile_range = 1.74564; /* of a Gaussian; quartiles ignore the tails */
    score->photons = self->truth->count;
    score->fakes.given = true;
    for (size_t s = 0; s < self->data->streams.count; s++)
        score->fakes.given &= self->truth->origins[s] != NULL;
    for (size_t p = 0; p < self->truth->count; p++) {
        const fate own = self->fates[p];
        if (own.is_found[IN_TIME])
            score->found++;
        else
            score->lost[!self->truth->photons[p].events ? GEM_LOST_THRESHOLD
                        : !own.has_events               ? GEM_LOST_MASK
                        : own.shared_events             ? GEM_LOST_PILEUP
                        : own.cut                       ? own.cut
                                                        : GEM_LOST_OTHERWISE]++;
    }
    const double found = score->found ? (double)score->found : NAN,
                 median = ratio_quantile(self, 0.5);
    score->position_bias = self->offsets / found;
    score->position_resolution =
        sqrt(fabs(self->squared_offsets / found - pow(score->position_bias, 2)));
    score->energy_bias = median - 1;
    score->energy_resolution = fwhm_per_quartile_range *
                               (ratio_quantile(self, 0.75) - ratio_quantile(self, 0.25)) / median;
}

static gem_status score_all(scorer *self, const gem_config *config) {
    const gem_scoring *scoring = self->scoring;
    self->time_window = scoring->time_window.given ? scoring->time_window.value
                                                   : gem_detector_max_delay(config) + 1;
    self->displacement =
        DISPLACED_WINDOWS * (self->time_window + gem_detector_max_delay(config) + 1);
    self->counts_per_kev = config->dataset.counts_per_kev.digits
                               ? gem_decimal_to_double(config->dataset.counts_per_kev)
                               : NAN;
    GEM_TRY(gem_input_open(&self->data->streams, config, &self->input));
    const gem_query query = {.count = 5,
                             .names = {"time", "position", "charge", "energy", "outcome"},
                             .optional = 1u << CHARGE | 1u << ENERGY | 1u << OUTCOME,
                             .handle = score_row,
                             .context = self};
    if (scoring->clusters)
        GEM_TRY(gem_table_file_read(scoring->clusters, "clusters",
                                    (const char *[]){"time", "position", "charge", NULL}, &query));
    count_events(self);
    GEM_TRY(gem_clusters_find(&self->input, true, score_cluster, self));
    sum_up(self, self->score);
    gem_config as_generated; /* the detector that made the data, whatever is set to analyse them */
    GEM_TRY(gem_settings_resolve(&self->data->settings, &as_generated));
    return gem_silences_count(&self->data->streams, self->truth, &as_generated,
                              self->score->silent);
}

gem_status gem_score_make(const gem_data *data, const gem_truth *truth, const gem_config *config,
                          const gem_scoring *scoring, gem_score *score) {
    if (config->readout.layout != GEM_ROW)
        return gem_fail(GEM_INVALID,
                        "clusters can be scored only for readout.layout=row, not for pads");
    scorer *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    *score = (gem_score){0};
    self->data = data;
    self->truth = truth;
    self->scoring = scoring;
    self->score = score;
    self->fates = calloc(truth->count + 1, sizeof *self->fates);
    const gem_status status = self->fates ? score_all(self, config) : gem_fail_memory();
    gem_input_close(&self->input);
    free(self->fates);
    free(self);
    return gem_data_explain(data, status);
}
