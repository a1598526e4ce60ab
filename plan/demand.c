#include "plan/demand.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/clusters.h"
#include "core/histogram.h"
#include "gen/block.h"
#include "gen/generate.h"
#include "gen/in_memory.h"

/* The number of photons in a sample. FINE gives the event rate to 0.2 %. */
enum { FINE = 250000, MEDIUM = 50000, COARSE = 10000 };

/* With fewer events, or fewer dead times, a sample's event rate may be over 1 % off. */
enum { LEAST_EVENTS = 30000, LEAST_DEAD_TIMES = 50 };

/* Only `with_losses` is set before it is taken. */
typedef struct sample {
    bool with_losses;
    gem_rates rates;
    double seconds;
    bool is_short, is_within_dead_time;
} sample;

/* The events that so many photons make, roughly, from the first block of the generator. The faults
 * count as photons, and the dead time is allowed for, so a sample's cost is bounded. */
static gem_status guess_events(const gem_config *config, double photons, double *events) {
    gem_model model = {0};
    gem_block block = {0};
    double *per_channel = calloc(config->detector.channels.value + 1, sizeof *per_channel);
    if (!per_channel)
        return gem_fail_memory();
    gem_status status = gem_model_open(config, false, &model);
    if (status == GEM_OK && gem_model_block_bytes(&model) > (double)GEM_GIB)
        status = gem_fail(GEM_INVALID, "too many photons within the jitter of one event; lower "
                                       "source.photon_rate or detector.jitter");
    if (status == GEM_OK && !gem_block_fill(&block, &model, 1))
        status = gem_fail_memory();
    *events = 0;
    if (status == GEM_OK && block.count) {
        const double dead_share = (double)config->detector.dead_time / (double)model.block_ticks;
        for (size_t i = 0; i < block.count; i++)
            per_channel[block.events[i].channel]++;
        for (size_t c = 0; c < config->detector.channels.value; c++)
            *events +=
                per_channel[c] / (1 + per_channel[c] * dead_share) * photons / (double)block.drawn;
    }
    free(per_channel);
    gem_block_release(&block);
    gem_model_close(&model);
    return status;
}

static gem_status count_cluster(void *context, const gem_found_cluster *cluster) {
    sample *self = context;
    self->rates.packs += cluster->opens_pack / self->seconds;
    self->rates.clusters += 1 / self->seconds;
    return GEM_OK;
}

static gem_status examine(const gem_config *config, const gem_data *data, const gem_truth *truth,
                          sample *self) {
    gem_rates *rates = &self->rates;
    gem_score score = {0};
    gem_rule rule;
    const double ticks = (double)gem_streams_latest(&data->streams) + 1;
    const uint64_t settling = config->detector.dead_time + gem_detector_max_delay(config);
    self->seconds = ticks / gem_decimal_to_double(config->dataset.clock_hz);
    self->is_short = ticks < LEAST_DEAD_TIMES * (double)settling;
    self->is_within_dead_time = ticks < (double)config->detector.dead_time;
    if (self->with_losses)
        GEM_TRY(gem_score_make(data, truth, config,
                               &(gem_scoring){.position_window = GEM_USUAL_POSITION_WINDOW},
                               &score));
    rates->photons = (double)score.photons / self->seconds;
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        rates->lost[loss] = (double)score.lost[loss] / self->seconds;
    rates->events = (double)gem_streams_events(&data->streams) / self->seconds;
    for (size_t card = 0; card < data->streams.count; card++)
        rates->card_events[card] = (double)data->streams.span[card].events / self->seconds;
    GEM_TRY(gem_histogram_fit(config, &data->streams, &rule));
    GEM_TRY(gem_clusters_find(&(gem_input){.streams = data->streams, .rule = rule}, false,
                              count_cluster, self));
    if (config->packs.kind == GEM_LOCAL_RULE)
        rates->packs = gem_local_packs(config, rates->clusters, 1);
    return GEM_OK;
}

static gem_status take_sample(const gem_settings *given, const gem_stage *stage, double photons,
                              sample *self) {
    gem_settings settings = *given;
    gem_config config;
    double events;
    *self = (sample){.with_losses = self->with_losses};
    GEM_TRY(gem_stage_freeze(stage, &settings));
    /* A live analysis has no end in time, so no photon is lost to one. */
    GEM_TRY(gem_settings_set(&settings, "histogram.time_start", "0"));
    GEM_TRY(gem_settings_set(&settings, "histogram.time_width", "1e19"));
    GEM_TRY(gem_settings_set(&settings, "histogram.time_bins", "1"));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    GEM_TRY(guess_events(&config, photons, &events));
    if (events == 0)
        return GEM_OK;
    GEM_TRY(gem_settings_set_whole(&settings, "source.events", (uint64_t)ceil(events)));
    gem_data *data;
    gem_truth truth = {0};
    /* A sample is a few blocks, for which threads would mostly wait on each other. */
    gem_status status =
        gem_generate_with_truth(&settings, 1, &data, self->with_losses ? &truth : NULL);
    if (status == GEM_OK)
        status = examine(&config, data, &truth, self);
    gem_data_free(data);
    gem_truth_close(&truth);
    return status;
}

/* A sample that is shorter than the dead time says nothing of the event rate, because no channel
 * has come back to life in it. */
static gem_status take_rate(const gem_settings *settings, const gem_stage *stage, double photons,
                            sample *self) {
    GEM_TRY(take_sample(settings, stage, photons, self));
    if (self->is_within_dead_time)
        return gem_fail(GEM_INVALID,
                        "detector.dead_time outlasts a sample of %.0f photons at this rate; lower "
                        "one of the two",
                        photons);
    return GEM_OK;
}

static void add_rates(gem_rates *sum, const gem_rates *rates, double share) {
    sum->events += share * rates->events;
    sum->packs += share * rates->packs;
    sum->clusters += share * rates->clusters;
    sum->photons += share * rates->photons;
    for (size_t card = 0; card < GEM_MAX_STREAMS; card++)
        sum->card_events[card] += share * rates->card_events[card];
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        sum->lost[loss] += share * rates->lost[loss];
}

/* Each stage gets its part of the photons, and a seed of its own, so that their errors average. */
static gem_status find_mean(const gem_settings *given, uint64_t seed, const gem_pulse *pulse,
                            bool with_losses, gem_demand *demand) {
    gem_settings settings = *given;
    double mean_rate = 0, sampled_events = 0;
    for (const gem_stage *stage = pulse->stages; stage < pulse->stages + pulse->count; stage++)
        mean_rate += stage->share * gem_stage_rate(stage);
    for (const gem_stage *stage = pulse->stages; stage < pulse->stages + pulse->count; stage++) {
        const double part = mean_rate > 0 ? stage->share * gem_stage_rate(stage) / mean_rate : 1;
        sample taken = {.with_losses = with_losses};
        GEM_TRY(gem_settings_set_whole(&settings, "source.seed", seed++));
        GEM_TRY(take_rate(&settings, stage, fmax(part * FINE, COARSE), &taken));
        add_rates(&demand->mean, &taken.rates, stage->share);
        sampled_events += taken.rates.events * taken.seconds;
        demand->is_rough |= taken.is_short;
    }
    demand->is_rough |= sampled_events < LEAST_EVENTS;
    return GEM_OK;
}

gem_status gem_demand_find(const gem_settings *settings, double pulse_seconds, bool with_losses,
                           gem_demand *demand) {
    gem_config config;
    gem_pulse pulse;
    gem_rule rule;
    GEM_TRY(gem_settings_resolve(settings, &config));
    GEM_TRY(gem_pulse_divide(&config, pulse_seconds, &pulse));
    *demand = (gem_demand){.kind = gem_work_kind_of(&config),
                           .peak_stage = pulse.peak,
                           .max_size = (double)config.clusters.max_size};
    GEM_TRY(gem_generate_count_cards(&config, &demand->cards));
    GEM_TRY(find_mean(settings, config.source.seed, &pulse, with_losses, demand));
    if (demand->mean.events == 0)
        return gem_fail(GEM_INVALID, "the detector gives no events within the pulse; see the "
                                     "source's rate and detector.threshold");
    GEM_TRY(gem_histogram_fit(&config, &(gem_streams){0}, &rule));
    demand->slice_bytes = (double)gem_axes_slice_bins(&rule.axes) * sizeof(uint32_t);
    demand->slice_seconds =
        (double)rule.axes.time_width / gem_decimal_to_double(config.dataset.clock_hz);
    sample peak = {.with_losses = with_losses};
    if (!pulse.is_steady)
        GEM_TRY(take_rate(settings, &pulse.peak, FINE, &peak));
    demand->peak = peak.rates.events > demand->mean.events ? peak.rates : demand->mean;
    demand->is_rough |= peak.is_short;
    return GEM_OK;
}

double gem_rates_busiest_card(const gem_rates *rates) {
    double most = 0;
    for (size_t card = 0; card < GEM_MAX_STREAMS; card++)
        most = fmax(most, rates->card_events[card]);
    return most;
}

double gem_rates_lost(const gem_rates *rates, unsigned causes) {
    double lost = 0;
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        lost += causes >> loss & 1 ? rates->lost[loss] : 0;
    return rates->photons > 0 ? lost / rates->photons : NAN;
}

typedef struct loss_point {
    double rate, lost;
} loss_point;

static gem_status find_loss(const gem_settings *settings, double rate, double photons,
                            loss_point *point) {
    sample taken = {.with_losses = true};
    GEM_TRY(take_sample(settings, &(gem_stage){.plasma = rate}, photons, &taken));
    *point = (loss_point){rate, gem_rates_lost_to_pileup_and_cuts(&taken.rates)};
    return GEM_OK;
}

/* Raises the rate in steps until the losses pass `share`, narrows that step down, and interpolates
 * between its ends. */
gem_status gem_loss_curve_find(const gem_settings *settings, double share, gem_loss_curve *curve) {
    enum { QUIET_SPACING = 1000, STEP = 4, HALVINGS = 3 };
    gem_config config;
    GEM_TRY(gem_settings_resolve(settings, &config));
    const double clock_hz = gem_decimal_to_double(config.dataset.clock_hz);
    const double photons_a_tick = config.packs.kind == GEM_LOCAL_RULE ? 50 : 10;
    const double highest = fmin(photons_a_tick * clock_hz, 1e12 / STEP);
    const uint64_t reach =
        config.packs.max_gap + config.detector.dead_time + gem_detector_max_delay(&config) + 1;
    loss_point low = {.rate = fmin(clock_hz / QUIET_SPACING / (double)reach, highest)}, high,
               middle;
    sample quiet = {.with_losses = true};
    GEM_TRY(take_sample(settings, &(gem_stage){.plasma = low.rate}, MEDIUM, &quiet));
    *curve = (gem_loss_curve){.quiet = quiet.rates};
    low.lost = gem_rates_lost_to_pileup_and_cuts(&quiet.rates);
    if (low.lost >= share)
        return GEM_OK;
    for (curve->limit = NAN;; low = high) {
        if (low.rate >= highest)
            return GEM_OK;
        GEM_TRY(find_loss(settings, STEP * low.rate, COARSE, &high));
        if (high.lost >= 0.8 * share) /* too near to tell from a coarse sample */
            GEM_TRY(find_loss(settings, high.rate, MEDIUM, &high));
        if (high.lost >= share)
            break;
    }
    for (int i = 0; i < HALVINGS; i++) {
        GEM_TRY(find_loss(settings, sqrt(low.rate * high.rate), MEDIUM, &middle));
        *(middle.lost < share ? &low : &high) = middle;
    }
    curve->limit = low.rate + (high.rate - low.rate) * (share - low.lost) / (high.lost - low.lost);
    return GEM_OK;
}
