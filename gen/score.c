/* A cluster is matched with the nearest photon of those that made it, or of all. The second way
 * needs only times and places, so it scores any program's list. Why a photon was lost is told by
 * what became of its events. */
#include "gen/score.h"

#include <math.h>
#include <stdlib.h>

#include "core/match_list.h"
#include "gen/detector.h"
#include "gen/origins.h"
#include "io/cluster_list.h"

const char *const gem_loss_names[] = {"threshold", "mask",      "pileup", "size",
                                      "repeat",    "span",      "shape",  "out_of_range",
                                      "unmatched", "ambiguous", "other"};

enum { RATIO_BINS = 1 << 14, MOST_RATIO = 4 };
enum { DISPLACED_WINDOWS = 10 };

/* The chance level comes from matching every cluster a second time, at a time that is not its own.
 */
typedef enum trial { IN_TIME, DISPLACED, TRIALS } trial;

typedef struct fate {
    bool is_found[TRIALS];
    uint8_t cut; /* a gem_loss, or 0 for none */
} fate;

/* Sums of the measured place less the true one, along one axis. */
typedef struct offsets {
    double sum, squares;
} offsets;

/* What a cluster says of a photon. */
typedef struct sighting {
    uint64_t time;
    gem_spot at;
    double energy;
} sighting;

/* The nearest photon so far. */
typedef struct choice {
    int64_t photon;
    double distance;
    bool has_seen_taken; /* a photon within the windows has its cluster already */
} choice;

typedef struct scorer {
    const gem_data *data;
    const gem_truth *truth;
    const gem_scoring *scoring;
    gem_score *score;
    gem_input input;
    gem_origins origins;
    gem_match_list *planes; /* NULL unless our own clusters are matched into photons */
    uint64_t time_window, displacement;
    double counts_per_kev;
    fate *fates;
    size_t near[TRIALS]; /* the photon at which the last search ended */

    offsets in_x, in_y;
    uint64_t ratio_count, ratios[RATIO_BINS]; /* of the measured energy to the true */
} scorer;

/* Clusters come nearly in time order, so the search widens from where the last one ended. */
static size_t first_photon_from(const gem_truth *truth, uint64_t time, size_t near) {
    size_t low = near, high = near;
    for (size_t step = 1; low && gem_truth_photon(truth, low - 1).time >= time; step *= 2)
        low -= GEM_MIN(step, low);
    for (size_t step = 1; high < truth->count && gem_truth_photon(truth, high).time < time;
         step *= 2)
        high += GEM_MIN(step, truth->count - high);
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (gem_truth_photon(truth, middle).time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A photon can be chosen if it is within the windows, and has events and no cluster yet. */
GEM_INLINE void consider(const scorer *self, trial which, sighting seen, size_t p, choice *best) {
    const gem_true_photon photon = gem_truth_photon(self->truth, p);
    const double x = seen.at.x - photon.position, y = seen.at.y - photon.y;
    const double distance = sqrt(x * x + y * y);
    if (!(distance <= best->distance) || !photon.events ||
        GEM_MAX(seen.time, photon.time) - GEM_MIN(seen.time, photon.time) > self->time_window)
        return;
    if (self->fates[p].is_found[which])
        best->has_seen_taken = true;
    else
        *best = (choice){(int64_t)p, distance, false};
}

static choice choose_among_all(scorer *self, trial which, sighting seen) {
    const gem_truth *truth = self->truth;
    const uint64_t last = seen.time + GEM_MIN(self->time_window, UINT64_MAX - seen.time);
    choice best = {GEM_NOBODY, self->scoring->position_window, false};
    size_t *first = &self->near[which];
    *first = first_photon_from(truth, seen.time - GEM_MIN(seen.time, self->time_window), *first);
    for (size_t p = *first; p < truth->count && gem_truth_photon(truth, p).time <= last; p++)
        consider(self, which, seen, p, &best);
    return best;
}

/* Later by far more than the windows and the jitter, yet by so little that the rate is the same.
 * Past the last photon, time starts again from the first. */
static uint64_t displace(const scorer *self, uint64_t time) {
    const gem_truth *truth = self->truth;
    if (!truth->count)
        return time;
    const uint64_t first = gem_truth_photon(truth, 0).time,
                   last = gem_truth_photon(truth, truth->count - 1).time;
    if (time > last + GEM_MIN(self->time_window, UINT64_MAX - last) ||
        time < first - GEM_MIN(self->time_window, first))
        return time; /* it is near no photon as it is */
    const gem_u128 length = (gem_u128)(last - first) + 1;
    const gem_u128 since = time - GEM_MIN(time, first);
    return first + (uint64_t)((since + GEM_MIN(self->displacement, length / 2)) % length);
}

static void add_offset(offsets *to, double offset) {
    to->sum += offset;
    to->squares += offset * offset;
}

/* Counts an accepted cluster. If it finds no photon, it may still be a piece of one. */
static void count_accepted(scorer *self, sighting seen, int64_t p, bool is_piece) {
    self->score->accepted++;
    if (p == GEM_NOBODY) {
        self->score->fakes.value++;
        self->score->ghosts.value += !is_piece;
        return;
    }
    const gem_true_photon photon = gem_truth_photon(self->truth, (size_t)p);
    self->fates[p].is_found[IN_TIME] = true;
    add_offset(&self->in_x, seen.at.x - photon.position);
    add_offset(&self->in_y, seen.at.y - photon.y);
    if (!isnan(seen.energy) && photon.energy > 0) {
        self->ratios[(size_t)fmin(seen.energy / photon.energy * RATIO_BINS / MOST_RATIO,
                                  RATIO_BINS - 1)]++;
        self->ratio_count++;
    }
}

static void match_with_any(scorer *self, sighting seen) {
    const choice best = choose_among_all(self, IN_TIME, seen);
    count_accepted(self, seen, best.photon, best.has_seen_taken);
    seen.time = displace(self, seen.time);
    const int64_t by_chance = choose_among_all(self, DISPLACED, seen).photon;
    if (by_chance != GEM_NOBODY) {
        self->fates[by_chance].is_found[DISPLACED] = true;
        self->score->found_by_chance++;
    }
}

/* On strip planes, a photon's peaks must be in both the X and the Y cluster. Elsewhere one cluster
 * is given as both. */
static void match_by_origin(scorer *self, sighting seen, gem_lineage x, gem_lineage y) {
    const gem_peaks *peaks = self->origins.peaks;
    const bool hold_peaks = x.holds_peak && y.holds_peak;
    choice best = {GEM_NOBODY, self->scoring->position_window, false};
    for (int64_t p = x.photon; hold_peaks && p != GEM_NOBODY; p = peaks[p].next)
        if (!self->planes || peaks[p].y_cluster == y.photon)
            consider(self, IN_TIME, seen, (size_t)p, &best);
    /* A photon that is free of pile-up is no ghost, even if it is measured outside the windows. */
    const bool is_piece = x.photon == y.photon && x.photon != GEM_NOBODY &&
                          (!hold_peaks || !self->origins.offspring[x.photon].shared_events);
    count_accepted(self, seen, best.photon, is_piece);
}

/* The first loss counts. But a cut on one plane leaves the others unmatched, so it comes before. */
static void note_loss(scorer *self, int64_t photon, gem_counter outcome) {
    if (photon == GEM_NOBODY)
        return;
    uint8_t *cut = &self->fates[photon].cut;
    if (!*cut || *cut >= GEM_LOST_UNMATCHED)
        *cut = (uint8_t)GEM_MIN(GEM_LOST_SIZE + (outcome - GEM_REJECTED_SIZE), GEM_LOST_OTHERWISE);
}

static sighting sighting_of(const scorer *self, const gem_listed_cluster *row, double y,
                            uint64_t charge) {
    return (sighting){row->time, {row->position, y}, (double)charge / self->counts_per_kev};
}

static gem_status score_matched(void *context, const gem_matched_row *matched) {
    scorer *self = context;
    const gem_lineage own = gem_lineage_of(matched->tag);
    if (matched->row.outcome != GEM_ACCEPTED && own.holds_peak)
        note_loss(self, own.photon, matched->row.outcome);
    if (matched->row.outcome == GEM_ACCEPTED && matched->is_photon)
        match_by_origin(self, sighting_of(self, &matched->row, matched->y, matched->charge), own,
                        gem_lineage_of(matched->tags[1]));
    return GEM_OK;
}

static gem_status score_cluster(void *context, const gem_found_cluster *cluster) {
    scorer *self = context;
    const gem_listed_cluster *row = &cluster->row;
    const gem_lineage own = gem_origins_trace(&self->origins, cluster);
    const sighting seen = sighting_of(self, row, row->y, row->charge);
    const bool is_by_origin = self->score->is_by_origin;
    if (self->scoring->clusters)
        return GEM_OK;
    if (self->planes)
        return gem_match_list_add(self->planes, row, gem_lineage_tag(own));
    if (row->outcome == GEM_ACCEPTED && is_by_origin)
        match_by_origin(self, seen, own, own);
    else if (row->outcome == GEM_ACCEPTED)
        match_with_any(self, seen);
    else if (own.holds_peak || !is_by_origin)
        note_loss(self, own.photon, row->outcome);
    return GEM_OK;
}

enum { TIME, POSITION, CHARGE, ENERGY, OUTCOME, Y, FIRST_CHANNEL };

static gem_status score_row(void *context, const gem_cell *cells) {
    scorer *self = context;
    gem_counter outcome;
    gem_decimal exact_time;
    sighting seen = {.energy = NAN};
    bool is_whole;
    if (gem_layout_planes(self->input.rule.readout.layout) && cells[FIRST_CHANNEL].column)
        return gem_fail(GEM_FAILED,
                        "with its first_channel, this is a list of each plane's clusters; "
                        "on strip planes, --clusters takes a row for each photon");
    GEM_TRY(gem_cluster_list_outcome(&cells[OUTCOME], &outcome));
    if (outcome != GEM_ACCEPTED &&
        (gem_cell_is_empty(&cells[POSITION]) || gem_cell_equals(&cells[POSITION], "nan")))
        return GEM_OK;
    GEM_TRY(gem_cell_decimal(&cells[TIME], 0x1p64, &exact_time));
    gem_decimal_times(exact_time, 1, &seen.time, &is_whole);
    if (is_whole)
        GEM_TRY(gem_cell_whole(&cells[TIME], UINT64_MAX, &seen.time));
    GEM_TRY(gem_cell_signed(&cells[POSITION], GEM_MAX_LOCAL_CHANNELS, &seen.at.x));
    if (self->truth->has_y)
        GEM_TRY(gem_cell_signed(&cells[Y], GEM_MAX_LOCAL_CHANNELS, &seen.at.y));
    if (cells[ENERGY].column) {
        GEM_TRY(gem_cell_real(&cells[ENERGY], 1e12, &seen.energy));
    } else if (cells[CHARGE].column) {
        GEM_TRY(gem_cell_real(&cells[CHARGE], 0x1p64, &seen.energy));
        seen.energy /= self->counts_per_kev;
    }
    if (outcome == GEM_ACCEPTED)
        match_with_any(self, seen);
    else
        note_loss(self, choose_among_all(self, IN_TIME, seen).photon, outcome);
    return GEM_OK;
}

static gem_status score_list(scorer *self) {
    static const char *const plain_names[][5] = {{"time", "position", "charge"},
                                                 {"time", "position", "y", "charge"}};
    const gem_query query = {
        .count = self->truth->has_y ? FIRST_CHANNEL + 1 : Y,
        .names = {"time", "position", "charge", "energy", "outcome", "y", "first_channel"},
        .optional = 1u << CHARGE | 1u << ENERGY | 1u << OUTCOME | 1u << FIRST_CHANNEL,
        .handle = score_row,
        .context = self};
    return gem_table_file_read(self->scoring->clusters, "clusters", plain_names[self->truth->has_y],
                               &query);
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

static void sum_up_offsets(offsets of, double count, double *bias, double *resolution) {
    *bias = of.sum / count;
    *resolution = sqrt(fabs(of.squares / count - *bias * *bias));
}

static void sum_up(const scorer *self, gem_score *score) {
    const double fwhm_per_quartile_range = 1.74564; /* of a Gaussian; quartiles ignore the tails */
    score->photons = self->truth->count;
    score->fakes.given = true;
    for (size_t s = 0; s < self->data->streams.count; s++)
        score->fakes.given &= self->truth->origins[s] != NULL;
    score->ghosts.given = score->fakes.given;
    for (size_t p = 0; p < self->truth->count; p++) {
        const fate own = self->fates[p];
        const gem_offspring events = self->origins.offspring[p];
        if (own.is_found[IN_TIME])
            score->found++;
        else
            score->lost[!gem_truth_photon(self->truth, p).events ? GEM_LOST_THRESHOLD
                        : !events.has_events                     ? GEM_LOST_MASK
                        : events.shared_events                   ? GEM_LOST_PILEUP
                        : own.cut                                ? own.cut
                                                                 : GEM_LOST_OTHERWISE]++;
    }
    const double found = score->found ? (double)score->found : NAN,
                 median = ratio_quantile(self, 0.5);
    sum_up_offsets(self->in_x, found, &score->position_bias, &score->position_resolution);
    sum_up_offsets(self->in_y, self->truth->has_y ? found : NAN, &score->y_bias,
                   &score->y_resolution);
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
    if (scoring->clusters)
        GEM_TRY(score_list(self));
    self->origins =
        (gem_origins){.streams = &self->data->streams, .input = &self->input, .truth = self->truth};
    GEM_TRY(gem_origins_open(&self->origins, self->score->is_by_origin));
    if (!scoring->clusters && gem_layout_planes(config->readout.layout))
        GEM_TRY(gem_match_list_open(&self->input.rule, score_matched, self, &self->planes));
    GEM_TRY(gem_clusters_find(&self->input, true, score_cluster, self));
    if (self->planes)
        GEM_TRY(gem_match_list_finish(self->planes));
    sum_up(self, self->score);
    gem_config as_generated; /* the detector that made the data, whatever is set to analyse them */
    GEM_TRY(gem_settings_resolve(&self->data->settings, &as_generated));
    return gem_silences_count(&self->data->streams, self->truth, &as_generated,
                              self->score->silent);
}

gem_status gem_score_make(const gem_data *data, const gem_truth *truth, const gem_config *config,
                          const gem_scoring *scoring, gem_score *score) {
    if (truth->has_y != (config->readout.layout != GEM_ROW))
        return gem_fail(GEM_INVALID, "readout.layout does not fit the truth, which has %s",
                        truth->has_y ? "two dimensions" : "one dimension");
    scorer *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    *score =
        (gem_score){.is_by_origin = !scoring->clusters && (scoring->by_origin || truth->has_y)};
    self->data = data;
    self->truth = truth;
    self->scoring = scoring;
    self->score = score;
    self->fates = calloc(truth->count + 1, sizeof *self->fates);
    const gem_status status = self->fates ? score_all(self, config) : gem_fail_memory();
    gem_match_list_close(self->planes);
    gem_origins_close(&self->origins);
    gem_input_close(&self->input);
    free(self->fates);
    free(self);
    return gem_data_explain(data, status);
}
