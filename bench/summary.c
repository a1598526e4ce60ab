#include "bench/summary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/file.h"
#include "bench/measure.h"

bool gem_row_is_sample(const json_t *row) {
    return strcmp(gem_json_string_at(row, "run_type"), "aggregate") != 0;
}

gem_entry *gem_summary_entry_of(const gem_summary *summary, const json_t *row) {
    for (size_t i = summary->count; i-- > 0 && gem_row_is_sample(row);)
        if (!strcmp(summary->entries[i].backend, gem_json_string_at(row, "backend")) &&
            json_equal(summary->entries[i].axes, json_object_get(row, "axes")))
            return &summary->entries[i];
    return NULL;
}

static double off_median(const gem_entry *entry, const json_t *row) {
    return fabs(gem_json_number_at(row, "real_time") - entry->time.median);
}

static gem_latency latency_at(const json_t *row, const char *key) {
    const json_t *ns = json_object_get(row, key);
    return (gem_latency){gem_json_number_at(ns, "p50"), gem_json_number_at(ns, "p99"),
                         gem_json_number_at(ns, "max")};
}

static gem_status add_row(gem_summary *summary, json_t *row) {
    const char *backend, *unit;
    json_t *axes;
    double ns, events;
    json_error_t error;
    if (json_unpack_ex(row, &error, 0, "{ss so sF ss s{sF}}", "backend", &backend, "axes", &axes,
                       "real_time", &ns, "time_unit", &unit, "counters", "events", &events) != 0)
        return gem_fail(GEM_FAILED, "%s", error.text);
    if (!json_is_object(axes) || strcmp(unit, "ns") != 0 || ns <= 0)
        return gem_fail(GEM_FAILED, "it needs axes, and a real_time above 0 in ns");

    if (json_is_false(json_object_get(row, "verified")))
        return gem_fail(GEM_FAILED, "its result was not verified");

    gem_entry *entry = gem_summary_entry_of(summary, row);
    if (!entry) {
        entry = &summary->entries[summary->count++];
        *entry = (gem_entry){
            .typical = row,
            .backend = backend,
            .axes = axes,
            .events = events,
            .bytes = gem_row_input_bytes(row),
            .latency = latency_at(row, "pooled_latency"),
            .jitter = latency_at(row, "pooled_jitter"),
            .floor = gem_ceilings_floor(json_object_get(summary->context, "ceilings"), row)};
    }
    if (!gem_array_resize(&entry->ns, entry->count + 1, sizeof *entry->ns))
        return gem_fail_memory();
    entry->ns[entry->count++] = ns;
    return GEM_OK;
}

gem_status gem_summary_make(json_t *result, const char *name, gem_summary *summary) {
    *summary = (gem_summary){json_incref(result), json_object_get(result, "context"), 0, NULL};
    const json_t *rows = json_object_get(result, "benchmarks");
    const json_int_t format = json_integer_value(json_object_get(summary->context, "format"));
    if (format > GEM_RESULT_FORMAT)
        return gem_fail(GEM_FAILED, "%s: format %lld is newer than this gemsxr, which reads %d",
                        name, format, GEM_RESULT_FORMAT);
    if (!json_is_object(summary->context) || json_array_size(rows) == 0)
        return gem_fail(GEM_FAILED, "%s is not a result of `gemsxr bench`", name);
    summary->entries = calloc(json_array_size(rows), sizeof *summary->entries);
    if (!summary->entries)
        return gem_fail_memory();
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (gem_row_is_sample(json_array_get(rows, i)) &&
            add_row(summary, json_array_get(rows, i)) != GEM_OK)
            return gem_fail(GEM_FAILED, "%s: benchmarks[%zu]: %s", name, i, gem_error_message());
    if (!summary->count)
        return gem_fail(GEM_FAILED, "%s has no samples, only aggregate rows", name);
    for (gem_entry *entry = summary->entries; entry < summary->entries + summary->count; entry++)
        entry->time = gem_quartiles_of(entry->ns, entry->count);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        gem_entry *entry = gem_summary_entry_of(summary, row);
        /* Just one row of a configuration keeps its timeline, and that is one nearest to the
         * median. */
        if (entry && !json_object_get(entry->typical, "timeline") &&
            (json_object_get(row, "timeline") ||
             off_median(entry, row) < off_median(entry, entry->typical)))
            entry->typical = row;
    }
    return GEM_OK;
}

gem_status gem_summary_read(const char *path, gem_summary *summary) {
    *summary = (gem_summary){0};
    GEM_TRY(gem_note_input(path));
    json_error_t error;
    json_t *result = json_load_file(path, 0, &error);
    if (!result)
        return error.line > 0 ? gem_fail(GEM_FAILED, "%s:%d: %s", path, error.line, error.text)
                              : gem_fail(GEM_FAILED, "%s", error.text);
    const gem_status status = gem_summary_make(result, path, summary);
    json_decref(result);
    return status;
}

void gem_summary_release(gem_summary *summary) {
    for (size_t i = 0; i < summary->count; i++)
        free(summary->entries[i].ns);
    free(summary->entries);
    json_decref(summary->result);
}

bool gem_summary_is_incomplete(const gem_summary *summary) {
    return json_is_true(json_object_get(summary->context, "incomplete"));
}

bool gem_summary_has_one_size(const gem_summary *summary) {
    for (size_t i = 0; i < summary->count; i++)
        if (summary->entries[i].events != summary->entries[0].events)
            return false;
    return true;
}

double gem_entry_gib_a_second(const gem_entry *entry, double ns) {
    return entry->bytes / GEM_GIB / (ns * 1e-9);
}

double gem_entry_phase_ns(const gem_entry *entry, gem_phase phase) {
    return gem_json_number_at(json_object_get(entry->typical, "phases"), gem_phase_names[phase]);
}

double gem_entry_metered(const gem_entry *entry, const char *key, gem_meter meter) {
    const double value =
        gem_json_number_at(json_object_get(entry->typical, key), gem_meter_names[meter]);
    return value > 0 ? value : NAN;
}

/* Whether `entry` has every axis of `base`, with the same value. */
static bool extends(const gem_entry *entry, const gem_entry *base) {
    const char *axis;
    json_t *value;
    json_object_foreach(base->axes, axis, value) {
        if (!json_equal(value, json_object_get(entry->axes, axis)))
            return false;
    }
    return true;
}

double gem_summary_speedup(const gem_summary *summary, const gem_entry *entry) {
    for (const gem_entry *seq = summary->entries; seq < summary->entries + summary->count; seq++)
        if (!strcmp(seq->backend, gem_backend_seq.name) && extends(entry, seq))
            return seq->time.median / entry->time.median;
    return 0;
}

gem_label gem_summary_host(const gem_summary *summary) {
    const char *gpu = gem_json_string_at(json_object_get(summary->context, "gpu"), "name");
    gem_label host;
    snprintf(host.text, sizeof host.text, "%s, %.0f cores%s%s",
             gem_json_string_at(summary->context, "cpu"),
             gem_json_number_at(summary->context, "num_cpus"), *gpu ? "; " : "", gpu);
    return host;
}

gem_label gem_axis_value_text(const char *axis, const json_t *value) {
    gem_label label;
    if (json_is_string(value))
        snprintf(label.text, sizeof label.text, "%s", json_string_value(value));
    else if (!strcmp(axis, "chunk") || !strcmp(axis, "batch"))
        snprintf(label.text, sizeof label.text, "%s",
                 gem_format_bytes(json_number_value(value)).text);
    else
        snprintf(label.text, sizeof label.text, "%.12g", json_number_value(value));
    return label;
}

static void add_to_label(gem_label *label, const char *separator, const char *axis,
                         const json_t *value) {
    const gem_label shown = gem_axis_value_text(axis, value);
    char *end = label->text + strlen(label->text);
    const size_t room = sizeof label->text - strlen(label->text);
    const char *plural = json_integer_value(value) == 1 ? "" : "s";
    if (!strcmp(axis, "threads"))
        snprintf(end, room, "%s%.99s thread%s", separator, shown.text, plural);
    else if (!strcmp(axis, "events_per_thread"))
        snprintf(end, room, "%s%.99s event%s a thread", separator, shown.text, plural);
    else if (!strcmp(axis, "sms"))
        snprintf(end, room, "%s%.99s SM%s", separator, shown.text, plural);
    else if (!strcmp(axis, "buffers"))
        snprintf(end, room, "%s%.99s buffers", separator, shown.text);
    else if (gem_option_find(axis) && json_is_string(value))
        snprintf(end, room, "%s%.99s", separator, shown.text);
    else
        snprintf(end, room, "%s%s %.99s", separator, axis, shown.text);
}

static bool is_shared(const gem_summary *summary, const char *axis, const json_t *value) {
    const gem_option *option = gem_option_find(axis);
    if (!summary || !option ||
        !(option->use &
          (GEM_USES_GPU | GEM_USES_SMS | GEM_USES_BLOCK | GEM_USES_EVENTS_PER_THREAD)))
        return false;
    for (size_t i = 0; i < summary->count; i++) {
        const json_t *other = json_object_get(summary->entries[i].axes, axis);
        if (other && !json_equal(other, value))
            return false;
    }
    return true;
}

gem_label gem_summary_label(const gem_summary *summary, const gem_entry *entry,
                            const char *except) {
    gem_label label;
    snprintf(label.text, sizeof label.text, "%s", entry->backend);
    const char *axis, *separator = " ";
    json_t *value;
    json_object_foreach(entry->axes, axis, value) {
        if ((except && !strcmp(axis, except)) || is_shared(summary, axis, value))
            continue;
        add_to_label(&label, separator, axis, value);
        separator = ", ";
    }
    return label;
}

gem_label gem_entry_label(const gem_entry *entry, const char *except) {
    return gem_summary_label(NULL, entry, except);
}

gem_label gem_summary_shared_label(const gem_summary *summary) {
    gem_label label = {""};
    for (const gem_option *option = gem_known_options; option->name; option++) {
        const json_t *value = NULL;
        for (size_t i = 0; i < summary->count && !value; i++)
            value = json_object_get(summary->entries[i].axes, option->name);
        if (value && is_shared(summary, option->name, value))
            add_to_label(&label, *label.text ? ", " : "GPU: ", option->name, value);
    }
    return label;
}

gem_short_text gem_format_rounded(double value) {
    const double digits_before_point = value > 0 ? floor(log10(value * 1.0005)) + 1 : 3;
    gem_short_text result;
    snprintf(result.text, sizeof result.text, "%.*f", (int)fmax(3 - digits_before_point, 0), value);
    return result;
}
