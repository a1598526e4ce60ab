#include "core/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "core/units.h"

void gem_settings_init(gem_settings *settings) {
    memset(settings, 0, sizeof *settings);
    for (size_t k = 0; k < GEM_KEYS; k++)
        snprintf(settings->value[k].text, GEM_VALUE_BYTES, "%s", gem_keys[k].fallback);
}

void gem_settings_free(gem_settings *settings) {
    free(settings);
}

static gem_status store(gem_settings *settings, const gem_key *key, const char *value,
                        const char *origin) {
    value += strspn(value, " \t");
    size_t length = strlen(value);
    while (length > 0 && isblank((unsigned char)value[length - 1]))
        length--;
    if (length >= gem_key_bytes(key))
        return gem_fail(GEM_INVALID, "%s: longer than %zu bytes", key->name,
                        gem_key_bytes(key) - 1);

    char text[GEM_PATH_BYTES];
    gem_config unused;
    snprintf(text, sizeof text, "%.*s", (int)length, value);
    GEM_TRY(gem_key_parse(key, text, NULL, &unused));
    const ptrdiff_t k = key - gem_keys;
    memcpy(settings->value[k].text, text, sizeof text);
    settings->value[k].is_given = true;
    snprintf(settings->value[k].origin, sizeof settings->value[k].origin, "%s%s", origin,
             *origin ? ": " : "");
    return GEM_OK;
}

gem_status gem_settings_set(gem_settings *settings, const char *key, const char *value) {
    const gem_key *found;
    GEM_TRY(gem_key_find(key, &found));
    return store(settings, found, value, "");
}

gem_status gem_settings_get(const gem_settings *settings, const char *key, char *value,
                            size_t size) {
    const gem_key *found;
    gem_config config;
    char text[GEM_PATH_BYTES];
    GEM_TRY(gem_key_find(key, &found));
    GEM_TRY(gem_settings_resolve(settings, &config));
    gem_key_format(found, &config, text);
    if (strlen(text) >= size)
        return gem_fail(GEM_INVALID, "%s: its value needs %zu bytes", found->name,
                        strlen(text) + 1);
    memcpy(value, text, strlen(text) + 1);
    return GEM_OK;
}

const char *gem_settings_warning(const gem_settings *settings, size_t index) {
    gem_config config = {0};
    for (size_t k = 0; k < GEM_KEYS; k++) {
        *gem_last_rounding = '\0';
        if (gem_key_parse(&gem_keys[k], settings->value[k].text, &config, &config) == GEM_OK &&
            *gem_last_rounding && index-- == 0)
            return gem_last_rounding;
    }
    return NULL;
}

_Static_assert(GEM_PATH_BYTES <= GEM_SETTING_BYTES,
               "the public header promises room for any value");

gem_status gem_settings_set_whole(gem_settings *settings, const char *key, uint64_t value) {
    return gem_settings_set(settings, key, gem_format_decimal((gem_decimal){value, 0}).text);
}

bool gem_is_stream_section(const char *section) {
    return !strncasecmp(section, "stream", strlen("stream")) &&
           !isalpha((unsigned char)section[strlen("stream")]);
}

static gem_status check_format(const char *text) {
    uint64_t format;
    if (gem_parse_whole(text, 1, UINT64_MAX, &format) != GEM_OK)
        return gem_fail(GEM_INVALID, "dataset.format: %s", gem_error_message());
    if (format > GEM_DATASET_FORMAT)
        return gem_fail(GEM_FAILED, "format %" PRIu64 " is newer than this gemsxr, which reads %d",
                        format, GEM_DATASET_FORMAT);
    return GEM_OK;
}

gem_status gem_settings_apply(void *settings, const gem_ini_entry *entry) {
    if (gem_is_stream_section(entry->section))
        return GEM_OK;
    char name[GEM_MESSAGE_BYTES / 4];
    snprintf(name, sizeof name, "%s%s%s", entry->section, *entry->section ? "." : "", entry->key);
    if (!strcasecmp(name, "dataset.format"))
        return check_format(entry->value);
    const gem_key *key;
    GEM_TRY(gem_key_find(name, &key));
    if (key->kind == GEM_KEY_FILE && *entry->text) {
        char *path;
        GEM_TRY(gem_ini_path(entry, &path));
        const gem_status status = store(settings, key, path, entry->origin);
        free(path);
        return status;
    }
    return store(settings, key, key->kind == GEM_KEY_TEXT ? entry->text : entry->value,
                 entry->origin);
}

gem_status gem_settings_load(gem_settings *settings, const char *profile) {
    gem_settings changed = *settings;
    const gem_status status =
        gem_ini_load("profile", gem_profiles, profile, gem_settings_apply, &changed);
    if (status == GEM_OK)
        *settings = changed;
    return status;
}

static size_t key_at(size_t offset) {
    size_t k = 0;
    while (gem_keys[k].offset != offset)
        k++;
    return k;
}

static const char *origin_of(const gem_settings *settings, size_t offset) {
    return settings->value[key_at(offset)].origin;
}

#define REFUSE(field, ...)                                                                         \
    (gem_error_set(__VA_ARGS__),                                                                   \
     gem_fail(GEM_INVALID, "%s%s", origin_of(settings, offsetof(gem_config, field)),               \
              gem_error_message()))

static gem_status check_readout(const gem_settings *settings, const gem_config *config) {
    const bool is_local = config->packs.kind == GEM_LOCAL_RULE;
    if (!is_local && (config->histogram.first_channel >= GEM_MAX_CHANNELS ||
                      config->histogram.channels.value > GEM_MAX_CHANNELS))
        return REFUSE(histogram.channels,
                      "histogram.first_channel or histogram.channels is out of range: the pack "
                      "rule takes 65536 channels, and clusters.rule=local more");
    if (!is_local && config->detector.channels.value > GEM_MAX_CHANNELS)
        return REFUSE(detector.channels, "detector.channels is out of range: the pack rule takes "
                                         "65536 channels, and clusters.rule=local more");
    if (config->readout.layout == GEM_ROW)
        return config->histogram.group == 1
                   ? GEM_OK
                   : REFUSE(histogram.group,
                            "histogram.group is for pads and strip planes; see readout.layout");
    const char *kind = gem_layout_has_pads(config->readout.layout) ? "pads" : "strip planes";
    if (!is_local)
        return REFUSE(readout.layout, "readout.layout: %s need clusters.rule=local", kind);
    if (!config->readout.columns)
        return REFUSE(readout.layout, "readout.layout: %s need readout.columns", kind);
    if (config->histogram.first_channel)
        return REFUSE(histogram.first_channel, "histogram.first_channel must be 0 on %s", kind);
    return GEM_OK;
}

bool gem_settings_say_wide(const gem_settings *settings) {
    return !strcasecmp(settings->value[key_at(offsetof(gem_config, dataset.record))].text, "wide");
}

bool gem_settings_imply_wide(const gem_settings *settings) {
    const size_t k = key_at(offsetof(gem_config, detector.channels_per_card));
    gem_config config = {0};
    return gem_settings_say_wide(settings) ||
           (gem_key_parse(&gem_keys[k], settings->value[k].text, NULL, &config) == GEM_OK &&
            gem_config_record(&config) == GEM_WIDE);
}

static gem_status settle_record(const gem_settings *settings, gem_config *config) {
    config->dataset.is_record_given =
        settings->value[key_at(offsetof(gem_config, dataset.record))].is_given;
    if (config->dataset.is_record_given && config->dataset.record != gem_config_record(config))
        return REFUSE(dataset.record,
                      "dataset.record is narrow, which holds 256 channels a card, but "
                      "detector.channels_per_card is %" PRIu64 "; set dataset.record=wide",
                      config->detector.channels_per_card);
    config->dataset.record = gem_config_record(config);
    return GEM_OK;
}

gem_status gem_settings_resolve(const gem_settings *settings, gem_config *config) {
    memset(config, 0, sizeof *config);
    for (size_t k = 0; k < GEM_KEYS; k++)
        if (gem_key_parse(&gem_keys[k], settings->value[k].text, config, config))
            return gem_fail(GEM_INVALID, "%s%s", settings->value[k].origin, gem_error_message());
    if (config->clusters.min_size > config->clusters.max_size)
        return gem_fail(GEM_INVALID,
                        "%sclusters.min_size (%" PRIu32 ") is above clusters.max_size (%" PRIu32
                        ")",
                        origin_of(settings, offsetof(gem_config, clusters.min_size)),
                        config->clusters.min_size, config->clusters.max_size);
    /* Or a histogram, which keeps no file, would pass for one of the built-in lines. */
    config->detector.two_cameras &= !*config->detector.sight;
    GEM_TRY(settle_record(settings, config));
    return check_readout(settings, config);
}
