#include "plan/timings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "gen/generate.h"
#include "kernels/backends.h"
#include "live/server.h"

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

gem_engine gem_engine_of_server(gem_route route, double cores, double cards) {
    gem_server_options options = {.cards = (size_t)cards};
    gem_server_choose_threads((unsigned)cores, &options);
    return (gem_engine){route, route == GEM_ROUTE_CPU ? options.analysis.threads : 0};
}

static double cores_of(const json_t *context) {
    return fmin(fmax(gem_json_number_at(context, "num_cpus"), 1), GEM_MAX_THREADS);
}

double gem_timings_cores(const gem_timings *timings) {
    return cores_of(timings->summaries->context);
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

gem_status gem_timing_settings(const gem_timing *row, gem_settings *settings) {
    const gem_entry *entry = row->entry;
    const char *profile = gem_json_string_at(entry->axes, "profile");
    gem_settings_init(settings);
    GEM_TRY(apply_all(json_object_get(row->context, "settings"), settings));
    if (*profile && !gem_embedded_find(gem_profiles, profile))
        return gem_fail(GEM_FAILED, "its profiles are not built into this gemsxr");
    if (*profile)
        GEM_TRY(gem_settings_load(settings, profile));
    return apply_all(entry->axes, settings);
}

double gem_timing_input_seconds(const gem_timing *row, const gem_config *config) {
    const json_t *typical = row->entry->typical;
    const double seconds = gem_json_number_at(typical, "input_seconds");
    const double slices = json_number_value(json_array_get(json_object_get(typical, "shape"), 0));
    return seconds > 0 ? seconds
                       : (slices - 0.5) * (double)config->histogram.time_width /
                             gem_decimal_to_double(config->dataset.clock_hz);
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
        json_object_get(entry->axes, "sms") || has_other(entry, "buffers", "reused") ||
        has_other(entry, "launch", "graph") || entry->events < 1)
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
static gem_status describe_work(gem_timing *row, double *input_seconds) {
    const gem_entry *entry = row->entry;
    const json_t *input = json_object_get(row->context, "input");
    double packs, clusters, shape[3];
    gem_settings settings;
    gem_config config;
    size_t cards = (size_t)json_integer_value(json_object_get(input, "streams"));
    GEM_TRY(gem_timing_settings(row, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    if (json_is_true(json_object_get(input, "generated")))
        GEM_TRY(gem_generate_count_cards(&config, &cards));
    const bool is_whole =
        json_unpack((json_t *)entry->typical, "{s{sF sF} s[FFF]}", "counters", "packs", &packs,
                    "clusters", &clusters, "shape", shape, shape + 1, shape + 2) == 0;
    *input_seconds = gem_timing_input_seconds(row, &config);
    if (is_whole && config.packs.kind == GEM_LOCAL_RULE)
        packs = gem_local_packs(&config, clusters, *input_seconds);
    if (!is_whole || !(packs > 0) || clusters < packs ||
        fmin(shape[0], fmin(shape[1], shape[2])) < 1 || cards < 1)
        return gem_fail(GEM_FAILED, "it lacks its streams, packs, clusters or shape");
    const double chunk = gem_json_number_at(entry->axes, "chunk");
    const double batches = chunk >= 1 ? ceil(entry->bytes / chunk) : 1;
    const double slice_bytes = shape[1] * shape[2] * sizeof(uint32_t);
    row->seconds = entry->time.median * 1e-9 / batches;
    row->work = (gem_work){.kind = gem_work_kind_of(&config),
                           .events = entry->events / batches,
                           .histogram_bytes = shape[0] * slice_bytes / batches,
                           .cards = (double)cards,
                           .slice_bytes = slice_bytes,
                           .events_per_pack = entry->events / packs,
                           .clusters_per_pack = clusters / packs,
                           .max_size = (double)config.clusters.max_size};
    return GEM_OK;
}

static gem_status add_offline(gem_timings *timings, gem_timing row) {
    double input_seconds;
    GEM_TRY(describe_work(&row, &input_seconds));
    for (gem_meter m = 0; m < GEM_METERS; m++)
        row.watts[m] = gem_entry_metered(row.entry, "power", m);
    timings->rows[timings->count++] = row;
    return GEM_OK;
}

static bool is_served_flat_out(const gem_entry *entry) {
    return !strcmp(gem_json_string_at(entry->axes, "link"), "tcp") &&
           gem_json_number_at(entry->axes, "speed") == 0 &&
           gem_json_number_at(entry->axes, "gbits") == 0 &&
           gem_json_number_at(entry->typical, "pooled_incidents") == 0 &&
           !json_object_get(entry->axes, "isa") && !json_object_get(entry->axes, "chunk") &&
           !json_object_get(entry->axes, "sms") && entry->events >= 1 &&
           (!strcmp(entry->backend, gem_backend_cpu.name) ||
            !strcmp(entry->backend, gem_backend_cuda.name));
}

/* It leaves out a row whose messages are not of the size that `replay` sends. */
static gem_status add_served(gem_timings *timings, gem_timing row) {
    const gem_entry *entry = row.entry;
    const char *outputs_name = gem_json_string_at(entry->axes, "outputs");
    const double threads = gem_json_number_at(entry->axes, "threads");
    const double batch = gem_json_number_at(entry->axes, "batch");
    double seconds, busiest = gem_json_number_at(entry->typical, "busiest_stream_bytes");
    unsigned outputs = GEM_PUBLISHED;
    GEM_TRY(describe_work(&row, &seconds));
    if (*outputs_name)
        GEM_TRY(gem_parse_choice(outputs_name, gem_outputs_names, &outputs));
    if (batch > 0 && batch != (double)gem_pace_batch_bytes(&(gem_pace){0}, (size_t)row.work.cards))
        return GEM_OK;
    if (busiest <= 0) /* an older result; the generator's source gives about twice the mean */
        busiest = entry->bytes * fmin(2 / row.work.cards, 1);
    row.engine = gem_engine_of_server(
        strcmp(entry->backend, gem_backend_cpu.name) ? GEM_ROUTE_PINNED : GEM_ROUTE_CPU,
        cores_of(row.context), row.work.cards);
    if (threads >= 1 && threads <= GEM_MAX_THREADS && row.engine.route == GEM_ROUTE_CPU)
        row.engine.threads = (unsigned)threads;
    timings->served[timings->served_count++] =
        (gem_served){row, {row.engine, (gem_outputs)outputs, row.work, seconds, busiest}};
    return GEM_OK;
}

static gem_status make_room(gem_timings *timings, size_t more) {
    if (!gem_array_resize(&timings->rows, timings->count + more, sizeof(gem_timing)) ||
        !gem_array_resize(&timings->served, timings->served_count + more, sizeof(gem_served)))
        return gem_fail_memory();
    return GEM_OK;
}

static gem_status pick_rows(gem_timings *timings, const gem_summary *summary, const char *name) {
    const gem_entry *entries = summary->entries, *end = entries + summary->count;
    const size_t before = timings->count + timings->served_count;
    GEM_TRY(make_room(timings, summary->count));
    unsigned best_isa = 0;
    gem_engine engine;
    for (const gem_entry *entry = entries; entry < end; entry++)
        if (find_engine(entry, best_isa, &engine) && engine.route == GEM_ROUTE_CPU)
            best_isa = isa_of(entry);
    for (const gem_entry *entry = entries; entry < end; entry++) {
        gem_timing row = {.entry = entry, .context = summary->context};
        const gem_status status = is_served_flat_out(entry) ? add_served(timings, row)
                                  : find_engine(entry, best_isa, &row.engine)
                                      ? add_offline(timings, row)
                                      : GEM_OK;
        if (status != GEM_OK)
            return gem_fail(GEM_FAILED, "%s: %s: %s", name, gem_entry_label(entry, NULL).text,
                            gem_error_message());
    }
    if (timings->count + timings->served_count == before)
        return gem_fail(GEM_FAILED,
                        "%s has no offline rows of cpu, or of cuda with pinned or resident input, "
                        "and none of serve flat out; `gemsxr bench --sweep capacity` measures some",
                        name);
    return GEM_OK;
}

static gem_status next_summary(gem_timings *timings, gem_summary **summary) {
    if (timings->results == GEM_MAX_RESULTS)
        return gem_fail(GEM_INVALID, "a plan takes at most %d results", GEM_MAX_RESULTS);
    *summary = &timings->summaries[timings->results++];
    return GEM_OK;
}

gem_status gem_timings_add(gem_timings *timings, json_t *result, const char *name) {
    gem_summary *summary;
    GEM_TRY(next_summary(timings, &summary));
    GEM_TRY(gem_summary_make(result, name, summary));
    return pick_rows(timings, summary, name);
}

gem_status gem_timings_read(const char *path, gem_timings *timings) {
    gem_summary *summary;
    GEM_TRY(next_summary(timings, &summary));
    GEM_TRY(gem_summary_read(path, summary));
    return pick_rows(timings, summary, path);
}

void gem_timings_release(gem_timings *timings) {
    for (size_t i = 0; i < timings->results; i++)
        gem_summary_release(&timings->summaries[i]);
    free(timings->rows);
    free(timings->served);
}
