#include "bench/axis.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "bench/feeding.h"
#include "core/settings.h"
#include "kernels/plugin.h"

static gem_status identify(const char *name, gem_axis *axis) {
    unsigned index;
    axis->option = gem_option_find(name);
    const gem_plugin_axis *own = gem_plugin_axis_of(NULL, name);
    if (axis->option || own) {
        axis->name = axis->option ? axis->option->name : own->name;
        axis->kind = GEM_AXIS_OPTION;
    } else if (!strcasecmp(name, "fraction")) {
        axis->name = "fraction";
        axis->kind = GEM_AXIS_FRACTION;
    } else if (!strcasecmp(name, "profile")) {
        axis->name = "profile";
        axis->kind = GEM_AXIS_PROFILE;
    } else if (gem_parse_choice(name, gem_feeding_axes, &index) == GEM_OK) {
        axis->name = gem_feeding_axes[index];
        axis->kind = GEM_AXIS_FEEDING;
    } else if (strchr(name, '.')) {
        const gem_key *key;
        GEM_TRY(gem_key_find(name, &key));
        axis->name = key->name;
        axis->kind = key->meaning & GEM_SHAPES_DATA ? GEM_AXIS_GENERATOR : GEM_AXIS_SETTING;
    } else {
        gem_error_set("unknown axis; the axes are");
        for (const gem_option *option = gem_known_options; option->name; option++)
            gem_error_set("%s %s,", gem_error_message(), option->name);
        return gem_fail(GEM_INVALID,
                        "%s link, batch, speed, gbits, outputs, fraction, profile, any "
                        "section.key, and those that a plug-in declares",
                        gem_error_message());
    }
    return GEM_OK;
}

bool gem_axis_exists(const char *name) {
    gem_axis axis;
    return identify(name, &axis) == GEM_OK;
}

/* Checks a value, and brings an option or a fraction to the form that result files use. */
static gem_status normalise(const gem_axis *axis, gem_short_text *value) {
    if (axis->kind == GEM_AXIS_OPTION && !axis->option) {
        uint64_t whole;
        GEM_TRY(gem_parse_whole(value->text, 0, UINT32_MAX, &whole));
        *value = gem_format_decimal((gem_decimal){whole, 0});
    } else if (axis->kind == GEM_AXIS_OPTION) {
        gem_options options;
        GEM_TRY(axis->option->parse(value->text, &options));
        *value = axis->option->format(&options);
    } else if (axis->kind == GEM_AXIS_FEEDING) {
        return gem_feeding_set(&(gem_feeding){0}, axis->name, value);
    } else if (axis->kind == GEM_AXIS_FRACTION) {
        gem_decimal fraction;
        uint64_t whole;
        bool exact;
        GEM_TRY(gem_parse_decimal(value->text, &fraction));
        if (!fraction.digits || !gem_decimal_times(fraction, 1, &whole, &exact) || whole > exact)
            return gem_fail(GEM_INVALID, "'%s' is not above 0 and at most 1", value->text);
        *value = gem_format_decimal(fraction);
    } else if (axis->kind == GEM_AXIS_PROFILE) {
        /* Only built-in profiles are allowed, since a file would be missing when the result is
         * rerun on another host. */
        if (!gem_embedded_find(gem_profiles, value->text))
            return gem_fail(GEM_INVALID, "'%s' is no built-in profile; `gemsxr info` lists them",
                            value->text);
    } else {
        gem_settings settings;
        return gem_settings_set(&settings, axis->name, value->text);
    }
    return GEM_OK;
}

/* The value "cores" becomes this host's number of threads, so that one sweep suits every host. */
static const char *resolve_cores(const char *text, gem_short_text *cores) {
    text += strspn(text, " ");
    *cores = gem_format_decimal((gem_decimal){gem_options_default().threads, 0});
    return strcasecmp(text, "cores") ? text : cores->text;
}

static gem_status add_value(gem_axis *axis, const char *text) {
    gem_short_text value, cores;
    text = resolve_cores(text, &cores);
    if (snprintf(value.text, sizeof value.text, "%s", text) >= (int)sizeof value.text)
        return gem_fail(GEM_INVALID, "'%s' is too long", text);
    GEM_TRY(normalise(axis, &value));
    for (size_t i = 0; i < axis->count; i++)
        if (!strcmp(axis->values[i].text, value.text))
            return GEM_OK;
    if (axis->count == GEM_MAX_AXIS_VALUES)
        return gem_fail(GEM_INVALID, "more than %d values", GEM_MAX_AXIS_VALUES);
    axis->values[axis->count++] = value;
    return GEM_OK;
}

/* Counts in whole units of the finest digit, so that 0.1:1:0.1 ends at exactly 1. */
static gem_status add_range(gem_axis *axis, char *text) {
    enum { FIRST, LAST, STEP, PARTS };
    gem_decimal parts[PARTS] = {[STEP] = {1, 0}};
    int exponent = 0;
    bool multiplies = false;
    gem_short_text cores;
    for (int i = 0; i < PARTS && text; i++) {
        const char *part = resolve_cores(strsep(&text, ":"), &cores);
        multiplies = i == STEP && *part == 'x';
        GEM_TRY(gem_parse_decimal(part + multiplies, &parts[i]));
        exponent = GEM_MIN(exponent, parts[i].exponent);
    }
    uint64_t units[PARTS] = {0};
    bool valid = !text, exact;
    for (int i = 0; i < PARTS; i++)
        valid &= gem_decimal_times(
            (gem_decimal){parts[i].digits,
                          parts[i].exponent - (i == STEP && multiplies ? 0 : exponent)},
            1, &units[i], &exact);
    if (!valid || units[FIRST] > units[LAST] || units[STEP] <= multiplies || !exact ||
        (multiplies && !units[FIRST]))
        return gem_fail(GEM_INVALID,
                        "a range is FIRST:LAST[:STEP] or FIRST:LAST:xFACTOR, and rises");
    if (!multiplies && (units[LAST] - units[FIRST]) / units[STEP] >= GEM_MAX_AXIS_VALUES)
        return gem_fail(GEM_INVALID, "more than %d values", GEM_MAX_AXIS_VALUES);
    for (gem_u128 at = units[FIRST]; at <= units[LAST];
         at = multiplies ? at * units[STEP] : at + units[STEP])
        GEM_TRY(add_value(axis, gem_format_decimal((gem_decimal){(uint64_t)at, exponent}).text));
    return GEM_OK;
}

gem_status gem_axis_parse(const char *name, const char *values, gem_axis *axis) {
    char *list = strdup(values), *rest = list;
    if (!list)
        return gem_fail_memory();
    axis->count = 0;
    gem_status status = identify(name, axis);
    while (status == GEM_OK && rest) {
        char *item = strsep(&rest, ",");
        status = strchr(item, ':') ? add_range(axis, item) : add_value(axis, item);
    }
    free(list);
    return status == GEM_OK ? GEM_OK : gem_fail(status, "axis %s: %s", name, gem_error_message());
}
