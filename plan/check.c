#include "plan/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "plan/capacity.h"

/* An older row tells its duration only in whole slices; with fewer, that is over 1 % uncertain. */
enum { LEAST_SLICES = 50 };

static bool have_same(const gem_timing *a, const gem_timing *b, const char *key) {
    return json_equal(json_object_get(a->entry->typical, key),
                      json_object_get(b->entry->typical, key));
}

static bool share_workload(const gem_timing *a, const gem_timing *b) {
    return have_same(a, b, "input_digest") && have_same(a, b, "digest") &&
           have_same(a, b, "shape") && a->work.events == b->work.events;
}

static bool was_fitted(const gem_speed *speed, const gem_timing *row) {
    const gem_timings *fitted = gem_speed_timings(speed);
    for (size_t i = 0; i < fitted->count; i++)
        if (fitted->rows[i].engine.route == row->engine.route &&
            share_workload(&fitted->rows[i], row))
            return true;
    return false;
}

static bool was_served(const gem_speed *speed, const gem_timing *row) {
    const gem_timings *fitted = gem_speed_timings(speed);
    for (size_t i = 0; i < fitted->served_count; i++)
        if (share_workload(&fitted->served[i].timing, row))
            return true;
    return was_fitted(speed, row);
}

/* The offline rows, and then those of serve. */
static const gem_timing *row_at(const gem_timings *timings, size_t i) {
    return i < timings->count ? &timings->rows[i] : &timings->served[i - timings->count].timing;
}

static gem_label name_workload(const char *name, const gem_timing *row, const gem_config *config,
                               const gem_demand *demand) {
    const char *profile = gem_json_string_at(row->entry->axes, "profile");
    gem_label label;
    snprintf(
        label.text, sizeof label.text, "%.200s: %d channels, %zu card%s, %s, %s slices, %s",
        *profile ? profile : name, (int)config->detector.channels.value, demand->cards,
        demand->cards == 1 ? "" : "s",
        gem_format_in(GEM_UNIT_PHOTON_RATE, gem_decimal_to_double(config->source.photon_rate)).text,
        gem_format_in(GEM_UNIT_SECONDS, demand->slice_seconds).text,
        gem_format_in(GEM_UNIT_BYTES, gem_work_input_bytes(&row->work)).text);
    return label;
}

static void judge_offline(const gem_speed *speed, const gem_demand *demand, const gem_timing *row,
                          gem_finding *finding) {
    gem_work work = gem_demand_work(demand, &demand->mean, row->work.events);
    work.histogram_bytes = row->work.histogram_bytes;
    const gem_estimate time = gem_speed_predict(speed, row->engine, &work);
    finding->what = gem_engine_name(row->engine);
    finding->predicted = (gem_estimate){work.events / time.value, time.beyond};
    finding->bound = GEM_THROUGHPUT_BOUND;
    finding->was_fitted = was_fitted(speed, row);
}

/* The model gets the input's length and not its events, so the error is that of the headroom. */
static void judge_served(const gem_speed *speed, const gem_demand *demand, const gem_served *row,
                         gem_finding *finding) {
    const gem_traffic *real = &row->traffic;
    gem_traffic traffic =
        gem_demand_traffic(demand, &demand->mean, real->seconds, real->engine, real->outputs);
    traffic.work.histogram_bytes = real->work.histogram_bytes;
    const gem_estimate time = gem_speed_serve(speed, &traffic).whole;
    snprintf(finding->what.text, sizeof finding->what.text, "serve %.8s, %s",
             row->timing.entry->backend, gem_outputs_names[real->outputs]);
    finding->predicted = (gem_estimate){real->work.events / time.value, time.beyond};
    finding->bound = GEM_SERVE_BOUND;
    finding->was_fitted = was_served(speed, &row->timing);
}

/* Adds the findings for the workload whose first row is `first`. The caller has made room for
 * them. */
static gem_status add_workload(gem_check *check, const gem_speed *speed, const gem_timings *other,
                               const char *name, const gem_timing *first) {
    gem_settings settings;
    gem_config config;
    gem_demand demand;
    GEM_TRY(gem_timing_settings(first, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    const double slices =
        json_number_value(json_array_get(json_object_get(first->entry->typical, "shape"), 0));
    const double seconds = gem_timing_input_seconds(first, &config);
    GEM_TRY(gem_demand_find(&settings, seconds, false, &demand));

    const size_t before = check->count;
    gem_finding finding = {check->workloads,
                           name_workload(name, first, &config, &demand),
                           {"event rate"},
                           {demand.mean.events, demand.is_rough ? GEM_BEYOND_SAMPLE : 0},
                           first->entry->events / seconds,
                           GEM_RATE_BOUND,
                           false};
    const gem_optional start = config.histogram.time_start;
    if (json_object_get(first->entry->typical, "input_seconds") ||
        (slices >= LEAST_SLICES && !config.histogram.time_bins.given &&
         (!start.given || start.value == config.source.start)))
        check->findings[check->count++] = finding;
    for (size_t i = 0; i < other->count + other->served_count; i++) {
        const gem_timing *row = row_at(other, i);
        if (!share_workload(row, first))
            continue;
        if (i < other->count)
            judge_offline(speed, &demand, row, &finding);
        else
            judge_served(speed, &demand, &other->served[i - other->count], &finding);
        finding.measured = row->work.events / row->seconds;
        if (!isnan(finding.predicted.value))
            check->findings[check->count++] = finding;
    }
    check->workloads += check->count > before;
    return GEM_OK;
}

gem_status gem_check_add(gem_check *check, const gem_speed *speed, const gem_timings *other,
                         const char *name, gem_progress *progress) {
    const size_t rows = other->count + other->served_count;
    if (!gem_array_resize(&check->findings, check->count + 2 * rows, sizeof *check->findings))
        return gem_fail_memory();
    for (size_t i = 0; i < rows; i++) {
        size_t first = 0;
        while (first < i && !share_workload(row_at(other, first), row_at(other, i)))
            first++;
        if (first == i)
            GEM_TRY(add_workload(check, speed, other, name, row_at(other, i)));
        progress((double)(i + 1) / (double)rows);
    }
    return GEM_OK;
}

gem_status gem_check_require_held_out(const gem_check *check) {
    for (size_t i = 0; i < check->count; i++)
        if (check->findings[i].bound != GEM_RATE_BOUND && !check->findings[i].was_fitted)
            return GEM_OK;
    return gem_fail(GEM_INVALID, "there is nothing to check: every row was fitted, or is of a back "
                                 "end or a transfer that was not; measure other workloads");
}
