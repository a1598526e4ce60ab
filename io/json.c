#include "io/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

json_t *gem_json_text(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    char *shown = malloc(4 * strlen(text) + 1), *end = shown;
    if (!shown)
        return NULL;
    *end = '\0';
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        end += sprintf(end, *at < 128 ? "%c" : "\\x%02X", *at);
    string = json_string(shown);
    free(shown);
    return string;
}

json_t *gem_json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *gem_json_words(char *const *words) {
    json_t *array = json_array();
    for (; *words; words++)
        gem_json_append(&array, gem_json_text(*words));
    return array;
}

json_t *gem_json_digest(uint64_t digest) {
    return json_sprintf("%016" PRIx64, digest);
}

json_t *gem_json_shape(gem_shape shape) {
    json_t *extents = json_array();
    for (size_t axis = 0; axis < shape.axes; axis++)
        gem_json_append(&extents, json_integer((json_int_t)shape.of[axis].bins));
    return extents;
}

json_t *gem_json_counters(const uint64_t counters[GEM_COUNTERS], gem_readout_layout layout) {
    json_t *object = json_object();
    for (gem_counter c = 0; c < gem_counters_shown(layout); c++)
        gem_json_put(&object, gem_counter_name(c), json_integer((json_int_t)counters[c]));
    return object;
}

json_t *gem_json_settings(const gem_config *config) {
    json_t *object = json_object();
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        char text[GEM_PATH_BYTES];
        gem_key_format(key, config, text);
        if (*text)
            gem_json_put(&object, key->name, gem_json_text(text));
    }
    return object;
}

static void drop_if(bool failed, json_t **container) {
    if (failed) {
        json_decref(*container);
        *container = NULL;
    }
}

void gem_json_put(json_t **object, const char *key, json_t *value) {
    drop_if(json_object_set_new(*object, key, value) != 0, object);
}

void gem_json_append(json_t **array, json_t *value) {
    drop_if(json_array_append_new(*array, value) != 0, array);
}

const char *gem_json_string_of(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

const char *gem_json_string_at(const json_t *object, const char *key) {
    return gem_json_string_of(json_object_get(object, key));
}

double gem_json_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

gem_status gem_json_write(FILE *file, const json_t *value) {
    if (!value)
        return gem_fail_memory();
    if (json_dumpf(value, file, JSON_INDENT(1) | JSON_REAL_PRECISION(12)) != 0 && !ferror(file))
        return gem_fail_memory();
    fputc('\n', file);
    return GEM_OK;
}

gem_status gem_json_print(json_t *value) {
    const gem_status status = gem_json_write(stdout, value);
    json_decref(value);
    return status;
}
