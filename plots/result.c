#include "plots/result.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "plots/lines.h"
#include "plots/titles.h"

/* A back end has the same colour in every figure; the tuned ones get the first. */
static size_t colour_of(const gem_entry *entry) {
    static const char *const order[] = {"cuda",     "cpu",    "seq",   "cuda-paper",
                                        "cuda-cub", "staged", "octave"};
    size_t colour = 0;
    while (colour < GEM_COUNT(order) && strcmp(order[colour], entry->backend) != 0)
        colour++;
    return colour + 1;
}

static gem_status draw_bars(const gem_summary *summary, gem_figure *figure) {
    gem_result_figure_describe(summary, "Time to the finished histogram", figure);
    gem_figure_array(figure, "name", summary->count);
    gem_figure_array(figure, "note", summary->count);
    for (size_t i = 0; i < summary->count; i++) {
        const gem_entry *entry = &summary->entries[i];
        const double speedup = gem_summary_speedup(summary, entry);
        gem_label note;
        snprintf(note.text, sizeof note.text,
                 speedup > 0 && speedup != 1 ? "%s ms, speedup %s" : "%s ms",
                 gem_format_rounded(entry->time.median * 1e-6).text,
                 gem_format_rounded(speedup).text);
        gem_figure_element(figure, "name", i, gem_summary_label(summary, entry, NULL).text);
        gem_figure_element(figure, "note", i, note.text);
        fprintf(gem_figure_data(figure), "%zu %.9g %.9g %.9g %zu\n", i + 1,
                entry->time.median * 1e-6, entry->time.lower * 1e-6, entry->time.upper * 1e-6,
                colour_of(entry));
    }
    return gem_figure_draw(figure, "bars", 960, 150 + 32 * (unsigned)summary->count);
}

/* A row for each entry: its phases stacked, or each on a lane of its own, where it ran. */
static gem_status draw_phases(const gem_summary *summary, bool timeline, gem_figure *figure) {
    FILE *data = gem_figure_data(figure);
    bool drawn[GEM_PHASES + 1] = {false};
    gem_figure_array(figure, "name", summary->count);
    gem_figure_array(figure, "note", summary->count);
    gem_figure_array(figure, "note_at", summary->count);
    for (size_t i = 0; i < summary->count; i++) {
        const gem_entry *entry = &summary->entries[i];
        const double row = (double)i + 1,
                     total = gem_json_number_at(entry->typical, "real_time") * 1e-6;
        const json_t *intervals = json_object_get(entry->typical, "timeline");
        double at = 0;
        for (size_t k = 0; timeline && k < json_array_size(intervals); k++) {
            int phase = -1;
            double begin = 0, end = 0;
            const char *name = "";
            json_unpack(json_array_get(intervals, k), "[sFF]", &name, &begin, &end);
            while (++phase < GEM_PHASES && strcmp(name, gem_phase_names[phase]) != 0)
                continue;
            const int lane = (phase == GEM_PHASE_DOWNLOAD) - (phase == GEM_PHASE_UPLOAD);
            fprintf(data, "%g 0.11 %.9g %.9g %d\n", row + 0.24 * lane, begin * 1e-6, end * 1e-6,
                    phase + 1);
            drawn[phase] = true;
        }
        for (int phase = 0; phase <= GEM_PHASES && !(timeline && intervals); phase++) {
            const double ms =
                phase < GEM_PHASES ? gem_entry_phase_ns(entry, phase) * 1e-6 : total - at;
            if (ms > 0)
                fprintf(data, "%g 0.33 %.9g %.9g %d\n", row, at, at + ms, phase + 1);
            drawn[phase] |= ms > 0;
            at += fmax(ms, 0);
        }
        gem_label text;
        gem_figure_element(figure, "name", i, gem_summary_label(summary, entry, NULL).text);
        snprintf(text.text, sizeof text.text, "%s ms", gem_format_rounded(total).text);
        gem_figure_element(figure, "note", i, text.text);
        snprintf(text.text, sizeof text.text, "%e", fmax(total, at));
        gem_figure_element(figure, "note_at", i, text.text);
    }
    gem_figure_array(figure, "phase", GEM_PHASES + 1);
    for (size_t phase = 0; phase <= GEM_PHASES; phase++)
        gem_figure_element(figure, "phase", phase,
                           !drawn[phase]        ? ""
                           : phase < GEM_PHASES ? gem_phase_names[phase]
                                                : "other");
    gem_result_figure_describe(summary, timeline ? "When each phase runs" : "Where the time goes",
                               figure);
    gem_figure_text(figure, "x_label", "time (ms), in the median sample");
    return gem_figure_draw(figure, "phases", 960,
                           190 + (timeline ? 54 : 34) * (unsigned)summary->count);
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
        return draw_phases(summary, kind == GEM_FIGURE_TIMELINE, figure);
    if (kind == GEM_FIGURE_LATENCY && summary->entries[0].latency.max == 0)
        return gem_fail(GEM_INVALID, "only a live benchmark has a latency");
    return kind != GEM_FIGURE_BARS && axis
               ? gem_result_draw_lines(summary, axis, kind == GEM_FIGURE_LATENCY, figure)
               : draw_bars(summary, figure);
}
