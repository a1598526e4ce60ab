#include "core/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/util.h"
#include "core/record.h"
#include "core/units.h"

#define U32 "4294967295"
#define U64 "18446744073709551615"
#define NAMED_KEY(name, field, kind, meaning, ...)                                                 \
    {name,                                                                                         \
     offsetof(gem_config, field),                                                                  \
     sizeof((gem_config *)0)->field,                                                               \
     GEM_KEY_##kind,                                                                               \
     meaning,                                                                                      \
     __VA_ARGS__},

const gem_key gem_keys[] = {
#include "core/keys.def"
};

/* The texts were checked when they were set. */
static gem_matching matching_of(const gem_config *config) {
    gem_matching matching = {.max_gap = config->match.max_gap,
                             .max_ratio = config->match.max_ratio,
                             .tolerance = gem_in_u_scale(config->match.tolerance, false)};
    if (gem_layout_planes(config->readout.layout)) {
        gem_parse_delays(config->match.delays, matching.delays);
        gem_parse_relation(config->match.u, matching.u);
    }
    return matching;
}

gem_rule gem_config_rule(const gem_config *config) {
    return (gem_rule){.linking = config->packs,
                      .matching = matching_of(config),
                      .readout = config->readout,
                      .cuts = config->clusters,
                      .axes = {.first_channel = (uint32_t)config->histogram.first_channel,
                               .channels = (uint32_t)config->histogram.channels.value,
                               .subdivisions = (uint32_t)config->histogram.subdivisions,
                               .charge_min = (uint32_t)config->histogram.charge_min,
                               .charge_width = (uint32_t)config->histogram.charge_width,
                               .charge_bins = (uint32_t)config->histogram.charge_bins,
                               .time_bins = (uint32_t)config->histogram.time_bins.value,
                               .time_start = config->histogram.time_start.value,
                               .time_width = config->histogram.time_width,
                               .group = (uint32_t)config->histogram.group}};
}

gem_status gem_rule_fit_image(gem_rule *rule) {
    gem_axes *axes = &rule->axes;
    if (rule->readout.layout == GEM_ROW)
        return GEM_OK;
    const uint32_t columns = rule->readout.columns;
    const uint32_t rows = gem_layout_planes(rule->readout.layout)
                              ? columns
                              : (axes->channels + columns - 1) / columns;
    axes->x_bins = (columns * axes->subdivisions + axes->group - 1) / axes->group;
    axes->y_bins = (rows * axes->subdivisions + axes->group - 1) / axes->group;
    if ((uint64_t)axes->x_bins * axes->y_bins > INT32_MAX)
        return gem_fail(
            GEM_INVALID,
            "%" PRIu32 " x %" PRIu32
            " positions are too many; lower histogram.subdivisions, or raise histogram.group",
            axes->y_bins, axes->x_bins);
    return GEM_OK;
}

gem_record gem_config_record(const gem_config *config) {
    return config->detector.channels_per_card > GEM_CARD_CHANNELS ? GEM_WIDE
                                                                  : config->dataset.record;
}

int gem_config_format(const gem_config *config) {
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        char text[GEM_PATH_BYTES];
        gem_key_format(key, config, text);
        if (key->meaning & GEM_NEEDS_FORMAT_2 && strcmp(text, key->fallback) != 0)
            return 2;
    }
    return 1;
}

static size_t edit_distance(const char *typed, const char *known) {
    size_t row[64];
    const size_t length = strnlen(known, GEM_COUNT(row) - 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (tolower((unsigned char)*typed) != known[j - 1]);
            diagonal = row[j];
            const size_t skipped = GEM_MIN(row[j], row[j - 1]) + 1;
            row[j] = GEM_MIN(replaced, skipped);
        }
    }
    return row[length];
}

static const char *without_section(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

gem_status gem_key_find(const char *name, const gem_key **key) {
    for (const gem_key *known = gem_keys; known < gem_keys + GEM_KEYS; known++)
        if (!strcasecmp(name, known->name)) {
            *key = known;
            return GEM_OK;
        }
    const gem_key *nearest = gem_keys;
    size_t least = SIZE_MAX;
    for (const gem_key *known = gem_keys; known < gem_keys + GEM_KEYS; known++) {
        /* The key's own name weighs most, so that a key in the wrong section is found. */
        const size_t distance =
            edit_distance(name, known->name) +
            3 * edit_distance(without_section(name), without_section(known->name));
        if (distance < least) {
            least = distance;
            nearest = known;
        }
    }
    return gem_fail(GEM_INVALID, "unknown key '%s'; the nearest is %s", name, nearest->name);
}

static bool may_be_auto(const gem_key *key) {
    return !strcmp(key->fallback, "auto");
}

static gem_status read_count(const gem_key *key, const char *text, const gem_config *scales,
                             uint64_t *value) {
    uint64_t min, max;
    GEM_TRY(gem_parse_whole(key->min, 0, UINT64_MAX, &min));
    GEM_TRY(gem_parse_whole(key->max, 0, UINT64_MAX, &max));
    if (key->kind == GEM_KEY_WHOLE)
        return gem_parse_whole(text, min, max, value);
    const bool in_ticks = key->kind == GEM_KEY_TICKS;
    gem_amount_form form = {key->name, in_ticks ? GEM_IN_TICKS : GEM_IN_COUNTS, NULL, min, max};
    if (scales)
        form.scale = in_ticks ? &scales->dataset.clock_hz : &scales->dataset.counts_per_kev;
    return gem_parse_amount(text, &form, value);
}

static gem_status parse_count(const gem_key *key, const char *text, const gem_config *scales,
                              void *field) {
    gem_optional count = {
        may_be_auto(key) ? strcasecmp(text, "auto") != 0 : *text || *key->fallback, 0};
    if (count.given)
        GEM_TRY(read_count(key, text, scales, &count.value));
    /* The host is little-endian, so a narrower field takes the value's first bytes. */
    memcpy(field, may_be_auto(key) ? (void *)&count : &count.value, key->size);
    return GEM_OK;
}

static uint64_t count_in(const gem_key *key, const void *field) {
    if (may_be_auto(key))
        return ((const gem_optional *)field)->value;
    return key->size == sizeof(uint32_t) ? *(const uint32_t *)field : *(const uint64_t *)field;
}

/* The name of a choice's value, and its length; 0 past the last. */
static int choice_name(const gem_key *key, uint64_t value, const char **name) {
    for (*name = key->min; value && **name; value--) {
        *name += strcspn(*name, " ");
        *name += **name == ' ';
    }
    return (int)strcspn(*name, " ");
}

static gem_status parse_choice(const gem_key *key, const char *text, uint32_t *field) {
    const char *name;
    *field = 0;
    for (size_t length; (length = (size_t)choice_name(key, *field, &name)); ++*field)
        if (strlen(text) == length && !strncasecmp(text, name, length))
            return GEM_OK;
    return gem_fail(GEM_INVALID, "'%s' is not one of: %s", text, key->min);
}

static bool is_real(const gem_key *key) {
    return key->kind >= GEM_KEY_REAL && key->kind <= GEM_KEY_ENERGY;
}

static gem_status parse_real(const gem_key *key, const char *text, gem_decimal *field) {
    gem_decimal min, max;
    *field = (gem_decimal){0, 0};
    if (!*text && !*key->fallback)
        return GEM_OK;
    GEM_TRY(gem_parse_decimal(key->min, &min));
    GEM_TRY(gem_parse_decimal(key->max, &max));
    GEM_TRY(key->kind == GEM_KEY_CLOCK    ? gem_parse_clock(text, field)
            : key->kind == GEM_KEY_ENERGY ? gem_parse_kev(text, field)
                                          : gem_parse_decimal(text, field));
    const double value = gem_decimal_to_double(*field);
    if (value < gem_decimal_to_double(min) || value > gem_decimal_to_double(max))
        return gem_fail(GEM_INVALID, "'%s' is out of range (%s to %s)", text, key->min, key->max);
    /* Its plainest form could not be read back. */
    if (field->digits && field->exponent < -GEM_MAX_EXPONENT)
        return gem_fail(GEM_INVALID, "'%s' has more than %d decimals", text, GEM_MAX_EXPONENT);
    return GEM_OK;
}

/* Refuses what an INI file could not give back. */
static gem_status parse_text(const gem_key *key, const char *text, char *field) {
    gem_lines lines;
    if (key->kind == GEM_KEY_LINES)
        GEM_TRY(gem_parse_lines(text, &lines));
    int32_t numbers[3];
    if (key->kind == GEM_KEY_DELAYS)
        GEM_TRY(gem_parse_delays(text, numbers));
    if (key->kind == GEM_KEY_RELATION)
        GEM_TRY(gem_parse_relation(text, numbers));
    if (key->kind == GEM_KEY_SIGNED)
        GEM_TRY(gem_parse_signed(text, strtod(key->max, NULL), &(double){0}));
    if (key->kind == GEM_KEY_CHANNELS)
        GEM_TRY(gem_parse_channels(text, GEM_MAX_LOCAL_CHANNELS, NULL));
    for (const char *at = text; *at; at++) {
        if (iscntrl((unsigned char)*at) && *at != '\t')
            return gem_fail(GEM_INVALID, "it must be one line of text");
        if (*at == ';' && (at == text || isspace((unsigned char)at[-1])))
            return gem_fail(GEM_INVALID, "in an INI file, ';' after a space starts a comment");
    }
    snprintf(field, gem_key_bytes(key), "%s", text);
    return GEM_OK;
}

gem_status gem_key_parse(const gem_key *key, const char *text, const gem_config *scales,
                         gem_config *config) {
    void *field = (char *)config + key->offset;
    const gem_status status = is_real(key)                  ? parse_real(key, text, field)
                              : key->kind == GEM_KEY_CHOICE ? parse_choice(key, text, field)
                              : key->kind == GEM_KEY_FLAG   ? gem_parse_flag(text, field)
                              : key->kind >= GEM_KEY_TEXT   ? parse_text(key, text, field)
                                                            : parse_count(key, text, scales, field);
    return status == GEM_OK ? GEM_OK : gem_fail(status, "%s: %s", key->name, gem_error_message());
}

void gem_key_format(const gem_key *key, const gem_config *config, char text[GEM_PATH_BYTES]) {
    const void *field = (const char *)config + key->offset;
    const gem_optional *optional = field;
    const gem_decimal *real = field;
    const char *name;
    if (key->kind == GEM_KEY_CHOICE) {
        const int length = choice_name(key, count_in(key, field), &name);
        snprintf(text, GEM_VALUE_BYTES, "%.*s", length, name);
    } else if (key->kind >= GEM_KEY_TEXT)
        snprintf(text, GEM_PATH_BYTES, "%s", (const char *)field);
    else if (key->kind == GEM_KEY_FLAG)
        snprintf(text, GEM_VALUE_BYTES, "%s", *(const bool *)field ? "true" : "false");
    else if (is_real(key))
        snprintf(text, GEM_VALUE_BYTES, "%s",
                 real->digits || *key->fallback ? gem_format_decimal(*real).text : "");
    else if (!*key->fallback && !count_in(key, field))
        *text = '\0';
    else if (may_be_auto(key) && !optional->given)
        snprintf(text, GEM_VALUE_BYTES, "auto");
    else
        snprintf(text, GEM_VALUE_BYTES, "%" PRIu64, count_in(key, field));
}
