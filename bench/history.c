#include "bench/history.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/error.h"
#include "base/file.h"
#include "bench/rerun.h"

/* Tools that lay JSON out anew may sort its keys, and write 5.0 as 5. Neither makes a new result.
 */
static gem_status identify(gem_run *run) {
    char *text = json_dumps(run->summary.result, JSON_COMPACT);
    json_t *with_reals = text ? json_loads(text, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    free(text);
    text = json_dumps(with_reals, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(with_reals);
    if (!text)
        return gem_fail_memory();
    const XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
    free(text);
    snprintf(run->id, sizeof run->id, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return GEM_OK;
}

/* Virtual machines of several generations share one processor's name, so the host also has its
 * instruction set and its memory. That is rounded, as it differs a little from boot to boot. */
static gem_status describe(gem_run *run, const char *path) {
    const json_t *context = run->summary.context;
    const char *commit = gem_json_string_at(context, "commit");
    snprintf(run->host.text, sizeof run->host.text, "%.450s (%.16s, %.0f GiB)",
             gem_summary_host(&run->summary).text, gem_json_string_at(context, "isa"),
             gem_json_number_at(context, "memory_bytes") / GEM_GIB);
    snprintf(run->build.text, sizeof run->build.text, "%.7s%s", *commit ? commit : "unknown",
             json_is_true(json_object_get(context, "dirty")) ? "+" : "");
    run->path = strdup(path);
    run->rerun = gem_rerun_command(context, path);
    return run->path && run->rerun ? identify(run) : gem_fail_memory();
}

static void release_run(gem_run *run) {
    gem_summary_release(&run->summary);
    free(run->path);
    free(run->rerun);
}

static bool has_better_path(const gem_run *run, const gem_run *other) {
    const size_t length = strlen(run->path), other_length = strlen(other->path);
    return length != other_length ? length < other_length : strcmp(run->path, other->path) < 0;
}

/* Leaves in `run` what the history does not keep. */
static gem_status keep(gem_history *history, gem_run *run) {
    for (size_t i = 0; i < history->count; i++) {
        const gem_run known = history->runs[i];
        if (strcmp(known.id, run->id) != 0)
            continue;
        if (has_better_path(run, &known)) {
            history->runs[i] = *run;
            *run = known;
        }
        return GEM_OK;
    }
    gem_run *runs =
        gem_array_with_room(history->runs, history->count, &history->capacity, sizeof *runs);
    if (!runs)
        return gem_fail_memory();
    history->runs = runs;
    runs[history->count++] = *run;
    *run = (gem_run){0};
    return GEM_OK;
}

/* A file that says which format of result it has is never passed over: its loss would leave a gap
 * in the history. */
static gem_status add_file(gem_history *history, const char *path, bool was_named,
                           void (*note)(const char *format, ...)) {
    if (access(path, R_OK) != 0)
        return gem_fail(GEM_FAILED, "cannot read %s: %m", path);
    gem_run run = {0};
    gem_status status = gem_summary_read(path, &run.summary);
    if (status == GEM_OK) {
        status = describe(&run, path);
        if (status == GEM_OK)
            status = keep(history, &run);
    } else if (!was_named && !json_is_integer(json_object_get(run.summary.context, "format"))) {
        note("passed over: %s", gem_error_message());
        status = GEM_OK;
    }
    release_run(&run);
    return status;
}

static gem_status add_all(gem_history *history, FTS *walk, void (*note)(const char *format, ...)) {
    for (const FTSENT *found; (errno = 0, found = fts_read(walk));) {
        const bool was_named = found->fts_level == FTS_ROOTLEVEL;
        const int kind = found->fts_info;
        if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
            return gem_fail(GEM_FAILED, "cannot read %s: %s", found->fts_path,
                            strerror(found->fts_errno));
        if (was_named ? kind != FTS_D && kind != FTS_DP
                      : kind == FTS_F && gem_path_has_extension(found->fts_path, ".json"))
            GEM_TRY(add_file(history, found->fts_path, was_named, note));
    }
    return errno ? gem_fail(GEM_FAILED, "cannot search for results: %m") : GEM_OK;
}

static int by_date(const void *one, const void *other) {
    const gem_run *a = one, *b = other;
    const int order = strcmp(gem_json_string_at(a->summary.context, "date"),
                             gem_json_string_at(b->summary.context, "date"));
    return order ? order : strcmp(a->id, b->id);
}

static void number_hosts(gem_history *history) {
    size_t hosts = 0;
    for (gem_run *run = history->runs; run < history->runs + history->count; run++) {
        const gem_run *first = history->runs;
        while (strcmp(first->host.text, run->host.text) != 0)
            first++;
        run->host_number = first == run ? ++hosts : first->host_number;
    }
}

gem_status gem_history_read(char *const *paths, void (*note)(const char *format, ...),
                            gem_history *history) {
    *history = (gem_history){0};
    FTS *walk = fts_open(paths, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return gem_fail(GEM_FAILED, "cannot search for results: %m");
    const gem_status status = add_all(history, walk, note);
    fts_close(walk);
    GEM_TRY(status);
    if (!history->count)
        return gem_fail(GEM_FAILED, "found no result of `gemsxr bench` in %s%s", paths[0],
                        paths[1] ? " or the other folders" : "");
    qsort(history->runs, history->count, sizeof *history->runs, by_date);
    number_hosts(history);
    return GEM_OK;
}

void gem_history_release(gem_history *history) {
    for (size_t i = 0; i < history->count; i++)
        release_run(&history->runs[i]);
    free(history->runs);
}
