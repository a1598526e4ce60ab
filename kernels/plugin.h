/* A user's plug-in (include/gemsxr_plugin.h) as a back end. plugin_loader.c finds and checks it,
 * plugin.c runs it on the host, and cuda/plugin.cu on the GPU. */
#ifndef GEM_KERNELS_PLUGIN_H
#define GEM_KERNELS_PLUGIN_H

#include "core/backend.h"

/* ---- Loading. A plug-in stays until the process ends. ---- */

/* Whether this value of the option "backend" is a file, and not a name. */
bool gem_plugin_is_path(const char *text);

gem_status gem_plugin_load(const char *path, const gem_backend **backend);

/* The one that was loaded with this name, or NULL. */
const gem_backend *gem_plugin_find(const char *name);

/* The back end's own axis of this name, or NULL. With no back end, that of any loaded plug-in. */
const gem_plugin_axis *gem_plugin_axis_of(const gem_backend *backend, const char *name);

/* ---- Running ---- */

/* A loaded back end is a copy of one of these. */
extern const gem_backend gem_backend_host_plugin, gem_backend_gpu_plugin;

/* What the two share. It starts zeroed, and its owner fills in the rest of `work`. */
typedef struct gem_plugin_call {
    gem_plugin_work work; /* first, so that begin_phase finds the rest */
    const gem_job *job;
    gem_plugin_settings settings;
    gem_plugin_stream streams[GEM_MAX_STREAMS];
    void *state;
    bool is_open;

    /* The owner times the phases. */
    gem_status (*begin)(void *owner, gem_phase phase, const char *name);
    gem_status (*end)(void *owner, gem_phase phase);
    void *owner;
    gem_phase phase;   /* the current one, or GEM_ALL_PHASES */
    gem_status status; /* of begin_phase, which cannot return it */
} gem_plugin_call;

gem_status gem_plugin_open(gem_plugin_call *call, gem_job *job);

/* Describes the batch in `work`, with its records where they lie on the host. */
gem_status gem_plugin_prepare(gem_plugin_call *call, const gem_batch *batch);

gem_status gem_plugin_run(gem_plugin_call *call);
void gem_plugin_close(gem_plugin_call *call);

/* Adds those of a plug-in's counters that are its to count. */
void gem_plugin_add_counters(uint64_t *sums, const unsigned long long counted[GEM_COUNTERS]);

#endif
