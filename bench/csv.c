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

/* What only some results have. Each is an object, whose keys are the columns that any row needs. */
typedef struct columns {
    json_t *axes, *own_phases, *energy, *power, *clocks;
} columns;

static void write_members(writer *out, json_t *keys, const char *member, const char *suffix) {
    const char *key;
    json_t *unused;
    json_object_foreach(keys, key, unused) {
        char column[128];
        snprintf(column, sizeof column, "%s%s", key, suffix);
        write_cell(out, column, json_object_get(json_object_get(out->row, member), key));
    }
}

static void write_line(const gem_summary *summary, const columns *extra, size_t counters,
                       const json_t *row, FILE *file) {
    writer out = {file, row, false};
    write_keys(&out, row, (const char *const[]){"name", "backend", NULL});
    write_members(&out, extra->axes, "axes", "");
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
    write_members(&out, extra->own_phases, "phases", "_ns");
    write_members(&out, extra->energy, "energy", "_joules_per_1e9_events");
    write_members(&out, extra->power, "power", "_watts");
    write_members(&out, extra->clocks, "clocks", "");
    fputc('\n', file);
}

/* Gives NULL if there is no memory. */
static json_t *collect_keys(const gem_summary *summary, const char *member) {
    json_t *keys = json_object();
    for (size_t i = 0; i < summary->count; i++) {
        json_t *object = json_object_get(summary->entries[i].typical, member);
        if (object && json_object_update(keys, object) != 0) {
            json_decref(keys);
            return NULL;
        }
    }
    return keys;
}

gem_status gem_csv_write(const gem_summary *summary, FILE *file) {
    const columns extra = {collect_keys(summary, "axes"), collect_keys(summary, "phases"),
                           collect_keys(summary, "energy"), collect_keys(summary, "power"),
                           collect_keys(summary, "clocks")};
    for (int p = 0; p < GEM_PHASES; p++)
        json_object_del(extra.own_phases, gem_phase_names[p]);
    size_t counters = GEM_COMMON_COUNTERS;
    for (size_t i = 0; i < summary->count; i++)
        if (json_object_get(json_object_get(summary->entries[i].typical, "counters"),
                            gem_counter_name(GEM_UNMATCHED)))
            counters = GEM_COUNTERS;
    const json_t *rows = json_object_get(summary->result, "benchmarks");
    write_line(summary, &extra, counters, NULL, file);
    for (size_t i = 0; i < json_array_size(rows); i++)
        write_line(summary, &extra, counters, json_array_get(rows, i), file);
    json_t *const all[] = {extra.axes, extra.own_phases, extra.energy, extra.power, extra.clocks};
    gem_status status = GEM_OK;
    for (size_t i = 0; i < GEM_COUNT(all); i++) {
        status = all[i] ? status : gem_fail_memory();
        json_decref(all[i]);
    }
    return status;
}
