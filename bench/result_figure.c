#include "bench/result_figure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

enum { LEAST_POINTS = 3, MOST_TICKS = 12 };

static void describe(const gem_summary *summary, const char *what, gem_figure *figure) {
    const json_t *settings = json_object_get(summary->context, "settings");
    const char *title = gem_json_string_at(settings, "dataset.title");
    bool one_size = true;
    for (size_t i = 0; i < summary->count; i++)
        one_size &= summary->entries[i].events == summary->entries[0].events;
    gem_label heading, size = {""};
    if (one_size)
        snprintf(size.text, sizeof size.text, ", %s million events",
                 gem_format_rounded(summary->entries[0].events * 1e-6).text);
    snprintf(heading.text, sizeof heading.text, "%s%s%s%.99s", title, *title ? ": " : "", what,
             size.text);
    gem_figure_text(figure, "heading", heading.text);
    gem_figure_text(figure, "caption", gem_summary_host(summary).text);
}

static void write_times(FILE *data, double x, const gem_entry *entry) {
    fprintf(data, "%.12g %.9g %.9g %.9g", x, entry->time.median * 1e-6, entry->time.lower * 1e-6,
            entry->time.upper * 1e-6);
}

static size_t colour_of(const gem_summary *summary, const gem_entry *entry) {
    size_t colour = 1;
    for (const gem_entry *other = summary->entries; strcmp(other->backend, entry->backend) != 0;
         other++)
        colour += strcmp(other->backend, other[1].backend) != 0;
    return colour;
}

static gem_status draw_bars(const gem_summary *summary, gem_figure *figure) {
    describe(summary, "Time to the finished histogram", figure);
    gem_figure_array(figure, "name", summary->count);
    gem_figure_array(figure, "note", summary->count);
    for (size_t i = 0; i < summary->count; i++) {
        const gem_entry *entry = &summary->entries[i];
        const double speedup = gem_summary_speedup(summary, entry);
        gem_label note;
        snprintf(
            note.text, sizeof note.text, speedup > 0 && speedup != 1 ? "%s ms, %s × seq" : "%s ms",
            gem_format_rounded(entry->time.median * 1e-6).text, gem_format_rounded(speedup).text);
        gem_figure_element(figure, "name", i, gem_entry_label(entry, NULL).text);
        gem_figure_element(figure, "note", i, note.text);
        write_times(gem_figure_data(figure), (double)i + 1, entry);
        fprintf(gem_figure_data(figure), " %zu\n", colour_of(summary, entry));
    }
    return gem_figure_draw(figure, "bars", 860, 150 + 32 * (unsigned)summary->count);
}

/* NAN where the entry lacks the axis, or its value is no plain number. */
static double position_on(const char *axis, const gem_entry *entry) {
    const json_t *value = json_object_get(entry->axes, axis);
    gem_decimal number;
    if (json_is_string(value) && gem_parse_decimal(json_string_value(value), &number) == GEM_OK)
        return gem_decimal_to_double(number);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* The entry with the least position above `after`, in the series of that label unless it is NULL.
 */
static const gem_entry *next_along(const gem_summary *summary, const char *axis, const char *series,
                                   const gem_entry *after) {
    const double from = after ? position_on(axis, after) : -INFINITY;
    const gem_entry *next = NULL;
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++)
        if (position_on(axis, entry) > from &&
            (!next || position_on(axis, entry) < position_on(axis, next)) &&
            (!series || !strcmp(gem_entry_label(entry, axis).text, series)))
            next = entry;
    return next;
}

typedef struct sweep {
    const char *axis;
    size_t points;
    double first, last, second;
} sweep;

static sweep sweep_along(const gem_summary *summary, const char *axis) {
    sweep along = {.axis = axis};
    for (size_t i = 0; i < summary->count; i++)
        if (json_object_get(summary->entries[i].axes, axis) &&
            isnan(position_on(axis, &summary->entries[i])))
            return along;
    for (const gem_entry *at = NULL; (at = next_along(summary, axis, NULL, at)); along.points++) {
        along.last = position_on(axis, at);
        along.first = along.points == 0 ? along.last : along.first;
        along.second = along.points <= 1 ? along.last : along.second;
    }
    return along;
}

static sweep longest_sweep(const gem_summary *summary) {
    sweep longest = {0};
    const json_t *axes = json_object_get(summary->context, "axes");
    for (size_t i = 0; i < json_array_size(axes); i++) {
        const char *axis = json_string_value(json_array_get(axes, i));
        const sweep along = axis ? sweep_along(summary, axis) : longest;
        longest = along.points > longest.points ? along : longest;
    }
    return longest;
}

static bool starts_series(const gem_summary *summary, const char *axis, size_t index) {
    const gem_label label = gem_entry_label(&summary->entries[index], axis);
    while (index-- > 0)
        if (!strcmp(gem_entry_label(&summary->entries[index], axis).text, label.text))
            return false;
    return true;
}

/* A back end that ignores the axis is a level line. */
static void write_series(const gem_summary *summary, const sweep *along, const gem_entry *first,
                         FILE *data) {
    const gem_label series = gem_entry_label(first, along->axis);
    for (int end = 0; end < 2 && isnan(position_on(along->axis, first)); end++) {
        write_times(data, end ? along->last : along->first, first);
        fputc('\n', data);
    }
    for (const gem_entry *at = NULL; (at = next_along(summary, along->axis, series.text, at));) {
        write_times(data, position_on(along->axis, at), at);
        fputc('\n', data);
    }
    fputs("\n\n", data);
}

static void mark_axis(const gem_summary *summary, const sweep *along, gem_figure *figure) {
    const size_t every = (along->points - 1) / MOST_TICKS + 1;
    gem_figure_array(figure, "tick", (along->points - 1) / every + 1);
    gem_figure_array(figure, "tick_at", (along->points - 1) / every + 1);
    const gem_entry *at = NULL;
    for (size_t i = 0; (at = next_along(summary, along->axis, NULL, at)); i++) {
        if (i % every)
            continue;
        char position[32];
        snprintf(position, sizeof position, "%.12e", position_on(along->axis, at));
        const json_t *value = json_object_get(at->axes, along->axis);
        gem_figure_element(figure, "tick", i / every, gem_axis_value_text(along->axis, value).text);
        gem_figure_element(figure, "tick_at", i / every, position);
    }
    /* Values that spread out as they rise get a logarithmic axis. */
    const double mean_step = (along->last - along->first) / (double)(along->points - 1);
    const bool spreads = along->first > 0 && along->second - along->first < 0.7 * mean_step;
    gem_figure_number(figure, "x_base", spreads ? 2 : 0);
    gem_figure_text(figure, "x_label", along->axis);
}

static gem_status draw_lines(const gem_summary *summary, const sweep *along, gem_figure *figure) {
    size_t series = 0;
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < summary->count; i++) {
        series += starts_series(summary, along->axis, i);
        least = fmin(least, summary->entries[i].time.median);
        most = fmax(most, summary->entries[i].time.median);
    }
    gem_figure_array(figure, "name", series);
    for (size_t i = 0, drawn = 0; i < summary->count; i++)
        if (starts_series(summary, along->axis, i)) {
            const gem_entry *entry = &summary->entries[i];
            gem_figure_element(figure, "name", drawn++, gem_entry_label(entry, along->axis).text);
            write_series(summary, along, entry, gem_figure_data(figure));
        }
    describe(summary, "Time to the finished histogram", figure);
    mark_axis(summary, along, figure);
    gem_figure_number(figure, "y_base", most > 20 * least ? 10 : 0);
    gem_figure_text(figure, "y_label", "time (ms): median and quartiles");
    return gem_figure_draw(figure, "lines", 960, 500);
}

gem_status gem_result_figure_draw(const gem_summary *summary, gem_figure *figure) {
    const sweep along = longest_sweep(summary);
    return along.points >= LEAST_POINTS ? draw_lines(summary, &along, figure)
                                        : draw_bars(summary, figure);
}
