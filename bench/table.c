#include "bench/table.h"

#include <string.h>

#include "core/record.h"

static void print_entry(const gem_summary *summary, const gem_entry *entry, int width, FILE *file) {
    const double events_a_second = entry->events / (entry->time.median * 1e-9);
    const double speedup = gem_summary_speedup(summary, entry);
    fprintf(file, "%-*s %10s %6.1f%% %7zu %9s %10s %8s\n", width, gem_entry_label(entry, NULL).text,
            gem_format_rounded(entry->time.median * 1e-6).text,
            100 * gem_quartiles_noise(entry->time), entry->count,
            gem_format_rounded(events_a_second * GEM_RECORD_BYTES / GEM_GIB).text,
            gem_format_rounded(events_a_second * 1e-6).text,
            speedup > 0 ? gem_format_rounded(speedup).text : "-");
}

void gem_table_print(const gem_summary *summary, FILE *file) {
    size_t width = strlen("configuration");
    for (size_t i = 0; i < summary->count; i++) {
        const size_t length = strlen(gem_entry_label(&summary->entries[i], NULL).text);
        width = GEM_MAX(width, length);
    }
    fprintf(file, "%s\n\n%-*s %10s %7s %7s %9s %10s %8s\n", gem_summary_host(summary).text,
            (int)width, "configuration", "median ms", "noise", "samples", "GiB/s", "M events/s",
            "speedup");
    for (size_t i = 0; i < summary->count; i++)
        print_entry(summary, &summary->entries[i], (int)width, file);

    fputs("\nEvery histogram and every counter equals that of seq, which speedups refer to.\n",
          file);
    double bytes, ns;
    if (json_unpack(summary->context, "{s{s{sF sF}}}", "ceilings", "upload", "bytes", &bytes,
                    "real_time", &ns) == 0)
        fprintf(file, "A bare upload of %s from pinned memory takes %s ms.\n",
                gem_format_bytes(bytes).text, gem_format_rounded(ns * 1e-6).text);
}
