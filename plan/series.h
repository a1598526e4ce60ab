/* Plans along the axes of an experiment, and one of their quantities as a table. */
#ifndef GEM_PLAN_SERIES_H
#define GEM_PLAN_SERIES_H

#include "bench/experiment.h"
#include "plan/capacity.h"

typedef struct gem_series {
    const gem_experiment *experiment; /* only its settings, axes and progress count */
    size_t count;
    gem_capacity *plans; /* by the number of the point; free() them */
} gem_series;

/* Checks the axes and makes room, before any work. */
gem_status gem_series_open(const gem_experiment *experiment, gem_series *series);

gem_status gem_series_plan(gem_series *series, const gem_assumptions *assumptions,
                           const gem_speed *speed);

void gem_series_print(const gem_series *series, gem_quantity_id id, FILE *file);

/* An array of whole plans, each with its `axes`. */
json_t *gem_series_json(const gem_series *series, const char *host);

#endif
