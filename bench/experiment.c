#include "bench/experiment.h"

#include <limits.h>
#include <stdlib.h>

#include "base/error.h"
#include "kernels/plugin.h"

enum { MAX_POINTS = 100000, MAX_SAMPLES = 1000000 };

const char *const gem_figure_kinds[] = {"auto",     "bars",    "lines", "phases",
                                        "timeline", "latency", NULL};

gem_status gem_experiment_set_samples(gem_experiment *experiment, const char *text) {
    uint64_t samples;
    if (gem_parse_whole(text, 1, MAX_SAMPLES, &samples) != GEM_OK)
        return gem_fail(GEM_INVALID, "samples: %s", gem_error_message());
    experiment->samples = samples;
    return GEM_OK;
}

gem_status gem_experiment_add_backend(gem_experiment *experiment, const char *name) {
    gem_options options = gem_options_default();
    GEM_TRY(gem_options_set(&options, "backend", name));
    size_t i = 0;
    while (i < experiment->backend_count && experiment->backends[i] != options.backend)
        i++;
    if (i == GEM_MAX_BACKENDS)
        return gem_fail(GEM_INVALID, "more than %d back ends", GEM_MAX_BACKENDS);
    experiment->backends[i] = options.backend;
    experiment->backend_count += i == experiment->backend_count;
    experiment->backends[experiment->backend_count] = NULL;
    return GEM_OK;
}

gem_status gem_experiment_add_backends(gem_experiment *experiment, const char *names) {
    do {
        names += strspn(names, " ");
        char name[PATH_MAX];
        size_t length = strcspn(names, ", ");
        if (memchr(names, '/', length)) /* a path may have blanks in it */
            for (length = strcspn(names, ","); names[length - 1] == ' ';)
                length--;
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        GEM_TRY(gem_experiment_add_backend(experiment, name));
        names += length;
        names += strspn(names, " ");
        names += *names == ',';
    } while (*names);
    return GEM_OK;
}

static gem_status insert_axis(gem_experiment *experiment, const gem_axis *axis) {
    gem_axis *axes = experiment->axes;
    for (size_t i = 0; i < experiment->axis_count; i++)
        if (!strcmp(axes[i].name, axis->name)) {
            axes[i] = *axis;
            return GEM_OK;
        }
    if (experiment->axis_count == GEM_MAX_AXES)
        return gem_fail(GEM_INVALID, "more than %d axes", GEM_MAX_AXES);
    size_t place = experiment->axis_count++;
    for (; place > 0 && axes[place - 1].kind > axis->kind; place--)
        axes[place] = axes[place - 1];
    axes[place] = *axis;
    return GEM_OK;
}

gem_status gem_experiment_add_axis(gem_experiment *experiment, const char *name,
                                   const char *values) {
    gem_axis axis;
    GEM_TRY(gem_axis_parse(name, values, &axis));
    return insert_axis(experiment, &axis);
}

gem_status gem_point_settings(const gem_experiment *experiment, const gem_point *point,
                              gem_settings *settings) {
    *settings = experiment->settings;
    for (size_t a = 0; a < experiment->axis_count; a++)
        if (point->value[a] && experiment->axes[a].kind == GEM_AXIS_PROFILE)
            GEM_TRY(gem_settings_load(settings, point->value[a]));
        else if (point->value[a] && experiment->axes[a].kind <= GEM_AXIS_SETTING)
            GEM_TRY(gem_settings_set(settings, experiment->axes[a].name, point->value[a]));
    return GEM_OK;
}

bool gem_points_agree(const gem_experiment *experiment, const gem_point *a, const gem_point *b,
                      gem_axis_kind kind) {
    for (size_t i = 0; i < experiment->axis_count; i++)
        if (experiment->axes[i].kind <= kind && a->value[i] != b->value[i])
            return false;
    return true;
}

gem_point gem_point_at(const gem_experiment *experiment, size_t number) {
    gem_point point = {{NULL}};
    for (size_t a = experiment->axis_count; a-- > 0;) {
        const gem_axis *axis = &experiment->axes[a];
        point.value[a] = axis->values[number % axis->count].text;
        number /= axis->count;
    }
    return point;
}

static bool is_live(const gem_experiment *experiment) {
    const size_t count = experiment->axis_count;
    return count && experiment->axes[count - 1].kind == GEM_AXIS_FEEDING;
}

static gem_status find_feeding(const gem_experiment *experiment, const gem_point *point,
                               gem_feeding *feeding) {
    *feeding = (gem_feeding){0};
    for (size_t a = 0; a < experiment->axis_count; a++)
        if (experiment->axes[a].kind == GEM_AXIS_FEEDING) {
            gem_short_text value;
            snprintf(value.text, sizeof value.text, "%s", point->value[a]);
            GEM_TRY(gem_feeding_set(feeding, experiment->axes[a].name, &value));
        }
    if (feeding->outputs.given && feeding->link != GEM_LINK_TCP)
        return gem_fail(GEM_INVALID, "the axis outputs needs link=tcp");
    return GEM_OK;
}

/* A live analysis keeps its device buffers, and its input starts in host memory. Only a caller in
 * the same process can choose which kind. */
static bool applies(const gem_backend *backend, gem_link link, const gem_axis *axis,
                    const char *value) {
    const gem_option *option = axis->option;
    if (gem_plugin_axis_of(backend, axis->name))
        return true;
    if (!option || !(backend->uses & option->use))
        return false;
    if (link == GEM_OFFLINE || option->use != GEM_USES_GPU)
        return true;
    return link == GEM_LINK_MEMORY && !strcmp(option->name, "transfer") &&
           strcmp(value, gem_transfer_names[GEM_RESIDENT]) != 0;
}

/* Of the points that differ only in options that the back end ignores, the first stands for all. */
static gem_status add_configuration(const gem_experiment *experiment, const gem_backend *backend,
                                    gem_point point, gem_schedule *schedule) {
    gem_options options = gem_options_default();
    gem_options_use(&options, backend);
    gem_feeding feeding;
    GEM_TRY(find_feeding(experiment, &point, &feeding));
    options.transfer = feeding.link ? GEM_PAGEABLE : GEM_PINNED;
    if (feeding.link == GEM_LINK_TCP)
        options.threads = 0; /* the server's choice */
    for (size_t a = 0; a < experiment->axis_count; a++) {
        const gem_axis *axis = &experiment->axes[a];
        if (axis->kind != GEM_AXIS_OPTION)
            continue;
        if (applies(backend, feeding.link, axis, point.value[a]))
            GEM_TRY(gem_options_set(&options, axis->name, point.value[a]));
        else if (point.value[a] == axis->values[0].text)
            point.value[a] = NULL;
        else
            return GEM_OK;
    }
    GEM_TRY(gem_options_probe(&options));
    schedule->configurations[schedule->count++] = (gem_configuration){point, options, feeding};
    return GEM_OK;
}

static gem_status resolve_point(const gem_experiment *experiment, const gem_point *point,
                                gem_config *config) {
    gem_settings settings;
    GEM_TRY(gem_point_settings(experiment, point, &settings));
    return gem_settings_resolve(&settings, config);
}

/* Why the back end cannot analyse with these settings, or NULL. */
static const char *lack_of(const gem_backend *backend, const gem_config *config) {
    if (config->packs.kind == GEM_LOCAL_RULE && !backend->runs_local)
        return "it has only the pack rule";
    if (gem_layout_planes(config->readout.layout) && !backend->runs_planes)
        return "it cannot match strip planes";
    return backend == &gem_backend_octave && gem_config_record(config) == GEM_WIDE
               ? "it reads only narrow records"
               : NULL;
}

static gem_status check_settings(const gem_experiment *experiment, const gem_point *point) {
    gem_config config;
    size_t cards;
    GEM_TRY(resolve_point(experiment, point, &config));
    return experiment->data ? GEM_OK : gem_generate_count_cards(&config, &cards);
}

/* Fills `backends`, which ends with NULL. */
static gem_status choose_backends(const gem_experiment *experiment, const gem_backend **backends,
                                  gem_schedule *schedule) {
    const gem_backend *const *wanted =
        experiment->backend_count ? experiment->backends : gem_backends;
    size_t chosen = 0;
    for (; *wanted; wanted++) {
        gem_options options = gem_options_default();
        options.backend = *wanted;
        if (is_live(experiment) && !options.backend->runs_live) {
            if (experiment->backend_count)
                return gem_fail(GEM_INVALID, "%s cannot run live; use cpu or cuda",
                                (*wanted)->name);
        } else if (experiment->needs_every_backend ||
                   gem_options_probe(&options) != GEM_UNAVAILABLE)
            backends[chosen++] = *wanted;
        else
            gem_json_put(&schedule->left_out, (*wanted)->name, gem_json_text(gem_error_message()));
    }
    backends[chosen] = NULL;
    if (!chosen)
        return gem_fail(GEM_UNAVAILABLE, "none of the back ends can run: %s", gem_error_message());
    return schedule->left_out ? GEM_OK : gem_fail_memory();
}

static size_t count_option_points(const gem_experiment *experiment) {
    size_t points = 1;
    for (size_t a = 0; a < experiment->axis_count; a++)
        points *= experiment->axes[a].kind >= GEM_AXIS_OPTION ? experiment->axes[a].count : 1;
    return points;
}

gem_status gem_experiment_check_points(const gem_experiment *experiment, size_t *points) {
    *points = 1;
    for (const gem_axis *axis = experiment->axes; axis < experiment->axes + experiment->axis_count;
         axis++) {
        if (axis->kind <= GEM_AXIS_GENERATOR && experiment->data)
            return gem_fail(GEM_INVALID,
                            "axis %s makes new data for each value, so give no DATA; --profile "
                            "DATA/dataset.ini starts from its settings",
                            axis->name);
        *points *= axis->count;
        if (*points > MAX_POINTS)
            return gem_fail(GEM_INVALID, "the axes make more than %d combinations", MAX_POINTS);
    }
    for (size_t first = 0; first < *points; first += count_option_points(experiment)) {
        const gem_point point = gem_point_at(experiment, first);
        GEM_TRY(check_settings(experiment, &point));
    }
    return GEM_OK;
}

gem_status gem_schedule_make(const gem_experiment *experiment, gem_schedule *schedule) {
    *schedule = (gem_schedule){.left_out = json_object()};
    size_t points;
    GEM_TRY(gem_experiment_check_points(experiment, &points));
    const size_t option_points = count_option_points(experiment);
    const gem_backend *backends[GEM_MAX_BACKENDS + 1];
    GEM_TRY(choose_backends(experiment, backends, schedule));
    schedule->configurations = calloc(points * GEM_MAX_BACKENDS, sizeof *schedule->configurations);
    if (!schedule->configurations)
        return gem_fail_memory();
    for (size_t first = 0; first < points; first += option_points) {
        const gem_point point = gem_point_at(experiment, first);
        gem_config config;
        GEM_TRY(resolve_point(experiment, &point, &config));
        for (const gem_backend **backend = backends; *backend; backend++) {
            /* One that was asked for by name refuses when it is opened. */
            const char *lack = experiment->backend_count ? NULL : lack_of(*backend, &config);
            if (lack)
                gem_json_put(&schedule->left_out, (*backend)->name, json_string(lack));
            for (size_t number = first; !lack && number < first + option_points; number++)
                GEM_TRY(add_configuration(experiment, *backend, gem_point_at(experiment, number),
                                          schedule));
        }
    }
    return schedule->left_out ? GEM_OK : gem_fail_memory();
}

void gem_schedule_release(gem_schedule *schedule) {
    free(schedule->configurations);
    json_decref(schedule->left_out);
}
