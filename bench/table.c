#include "bench/table.h"

#include <string.h>

#include "core/record.h"

static int label_width(const gem_summary *summary) {
    size_t width = strlen("configuration");
    for (size_t i = 0; i < summary->count; i++) {
        const size_t length = strlen(gem_summary_label(summary, &summary->entries[i], NULL).text);
        width = GEM_MAX(width, length);
    }
    return (int)width;
}

static void print_latency(const char *name, gem_latency ns, FILE *file) {
    if (ns.max > 0)
        fprintf(file, "; %s p50 %s, p99 %s, max %s ms", name,
                gem_format_rounded(ns.p50 * 1e-6).text, gem_format_rounded(ns.p99 * 1e-6).text,
                gem_format_rounded(ns.max * 1e-6).text);
}

static void print_entry(const gem_summary *summary, const gem_entry *entry, int width, FILE *file) {
    const double speedup = gem_summary_speedup(summary, entry);
    fprintf(file, "%-*s %9s %8s-%-8s %4.1f%% %7zu %7s %10s %7s", width,
            gem_summary_label(summary, entry, NULL).text,
            gem_format_rounded(entry->time.median * 1e-6).text,
            gem_format_rounded(entry->time.lower * 1e-6).text,
            gem_format_rounded(entry->time.upper * 1e-6).text,
            100 * gem_quartiles_noise(entry->time), entry->count,
            gem_format_rounded(gem_entry_gib_a_second(entry, entry->time.median)).text,
            gem_format_rounded(entry->events / entry->time.median * 1e3).text,
            speedup > 0 ? gem_format_rounded(speedup).text : "-");
    if (entry->floor.ns > entry->time.median)
        fprintf(file, "  unknown, as %s was timed too slow", entry->floor.ceiling);
    else if (entry->floor.ceiling)
        fprintf(file, " %5.1f%% of %s", 100 * entry->floor.ns / entry->time.median,
                entry->floor.ceiling);
    for (gem_meter m = 0; m < GEM_METERS; m++) {
        const double joules = gem_entry_metered(entry, "energy", m);
        if (joules > 0)
            fprintf(file, "; %s %s J/G events at %.0f W", gem_meter_names[m],
                    gem_format_rounded(joules).text, gem_entry_metered(entry, "power", m));
    }
    print_latency("latency", entry->latency, file);
    print_latency("host's jitter", entry->jitter, file);
    if (gem_json_number_at(entry->typical, "pooled_incidents") > 0)
        fputs("; with losses", file);
    fputc('\n', file);
}

void gem_table_print(const gem_summary *summary, FILE *file) {
    const int width = label_width(summary);
    const gem_label shared = gem_summary_shared_label(summary);
    fprintf(file, "%s\n%s%s\n%-*s %9s %13s%4s %5s %7s %7s %10s %7s  %s\n",
            gem_summary_host(summary).text, shared.text, *shared.text ? "\n" : "", width,
            "configuration", "median ms", "quartiles", "", "noise", "samples", "GiB/s",
            "M events/s", "speedup", "ceiling");
    for (size_t i = 0; i < summary->count; i++)
        print_entry(summary, &summary->entries[i], width, file);
    fprintf(file, "\n%s equals that of seq, which speedups refer to.\n",
            gem_summary_is_incomplete(summary)
                ? "The run is incomplete. In the rows above, each result"
                : "Every histogram and every counter");
    const char *name;
    json_t *ceiling;
    json_object_foreach(json_object_get(summary->context, "ceilings"), name, ceiling) {
        const double bytes = gem_json_number_at(ceiling, "bytes");
        const double ns = gem_json_number_at(ceiling, "real_time");
        fprintf(file, "Ceiling %-11s %7s GiB/s: %s in %s ms\n", name,
                gem_format_rounded(bytes / GEM_GIB / (ns * 1e-9)).text,
                gem_format_bytes(bytes).text, gem_format_rounded(ns * 1e-6).text);
    }
}
