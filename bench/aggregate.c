#include "bench/aggregate.h"

#include <gsl/gsl_statistics_double.h>
#include <stdlib.h>

#include "base/error.h"
#include "bench/measure.h"

enum { MEAN, MEDIAN, STDDEV, CV, AGGREGATES };
static const char *const names[AGGREGATES] = {"mean", "median", "stddev", "cv"};

/* What is the same in all samples stays, so that a script finds it in every row. */
static json_t *start_row(const gem_entry *entry, int aggregate) {
    static const char *const of_one_sample[] = {"repetition_index", "phases",         "timeline",
                                                "ceiling_share",    "ceiling_beaten", "clocks",
                                                "latency",          "jitter",         "lag"};
    json_t *row = json_copy((json_t *)entry->typical);
    for (size_t i = 0; i < GEM_COUNT(of_one_sample); i++)
        json_object_del(row, of_one_sample[i]);
    gem_json_put(&row, "name",
                 json_sprintf("%s_%s", gem_json_string_at(row, "run_name"), names[aggregate]));
    gem_json_put(&row, "run_type", json_string("aggregate"));
    gem_json_put(&row, "aggregate_name", json_string(names[aggregate]));
    gem_json_put(&row, "aggregate_unit", json_string(aggregate == CV ? "percentage" : "time"));
    gem_json_put(&row, "iterations", json_integer((json_int_t)entry->count));
    return row;
}

/* `values` has room for the entry's samples. */
static void add_rows(const gem_summary *summary, const gem_entry *entry, double *values,
                     json_t **rows) {
    static const char *const keys[] = {"real_time", "cpu_time", "bytes_per_second",
                                       "items_per_second"};
    const json_t *samples = json_object_get(summary->result, "benchmarks");
    json_t *made[AGGREGATES];
    for (int a = 0; a < AGGREGATES; a++)
        made[a] = start_row(entry, a);
    for (size_t k = 0; k < GEM_COUNT(keys); k++) {
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(samples); i++)
            if (json_equal(json_object_get(json_array_get(samples, i), "axes"), entry->axes) &&
                gem_summary_entry_of(summary, json_array_get(samples, i)) == entry)
                values[count++] = gem_json_number_at(json_array_get(samples, i), keys[k]);
        const double mean = gsl_stats_mean(values, 1, count),
                     stddev = gsl_stats_sd(values, 1, count);
        const double of[AGGREGATES] = {mean, gem_quartiles_of(values, count).median, stddev,
                                       mean > 0 ? stddev / mean : 0};
        for (int a = 0; a < AGGREGATES; a++)
            gem_json_put(&made[a], keys[k], json_real(of[a]));
    }
    for (int a = 0; a < AGGREGATES; a++)
        gem_json_append(rows, made[a]);
}

gem_status gem_aggregate_write(const gem_summary *summary, FILE *file) {
    json_t *samples = json_object_get(summary->result, "benchmarks");
    double *values = calloc(json_array_size(samples), sizeof *values);
    if (!values)
        return gem_fail_memory();
    json_t *rows = json_copy(samples), *context = json_copy(summary->context);
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++)
        if (entry->count > 1) {
            add_rows(summary, entry, values, &rows);
            gem_json_put(&context, "format", json_integer(GEM_FORMAT_OF_AGGREGATES));
        }
    free(values);
    json_t *result = json_pack("{so so}", "context", context, "benchmarks", rows);
    const gem_status status = gem_json_write(file, result);
    json_decref(result);
    return status;
}
