#include "plan/timings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "gen/generate.h"
#include "kernels/backends.h"
#include "plan/demand.h"

gem_short_text gem_engine_name(gem_engine engine) {
    gem_short_text name;
    if (engine.route == GEM_ROUTE_CPU)
        snprintf(name.text, sizeof name.text, "cpu, %u thread%s", engine.threads,
                 engine.threads == 1 ? "" : "s");
    else
        snprintf(name.text, sizeof name.text, "cuda %s",
                 gem_transfer_names[engine.route == GEM_ROUTE_PINNED ? GEM_PINNED : GEM_RESIDENT]);
    return name;
}

static gem_status apply_all(const json_t *values, gem_settings *settings) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)values, name, value) {
        if (strchr(name, '.'))
            GEM_TRY(gem_settings_set(settings, name, gem_json_string_at(values, name)));
    }
    return GEM_OK;
}

gem_status gem_timings_settings(const gem_timings *timings, const gem_entry *entry,
                                gem_settings *settings) {
    const json_t *context = timings->summary.context;
    const char *profile = gem_json_string_at(entry->axes, "profile");
    gem_settings_init(settings);
    GEM_TRY(apply_all(json_object_get(context, "settings"), settings));
    if (*profile && !gem_embedded_find(gem_profiles, profile))
        return gem_fail(GEM_FAILED, "its profiles are not built into this gemsxr");
    if (*profile)
        GEM_TRY(gem_settings_load(settings, profile));
    return apply_all(entry->axes, settings);
}

static bool has_other(const gem_entry *entry, const char *axis, const char *usual) {
    const char *value = gem_json_string_at(entry->axes, axis);
    return *value && strcmp(value, usual) != 0;
}

/* The instruction set of a row of `cpu`. A higher number is a faster set. */
static unsigned isa_of(const gem_entry *entry) {
    unsigned isa;
    return gem_parse_choice(gem_json_string_at(entry->axes, "isa"), gem_isa_names, &isa) == GEM_OK
               ? isa
               : 0;
}

static bool find_engine(const gem_entry *entry, unsigned best_isa, gem_engine *engine) {
    const char *transfer = gem_json_string_at(entry->axes, "transfer");
    const double threads = gem_json_number_at(entry->axes, "threads");
    if (json_object_get(entry->axes, "link") || json_object_get(entry->axes, "ranks") ||
        has_other(entry, "buffers", "reused") || has_other(entry, "launch", "graph") ||
        entry->events < 1)
        return false;
    if (!strcmp(entry->backend, gem_backend_cpu.name) && threads >= 1 &&
        threads <= GEM_MAX_THREADS) {
        *engine = (gem_engine){GEM_ROUTE_CPU, (unsigned)threads};
        return isa_of(entry) >= best_isa;
    }
    const bool is_pinned = !strcmp(transfer, gem_transfer_names[GEM_PINNED]);
    *engine = (gem_engine){is_pinned ? GEM_ROUTE_PINNED : GEM_ROUTE_RESIDENT, 0};
    return !strcmp(entry->backend, gem_backend_cuda.name) &&
           (is_pinned || !strcmp(transfer, gem_transfer_names[GEM_RESIDENT]));
}

/* If a row was analysed in chunks, its work is that of one chunk. */
static gem_status describe_work(const gem_timings *timings, gem_timing *row) {
    const gem_entry *entry = row->entry;
    const json_t *input = json_object_get(timings->summary.context, "input");
    double packs, clusters, shape[3];
    gem_settings settings;
    gem_config config;
    size_t cards = (size_t)json_integer_value(json_object_get(input, "streams"));
    GEM_TRY(gem_timings_settings(timings, entry, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    GEM_TRY(gem_demand_check(&config));
    if (json_is_true(json_object_get(input, "generated")))
        GEM_TRY(gem_generate_count_cards(&config, &cards));
    if (json_unpack((json_t *)entry->typical, "{s{sF sF} s[FFF]}", "counters", "packs", &packs,
                    "clusters", &clusters, "shape", shape, shape + 1, shape + 2) != 0 ||
        packs < 1 || clusters < packs || fmin(shape[0], fmin(shape[1], shape[2])) < 1 || cards < 1)
        return gem_fail(GEM_FAILED, "it lacks its streams, packs, clusters or shape");
    const double chunk = gem_json_number_at(entry->axes, "chunk");
    const double batches = chunk >= 1 ? ceil(entry->bytes / chunk) : 1;
    const double slice_bytes = shape[1] * shape[2] * sizeof(uint32_t);
    row->seconds = entry->time.median * 1e-9 / batches;
    row->work = (gem_work){.events = entry->events / batches,
                           .histogram_bytes = shape[0] * slice_bytes / batches,
                           .cards = (double)cards,
                           .slice_bytes = slice_bytes,
                           .events_per_pack = entry->events / packs,
                           .clusters_per_pack = clusters / packs,
                           .max_size = (double)config.clusters.max_size};
    return GEM_OK;
}

gem_status gem_timings_pick(gem_timings *timings, const char *name) {
    const gem_entry *entries = timings->summary.entries, *end = entries + timings->summary.count;
    timings->rows = calloc(timings->summary.count, sizeof *timings->rows);
    if (!timings->rows)
        return gem_fail_memory();
    unsigned best_isa = 0;
    gem_engine engine;
    for (const gem_entry *entry = entries; entry < end; entry++)
        if (find_engine(entry, best_isa, &engine) && engine.route == GEM_ROUTE_CPU)
            best_isa = isa_of(entry);
    for (const gem_entry *entry = entries; entry < end; entry++) {
        if (!find_engine(entry, best_isa, &engine))
            continue;
        gem_timing *row = &timings->rows[timings->count++];
        *row = (gem_timing){.entry = entry, .engine = engine};
        if (describe_work(timings, row) != GEM_OK)
            return gem_fail(GEM_FAILED, "%s: %s: %s", name, gem_entry_label(entry, NULL).text,
                            gem_error_message());
    }
    if (!timings->count)
        return gem_fail(GEM_FAILED,
                        "%s has no offline rows of cpu, or of cuda with pinned or resident input; "
                        "`gemsxr bench --sweep capacity` measures them",
                        name);
    return GEM_OK;
}

gem_status gem_timings_read(const char *path, gem_timings *timings) {
    GEM_TRY(gem_summary_read(path, &timings->summary));
    return gem_timings_pick(timings, path);
}

void gem_timings_release(gem_timings *timings) {
    gem_summary_release(&timings->summary);
    free(timings->rows);
}
