#include "plots/result.h"

#include <string.h>

#include "base/error.h"
#include "plots/lines.h"
#include "plots/palette.h"
#include "plots/phases.h"
#include "plots/titles.h"

static gem_status draw_times(const gem_summary *summary, gem_figure *figure) {
    gem_palette palette = gem_backend_palette;
    gem_result_figure_describe(summary, "Time to the finished histogram", figure);
    gem_figure_array(figure, "name", summary->count);
    gem_figure_array(figure, "note", summary->count);
    for (size_t i = 0; i < summary->count; i++) {
        const gem_entry *entry = &summary->entries[i];
        const bool is_published = gem_entry_is_published(entry);
        const double speedup = is_published ? 0 : gem_summary_speedup(summary, entry);
        gem_label note;
        snprintf(note.text, sizeof note.text,
                 speedup > 0 && speedup != 1 ? "%s ms, speedup %s" : "%s ms",
                 gem_format_rounded(entry->time.median * 1e-6).text,
                 gem_format_rounded(speedup).text);
        gem_figure_element(figure, "name", i, gem_summary_label(summary, entry, NULL).text);
        gem_figure_element(figure, "note", i, note.text);
        fprintf(gem_figure_data(figure), "%zu %.9g %.9g %.9g %zu %d\n", i + 1,
                entry->time.median * 1e-6, entry->time.lower * 1e-6, entry->time.upper * 1e-6,
                is_published ? GEM_GREY : gem_palette_number(&palette, entry->backend),
                is_published);
    }
    return gem_figure_draw(figure, "bars", gem_result_figure_width(summary, NULL),
                           150 + 32 * (unsigned)summary->count);
}

static gem_figure_kind suitable_kind(const gem_summary *summary) {
    unsigned asked;
    if (gem_parse_choice(gem_json_string_at(summary->context, "figure"), gem_figure_kinds,
                         &asked) == GEM_OK &&
        asked != GEM_FIGURE_AUTO)
        return (gem_figure_kind)asked;
    const json_t *axes = summary->entries[0].axes;
    const bool is_paced = json_object_get(axes, "speed") || json_object_get(axes, "gbits");
    if (gem_result_swept_axis(summary))
        return is_paced ? GEM_FIGURE_LATENCY : GEM_FIGURE_LINES;
    bool overlap = false;
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++) {
        overlap |= json_object_get(entry->typical, "timeline") != NULL;
        if (strcmp(entry->backend, summary->entries[0].backend) != 0)
            return GEM_FIGURE_BARS;
    }
    return overlap ? GEM_FIGURE_TIMELINE
           : json_object_size(json_object_get(summary->entries[0].typical, "phases")) > 1
               ? GEM_FIGURE_PHASES
               : GEM_FIGURE_BARS;
}

gem_status gem_result_figure_draw(const gem_summary *summary, gem_figure_kind kind,
                                  gem_figure *figure) {
    const char *axis = gem_result_swept_axis(summary);
    if ((kind == GEM_FIGURE_LINES || kind == GEM_FIGURE_LATENCY) && !axis)
        return gem_fail(GEM_INVALID, "lines need an axis with three numbers or more");
    kind = kind == GEM_FIGURE_AUTO ? suitable_kind(summary) : kind;
    if (kind == GEM_FIGURE_PHASES || kind == GEM_FIGURE_TIMELINE)
        return gem_result_draw_phases(summary, kind == GEM_FIGURE_TIMELINE, figure);
    if (kind == GEM_FIGURE_LATENCY && summary->entries[0].latency.max == 0)
        return gem_fail(GEM_INVALID, "only a live benchmark has a latency");
    return kind != GEM_FIGURE_BARS && axis
               ? gem_result_draw_lines(summary, axis, kind == GEM_FIGURE_LATENCY, figure)
               : draw_times(summary, figure);
}
