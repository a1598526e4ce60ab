#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "kernels/backends.h"
#include "kernels/plugin.h"

typedef struct loaded {
    gem_backend backend;
    char path[PATH_MAX];
    const struct loaded *next;
} loaded;

static _Atomic(const loaded *) newest;

bool gem_plugin_is_path(const char *text) {
    return strchr(text, '/') || gem_path_has_extension(text, ".so");
}

const gem_backend *gem_plugin_find(const char *name) {
    for (const loaded *one = newest; one; one = one->next)
        if (!strcasecmp(one->backend.name, name))
            return &one->backend;
    return NULL;
}

static const gem_plugin_axis *find_axis(const gem_plugin *plugin, const char *name) {
    for (const gem_plugin_axis *axis = plugin ? plugin->axes : NULL; axis && axis->name; axis++)
        if (!strcasecmp(axis->name, name))
            return axis;
    return NULL;
}

const gem_plugin_axis *gem_plugin_axis_of(const gem_backend *backend, const char *name) {
    const gem_plugin_axis *axis = backend ? find_axis(backend->plugin, name) : NULL;
    for (const loaded *one = newest; one && !backend && !axis; one = one->next)
        axis = find_axis(one->backend.plugin, name);
    return axis;
}

/* Names go into tables, traces and the names of files, and so are kept plain. */
static gem_status check_name(const char *what, const char *name, bool is_taken) {
    if (!name || !islower((unsigned char)*name) || strlen(name) > 31 ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return gem_fail(GEM_INVALID,
                        "%s '%s' must be 1 to 31 small letters, digits, '-' and '_', and begin "
                        "with a letter",
                        what, name ? name : "");
    return is_taken ? gem_fail(GEM_INVALID, "%s '%s' is taken; choose another", what, name)
                    : GEM_OK;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

/* The baselines' two axes may be declared, so that one sweep varies them for both. */
static gem_status check_axes(const gem_plugin *plugin) {
    static const char *const of_bench[] = {"backend", "buffer", "fraction", "profile",
                                           "link",    "batch",  "speed",    "gbits",
                                           "outputs", "ranks",  NULL};
    for (const gem_plugin_axis *axis = plugin->axes; axis && axis->name; axis++) {
        const gem_option *option = gem_option_find(axis->name);
        if (axis - plugin->axes == GEM_PLUGIN_MOST_AXES)
            return gem_fail(GEM_INVALID, "it has more than %d axes", GEM_PLUGIN_MOST_AXES);
        GEM_TRY(check_name(
            "the axis", axis->name,
            is_among(axis->name, of_bench) || find_axis(plugin, axis->name) != axis ||
                (option && !(option->use & (GEM_USES_BLOCK | GEM_USES_EVENTS_PER_THREAD)))));
        if (axis->usual < axis->least || axis->usual > axis->most)
            return gem_fail(GEM_INVALID, "the axis '%s' is usually %u, which is not from %u to %u",
                            axis->name, axis->usual, axis->least, axis->most);
    }
    return GEM_OK;
}

static gem_status check_phases(const char *const *phases) {
    static const char *const ours[] = {"allocate", "upload", "download", "free", "other", NULL};
    for (size_t i = 0; phases && phases[i]; i++) {
        if (i == GEM_PLUGIN_MOST_PHASES)
            return gem_fail(GEM_INVALID, "it has more than %d phases", GEM_PLUGIN_MOST_PHASES);
        GEM_TRY(check_name("the phase", phases[i], is_among(phases[i], ours)));
    }
    return GEM_OK;
}

static gem_status check(const gem_plugin *plugin) {
    if (!plugin)
        return gem_fail(GEM_INVALID, "it is no plug-in, as it does not define gemsxr_plugin");
    if (plugin->version < 1 || plugin->version > GEM_PLUGIN_VERSION)
        return gem_fail(GEM_INVALID,
                        "its version is %u, and this gemsxr's GEM_PLUGIN_VERSION is %d; build it "
                        "with this gemsxr's header",
                        plugin->version, GEM_PLUGIN_VERSION);
    if (!plugin->run)
        return gem_fail(GEM_INVALID, "it has no function `run`");
    if (plugin->flags & ~(GEM_PLUGIN_GPU | GEM_PLUGIN_THREADS | GEM_PLUGIN_LOCAL_RULE))
        return gem_fail(GEM_INVALID, "it has unknown flags");
    bool is_taken = plugin->name && gem_plugin_find(plugin->name);
    for (const gem_backend *const *backend = gem_backends; plugin->name && *backend; backend++)
        is_taken |= !strcmp((*backend)->name, plugin->name);
    GEM_TRY(check_name("the name", plugin->name, is_taken));
    GEM_TRY(check_axes(plugin));
    return check_phases(plugin->phases);
}

static gem_status enrol(const char *path, const gem_plugin *plugin, const gem_backend **backend) {
    for (const loaded *one = newest; one; one = one->next)
        if ((*backend = &one->backend)->plugin == plugin)
            return GEM_OK;
    if (check(plugin) != GEM_OK)
        return gem_fail(GEM_INVALID, "%s: %s", path, gem_error_message());
    loaded *added = malloc(sizeof *added);
    if (!added)
        return gem_fail_memory();
    snprintf(added->path, sizeof added->path, "%s", path);
    gem_backend *made = &added->backend;
    *made = plugin->flags & GEM_PLUGIN_GPU ? gem_backend_gpu_plugin : gem_backend_host_plugin;
    made->name = plugin->name;
    made->summary = added->path;
    made->uses |= plugin->flags & GEM_PLUGIN_THREADS ? GEM_USES_THREADS : 0;
    made->runs_local = plugin->flags & GEM_PLUGIN_LOCAL_RULE;
    made->plugin = plugin;
    added->next = newest;
    newest = added;
    *backend = made;
    return GEM_OK;
}

gem_status gem_plugin_load(const char *path, const gem_backend **backend) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    char file[PATH_MAX]; /* without a slash, dlopen would search the system's folders */
    if (snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path) >= PATH_MAX)
        return gem_fail(GEM_INVALID, "the plug-in's path is too long");
    GEM_TRY(gem_note_input(file));
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return gem_fail(GEM_INVALID, "%s", dlerror());
    const gem_backend *found;
    pthread_mutex_lock(&mutex);
    const gem_status status = enrol(file, dlsym(library, "gemsxr_plugin"), &found);
    pthread_mutex_unlock(&mutex);
    if (status == GEM_OK)
        *backend = found;
    else
        dlclose(library);
    return status;
}
