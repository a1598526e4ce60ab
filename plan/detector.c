#include <math.h>

#include "base/error.h"
#include "plan/capacity.h"

/* The cores of a server follow from the measured host. */
static const double assumed[GEM_ASSUMPTIONS] = {
    [GEM_Q_PULSE] = 1200,    [GEM_Q_CARD_LINK] = 2e9, [GEM_Q_NETWORK] = 12.5e9, [GEM_Q_SLOTS] = 8,
    [GEM_Q_SERVER_GPUS] = 2, [GEM_Q_MARGIN] = 2,      [GEM_Q_BUDGET] = 1e-3};

static void describe_flows(const gem_demand *demand, gem_estimates of) {
    const unsigned rough = demand->is_rough ? GEM_BEYOND_SAMPLE : 0;
    const double pulse = of[GEM_Q_PULSE].value, cards = (double)demand->cards;
    const struct {
        gem_quantity_id events, bytes;
        double rate;
    } flows[] = {
        {GEM_Q_EVENTS, GEM_Q_BYTES, demand->mean.events},
        {GEM_Q_PEAK_EVENTS, GEM_Q_PEAK_BYTES, demand->peak.events},
        {GEM_Q_CARD_EVENTS, GEM_Q_CARD_BYTES, demand->mean.events / cards},
        {GEM_Q_BUSIEST_EVENTS, GEM_Q_BUSIEST_BYTES, gem_rates_busiest_card(&demand->peak)}};
    for (size_t i = 0; i < GEM_COUNT(flows); i++) {
        of[flows[i].events] = (gem_estimate){flows[i].rate, rough};
        of[flows[i].bytes] = (gem_estimate){flows[i].rate * gem_demand_event_bytes(demand), rough};
    }
    of[GEM_Q_CARDS].value = cards;
    of[GEM_Q_STORAGE] = (gem_estimate){of[GEM_Q_BYTES].value * pulse, rough};

    /* So that 0.3 / 0.1 comes to 3, despite rounding. */
    const double slices = ceil(pulse / demand->slice_seconds * (1 - 1e-12));
    of[GEM_Q_SLICE_WIDTH].value = demand->slice_seconds;
    of[GEM_Q_SLICE_BYTES].value = demand->slice_bytes;
    of[GEM_Q_HISTOGRAM_BYTES].value = slices * demand->slice_bytes;
    of[GEM_Q_OUTPUT].value = demand->slice_bytes / demand->slice_seconds;
    of[GEM_Q_REDUCTION] = (gem_estimate){of[GEM_Q_BYTES].value / of[GEM_Q_OUTPUT].value, rough};
}

static void describe_losses(const gem_demand *demand, const gem_loss_curve *curve,
                            gem_estimates of) {
    const gem_rates *mean = &demand->mean;
    of[GEM_Q_LOST].value = gem_rates_lost_to_pileup_and_cuts(mean);
    of[GEM_Q_LOST_TO_PILEUP].value = gem_rates_lost(mean, GEM_BY_PILEUP);
    of[GEM_Q_LOST_TO_CUTS].value = gem_rates_lost(mean, GEM_BY_CUTS);
    of[GEM_Q_LOST_AT_PEAK].value = gem_rates_lost_to_pileup_and_cuts(&demand->peak);
    of[GEM_Q_LOST_AT_ANY_RATE].value = gem_rates_lost_to_pileup_and_cuts(&curve->quiet);
    of[GEM_Q_RATE_LIMIT].value = curve->limit;
    of[GEM_Q_LOST_OTHERWISE].value = gem_rates_lost(mean, GEM_BY_OTHERS);
    of[GEM_Q_LOST_OTHERWISE_AT_ANY_RATE].value = gem_rates_lost(&curve->quiet, GEM_BY_OTHERS);
    for (int q = GEM_Q_LOST; q < GEM_Q_OF_DESIGNS; q++)
        of[q].beyond = of[GEM_Q_EVENTS].beyond;
}

static gem_status find_flows(const gem_settings *settings, const gem_assumptions *assumptions,
                             bool with_losses, gem_capacity *plan) {
    *plan = (gem_capacity){.assumptions = *assumptions};
    for (int q = 0; q < GEM_ASSUMPTIONS; q++)
        plan->of[q].value = assumptions->given[q] > 0 ? assumptions->given[q] : assumed[q];
    GEM_TRY(gem_demand_find(settings, plan->of[GEM_Q_PULSE].value, with_losses, &plan->demand));
    describe_flows(&plan->demand, plan->of);
    return GEM_OK;
}

gem_status gem_capacity_of_flows(const gem_settings *settings, const gem_assumptions *assumptions,
                                 gem_capacity *plan) {
    GEM_TRY(find_flows(settings, assumptions, false, plan));
    for (int q = GEM_Q_LOST; q < GEM_Q_OF_DESIGNS; q++)
        plan->of[q].value = NAN;
    return GEM_OK;
}

gem_status gem_capacity_of_detector(const gem_settings *settings,
                                    const gem_assumptions *assumptions, gem_capacity *plan) {
    gem_loss_curve curve;
    GEM_TRY(find_flows(settings, assumptions, true, plan));
    GEM_TRY(gem_loss_curve_find(settings, GEM_LOSS_LIMIT, &curve));
    describe_losses(&plan->demand, &curve, plan->of);
    return GEM_OK;
}

gem_work gem_demand_work(const gem_demand *demand, const gem_rates *rates, double events) {
    const double slices = events / rates->events / demand->slice_seconds;
    return (gem_work){.kind = demand->kind,
                      .events = events,
                      .histogram_bytes = slices * demand->slice_bytes,
                      .cards = (double)demand->cards,
                      .slice_bytes = demand->slice_bytes,
                      .events_per_pack = rates->events / rates->packs,
                      .clusters_per_pack = rates->clusters / rates->packs,
                      .max_size = demand->max_size};
}

gem_traffic gem_demand_traffic(const gem_demand *demand, const gem_rates *rates, double seconds,
                               gem_engine engine, gem_outputs outputs) {
    return (gem_traffic){engine, outputs, gem_demand_work(demand, rates, rates->events * seconds),
                         seconds,
                         gem_rates_busiest_card(rates) * seconds * gem_demand_event_bytes(demand)};
}
