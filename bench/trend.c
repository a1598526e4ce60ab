#include "bench/trend.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static bool differ_at(const json_t *one, const json_t *other, const char *key) {
    const json_t *a = json_object_get(one, key), *b = json_object_get(other, key);
    return a != b && !json_equal(a, b);
}

/* NULL where an axis overrides the setting. A result may leave out a default. */
static const char *setting_of(const gem_trend_point *point, const gem_key *key) {
    const json_t *axes = point->entry->axes;
    if (json_object_get(axes, key->name) || json_object_get(axes, "profile"))
        return NULL;
    const char *text =
        gem_json_string_at(json_object_get(point->run->summary.context, "settings"), key->name);
    return *text ? text : key->fallback;
}

/* The input's digest speaks for the generator's keys, and a title changes no work. */
static bool have_same_settings(const gem_trend_point *one, const gem_trend_point *other) {
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        const char *a = setting_of(one, key), *b = setting_of(other, key);
        if (a && b && strcmp(a, b) != 0 && !(key->meaning & GEM_OF_GENERATOR) &&
            strcmp(key->name, "dataset.title") != 0)
            return false;
    }
    return true;
}

static bool continues(const gem_trend_point *old, const gem_trend_point *point) {
    return !old->later && old->run != point->run &&
           !differ_at(old->entry->typical, point->entry->typical, "input_digest") &&
           old->run->host_number == point->run->host_number &&
           gem_compare_match(&point->run->summary, point->entry, &old->run->summary) ==
               old->entry &&
           have_same_settings(old, point);
}

/* The logarithm of the new time for a byte over the old one, at the ceiling that binds both. */
static double drift_between(const gem_trend_point *old, const gem_trend_point *point) {
    const char *ceiling = old->entry->floor.ceiling, *now = point->entry->floor.ceiling;
    if (!ceiling || !now || strcmp(ceiling, now) != 0 || point->has_other_answer)
        return 0;
    return gem_compare_drift(&old->run->summary, &point->run->summary, ceiling);
}

static const char *caveat_of_builds(const json_t *before, const json_t *after,
                                    const char *backend) {
    if (differ_at(before, after, "compiler") || differ_at(before, after, "library_build_type"))
        return "another compiler or build type";
    if (differ_at(json_object_get(json_object_get(before, "plugins"), backend),
                  json_object_get(json_object_get(after, "plugins"), backend), "digest"))
        return "another build of the plug-in";
    const bool is_known = strcmp(gem_json_string_at(before, "commit"), "unknown") != 0 &&
                          !json_is_true(json_object_get(before, "dirty")) &&
                          !json_is_true(json_object_get(after, "dirty"));
    return is_known && !differ_at(before, after, "commit") ? "the same commit" : "";
}

static void join(gem_trend_point *old, gem_trend_point *point) {
    const json_t *before = old->run->summary.context, *after = point->run->summary.context;
    old->later = point;
    point->earlier = old;
    point->has_other_answer = gem_compare_answers_differ(old->entry, point->entry);
    const double drift = drift_between(old, point);
    point->comparison = gem_compare_entries(old->entry, point->entry, GEM_USUAL_MIN_EFFECT, drift);
    point->caveat = caveat_of_builds(before, after, point->entry->backend);
    if (!*point->caveat && fabs(drift) > log1p(GEM_USUAL_MIN_EFFECT))
        point->caveat = "the speed of the host itself changed";
    if (differ_at(before, after, "system") ||
        differ_at(json_object_get(before, "gpu"), json_object_get(after, "gpu"), "driver")) {
        point->caveat = "another system or driver";
        if (point->comparison.verdict != GEM_SAME)
            point->comparison.verdict = GEM_UNCLEAR;
    }
}

gem_status gem_trends_find(const gem_history *history, gem_trend_point **points, size_t *count) {
    *count = 0;
    for (size_t r = 0; r < history->count; r++)
        *count += history->runs[r].summary.count;
    gem_trend_point *all = *points = calloc(*count + 1, sizeof *all), *point = all;
    if (!all)
        return gem_fail_memory();
    for (const gem_run *run = history->runs; run < history->runs + history->count; run++)
        for (size_t e = 0; e < run->summary.count; e++, point++) {
            *point = (gem_trend_point){.run = run, .entry = &run->summary.entries[e], .caveat = ""};
            for (size_t old = (size_t)(point - all); !point->earlier && old-- > 0;)
                if (continues(&all[old], point))
                    join(&all[old], point);
        }
    return GEM_OK;
}

bool gem_trend_changes_at(const gem_trend_point *point) {
    return point->earlier && (point->has_other_answer || point->comparison.verdict == GEM_FASTER ||
                              point->comparison.verdict == GEM_SLOWER);
}
