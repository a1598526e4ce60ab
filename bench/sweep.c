#include "bench/sweep.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/file.h"
#include "kernels/plugin.h"

static gem_status apply_entry(void *context, const gem_ini_entry *entry) {
    enum { BACKENDS, PROFILE, SAMPLES, FIGURE };
    static const char *const keys[] = {"backends", "profile", "samples", "figure", NULL};
    gem_experiment *experiment = context;
    if (!strcasecmp(entry->section, "axes"))
        return gem_experiment_add_axis(experiment, entry->key, entry->value);
    if (strcasecmp(entry->section, "sweep") != 0)
        return gem_settings_apply(&experiment->settings, entry);
    unsigned key;
    GEM_TRY(gem_parse_choice(entry->key, keys, &key));
    switch (key) {
    case BACKENDS:
        experiment->backend_count = 0;
        return gem_experiment_add_backends(experiment, entry->value);
    case PROFILE:
        return gem_settings_load(&experiment->settings, entry->value);
    case SAMPLES:
        return gem_experiment_set_samples(experiment, entry->value);
    default:
        return gem_parse_choice(entry->value, gem_figure_kinds, &experiment->figure);
    }
}

gem_status gem_sweep_load(const char *sweep, gem_experiment *experiment) {
    GEM_TRY(gem_ini_load("sweep", gem_sweeps, sweep, apply_entry, experiment));
    if (!experiment->axis_count && !experiment->backend_count)
        return gem_fail(GEM_INVALID, "sweep %s names no back ends and no axes", sweep);
    return GEM_OK;
}

/* The digest tells the builds of a plug-in apart. It is left out if the file has gone. */
static json_t *describe_plugin(const char *path) {
    json_t *plugin = json_pack("{so}", "path", gem_json_text(path));
    gem_mapping file;
    if (gem_map_path(path, &file) == GEM_OK) {
        gem_json_put(&plugin, "digest", gem_json_digest(XXH3_64bits(file.bytes, file.size)));
        gem_unmap(&file);
    }
    return plugin;
}

static void record_plugins(const gem_experiment *experiment, json_t **context) {
    json_t *plugins = json_object();
    for (size_t b = 0; b < experiment->backend_count; b++)
        if (experiment->backends[b]->plugin)
            gem_json_put(&plugins, experiment->backends[b]->name,
                         describe_plugin(experiment->backends[b]->summary));
    if (!plugins || json_object_size(plugins))
        gem_json_put(context, "plugins", plugins);
    else
        json_decref(plugins);
}

void gem_sweep_record(const gem_experiment *experiment, json_t **context) {
    json_t *backends = json_array(), *axes = json_object();
    for (size_t b = 0; b < experiment->backend_count; b++)
        gem_json_append(&backends, json_string(experiment->backends[b]->name));
    for (const gem_axis *axis = experiment->axes; axis < experiment->axes + experiment->axis_count;
         axis++) {
        json_t *values = json_array();
        for (size_t i = 0; i < axis->count; i++)
            gem_json_append(&values, gem_json_text(axis->values[i].text));
        gem_json_put(&axes, axis->name, values);
    }
    gem_json_put(context, "backends", backends);
    record_plugins(experiment, context);
    gem_json_put(context, "axes", axes);
    gem_json_put(context, "samples", json_integer((json_int_t)experiment->samples));
    gem_json_put(context, "figure", json_string(gem_figure_kinds[experiment->figure]));
}

static gem_status recall_axis(const char *name, const json_t *values, gem_experiment *experiment) {
    char list[GEM_MAX_AXIS_VALUES * sizeof(gem_short_text)] = "";
    for (size_t i = 0, length = 0; i < json_array_size(values) && length < sizeof list; i++)
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? "," : "",
                                   gem_json_string_of(json_array_get(values, i)));
    return gem_experiment_add_axis(experiment, name, list);
}

/* A result file is data, and may come from anybody, so it never loads code. */
static gem_status recall_backend(const json_t *context, const char *name,
                                 gem_experiment *experiment, bool *lacks_plugin) {
    const json_t *plugin = json_object_get(json_object_get(context, "plugins"), name);
    const bool is_missing = gem_plugin_is_path(name) || (plugin && !gem_plugin_find(name));
    *lacks_plugin |= is_missing;
    if (is_missing && experiment->needs_every_backend) /* the user has chosen others */
        return GEM_OK;
    if (is_missing)
        return gem_fail(GEM_INVALID,
                        "the result was measured with the plug-in %s; to load it, list it in "
                        "--backend, with the other back ends",
                        plugin ? gem_json_string_at(plugin, "path") : name);
    return gem_experiment_add_backend(experiment, name);
}

gem_status gem_sweep_recall(const json_t *context, gem_experiment *experiment) {
    json_t *settings, *backends, *axes, *value;
    const char *digest, *figure, *name;
    json_int_t samples;
    json_error_t error;
    if (json_unpack_ex((json_t *)context, &error, 0, "{so so so sI ss s{ss}}", "settings",
                       &settings, "backends", &backends, "axes", &axes, "samples", &samples,
                       "figure", &figure, "input", "digest", &digest) != 0)
        return gem_fail(GEM_FAILED, "the result does not record its experiment: %s", error.text);
    bool lacks_plugin = false;
    gem_settings_init(&experiment->settings);
    json_object_foreach(settings, name, value) {
        GEM_TRY(gem_settings_set(&experiment->settings, name, gem_json_string_of(value)));
    }
    for (size_t b = 0; b < json_array_size(backends); b++)
        GEM_TRY(recall_backend(context, gem_json_string_of(json_array_get(backends, b)), experiment,
                               &lacks_plugin));
    json_object_foreach(axes, name, value) {
        if (!lacks_plugin || gem_axis_exists(name))
            GEM_TRY(recall_axis(name, value, experiment));
    }
    if (samples)
        GEM_TRY(gem_experiment_set_samples(
            experiment, gem_format_decimal((gem_decimal){(uint64_t)samples, 0}).text));
    experiment->input_digest = (gem_optional){true, strtoull(digest, NULL, 16)};
    return gem_parse_choice(figure, gem_figure_kinds, &experiment->figure);
}
