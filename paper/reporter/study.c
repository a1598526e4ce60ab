#include "paper/reporter/study.h"

#include <csv.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

const char *const experiment_names[EXPERIMENTS] = {"table1",   "table2",  "figure9",
                                                   "figure10", "designs", "octave"};

/* Nsight Compute writes its messages, a header, and then a line for each metric of each launch. */
typedef struct ncu_reader {
    json_t *header, *fields, *launches;
} ncu_reader;

static void take_field(void *text, size_t length, void *context) {
    ncu_reader *reader = context;
    gem_json_append(&reader->fields, json_stringn(length ? text : "", length));
}

static const char *field(const ncu_reader *reader, const char *column) {
    for (size_t i = 0; i < json_array_size(reader->header); i++)
        if (!strcmp(json_string_value(json_array_get(reader->header, i)), column))
            return json_string_value(json_array_get(reader->fields, i));
    return "";
}

/* Skips the bracket of "(128, 1, 1)" and the separators of "1,234.5". */
static json_t *number_in(const char *text) {
    char digits[64];
    size_t length = 0;
    for (; *text && *text != ' ' && length + 1 < sizeof digits; text++)
        if (*text != '(' && *text != ',')
            digits[length++] = *text;
    digits[length] = '\0';
    return json_real(strtod(digits, NULL));
}

static void take_line(int ending, void *context) {
    ncu_reader *reader = context;
    const char *first = json_string_value(json_array_get(reader->fields, 0));
    (void)ending;
    if (first && !strcmp(first, "ID")) {
        json_decref(reader->header);
        reader->header = json_incref(reader->fields);
    } else if (first && json_array_size(reader->fields) == json_array_size(reader->header)) {
        if (strtoull(first, NULL, 10) >= json_array_size(reader->launches))
            gem_json_append(&reader->launches,
                            json_pack("{ss so so}", "kernel", field(reader, "Kernel Name"), "block",
                                      number_in(field(reader, "Block Size")), "grid",
                                      number_in(field(reader, "Grid Size"))));
        json_object_set_new(json_array_get(reader->launches, json_array_size(reader->launches) - 1),
                            field(reader, "Metric Name"), number_in(field(reader, "Metric Value")));
    }
    json_decref(reader->fields);
    reader->fields = json_array();
}

static gem_status read_launches(const char *path, json_t **launches) {
    FILE *file = fopen(path, "re");
    if (!file)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", path);
    ncu_reader reader = {NULL, json_array(), json_array()};
    struct csv_parser parser;
    char piece[BUFSIZ];
    bool good = csv_init(&parser, CSV_STRICT_FINI) == 0;
    for (size_t bytes; good && (bytes = fread(piece, 1, sizeof piece, file)) > 0;)
        good = csv_parse(&parser, piece, bytes, take_field, take_line, &reader) == bytes;
    good = good && !ferror(file) && csv_fini(&parser, take_field, take_line, &reader) == 0;
    csv_free(&parser);
    fclose(file);
    json_decref(reader.header);
    json_decref(reader.fields);
    *launches = reader.launches;
    return good && json_array_size(*launches)
               ? GEM_OK
               : gem_fail(GEM_FAILED, "%s is not the CSV of Nsight Compute", path);
}

static const char *input_of(const gem_summary *result) {
    return gem_json_string_at(json_object_get(result->context, "input"), "digest");
}

static gem_status read_result(study *s, experiment e, const char *path) {
    const gem_summary *result = &s->result[e], *first = &s->result[TABLE1];
    GEM_TRY(gem_summary_read(path, &s->result[e]));
    if (gem_summary_is_incomplete(result))
        return gem_fail(GEM_FAILED, "%s is incomplete", path);
    if (strcmp(input_of(result), input_of(first)) != 0)
        return gem_fail(GEM_FAILED, "%s was measured on another input than table1.json", path);
    if (e != OTHER_HOST && strcmp(gem_summary_host(result).text, gem_summary_host(first).text) != 0)
        return gem_fail(GEM_FAILED, "%s was measured on another host than table1.json", path);
    return GEM_OK;
}

gem_status study_read(study *s, const char *published_path, const char *folder) {
    json_error_t error;
    char path[PATH_MAX];
    s->published = json_load_file(published_path, 0, &error);
    if (!s->published)
        return gem_fail(GEM_FAILED, "%s: %s", published_path, error.text);
    for (experiment e = TABLE1; e < EXPERIMENTS; e++) {
        snprintf(path, sizeof path, "%s/%s.json", folder, experiment_names[e]);
        if (e == TABLE1 || access(path, F_OK) == 0)
            GEM_TRY(read_result(s, e, path));
    }
    snprintf(path, sizeof path, "%s/profile.csv", folder);
    return access(path, F_OK) == 0 ? read_launches(path, &s->launches) : GEM_OK;
}

void study_release(study *s) {
    for (experiment e = TABLE1; e < EXPERIMENTS; e++)
        gem_summary_release(&s->result[e]);
    json_decref(s->published);
    json_decref(s->launches);
}

static bool has_axes(const gem_entry *entry, gem_label wanted) {
    for (char *rest = wanted.text, *pair; (pair = strsep(&rest, " "));) {
        const char *axis = strsep(&pair, "=");
        if (pair &&
            strcmp(gem_axis_value_text(axis, json_object_get(entry->axes, axis)).text, pair) != 0)
            return false;
    }
    return true;
}

const gem_entry *study_find(const gem_summary *result, const char *backend, const char *axes, ...) {
    gem_label wanted;
    va_list arguments;
    va_start(arguments, axes);
    vsnprintf(wanted.text, sizeof wanted.text, axes, arguments);
    va_end(arguments);
    for (size_t i = 0; i < result->count; i++)
        if (!strcmp(result->entries[i].backend, backend) && has_axes(&result->entries[i], wanted))
            return &result->entries[i];
    return NULL;
}

double study_axis(const gem_entry *entry, const char *axis) {
    return gem_json_number_at(entry->axes, axis);
}

double study_published(const study *s, const char *group, const char *key) {
    return gem_json_number_at(group ? json_object_get(s->published, group) : s->published, key);
}

const gem_summary *study_octave_result(const study *s) {
    return &s->result[study_find(&s->result[TABLE1], "octave", " ") ? TABLE1 : OTHER_HOST];
}

double study_long_range(const study *s) {
    double longest = 1;
    for (size_t i = 0; i < s->result[FIGURE9].count; i++)
        longest = fmax(longest, study_axis(&s->result[FIGURE9].entries[i], "events_per_thread"));
    return longest;
}

bool study_launch_is_per_event(const study *s, const json_t *launch) {
    return gem_json_number_at(launch, "block") * gem_json_number_at(launch, "grid") >=
           s->result[TABLE1].entries[0].events;
}
