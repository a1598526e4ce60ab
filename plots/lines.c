#include "plots/lines.h"

#include <math.h>
#include <string.h>

#include "plots/titles.h"

enum { LEAST_POINTS = 3, MOST_TICKS = 12 };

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
    bool shows_latency;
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

const char *gem_result_swept_axis(const gem_summary *summary) {
    sweep longest = {.points = LEAST_POINTS - 1};
    const char *axis;
    json_t *values;
    json_object_foreach(json_object_get(summary->context, "axes"), axis, values) {
        const sweep along = sweep_along(summary, axis);
        longest = along.points > longest.points ? along : longest;
    }
    return longest.axis;
}

/* Times do not compare across inputs of different sizes, and a live run has no end to wait for. */
static bool shows_times(const gem_summary *summary) {
    return gem_summary_has_one_size(summary) && summary->entries[0].latency.max == 0;
}

static gem_quartiles height_of(const gem_summary *summary, const sweep *along,
                               const gem_entry *entry) {
    const gem_quartiles ns = entry->time;
    const gem_latency latency = entry->latency;
    if (along->shows_latency)
        return (gem_quartiles){latency.p50 * 1e-6, latency.p99 * 1e-6, latency.max * 1e-6};
    if (shows_times(summary))
        return (gem_quartiles){ns.lower * 1e-6, ns.median * 1e-6, ns.upper * 1e-6};
    return (gem_quartiles){gem_entry_gib_a_second(entry, ns.upper),
                           gem_entry_gib_a_second(entry, ns.median),
                           gem_entry_gib_a_second(entry, ns.lower)};
}

static void write_point(FILE *data, double x, gem_quartiles y) {
    fprintf(data, "%.12g %.9g %.9g %.9g\n", x, y.median, y.lower, y.upper);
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
    for (int end = 0; end < 2 && isnan(position_on(along->axis, first)); end++)
        write_point(data, end ? along->last : along->first, height_of(summary, along, first));
    for (const gem_entry *at = NULL; (at = next_along(summary, along->axis, series.text, at));)
        write_point(data, position_on(along->axis, at), height_of(summary, along, at));
    fputs("\n\n", data);
}

static const char *axis_title(const char *axis) {
    static const char *const titles[][2] = {
        {"block", "threads per block"},
        {"fraction", "fraction of the input"},
        {"batch", "batch: the most bytes of one card in a message"},
        {"speed", "offered rate, in multiples of real time"},
        {"gbits", "offered rate (Gbit/s)"},
        {"source.photon_rate", "source.photon_rate (photons/s)"}};
    for (size_t i = 0; i < GEM_COUNT(titles); i++)
        if (!strcmp(axis, titles[i][0]))
            return titles[i][1];
    return axis;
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
    gem_figure_text(figure, "x_label", axis_title(along->axis));
}

gem_status gem_result_draw_lines(const gem_summary *summary, const char *axis, bool of_latency,
                                 gem_figure *figure) {
    sweep swept = sweep_along(summary, axis), *along = &swept;
    swept.shows_latency = of_latency;
    const bool times = shows_times(summary);
    size_t series = 0;
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < summary->count; i++) {
        series += starts_series(summary, along->axis, i);
        least = fmin(least, height_of(summary, along, &summary->entries[i]).median);
        most = fmax(most, height_of(summary, along, &summary->entries[i]).median);
    }
    gem_figure_array(figure, "name", series);
    gem_figure_array(figure, "origin", series);
    for (size_t i = 0, drawn = 0; i < summary->count; i++)
        if (starts_series(summary, along->axis, i)) {
            const gem_entry *entry = &summary->entries[i];
            gem_figure_element(figure, "origin", drawn,
                               gem_entry_is_published(entry) ? "published" : "measured");
            gem_figure_element(figure, "name", drawn++,
                               gem_summary_label(summary, entry, along->axis).text);
            write_series(summary, along, entry, gem_figure_data(figure));
        }
    gem_result_figure_describe(summary,
                               of_latency ? "From the last message of a slice until it is out"
                               : times    ? "Time to the finished histogram"
                                          : "Throughput",
                               figure);
    mark_axis(summary, along, figure);
    gem_figure_number(figure, "y_base", of_latency || most > 20 * least ? 10 : 0);
    gem_figure_text(figure, "y_label",
                    of_latency ? "latency (ms): p99, in a band from p50 to max"
                    : times    ? "time (ms): median and quartiles"
                               : "input (GiB/s): median and quartiles");
    return gem_figure_draw(
        figure, "lines", gem_result_figure_width(summary, axis),
        GEM_MAX(500, 160 + 21 * (unsigned)series)); /* the key has a line for each */
}
