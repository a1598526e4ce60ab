#include "kernels/backends.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "base/system.h"
#include "kernels/plugin.h"

const gem_backend *const gem_backends[] = {
    &gem_backend_octave,     &gem_backend_staged,   &gem_backend_seq,  &gem_backend_cpu,
    &gem_backend_cuda_paper, &gem_backend_cuda_cub, &gem_backend_cuda, NULL};

const char *const gem_isa_names[] = {"scalar", "avx2", "avx512", NULL};
const char *const gem_transfer_names[] = {"pageable", "pinned", "resident", NULL};

static const char *const buffer_names[] = {"reused", "fresh", NULL};
static const char *const launch_names[] = {"stream", "graph", "device", NULL};

static gem_short_text as_text(const char *name) {
    gem_short_text result;
    snprintf(result.text, sizeof result.text, "%s", name);
    return result;
}

void gem_options_use(gem_options *options, const gem_backend *backend) {
    const gem_plugin_axis *axes = backend->plugin ? backend->plugin->axes : NULL;
    options->backend = backend;
    for (size_t i = 0; axes && axes[i].name; i++)
        options->own[i] = axes[i].usual;
}

static gem_status parse_backend(const char *text, gem_options *options) {
    const gem_backend *plugin = gem_plugin_find(text);
    if (gem_plugin_is_path(text))
        GEM_TRY(gem_plugin_load(text, &plugin));
    if (plugin) {
        gem_options_use(options, plugin);
        return GEM_OK;
    }
    const char *names[GEM_COUNT(gem_backends)] = {NULL};
    for (size_t i = 0; gem_backends[i]; i++)
        names[i] = gem_backends[i]->name;
    unsigned index;
    if (gem_parse_choice(text, names, &index) != GEM_OK)
        return gem_fail(GEM_INVALID, "%s; a plug-in is given as a file, such as ./mine.so",
                        gem_error_message());
    options->backend = gem_backends[index];
    return GEM_OK;
}

static gem_status parse_count(const char *text, unsigned max, unsigned *count) {
    uint64_t value;
    GEM_TRY(gem_parse_whole(text, 1, max, &value));
    *count = (unsigned)value;
    return GEM_OK;
}

static gem_status parse_threads(const char *text, gem_options *options) {
    GEM_TRY(parse_count(text, GEM_MAX_THREADS, &options->threads));
    options->threads = gem_threads_allowed(options->threads);
    return GEM_OK;
}

static gem_short_text format_threads(const gem_options *options) {
    return gem_format_decimal((gem_decimal){options->threads, 0});
}

static gem_status parse_block(const char *text, gem_options *options) {
    return parse_count(text, 1024, &options->block);
}

static gem_short_text format_block(const gem_options *options) {
    return gem_format_decimal((gem_decimal){options->block, 0});
}

static gem_status parse_share(const char *text, gem_options *options) {
    return parse_count(text, INT32_MAX, &options->events_per_thread);
}

static gem_short_text format_share(const gem_options *options) {
    return gem_format_decimal((gem_decimal){options->events_per_thread, 0});
}

static gem_status parse_sms(const char *text, gem_options *options) {
    if (strcasecmp(text, "all") != 0)
        return parse_count(text, UINT16_MAX, &options->sms);
    options->sms = 0;
    return GEM_OK;
}

static gem_short_text format_sms(const gem_options *options) {
    return options->sms ? gem_format_decimal((gem_decimal){options->sms, 0}) : as_text("all");
}

static gem_status parse_buffers(const char *text, gem_options *options) {
    unsigned index;
    GEM_TRY(gem_parse_choice(text, buffer_names, &index));
    options->fresh_buffers = index;
    return GEM_OK;
}

static gem_short_text format_buffers(const gem_options *options) {
    return as_text(buffer_names[options->fresh_buffers]);
}

static gem_status parse_isa(const char *text, gem_options *options) {
    unsigned index;
    GEM_TRY(gem_parse_choice(text, gem_isa_names, &index));
    options->isa = (gem_isa)index;
    return GEM_OK;
}

static gem_short_text format_isa(const gem_options *options) {
    return as_text(options->isa == GEM_ISA_BEST ? "best" : gem_isa_names[options->isa]);
}

static gem_status parse_transfer(const char *text, gem_options *options) {
    unsigned index;
    GEM_TRY(gem_parse_choice(text, gem_transfer_names, &index));
    options->transfer = (gem_transfer)index;
    return GEM_OK;
}

static gem_short_text format_transfer(const gem_options *options) {
    return as_text(gem_transfer_names[options->transfer]);
}

static gem_status parse_launch(const char *text, gem_options *options) {
    unsigned index;
    GEM_TRY(gem_parse_choice(text, launch_names, &index));
    options->launch = (gem_launch)index;
    return GEM_OK;
}

static gem_short_text format_launch(const gem_options *options) {
    return as_text(launch_names[options->launch]);
}

static gem_status parse_size(const char *text, size_t *size) {
    uint64_t bytes;
    GEM_TRY(gem_parse_bytes(text, &bytes));
    if (bytes == 0)
        return gem_fail(GEM_INVALID, "'%s' is less than a byte", text);
    *size = bytes;
    return GEM_OK;
}

static gem_status parse_buffer(const char *text, gem_options *options) {
    return parse_size(text, &options->buffer);
}

static gem_status parse_chunk(const char *text, gem_options *options) {
    return parse_size(text, &options->chunk);
}

static gem_short_text format_chunk(const gem_options *options) {
    return gem_format_decimal((gem_decimal){options->chunk, 0});
}

const gem_option gem_known_options[] = {
    {"isa", GEM_USES_ISA, parse_isa, format_isa},
    {"threads", GEM_USES_THREADS, parse_threads, format_threads},
    {"transfer", GEM_USES_GPU, parse_transfer, format_transfer},
    {"buffers", GEM_USES_GPU, parse_buffers, format_buffers},
    {"block", GEM_USES_BLOCK, parse_block, format_block},
    {"events_per_thread", GEM_USES_EVENTS_PER_THREAD, parse_share, format_share},
    {"launch", GEM_USES_LAUNCH, parse_launch, format_launch},
    {"sms", GEM_USES_SMS, parse_sms, format_sms},
    {"chunk", GEM_USES_CHUNK, parse_chunk, format_chunk},
    {NULL, 0, NULL, NULL}};

const gem_option *gem_option_find(const char *name) {
    for (const gem_option *option = gem_known_options; option->name; option++)
        if (!strcasecmp(name, option->name))
            return option;
    return NULL;
}

gem_options gem_options_default(void) {
    const unsigned threads = gem_host_threads();
    return (gem_options){.backend = &gem_backend_cpu,
                         .threads = GEM_MIN(threads, GEM_MAX_THREADS),
                         .isa = GEM_ISA_BEST,
                         .transfer = GEM_PAGEABLE,
                         .launch = GEM_LAUNCH_GRAPH,
                         .block = 128,
                         .events_per_thread = 1};
}

gem_status gem_options_new(gem_options **options) {
    *options = malloc(sizeof **options);
    if (!*options)
        return gem_fail_memory();
    **options = gem_options_default();
    return GEM_OK;
}

static gem_status set_own(gem_options *options, const gem_plugin_axis *axis, const char *text) {
    uint64_t value;
    if (gem_parse_whole(text, axis->least, axis->most, &value) != GEM_OK)
        return gem_fail(GEM_INVALID, "%s of %s: %s", axis->name, options->backend->name,
                        gem_error_message());
    options->own[axis - options->backend->plugin->axes] = value;
    return GEM_OK;
}

gem_status gem_options_set(gem_options *options, const char *key, const char *value) {
    const gem_plugin_axis *own = gem_plugin_axis_of(options->backend, key);
    if (own)
        return set_own(options, own, value);
    const gem_option *option = gem_option_find(key);
    gem_status (*const parse)(const char *, gem_options *) =
        option                        ? option->parse
        : !strcasecmp(key, "backend") ? parse_backend
        : !strcasecmp(key, "buffer")  ? parse_buffer
                                      : NULL;
    if (!parse)
        return gem_fail(GEM_INVALID, "unknown option '%s'", key);
    if (parse(value, options) != GEM_OK)
        return gem_fail(GEM_INVALID, "%s: %s", key, gem_error_message());
    return GEM_OK;
}

void gem_options_free(gem_options *options) {
    free(options);
}
