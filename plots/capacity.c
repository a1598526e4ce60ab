#include "plots/capacity.h"

#include <math.h>

#include "base/error.h"
#include "plan/report.h"

/* The setting's value in its plainest form, so a duration is in ticks. */
static gem_status position_of(const gem_experiment *experiment, size_t number, double *x) {
    const gem_point point = gem_point_at(experiment, number);
    gem_settings settings;
    gem_config config;
    const gem_key *key;
    char text[GEM_PATH_BYTES];
    gem_decimal value;
    GEM_TRY(gem_point_settings(experiment, &point, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    GEM_TRY(gem_key_find(experiment->axes->name, &key));
    gem_key_format(key, &config, text);
    if (gem_parse_decimal(text, &value) != GEM_OK)
        return gem_fail(GEM_INVALID, "a figure needs numbers on its axis: %s", gem_error_message());
    *x = gem_decimal_to_double(value);
    return GEM_OK;
}

typedef struct extent {
    double least, most;
} extent;

static void include(extent *range, double value) {
    *range = (extent){fmin(range->least, value), fmax(range->most, value)};
}

static bool wants_logarithm(extent range) {
    return range.least > 0 && range.most > 10 * range.least;
}

typedef struct drawn_unit {
    const char *name;
    double factor;
} drawn_unit;

static drawn_unit drawn_in(gem_unit unit) {
    return unit == GEM_UNIT_SHARE     ? (drawn_unit){"%", 100}
           : unit == GEM_UNIT_SECONDS ? (drawn_unit){"ms", 1000}
                                      : (drawn_unit){gem_unit_names[unit], 1};
}

static gem_estimate shown(const gem_capacity *plan, gem_quantity_id id, int design) {
    gem_estimate estimate = id >= GEM_Q_OF_DESIGNS ? plan->designs[design].of[id] : plan->of[id];
    estimate.value *= drawn_in(gem_quantities[id].unit).factor;
    return estimate;
}

static void describe(const gem_series *series, gem_quantity_id id, const char *host,
                     gem_figure *figure) {
    const gem_quantity *quantity = &gem_quantities[id];
    const gem_key *key;
    const bool in_ticks =
        gem_key_find(series->experiment->axes->name, &key) == GEM_OK && key->kind == GEM_KEY_TICKS;
    gem_label text;
    snprintf(text.text, sizeof text.text, "%s%s", series->experiment->axes->name,
             in_ticks ? " (ticks)" : "");
    gem_figure_text(figure, "x_label", text.text);
    snprintf(text.text, sizeof text.text, "%s (%s)", quantity->key, drawn_in(quantity->unit).name);
    gem_figure_text(figure, "y_label", text.text);
    snprintf(text.text, sizeof text.text, "%s; open points are extrapolated%s%.300s",
             quantity->is_measured ? "Measured" : "Modelled",
             id >= GEM_Q_OF_DESIGNS ? "; from " : "", id >= GEM_Q_OF_DESIGNS ? host : "");
    gem_figure_text(figure, "caption", text.text);
    gem_figure_text(figure, "heading", *quantity->label == ' ' ? quantity->key : quantity->label);
}

gem_status gem_series_draw(const gem_series *series, gem_quantity_id id, const char *host,
                           gem_figure *figure) {
    const char *names[GEM_DESIGNS];
    size_t lines = 0;
    extent xs = {INFINITY, 0}, ys = xs;
    for (int d = 0; d < (id >= GEM_Q_OF_DESIGNS ? GEM_DESIGNS : 1); d++) {
        size_t points = 0;
        for (size_t number = 0; number < series->count; number++) {
            const gem_estimate y = shown(&series->plans[number], id, d);
            double x;
            GEM_TRY(position_of(series->experiment, number, &x));
            if (!isfinite(y.value))
                continue;
            fprintf(gem_figure_data(figure), "%.12g %.9g %d\n", x, y.value, y.beyond != 0);
            include(&xs, x);
            include(&ys, y.value);
            points++;
        }
        if (points) {
            fputs("\n\n", gem_figure_data(figure));
            names[lines++] = id >= GEM_Q_OF_DESIGNS ? series->plans->designs[d].name : "";
        }
    }
    if (!lines)
        return gem_fail(GEM_FAILED, "%s has no value at any point, so there is nothing to draw",
                        gem_quantities[id].key);
    gem_figure_array(figure, "name", lines);
    for (size_t line = 0; line < lines; line++)
        gem_figure_element(figure, "name", line, names[line]);
    gem_figure_number(figure, "x_is_log", wants_logarithm(xs));
    gem_figure_number(figure, "y_is_log", wants_logarithm(ys));
    gem_figure_number(figure, "y_most", ys.most);
    describe(series, id, host, figure);
    return gem_figure_draw(figure, "capacity", 960, 500);
}
