#include "bench/csv.h"

#include <csv.h>
#include <string.h>

#include "base/error.h"
#include "base/trace.h"

typedef struct writer {
    FILE *file;
    const json_t *row; /* NULL while the header is written */
    bool started;
} writer;

static void write_cell(writer *out, const char *column, const json_t *value) {
    const char *text = out->row ? json_string_value(value) : column;
    if (out->started)
        fputc(',', out->file);
    out->started = true;
    if (text)
        csv_fwrite(out->file, text, strlen(text));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out->file);
    else if (json_is_number(value))
        fprintf(out->file, "%.15g", json_number_value(value));
}

static void write_keys(writer *out, const json_t *object, const char *const *keys) {
    for (; *keys; keys++)
        write_cell(out, *keys, json_object_get(object, *keys));
}

static void write_latency(writer *out, const json_t *row, const char *name) {
    static const char *const keys[] = {"p50", "p99", "max"};
    for (size_t i = 0; i < GEM_COUNT(keys); i++) {
        char column[32];
        snprintf(column, sizeof column, "%s_%s_ns", name, keys[i]);
        write_cell(out, column, json_object_get(json_object_get(row, name), keys[i]));
    }
}

static void write_line(const gem_summary *summary, json_t *axes, size_t counters, const json_t *row,
                       FILE *file) {
    writer out = {file, row, false};
    write_keys(&out, row, (const char *const[]){"name", "backend", NULL});
    const char *axis;
    json_t *unused;
    json_object_foreach(axes, axis, unused) {
        write_cell(&out, axis, json_object_get(json_object_get(row, "axes"), axis));
    }
    write_cell(&out, "sample", json_object_get(row, "repetition_index"));
    write_cell(&out, "real_time_ns", json_object_get(row, "real_time"));
    write_cell(&out, "cpu_time_ns", json_object_get(row, "cpu_time"));
    write_keys(&out, row,
               (const char *const[]){"bytes_per_second", "items_per_second", "ceiling",
                                     "ceiling_share", NULL});
    for (int p = 0; p < GEM_PHASES; p++) {
        char column[32];
        snprintf(column, sizeof column, "%s_ns", gem_phase_names[p]);
        write_cell(&out, column,
                   json_object_get(json_object_get(row, "phases"), gem_phase_names[p]));
    }
    if (summary->entries[0].latency.max > 0)
        write_latency(&out, row, "latency");
    for (gem_counter c = 0; c < (gem_counter)counters; c++)
        write_cell(&out, gem_counter_name(c),
                   json_object_get(json_object_get(row, "counters"), gem_counter_name(c)));
    write_keys(&out, row, (const char *const[]){"digest", "input_digest", "verified", NULL});
    write_cell(&out, "title",
               json_object_get(json_object_get(summary->context, "settings"), "dataset.title"));
    write_cell(&out, "gpu", json_object_get(json_object_get(summary->context, "gpu"), "name"));
    write_keys(&out, summary->context, (const char *const[]){"cpu", "commit", "incomplete", NULL});
    if (summary->entries[0].jitter.max > 0) /* last, so that the columns of 0.1 keep their places */
        write_latency(&out, row, "jitter");
    fputc('\n', file);
}

gem_status gem_csv_write(const gem_summary *summary, FILE *file) {
    json_t *axes = json_object();
    bool collected = true;
    size_t counters = GEM_COMMON_COUNTERS;
    for (size_t i = 0; i < summary->count; i++) {
        collected &= json_object_update(axes, summary->entries[i].axes) == 0;
        if (json_object_get(json_object_get(summary->entries[i].typical, "counters"),
                            gem_counter_name(GEM_UNMATCHED)))
            counters = GEM_COUNTERS;
    }
    const json_t *rows = json_object_get(summary->result, "benchmarks");
    write_line(summary, axes, counters, NULL, file);
    for (size_t i = 0; i < json_array_size(rows); i++)
        write_line(summary, axes, counters, json_array_get(rows, i), file);
    json_decref(axes);
    return collected ? GEM_OK : gem_fail_memory();
}
