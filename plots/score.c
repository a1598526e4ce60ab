#include "plots/score.h"

#include <math.h>
#include <string.h>

/* The points along one axis, with the others fixed. */
typedef struct line {
    const gem_axis *axis;
    size_t stride;
    double x[GEM_MAX_AXIS_VALUES];
} line;

/* Values that are not all rising plain numbers are set out evenly, in their order. */
static void place_values(line *along) {
    const gem_axis *axis = along->axis;
    bool is_numeric = true;
    for (size_t i = 0; i < axis->count; i++) {
        gem_decimal value = {0, 0};
        is_numeric &= gem_parse_decimal(axis->values[i].text, &value) == GEM_OK;
        along->x[i] = gem_decimal_to_double(value);
        is_numeric &= i == 0 || along->x[i] > along->x[i - 1];
    }
    for (size_t i = 0; i < axis->count && !is_numeric; i++)
        along->x[i] = (double)i;
}

static void mark_axis(const line *along, gem_figure *figure) {
    const double margin = 0.02, letter = 0.016; /* as shares of the axis */
    const gem_axis *axis = along->axis;
    const double first = along->x[0], last = along->x[axis->count - 1];
    const bool is_logarithmic = first > 0 && last > 20 * first;
    gem_figure_array(figure, "tick", axis->count);
    gem_figure_array(figure, "tick_at", axis->count);
    double labelled = -INFINITY;
    for (size_t i = 0; i < axis->count; i++) {
        const double x = along->x[i], at = is_logarithmic ? log(x / first) / log(last / first)
                                                          : (x - first) / (last - first);
        /* A mark too near the last label goes without one. */
        const bool has_room = at - labelled > letter * (double)(strlen(axis->values[i].text) + 1);
        labelled = has_room ? at : labelled;
        char position[32];
        snprintf(position, sizeof position, "%.12e", x);
        gem_figure_element(figure, "tick", i, has_room ? axis->values[i].text : "");
        gem_figure_element(figure, "tick_at", i, position);
    }
    gem_figure_number(figure, "is_logarithmic", is_logarithmic);
    gem_figure_number(figure, "x_from",
                      is_logarithmic ? first / pow(last / first, margin)
                                     : first - margin * (last - first));
    gem_figure_number(figure, "x_to",
                      is_logarithmic ? last * pow(last / first, margin)
                                     : last + margin * (last - first));
    gem_figure_text(figure, "x_label", axis->name);
}

/* A count in a point's JSON, or in one of its objects, and the count that it is a share of. */
typedef struct part {
    const char *object, *key, *whole;
} part;

static double count_of(const json_t *point, part which) {
    return gem_json_number_at(which.object ? json_object_get(point, which.object) : point,
                              which.key);
}

/* In per cent, in a band of one standard error. */
static void write_series(const line *along, const json_t *points, size_t first, part which,
                         gem_figure *figure) {
    FILE *data = gem_figure_data(figure);
    for (size_t i = 0; i < along->axis->count; i++) {
        const json_t *point = json_array_get(points, first + i * along->stride);
        const double whole = fmax(gem_json_number_at(point, which.whole), 1);
        const double share = count_of(point, which) / whole;
        const double error = sqrt(share * (1 - share) / whole);
        fprintf(data, "%.12g %.6g %.6g %.6g\n", along->x[i], 100 * share, 100 * (share - error),
                100 * (share + error));
    }
    fputs("\n\n", data);
}

static void write_score(const line *along, const json_t *points, size_t first, gem_figure *figure) {
    static const part parts[] = {{NULL, "found", "photons"},
                                 {NULL, "found_by_chance", "photons"},
                                 {NULL, "fakes", "accepted"}};
    for (size_t i = 0; i < GEM_COUNT(parts); i++)
        write_series(along, points, first, parts[i], figure);
}

static bool ever_happens(const json_t *points, part which) {
    for (size_t i = 0; i < json_array_size(points); i++)
        if (count_of(json_array_get(points, i), which) > 0)
            return true;
    return false;
}

/* The photons with no events are drawn by their own causes, in place of their sum. */
static void draw_losses(const line *along, const json_t *points, gem_figure *figure) {
    part losses[GEM_SILENCES + GEM_LOSSES];
    size_t count = 0;
    for (int cause = 0; cause < GEM_SILENCES; cause++) {
        losses[count] = (part){"threshold_causes", gem_silence_names[cause], "photons"};
        count += ever_happens(points, losses[count]);
    }
    for (int loss = GEM_LOST_THRESHOLD + 1; loss < GEM_LOSSES; loss++) {
        losses[count] = (part){"losses", gem_loss_names[loss], "photons"};
        count += ever_happens(points, losses[count]);
    }
    gem_figure_array(figure, "name", 1 + count);
    gem_figure_element(figure, "name", 0, "found");
    write_score(along, points, 0, figure);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "lost: %s", losses[i].key);
        gem_figure_element(figure, "name", 1 + i, name);
        write_series(along, points, 0, losses[i], figure);
    }
}

/* Returns the length of the longest name. */
static size_t draw_family(const gem_experiment *experiment, const line *along, const json_t *points,
                          gem_figure *figure) {
    gem_figure_array(figure, "name", json_array_size(points) / along->axis->count);
    size_t longest = 0;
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
        longest = GEM_MAX(longest, strlen(name));
        write_score(along, points, first, figure);
    }
    return longest;
}

gem_status gem_score_figure_draw(const gem_experiment *experiment, const json_t *points,
                                 gem_figure *figure) {
    enum { PLOT_PIXELS = 720, LETTER_PIXELS = 8, SAMPLE_PIXELS = 80, LOSS_LETTERS = 20 };
    line along = {.axis = experiment->axes, .stride = 1};
    for (size_t a = 1; a < experiment->axis_count; a++)
        along.axis =
            experiment->axes[a].count > along.axis->count ? &experiment->axes[a] : along.axis;
    for (const gem_axis *later = along.axis + 1; later < experiment->axes + experiment->axis_count;
         later++)
        along.stride *= later->count;
    const size_t scores = json_array_size(points) / along.axis->count;
    place_values(&along);
    mark_axis(&along, figure);
    const bool is_alone = scores == 1;
    size_t letters = 0;
    if (is_alone)
        draw_losses(&along, points, figure);
    else
        letters = draw_family(experiment, &along, points, figure);
    gem_figure_text(figure, "heading", is_alone ? "Efficiency, and losses by cause" : "Efficiency");
    gem_figure_number(figure, "scores", (double)scores);
    gem_figure_number(figure, "has_fakes",
                      !json_is_null(json_object_get(json_array_get(points, 0), "fakes")));
    const unsigned width =
        PLOT_PIXELS + LETTER_PIXELS * (unsigned)GEM_MAX(letters, LOSS_LETTERS) + SAMPLE_PIXELS;
    gem_figure_number(figure, "key_from", (double)PLOT_PIXELS / width);
    return gem_figure_draw(figure, "score", width, 640);
}
