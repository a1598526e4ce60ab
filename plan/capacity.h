/* A capacity plan: what a detector sends, and what each server design needs to keep up with it. */
#ifndef GEM_PLAN_CAPACITY_H
#define GEM_PLAN_CAPACITY_H

#include "plan/demand.h"
#include "plan/speed.h"

/* By gem_quantity_id, in its units; 0 for one that the user did not give. */
typedef struct gem_assumptions {
    double given[GEM_ASSUMPTIONS];
    gem_optional outputs;
} gem_assumptions;

static inline gem_outputs gem_assumed_outputs(const gem_assumptions *assumptions) {
    return assumptions->outputs.given ? (gem_outputs)assumptions->outputs.value
                                      : GEM_PUBLISHED | GEM_RECORDED;
}

enum { GEM_DESIGNS = 3 };

/* GEM_Q_RATE_LIMIT is the rate at which this share of the photons is lost. */
#define GEM_LOSS_LIMIT 0.1

/* An estimate for each quantity. The plan fills in those before GEM_Q_OF_DESIGNS, and each design
 * fills in the rest. */
typedef gem_estimate gem_estimates[GEM_QUANTITIES];

typedef struct gem_design {
    const char *name, *path;
    const char *missing; /* why it cannot be planned, or NULL */
    const char *binds;
    const char *servers_set_by; /* NULL if one will do */
    bool keeps_up, is_in_time;
    gem_estimates of;
} gem_design;

typedef struct gem_capacity {
    gem_assumptions assumptions;
    gem_demand demand;
    gem_estimates of;
    gem_design designs[GEM_DESIGNS];
} gem_capacity;

/* The half that needs no measurement: input, histogram and losses. */
gem_status gem_capacity_of_detector(const gem_settings *settings,
                                    const gem_assumptions *assumptions, gem_capacity *plan);

/* The same without the losses, in a small part of the time. */
gem_status gem_capacity_of_flows(const gem_settings *settings, const gem_assumptions *assumptions,
                                 gem_capacity *plan);

/* The other half, after either: the host and the designs. A design whose back end was not measured
 * under the detector's rule is `missing`. If only the layout was not, the nearest one stands in,
 * and the design's estimates have GEM_BEYOND_LAYOUT. */
void gem_capacity_of_servers(const gem_speed *speed, gem_capacity *plan);

/* A batch of so many events, from a detector with these rates. */
gem_work gem_demand_work(const gem_demand *demand, const gem_rates *rates, double events);

/* So many seconds of such a detector. */
gem_traffic gem_demand_traffic(const gem_demand *demand, const gem_rates *rates, double seconds,
                               gem_engine engine, gem_outputs outputs);

#endif
