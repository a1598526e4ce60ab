#include "paper/reporter/study.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static const char *input_of(const gem_summary *result) {
    return gem_json_string_at(json_object_get(result->context, "input"), "digest");
}

static const char *commit_of(const gem_summary *result) {
    return gem_json_string_at(result->context, "commit");
}

bool study_is_committed(const gem_summary *result) {
    return json_is_false(json_object_get(result->context, "dirty")) &&
           strcmp(commit_of(result), "unknown") != 0;
}

bool study_is_on_main_host(const study *s, experiment e) {
    return !strcmp(gem_summary_host(&s->result[e]).text, gem_summary_host(&s->result[TABLES]).text);
}

/* A commit does not identify an edited build. One host's files are still of one build, because
 * measure.sh replaces them all; nothing vouches for another host's. */
static gem_status check_build(const study *s, experiment e, const char *path) {
    const gem_summary *result = &s->result[e], *first = &s->result[TABLES];
    if (strcmp(commit_of(result), commit_of(first)) != 0)
        return gem_fail(GEM_FAILED,
                        "%s is of commit %.12s, and tables.json of %.12s; measure all from one "
                        "commit, or remove the stale file",
                        path, commit_of(result), commit_of(first));
    if (study_is_committed(result) != study_is_committed(first) ||
        (!study_is_committed(result) && !study_is_on_main_host(s, e)))
        return gem_fail(GEM_FAILED,
                        "%s and tables.json may be of different code, as a build had changes that "
                        "were not committed; measure all from one commit",
                        path);
    return GEM_OK;
}

static gem_status read_result(study *s, experiment e, const char *path) {
    const gem_summary *result = &s->result[e];
    GEM_TRY(gem_summary_read(path, &s->result[e]));
    if (gem_summary_is_incomplete(result))
        return gem_fail(GEM_FAILED, "%s is incomplete", path);
    if (strcmp(input_of(result), input_of(&s->result[TABLES])) != 0)
        return gem_fail(GEM_FAILED, "%s was measured on another input than tables.json", path);
    if (e != OCTAVE && !study_is_on_main_host(s, e))
        return gem_fail(GEM_FAILED, "%s was measured on another host than tables.json", path);
    return check_build(s, e, path);
}

gem_status study_read(study *s, const char *published_path, const char *folder) {
    static const char *const names[EXPERIMENTS] = {"tables", "figure9", "figure10", "profile",
                                                   "octave"};
    json_error_t error;
    char path[PATH_MAX];
    s->published = json_load_file(published_path, 0, &error);
    if (!s->published)
        return gem_fail(GEM_FAILED, "%s: %s", published_path, error.text);
    for (experiment e = TABLES; e < EXPERIMENTS; e++) {
        snprintf(path, sizeof path, "%s/%s.json", folder, names[e]);
        if (e == TABLES || access(path, F_OK) == 0)
            GEM_TRY(read_result(s, e, path));
    }
    s->all_sms =
        gem_json_number_at(json_object_get(s->result[TABLES].context, "gpu"), "multiprocessors");
    const gem_entry *confined = study_cuda(s, study_published(s, NULL, "multiprocessors"));
    s->few_sms =
        confined && study_axis(confined, "sms") > 0 ? study_axis(confined, "sms") : s->all_sms;

    snprintf(path, sizeof path, "%s/profile.ncu.csv", folder);
    if (access(path, F_OK) != 0)
        return GEM_OK;
    return s->result[PROFILE].count
               ? gem_ncu_read(path, GEM_NCU_ACTIVE_LANES, &s->profile)
               : gem_fail(GEM_FAILED, "%s has no profile.json to tell its commit; remove it", path);
}

void study_release(study *s) {
    for (experiment e = TABLES; e < EXPERIMENTS; e++)
        gem_summary_release(&s->result[e]);
    json_decref(s->published);
    gem_ncu_release(&s->profile);
}

bool study_row_matches(const json_t *row, gem_label wanted) {
    for (char *rest = wanted.text, *choices; (choices = strsep(&rest, " "));) {
        const char *axis = strsep(&choices, "=");
        const json_t *value =
            json_object_get(strcmp(axis, "backend") ? json_object_get(row, "axes") : row, axis);
        bool matches = !value;
        while (choices && !matches)
            matches = !strcmp(gem_axis_value_text(axis, value).text, strsep(&choices, ","));
        if (!matches)
            return false;
    }
    return true;
}

const gem_entry *study_find(const study *s, experiment e, const char *wanted, ...) {
    gem_label filled;
    va_list arguments;
    va_start(arguments, wanted);
    vsnprintf(filled.text, sizeof filled.text, wanted, arguments);
    va_end(arguments);
    for (size_t i = 0; i < s->result[e].count; i++)
        if (study_row_matches(s->result[e].entries[i].typical, filled))
            return &s->result[e].entries[i];
    return NULL;
}

const gem_entry *study_cuda(const study *s, double sms) {
    return study_find(s, TABLES, "backend=cuda-paper transfer=pinned buffers=fresh sms=%g", sms);
}

double study_axis(const gem_entry *entry, const char *axis) {
    return gem_json_number_at(entry->axes, axis);
}

double study_published(const study *s, const char *group, const char *key) {
    return gem_json_number_at(group ? json_object_get(s->published, group) : s->published, key);
}
