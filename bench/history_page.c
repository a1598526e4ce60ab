#include "bench/history_page.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "plots/result.h"
#include "plots/trend.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy "
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
    "<title>gemsxr benchmarks</title>\n<link rel=icon href='data:,'>\n<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: white;\n"
    "  max-width: 1200px; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }\n"
    "h2 { margin-top: 2em; border-bottom: 2px solid #0072b2 }\n"
    "h3 { margin: 2em 0 0.3em } section { border-top: 1px solid #bbb; margin-top: 2em }\n"
    "a { color: #0072b2 } nav a { margin-right: 1.2em } small { color: #666; font-size: 90% }\n"
    "img { display: block; max-width: 100%; margin: 0.8em 0 }\n"
    "table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 14px }\n"
    "th, td { padding: 0.2em 0.7em; text-align: left; vertical-align: top }\n"
    "th { border-bottom: 1px solid #888; vertical-align: bottom }\n"
    "tr:nth-child(even) { background: #f5f6f8 } time { white-space: nowrap }\n"
    ".number { text-align: right; font-variant-numeric: tabular-nums }\n"
    "td.number { white-space: nowrap } section td:first-child { min-width: 24em }\n"
    "pre { background: #f0f2f5; padding: 0.6em 0.8em; white-space: pre-wrap; user-select: all }\n"
    "summary { cursor: pointer; padding: 0.25em 0 } details[open] { margin-bottom: 2em }\n"
    ".slower, .warning { color: #b34700; font-weight: 600 }\n"
    ".faster { color: #00775a; font-weight: 600 }\n"
    "</style>\n<h1>gemsxr benchmarks</h1>\n"
    "<nav><a href=#changes>Changes</a> <a href=#hosts>Hosts</a> <a href=#trends>Trends</a> "
    "<a href=#results>Results</a></nav>\n";

typedef struct page {
    FILE *file;
    const gem_history *history;
    gem_trend_point *points;
    size_t point_count;
    bool lacks_memory;
} page;

/* The one way in which a text enters the page. `markup` knows only %s, which is escaped, and %zu.
 */
__attribute__((format(printf, 2, 3))) static void put(page *self, const char *markup, ...) {
    va_list values;
    va_start(values, markup);
    for (; *markup; markup++)
        if (*markup != '%') {
            fputc(*markup, self->file);
        } else if (*++markup == 'z') {
            fprintf(self->file, "%zu", va_arg(values, size_t));
            markup++;
        } else {
            json_t *valid = gem_json_text(va_arg(values, const char *));
            self->lacks_memory |= !valid;
            for (const char *at = json_string_value(valid); at && *at; at++)
                fprintf(self->file, strchr("<>&\"'", *at) ? "&#%d;" : "%c", *at);
            json_decref(valid);
        }
    va_end(values);
}

static const char *fact(const gem_run *run, const char *key) {
    return gem_json_string_at(run->summary.context, key);
}

static const char *title_of(const gem_run *run) {
    return gem_json_string_at(json_object_get(run->summary.context, "settings"), "dataset.title");
}

/* As an image, a figure is a document of its own: its ids meet no others, and it can run nothing.
 * It is that of the trend from `first`, or where that is NULL, of the run. */
static gem_status put_figure(page *self, const gem_run *run, const gem_trend_point *first) {
    gem_figure *figure;
    gem_mapping svg = {0};
    GEM_TRY(gem_figure_open(NULL, false, &figure));
    gem_status status = first ? gem_trend_figure_draw(first, figure)
                              : gem_result_figure_draw(&run->summary, GEM_FIGURE_AUTO, figure);
    if (status == GEM_OK)
        status = gem_figure_map(figure, &svg);
    put(self, "<img alt='The times of the table below' src=\"data:image/svg+xml,");
    for (size_t i = 0; i < svg.size; i++) {
        const int byte = svg.bytes[i];
        fprintf(self->file, byte < ' ' || byte > '~' || strchr("\"#%&<>", byte) ? "%%%02X" : "%c",
                byte);
    }
    put(self, "\">\n");
    gem_unmap(&svg);
    gem_figure_close(figure);
    return status == GEM_OK ? GEM_OK : gem_fail(status, "%s: %s", run->path, gem_error_message());
}

static void put_origin(page *self, const gem_run *run) {
    put(self, "<tr><td><time>%s</time><td><code>%s</code><td><a href=#result-%s>%s</a>",
        fact(run, "date"), run->build.text, run->id, run->path);
}

static void put_verdict(page *self, const gem_trend_point *point) {
    const char *verdict = gem_verdict_names[point->comparison.verdict];
    gem_label change;
    snprintf(change.text, sizeof change.text, "%+.1f %%", 100 * expm1(point->comparison.change));
    put(self, "<td class=number>%s<td><span class=%s>%s</span>", change.text, verdict, verdict);
    if (point->has_other_answer)
        put(self, "; <span class=warning>another histogram or other counters</span>");
    if (point->comparison.too_few_samples)
        put(self, " <small>(too few samples)</small>");
    if (*point->caveat)
        put(self, " <small>(%s)</small>", point->caveat);
}

static void put_changes(page *self) {
    size_t count = 0;
    put(self, "<h2 id=changes>Changes</h2>\n");
    for (size_t i = self->point_count; i-- > 0;) {
        const gem_trend_point *point = &self->points[i];
        if (!gem_trend_changes_at(point))
            continue;
        if (count++ == 0)
            put(self, "<table><tr><th>date<th>commit<th>result<th>since<th>host<th>configuration"
                      "<th class=number>time<th>verdict\n");
        put_origin(self, point->run);
        put(self, "<td><code>%s</code><td>%zu<td><a href=#point-%zu>%s</a>",
            point->earlier->run->build.text, point->run->host_number, i,
            gem_entry_label(point->entry, NULL).text);
        put_verdict(self, point);
    }
    put(self, count ? "</table>\n" : "<p>No trend shows a change.\n");
}

static void put_hosts(page *self) {
    const gem_run *const runs = self->history->runs, *const end = runs + self->history->count;
    size_t listed = 0;
    put(self, "<h2 id=hosts>Hosts</h2>\n<table><tr><th>host<th>hardware<th class=number>results\n");
    for (const gem_run *run = runs; run < end; run++) {
        if (run->host_number <= listed)
            continue;
        size_t results = 0;
        for (const gem_run *other = run; other < end; other++)
            results += other->host_number == run->host_number;
        put(self, "<tr><td>%zu<td>%s<td class=number>%zu\n", ++listed, run->host.text, results);
    }
    put(self, "</table>\n");
}

#define TIME_HEADINGS "<th class=number>median ms<th class=number>quartiles<th class=number>samples"

static void put_times(page *self, const gem_entry *entry) {
    put(self, "<td class=number>%s<td class=number>%s&ndash;%s<td class=number>%zu",
        gem_format_rounded(entry->time.median * 1e-6).text,
        gem_format_rounded(entry->time.lower * 1e-6).text,
        gem_format_rounded(entry->time.upper * 1e-6).text, entry->count);
}

static gem_status put_trend(page *self, const gem_trend_point *first, bool is_one_of_few) {
    size_t count = 0, changes = 0;
    for (const gem_trend_point *point = first; point; point = point->later, count++)
        changes += gem_trend_changes_at(point);
    const char *title = title_of(first->run);
    put(self, "<details%s><summary><b>%s</b> <small>on host %zu; %s%sinput %s; %zu results</small>",
        changes || is_one_of_few ? " open" : "", gem_entry_label(first->entry, NULL).text,
        first->run->host_number, title, *title ? ", " : "",
        gem_json_string_at(first->entry->typical, "input_digest"), count);
    put(self, "</summary>\n");
    GEM_TRY(put_figure(self, first->run, first));
    put(self, "<table><tr><th>date<th>commit<th>result" TIME_HEADINGS
              "<th class=number>change<th>verdict\n");
    for (const gem_trend_point *point = first; point; point = point->later) {
        put_origin(self, point->run);
        put(self, "<a id=point-%zu></a>", (size_t)(point - self->points));
        put_times(self, point->entry);
        if (point->earlier)
            put_verdict(self, point);
        else
            put(self, "<td><td>");
    }
    put(self, "</table></details>\n");
    return GEM_OK;
}

static gem_status put_trends(page *self) {
    enum { FEW = 6 };
    size_t count = 0;
    for (size_t i = 0; i < self->point_count; i++)
        count += !self->points[i].earlier && self->points[i].later;
    put(self,
        "<h2 id=trends>Trends</h2>\n<p>A trend follows one configuration on one host, with "
        "the same input and settings. %s\n",
        count ? "Each result is judged against the one before it."
              : "No two of these results have that in common.");
    for (size_t i = 0; i < self->point_count; i++)
        if (!self->points[i].earlier && self->points[i].later)
            GEM_TRY(put_trend(self, &self->points[i], count <= FEW));
    return GEM_OK;
}

/* A column is left out if no configuration has a value for it. */
static const struct {
    const char *heading, *group, *key;
    double scale;
} measures[] = {{"p50 latency ms", "pooled_latency", "p50", 1e-6},
                {"p99 latency ms", "pooled_latency", "p99", 1e-6},
                {"max latency ms", "pooled_latency", "max", 1e-6},
                {"GPU J/10⁹ events", "energy", "gpu", 1},
                {"host J/10⁹ events", "energy", "host", 1},
                {"GPU W", "power", "gpu", 1},
                {"host W", "power", "host", 1}};

static const json_t *measure_of(const gem_entry *entry, size_t m) {
    return json_object_get(json_object_get(entry->typical, measures[m].group), measures[m].key);
}

static void put_number(page *self, bool is_known, double value) {
    put(self, "<td class=number>%s", is_known ? gem_format_rounded(value).text : "");
}

static void put_warnings(page *self, const char *prefix, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (json_is_string(json_array_get(texts, i)))
            put(self, "<div class=warning>%s%s</div>", prefix,
                json_string_value(json_array_get(texts, i)));
}

static void put_table(page *self, const gem_summary *summary) {
    const gem_entry *const end = summary->entries + summary->count;
    bool is_shown[GEM_COUNT(measures)] = {false}, has_speedups = false;
    for (const gem_entry *entry = summary->entries; entry < end; entry++) {
        has_speedups |= gem_summary_speedup(summary, entry) > 0;
        for (size_t m = 0; m < GEM_COUNT(measures); m++)
            is_shown[m] |= measure_of(entry, m) != NULL;
    }
    put(self, "<table><tr><th>configuration" TIME_HEADINGS
              "<th class=number>GiB/s<th class=number>M events/s");
    if (has_speedups)
        put(self, "<th class=number>speedup over seq");
    for (size_t m = 0; m < GEM_COUNT(measures); m++)
        if (is_shown[m])
            put(self, "<th class=number>%s", measures[m].heading);
    for (const gem_entry *entry = summary->entries; entry < end; entry++) {
        const double speedup = gem_summary_speedup(summary, entry);
        put(self, "\n<tr><td>%s", gem_entry_label(entry, NULL).text);
        put_warnings(self, "throttled: ", json_object_get(entry->typical, "throttled"));
        if (gem_quartiles_noise(entry->time) > GEM_MOST_NOISE)
            put(self, " <small class=warning>noisy</small>");
        if (gem_json_number_at(entry->typical, "pooled_incidents") > 0)
            put(self, "<div class=warning>with losses</div>");
        put_times(self, entry);
        put_number(self, true, gem_entry_gib_a_second(entry, entry->time.median));
        put_number(self, true, entry->events / entry->time.median * 1e3);
        if (has_speedups)
            put_number(self, speedup > 0, speedup);
        for (size_t m = 0; m < GEM_COUNT(measures); m++)
            if (is_shown[m])
                put_number(self, measure_of(entry, m) != NULL,
                           json_number_value(measure_of(entry, m)) * measures[m].scale);
    }
    put(self, "</table>\n");
}

/* The verdicts of `bench --against`. */
static void put_gate(page *self, const json_t *against) {
    const json_t *rows = json_object_get(against, "rows");
    if (!json_array_size(rows))
        return;
    put(self,
        "<p>This build's time over that of commit <code>%s</code>, with which it took turns:</p>\n"
        "<table><tr><th>configuration<th class=number>ratio<th class=number>from"
        "<th class=number>to<th>verdict",
        gem_json_string_at(against, "commit"));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        put(self, "\n<tr><td>%s", gem_json_string_at(row, "name"));
        for (const char *const *key = (const char *[]){"ratio", "low", "high", NULL}; *key; key++)
            put_number(self, gem_json_number_at(row, *key) > 0, gem_json_number_at(row, *key));
        put(self, "<td>%s", gem_json_string_at(row, "verdict"));
    }
    put(self, "</table>\n");
}

static gem_status put_result(page *self, const gem_run *run) {
    const json_t *context = run->summary.context, *input = json_object_get(context, "input");
    const char *driver = gem_json_string_at(json_object_get(context, "gpu"), "driver");
    put(self,
        "<section id=result-%s><h3>%s</h3>\n<p><small>%s; gemsxr %s at commit %s, built by %s<br>"
        "Host %zu: %s; %s%s%s</small></p>\n",
        run->id, run->path, fact(run, "date"), fact(run, "version"), run->build.text,
        fact(run, "compiler"), run->host_number, run->host.text, fact(run, "system"),
        *driver ? "; driver " : "", driver);
    if (gem_summary_is_incomplete(&run->summary))
        put(self, "<div class=warning>This run is incomplete.</div>");
    if (!strcmp(fact(run, "library_build_type"), "debug"))
        put(self, "<div class=warning>This is a debug build, so its times say little.</div>");
    put_warnings(self, "", json_object_get(context, "warnings"));
    put(self, "<pre>%s</pre>\n", run->rerun);
    if (json_is_false(json_object_get(input, "generated")))
        put(self,
            "<p><small>The input was read from files, with the digest %s. A rerun needs them "
            "as its DATA, unless <code>bench</code> can generate them again.</small></p>\n",
            gem_json_string_at(input, "digest"));
    GEM_TRY(put_figure(self, run, NULL));
    put_table(self, &run->summary);
    put_gate(self, json_object_get(context, "against"));
    put(self, "</section>\n");
    return GEM_OK;
}

static gem_status put_results(page *self) {
    const gem_history *history = self->history;
    put(self, "<h2 id=results>Results</h2>\n<table><tr><th>date<th>commit<th>result<th>host"
              "<th>title<th class=number>configurations\n");
    for (size_t r = history->count; r-- > 0;) {
        const gem_run *run = &history->runs[r];
        put_origin(self, run);
        put(self, "<td>%zu<td>%s<td class=number>%zu\n", run->host_number, title_of(run),
            run->summary.count);
    }
    put(self, "</table>\n");
    for (size_t r = history->count; r-- > 0;)
        GEM_TRY(put_result(self, &history->runs[r]));
    return GEM_OK;
}

gem_status gem_history_write_page(const gem_history *history, FILE *file) {
    page self = {.file = file, .history = history};
    GEM_TRY(gem_trends_find(history, &self.points, &self.point_count));
    fputs(head, file);
    put_changes(&self);
    put_hosts(&self);
    gem_status status = put_trends(&self);
    if (status == GEM_OK)
        status = put_results(&self);
    fputs("</html>\n", file);
    free(self.points);
    return self.lacks_memory ? gem_fail_memory() : status;
}
