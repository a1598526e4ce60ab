#include "plots/phases.h"

#include <math.h>
#include <string.h>

#include "plots/palette.h"
#include "plots/titles.h"

enum { UPLOAD_LANE, WORK_LANE, DOWNLOAD_LANE, BUILT_IN_LANES };

/* The height that a row's lanes share, in rows. */
static const double row_height = 0.72;

typedef struct chart {
    FILE *data;
    gem_palette palette;
    bool is_drawn[GEM_MOST_COLOURS];
    size_t lanes;
} chart;

typedef struct interval {
    const char *phase;
    double begin, end;
} interval;

static interval interval_at(const gem_entry *entry, size_t index) {
    interval at = {"other", 0, 0};
    json_unpack(json_array_get(json_object_get(entry->typical, "timeline"), index), "[sFF]",
                &at.phase, &at.begin, &at.end);
    return at;
}

static size_t count_intervals(const gem_entry *entry) {
    return json_array_size(json_object_get(entry->typical, "timeline"));
}

static void write_box(chart *self, double middle, double height, interval ns) {
    const size_t number = gem_palette_number(&self->palette, ns.phase);
    self->is_drawn[number - 1] = true;
    fprintf(self->data, "%g %g %.9g %.9g %zu\n", middle, 0.46 * height, ns.begin * 1e-6,
            ns.end * 1e-6, number);
}

/* A phase that is not built in may overlap any other, so it has a lane to itself. */
static size_t lane_of(chart *self, const char *phase) {
    const size_t number = gem_palette_number(&self->palette, phase);
    return number > GEM_GREY            ? BUILT_IN_LANES + number - GEM_GREY - 1
           : !strcmp(phase, "upload")   ? UPLOAD_LANE
           : !strcmp(phase, "download") ? DOWNLOAD_LANE
                                        : WORK_LANE;
}

/* This and write_stack give the time at which the row ends. */
static double write_lanes(chart *self, const gem_entry *entry, double row) {
    const double height = row_height / (double)self->lanes;
    double end = 0;
    for (size_t i = 0; i < count_intervals(entry); i++) {
        const interval at = interval_at(entry, i);
        write_box(self, row - row_height / 2 + height * ((double)lane_of(self, at.phase) + 0.5),
                  height, at);
        end = fmax(end, at.end);
    }
    return end;
}

static double write_stack(chart *self, const gem_entry *entry, double row, double total) {
    const char *phase;
    json_t *ns;
    double end = 0;
    json_object_foreach(json_object_get(entry->typical, "phases"), phase, ns) {
        const interval at = {phase, end, end + json_number_value(ns)};
        if (at.end > end)
            write_box(self, row, row_height, at);
        end = fmax(end, at.end);
    }
    if (total > end)
        write_box(self, row, row_height, (interval){"other", end, total});
    return end;
}

/* Gives the number of the key's rows. */
static size_t write_key(const chart *self, gem_figure *figure) {
    enum { LINE_CHARACTERS = 110, SAMPLE_CHARACTERS = 7 };
    size_t drawn = 0, longest = 0;
    gem_figure_array(figure, "phase", self->palette.count);
    for (size_t i = 0; i < self->palette.count; i++) {
        const char *name = self->is_drawn[i] ? self->palette.names[i] : "";
        gem_figure_element(figure, "phase", i, name);
        drawn += self->is_drawn[i];
        longest = GEM_MAX(longest, strlen(name));
    }
    const size_t columns = GEM_MAX(LINE_CHARACTERS / (longest + SAMPLE_CHARACTERS), 1);
    const size_t rows = (drawn + columns - 1) / columns;
    gem_figure_number(figure, "key_columns", (double)columns);
    gem_figure_number(figure, "key_rows", (double)rows);
    return rows;
}

gem_status gem_result_draw_phases(const gem_summary *summary, bool as_timeline,
                                  gem_figure *figure) {
    chart self = {gem_figure_data(figure), gem_phase_palette, {false}, BUILT_IN_LANES};
    for (size_t i = 0; as_timeline && i < summary->count; i++)
        for (size_t k = 0; k < count_intervals(&summary->entries[i]); k++) {
            const size_t lane = lane_of(&self, interval_at(&summary->entries[i], k).phase);
            self.lanes = GEM_MAX(self.lanes, lane + 1);
        }
    gem_figure_array(figure, "name", summary->count);
    gem_figure_array(figure, "note", summary->count);
    gem_figure_array(figure, "note_at", summary->count);
    for (size_t i = 0; i < summary->count; i++) {
        const gem_entry *entry = &summary->entries[i];
        const double row = (double)i + 1, total = gem_json_number_at(entry->typical, "real_time");
        const double end = as_timeline && count_intervals(entry)
                               ? write_lanes(&self, entry, row)
                               : write_stack(&self, entry, row, total);
        gem_label text;
        gem_figure_element(figure, "name", i, gem_summary_label(summary, entry, NULL).text);
        snprintf(text.text, sizeof text.text, "%s ms", gem_format_rounded(total * 1e-6).text);
        gem_figure_element(figure, "note", i, text.text);
        snprintf(text.text, sizeof text.text, "%e", fmax(total, end) * 1e-6);
        gem_figure_element(figure, "note_at", i, text.text);
    }
    const size_t key_rows = write_key(&self, figure);
    gem_result_figure_describe(
        summary, as_timeline ? "When each phase runs" : "Where the time goes", figure);
    gem_figure_text(figure, "x_label", "time (ms), in the median sample");
    const size_t rows_pixels = (as_timeline ? 18 * self.lanes : 34) * summary->count;
    return gem_figure_draw(figure, "phases", gem_result_figure_width(summary, NULL),
                           (unsigned)(170 + 20 * key_rows + rows_pixels));
}
