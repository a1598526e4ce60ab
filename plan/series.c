#include "plan/series.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "plan/report.h"

enum { LEAST_COLUMN = 12 };

gem_status gem_series_open(const gem_experiment *experiment, gem_series *series) {
    *series = (gem_series){.experiment = experiment};
    for (size_t a = 0; a < experiment->axis_count; a++)
        if (experiment->axes[a].kind > GEM_AXIS_SETTING)
            return gem_fail(GEM_INVALID, "axis %s: a plan takes settings and profiles as its axes",
                            experiment->axes[a].name);
    GEM_TRY(gem_experiment_check_points(experiment, &series->count));
    series->plans = calloc(series->count, sizeof *series->plans);
    return series->plans ? GEM_OK : gem_fail_memory();
}

gem_status gem_series_plan(gem_series *series, const gem_assumptions *assumptions,
                           const gem_speed *speed) {
    for (size_t number = 0; number < series->count; number++) {
        const gem_point point = gem_point_at(series->experiment, number);
        gem_settings settings;
        GEM_TRY(gem_point_settings(series->experiment, &point, &settings));
        GEM_TRY(gem_capacity_of_detector(&settings, assumptions, &series->plans[number]));
        gem_capacity_of_servers(speed, &series->plans[number]);
        series->experiment->progress((double)(number + 1) / (double)series->count);
    }
    return GEM_OK;
}

/* With no point, their names. */
static void print_axes(const gem_experiment *experiment, const gem_point *point, FILE *file) {
    for (size_t a = 0; a < experiment->axis_count; a++) {
        const char *name = experiment->axes[a].name;
        fprintf(file, "%-*s ", (int)GEM_MAX(strlen(name), LEAST_COLUMN),
                point ? point->value[a] : name);
    }
}

void gem_series_print(const gem_series *series, gem_quantity_id id, FILE *file) {
    fprintf(file, "%s\n\n", gem_quantities[id].key);
    print_axes(series->experiment, NULL, file);
    if (id >= GEM_Q_OF_DESIGNS)
        gem_capacity_print_designs(series->plans, file);
    else
        fputc('\n', file);
    for (size_t number = 0; number < series->count; number++) {
        const gem_point point = gem_point_at(series->experiment, number);
        print_axes(series->experiment, &point, file);
        gem_capacity_print_values(&series->plans[number], id, file);
    }
    for (const gem_design *design = series->plans->designs;
         id >= GEM_Q_OF_DESIGNS && design < series->plans->designs + GEM_DESIGNS; design++)
        if (design->missing)
            fprintf(file, "%s is not planned: %s.\n", design->name, design->missing);
}

json_t *gem_series_json(const gem_series *series, const char *host) {
    const gem_experiment *experiment = series->experiment;
    json_t *points = json_array();
    for (size_t number = 0; number < series->count; number++) {
        const gem_point point = gem_point_at(experiment, number);
        json_t *axes = json_object(), *report = gem_capacity_json(&series->plans[number], host);
        for (size_t a = 0; a < experiment->axis_count; a++)
            gem_json_put(&axes, experiment->axes[a].name, gem_json_text(point.value[a]));
        gem_json_put(&report, "axes", axes);
        gem_json_append(&points, report);
    }
    return points;
}
