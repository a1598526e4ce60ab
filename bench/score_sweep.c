#include "bench/score_sweep.h"

#include <math.h>

#include "core/error.h"
#include "gen/in_memory.h"

static json_t *real_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *share_of(uint64_t part, uint64_t whole) {
    return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *describe(const gem_experiment *experiment, const gem_point *point,
                        const gem_score *score) {
    const gem_optional fakes = score->fakes;
    json_t *axes = json_object(), *losses = json_object();
    for (size_t a = 0; a < experiment->axis_count; a++)
        gem_json_put(&axes, experiment->axes[a].name, gem_json_text(point->value[a]));
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        gem_json_put(&losses, gem_loss_names[loss], json_integer((json_int_t)score->lost[loss]));
    return json_pack(
        "{so sI sI so sI so so so so so so so}", "axes", axes, "photons",
        (json_int_t)score->photons, "found", (json_int_t)score->found, "efficiency",
        share_of(score->found, score->photons), "accepted", (json_int_t)score->accepted, "fakes",
        fakes.given ? json_integer((json_int_t)fakes.value) : json_null(), "fake_share",
        share_of(fakes.value, fakes.given ? score->accepted : 0), "losses", losses, "position_bias",
        real_or_null(score->position_bias), "position_resolution",
        real_or_null(score->position_resolution), "energy_bias", real_or_null(score->energy_bias),
        "energy_resolution", real_or_null(score->energy_resolution));
}

typedef struct sweep {
    const gem_experiment *experiment;
    const gem_scoring *scoring;
    gem_data *generated;
    gem_point generated_at;
    gem_truth truth;
} sweep;

static gem_status score_point(sweep *self, const gem_point *point, json_t **points) {
    const gem_experiment *experiment = self->experiment;
    gem_settings settings;
    gem_config config;
    gem_score score;
    GEM_TRY(gem_point_settings(experiment, point, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    if (!experiment->data && !(self->generated && gem_points_agree(experiment, &self->generated_at,
                                                                   point, GEM_AXIS_GENERATOR))) {
        gem_data_free(self->generated);
        gem_truth_close(&self->truth);
        self->generated_at = *point;
        GEM_TRY(gem_generate_with_truth(&settings, gem_options_default().threads, &self->generated,
                                        &self->truth));
    }
    GEM_TRY(gem_score_make(experiment->data ? experiment->data : self->generated, &self->truth,
                           &config, self->scoring, &score));
    gem_json_append(points, describe(experiment, point, &score));
    return *points ? GEM_OK : gem_fail_memory();
}

gem_status gem_score_sweep(const gem_experiment *experiment, const gem_scoring *scoring,
                           json_t **points) {
    size_t count;
    *points = json_array();
    for (const gem_axis *axis = experiment->axes; axis < experiment->axes + experiment->axis_count;
         axis++)
        if (axis->kind > GEM_AXIS_SETTING)
            return gem_fail(GEM_INVALID, "axis %s: a score takes settings and profiles as its axes",
                            axis->name);
    GEM_TRY(gem_experiment_check_points(experiment, &count));
    sweep self = {.experiment = experiment, .scoring = scoring};
    gem_status status = experiment->data ? gem_truth_open(experiment->data, &self.truth) : GEM_OK;
    for (size_t number = 0; number < count && status == GEM_OK; number++) {
        const gem_point point = gem_point_at(experiment, number);
        status = score_point(&self, &point, points);
        experiment->progress((double)(number + 1) / (double)count);
    }
    gem_data_free(self.generated);
    gem_truth_close(&self.truth);
    return status;
}

/* The points along one axis, with the others fixed. */
typedef struct line {
    const gem_axis *axis;
    size_t stride;
    double x[GEM_MAX_AXIS_VALUES];
} line;

/* Values that are not all rising plain numbers are set out evenly, in their order. */
static void mark_axis(line *along, gem_figure *figure) {
    const gem_axis *axis = along->axis;
    bool is_numeric = true;
    for (size_t i = 0; i < axis->count; i++) {
        gem_decimal value = {0, 0};
        is_numeric &= gem_parse_decimal(axis->values[i].text, &value) == GEM_OK;
        along->x[i] = gem_decimal_to_double(value);
        is_numeric &= i == 0 || along->x[i] > along->x[i - 1];
    }
    gem_figure_array(figure, "tick", axis->count);
    gem_figure_array(figure, "tick_at", axis->count);
    for (size_t i = 0; i < axis->count; i++) {
        char position[32];
        along->x[i] = is_numeric ? along->x[i] : (double)i;
        snprintf(position, sizeof position, "%.12e", along->x[i]);
        gem_figure_element(figure, "tick", i, axis->values[i].text);
        gem_figure_element(figure, "tick_at", i, position);
    }
    gem_figure_number(figure, "x_base",
                      along->x[0] > 0 && along->x[axis->count - 1] > 20 * along->x[0] ? 2 : 0);
    gem_figure_text(figure, "x_label", axis->name);
}

/* A share of the photons, in a band of one standard error. `loss` is NULL for those found. */
static void write_series(const line *along, const json_t *points, size_t first, const char *loss,
                         FILE *data) {
    for (size_t i = 0; i < along->axis->count; i++) {
        const json_t *point = json_array_get(points, first + i * along->stride);
        const double photons = fmax(gem_json_number_at(point, "photons"), 1);
        const double share = (loss ? gem_json_number_at(json_object_get(point, "losses"), loss)
                                   : gem_json_number_at(point, "found")) /
                             photons;
        const double error = sqrt(share * (1 - share) / photons);
        fprintf(data, "%.12g %.6g %.6g %.6g\n", along->x[i], 100 * share, 100 * (share - error),
                100 * (share + error));
    }
    fputs("\n\n", data);
}

static bool ever_happens(const json_t *points, const char *loss) {
    for (size_t i = 0; i < json_array_size(points); i++)
        if (gem_json_number_at(json_object_get(json_array_get(points, i), "losses"), loss) > 0)
            return true;
    return false;
}

static void draw_losses(const line *along, const json_t *points, gem_figure *figure) {
    size_t series = 1;
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        series += ever_happens(points, gem_loss_names[loss]);
    gem_figure_array(figure, "name", series);
    gem_figure_element(figure, "name", 0, "found");
    write_series(along, points, 0, NULL, gem_figure_data(figure));
    for (size_t loss = 0, drawn = 1; loss < GEM_LOSSES; loss++)
        if (ever_happens(points, gem_loss_names[loss])) {
            char name[32];
            snprintf(name, sizeof name, "lost: %s", gem_loss_names[loss]);
            gem_figure_element(figure, "name", drawn++, name);
            write_series(along, points, 0, gem_loss_names[loss], gem_figure_data(figure));
        }
}

static void draw_family(const gem_experiment *experiment, const line *along, const json_t *points,
                        gem_figure *figure) {
    gem_figure_array(figure, "name", json_array_size(points) / along->axis->count);
    for (size_t first = 0, drawn = 0; first < json_array_size(points); first++) {
        if (first / along->stride % along->axis->count)
            continue;
        const gem_point point = gem_point_at(experiment, first);
        char name[512] = "";
        for (size_t a = 0; a < experiment->axis_count; a++)
            if (&experiment->axes[a] != along->axis)
                snprintf(name + strlen(name), sizeof name - strlen(name), "%s%s %s",
                         *name ? ", " : "", experiment->axes[a].name, point.value[a]);
        gem_figure_element(figure, "name", drawn++, name);
        write_series(along, points, first, NULL, gem_figure_data(figure));
    }
}

gem_status gem_score_figure_draw(const gem_experiment *experiment, const json_t *points,
                                 gem_figure *figure) {
    line along = {.axis = experiment->axes, .stride = 1};
    for (size_t a = 1; a < experiment->axis_count; a++)
        along.axis =
            experiment->axes[a].count > along.axis->count ? &experiment->axes[a] : along.axis;
    for (const gem_axis *later = along.axis + 1; later < experiment->axes + experiment->axis_count;
         later++)
        along.stride *= later->count;
    mark_axis(&along, figure);
    const bool is_alone = json_array_size(points) == along.axis->count;
    if (is_alone)
        draw_losses(&along, points, figure);
    else
        draw_family(experiment, &along, points, figure);
    gem_figure_text(figure, "heading", is_alone ? "Efficiency, and losses by cause" : "Efficiency");
    gem_figure_text(figure, "caption", "");
    gem_figure_text(figure, "y_label", "photons (%), with one standard error");
    gem_figure_number(figure, "y_base", 0);
    return gem_figure_draw(figure, "lines", 960, 500);
}
