#include "plan/readouts.h"

#include <math.h>

#include "base/error.h"
#include "gen/generate.h"
#include "gen/in_memory.h"

/* A sample gives the efficiency to 0.2 %. From fewer found photons, a resolution means little. */
enum { SAMPLE_PHOTONS = 60000, LEAST_FOUND = 200 };

static gem_status score_sample(gem_settings *settings, double events, gem_score *score) {
    gem_config config;
    GEM_TRY(gem_settings_set_whole(settings, "source.events", (uint64_t)ceil(events)));
    GEM_TRY(gem_settings_set(settings, "histogram.time_start", "0"));
    GEM_TRY(gem_settings_set(settings, "histogram.time_width", "1e19"));
    GEM_TRY(gem_settings_set(settings, "histogram.time_bins", "1"));
    GEM_TRY(gem_settings_resolve(settings, &config));
    const gem_scoring scoring = {.position_window = GEM_USUAL_POSITION_WINDOW, .by_origin = true};
    gem_data *data;
    gem_truth truth = {0};
    gem_status status = gem_generate_with_truth(settings, 1, &data, &truth);
    if (status == GEM_OK)
        status = gem_score_make(data, &truth, &config, &scoring, score);
    gem_data_free(data);
    gem_truth_close(&truth);
    return status;
}

/* GPUDirect is left out, since no such hardware was measured. */
static void note_servers(const gem_capacity *plan, gem_prospect *prospect) {
    gem_estimate *fewest = &prospect->of[GEM_SERVERS];
    *fewest = (gem_estimate){NAN, 0};
    for (gem_route route = GEM_ROUTE_CPU; route <= GEM_ROUTE_PINNED; route++) {
        const gem_design *design = &plan->designs[route];
        if (!design->missing && !(design->of[GEM_Q_SERVERS].value >= fewest->value)) {
            *fewest = design->of[GEM_Q_SERVERS];
            prospect->design = design->name;
            prospect->servers_set_by = design->servers_set_by;
        }
    }
    prospect->cards = plan->of[GEM_Q_CARDS].value;
    prospect->link_headroom = plan->of[GEM_Q_CARD_LINK].value / plan->of[GEM_Q_BUSIEST_BYTES].value;
}

/* The prospect has its rate. `margin` becomes the headroom that is to be bought. */
static gem_status assess(const gem_contest *contest, const gem_speed *speed,
                         const gem_settings *given, gem_prospect *prospect, double *margin) {
    gem_settings settings = *given;
    gem_capacity plan;
    gem_score score;
    GEM_TRY(gem_stage_freeze(&(gem_stage){.plasma = prospect->rate}, &settings));
    GEM_TRY(gem_capacity_of_flows(&settings, &contest->assumptions, &plan));
    gem_capacity_of_servers(speed, &plan);
    note_servers(&plan, prospect);
    *margin = plan.of[GEM_Q_MARGIN].value;
    /* Where noise makes most events, their number bounds the work. */
    const double events_a_photon = fmin(plan.of[GEM_Q_EVENTS].value / prospect->rate, 100);
    GEM_TRY(score_sample(&settings, SAMPLE_PHOTONS * events_a_photon, &score));
    prospect->main_loss = 0;
    for (gem_loss loss = 0; loss < GEM_LOSSES; loss++)
        if (score.lost[loss] > score.lost[prospect->main_loss])
            prospect->main_loss = loss;
    gem_estimate *of = prospect->of;
    of[GEM_DATA_RATE] = plan.of[GEM_Q_BYTES];
    of[GEM_EFFICIENCY].value = (double)score.found / (double)score.photons;
    of[GEM_GHOSTS].value =
        score.accepted >= LEAST_FOUND ? (double)score.ghosts.value / (double)score.accepted : NAN;
    of[GEM_RESOLUTION].value = score.found >= LEAST_FOUND ? score.position_resolution : NAN;
    return GEM_OK;
}

static bool holds(const gem_prospect *prospect) {
    return prospect->of[GEM_EFFICIENCY].value >= 1 - GEM_LOSS_LIMIT &&
           prospect->of[GEM_GHOSTS].value <= GEM_GHOST_LIMIT;
}

/* Between two near rates, the efficiency falls about exponentially and the ghosts rise linearly. */
static double interpolate_limit(const gem_prospect *held, const gem_prospect *missed) {
    const gem_estimate *low = held->of, *high = missed->of;
    double way = 1;
    if (high[GEM_EFFICIENCY].value < 1 - GEM_LOSS_LIMIT)
        way = log((1 - GEM_LOSS_LIMIT) / low[GEM_EFFICIENCY].value) /
              log(high[GEM_EFFICIENCY].value / low[GEM_EFFICIENCY].value);
    if (high[GEM_GHOSTS].value > GEM_GHOST_LIMIT)
        way = fmin(way, (GEM_GHOST_LIMIT - low[GEM_GHOSTS].value) /
                            (high[GEM_GHOSTS].value - low[GEM_GHOSTS].value));
    return held->rate + way * (missed->rate - held->rate);
}

static gem_status find_limit(const gem_contest *contest, const gem_speed *speed,
                             gem_contender *own) {
    const double near = 3.5;
    size_t count = 0;
    while (count < contest->rates && holds(&own->at[count]))
        count++;
    own->limit = count ? own->at[count - 1].rate : NAN;
    if (count == 0 || count == contest->rates)
        return GEM_OK;
    gem_prospect held = own->at[count - 1], missed = own->at[count];
    while (missed.rate > near * held.rate) {
        gem_prospect middle = {.rate = sqrt(held.rate * missed.rate)};
        GEM_TRY(assess(contest, speed, &own->settings, &middle, &(double){0}));
        *(holds(&middle) ? &held : &missed) = middle;
    }
    own->limit = interpolate_limit(&held, &missed);
    return GEM_OK;
}

/* ---- Advice ---- */

/* Among those that hold the rate, channels are what costs. Otherwise, efficiency counts. */
static bool is_better(const gem_contender *a, const gem_contender *b, size_t top) {
    const gem_prospect *own = &a->at[top], *other = &b->at[top];
    if (holds(own) != holds(other))
        return holds(own);
    return holds(own) ? a->config.detector.channels.value < b->config.detector.channels.value
                      : own->of[GEM_EFFICIENCY].value > other->of[GEM_EFFICIENCY].value;
}

static uint64_t channels_of(const gem_config *config, uint64_t scale) {
    return config->detector.channels.value * scale *
           (gem_layout_has_pads(config->readout.layout) ? scale : 1);
}

/* The constant of u grows with the detector, counted from its edge and not a strip's centre. */
static gem_status widen_relation(const gem_config *base, unsigned scale, gem_settings *settings) {
    const gem_matching matching = gem_config_rule(base).matching;
    const double a = (double)matching.u[0] / GEM_U_SCALE, b = (double)matching.u[1] / GEM_U_SCALE;
    const double to_edge = (1 - a - b) / 2;
    char text[96];
    snprintf(text, sizeof text, "%.8g %.8g %.4f", a, b,
             scale * ((double)matching.u[2] / GEM_U_SCALE + to_edge) - to_edge);
    return base->readout.layout == GEM_XYU ? gem_settings_set(settings, "match.u", text) : GEM_OK;
}

/* The choice, so many times wider and on so many cards. The image keeps its number of bins. */
static gem_status try_build(gem_contest *contest, const gem_speed *speed, unsigned scale,
                            uint64_t cards, double *margin) {
    gem_advice *advice = &contest->advice;
    const gem_config *base = &advice->choice->config;
    gem_settings settings = advice->choice->settings;
    const uint64_t channels = channels_of(base, scale);
    GEM_TRY(gem_settings_set_whole(&settings, "readout.columns",
                                   (uint64_t)scale * base->readout.columns));
    GEM_TRY(gem_settings_set_whole(&settings, "histogram.group", scale * base->histogram.group));
    GEM_TRY(gem_settings_set_whole(&settings, "detector.channels", channels));
    GEM_TRY(gem_settings_set_whole(&settings, "detector.channels_per_card",
                                   GEM_MIN((channels + cards - 1) / cards, UINT16_MAX + 1)));
    GEM_TRY(widen_relation(base, scale, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &advice->config));
    advice->scale = scale;
    GEM_TRY(assess(contest, speed, &settings, &advice->prospect, margin));
    advice->holds = holds(&advice->prospect);
    return GEM_OK;
}

/* Widens the best camera until it holds the rate, and then doubles its cards until their links do.
 */
static gem_status advise(gem_contest *contest, const gem_speed *speed, double margin) {
    enum { WIDEST = 8 };
    gem_advice *advice = &contest->advice;
    const size_t top = contest->rates - 1;
    for (const gem_contender *own = contest->contenders; own < contest->contenders + contest->count;
         own++)
        if (own->config.readout.layout != GEM_ROW &&
            (!advice->choice || is_better(own, advice->choice, top)))
            advice->choice = own;
    if (!advice->choice)
        return GEM_OK;
    const gem_config *base = &advice->choice->config;
    const gem_prospect *first = &advice->choice->at[top];
    *advice = (gem_advice){advice->choice, holds(first), 1, *base, *first};
    for (uint64_t scale = 2;
         !advice->holds && gem_prospect_is_crowded(&advice->prospect) && scale <= WIDEST; scale++)
        if (channels_of(base, scale) <= GEM_MAX_LOCAL_CHANNELS &&
            scale * GEM_MAX(base->readout.columns, base->histogram.group) <= UINT16_MAX + 1)
            GEM_TRY(try_build(contest, speed, (unsigned)scale, (uint64_t)first->cards, &margin));
    for (uint64_t cards = 2 * (uint64_t)first->cards;
         advice->holds && advice->prospect.link_headroom < margin && cards <= GEM_MAX_STREAMS;
         cards *= 2)
        GEM_TRY(try_build(contest, speed, advice->scale, cards, &margin));
    return GEM_OK;
}

gem_status gem_contest_run(gem_contest *contest, const gem_speed *speed, gem_progress *progress) {
    double margin = 0;
    for (size_t c = 0; c < contest->count; c++) {
        gem_contender *own = &contest->contenders[c];
        for (size_t r = 0; r < contest->rates; r++) {
            if (assess(contest, speed, &own->settings, &own->at[r], &margin) != GEM_OK)
                return gem_fail(GEM_INVALID, "%s at %g photons a second: %s", own->name,
                                own->at[r].rate, gem_error_message());
            progress((double)(c * contest->rates + r + 1) /
                     (double)((contest->count + 1) * contest->rates));
        }
        GEM_TRY(find_limit(contest, speed, own));
    }
    return advise(contest, speed, margin);
}

static gem_status check_contender(gem_contender *own, const gem_axis *rates) {
    size_t cards;
    GEM_TRY(gem_settings_resolve(&own->settings, &own->config));
    GEM_TRY(gem_generate_count_cards(&own->config, &cards));
    for (size_t r = 0; r < rates->count; r++) {
        gem_decimal rate;
        GEM_TRY(gem_parse_decimal(rates->values[r].text, &rate));
        own->at[r].rate = gem_decimal_to_double(rate);
    }
    return GEM_OK;
}

gem_status gem_contest_prepare(gem_contest *contest, const gem_axis *rates) {
    if ((contest->rates = rates->count) > GEM_MOST_RATES)
        return gem_fail(GEM_INVALID, "--readouts takes at most %d rates", GEM_MOST_RATES);
    for (gem_contender *own = contest->contenders; own < contest->contenders + contest->count;
         own++)
        if (check_contender(own, rates) != GEM_OK)
            return gem_fail(GEM_INVALID, "readout %s: %s", own->name, gem_error_message());
    for (size_t r = 1; r < rates->count; r++)
        if (contest->contenders->at[r].rate <= contest->contenders->at[r - 1].rate)
            return gem_fail(GEM_INVALID, "--readouts needs its rates in rising order");
    return GEM_OK;
}
