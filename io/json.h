/* JSON through Jansson, and the JSON form of gemsxr's own things.
 *
 * Jansson's constructors give NULL when memory runs out, and json_pack and the *_new setters fail
 * on a NULL and release the rest. The functions here follow suit, so one check at the top sees all.
 */
#ifndef GEM_IO_JSON_H
#define GEM_IO_JSON_H

#include <jansson.h>

#include "core/config.h"
#include "core/rule.h"
#include "core/shape.h"

/* Any bytes as a string: in text that is not UTF-8, bytes above 127 are shown as \xNN. */
json_t *gem_json_text(const char *text);

/* An array of such strings. NULL ends `words`. */
json_t *gem_json_words(char *const *words);

/* Null unless the value is finite. */
json_t *gem_json_figure(double value);

json_t *gem_json_digest(uint64_t digest);
json_t *gem_json_shape(gem_shape shape);
json_t *gem_json_counters(const uint64_t counters[GEM_COUNTERS], gem_readout_layout layout);

/* "section.key": "value" for every key that has one. */
json_t *gem_json_settings(const gem_config *config);

/* These take over `value`. On failure they release the container too, and set it to NULL. */
void gem_json_put(json_t **object, const char *key, json_t *value);
void gem_json_append(json_t **array, json_t *value);

/* The string, or "" if the value is none. */
const char *gem_json_string_of(const json_t *value);

/* The string under `key`, or ""; the number under it, or 0. */
const char *gem_json_string_at(const json_t *object, const char *key);
double gem_json_number_at(const json_t *object, const char *key);

/* Writes `value`, which may be the NULL of a failed construction. The caller checks `file`. */
gem_status gem_json_write(FILE *file, const json_t *value);

/* The same to standard output, taking `value` over. */
gem_status gem_json_print(json_t *value);

#endif
