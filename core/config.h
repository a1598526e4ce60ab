/* The settings as typed values, and the one table that describes every key. */
#ifndef GEM_CORE_CONFIG_H
#define GEM_CORE_CONFIG_H

#include "core/number.h"

enum { GEM_DATASET_FORMAT = 1, GEM_VALUE_BYTES = 181 };

typedef struct gem_optional {
    bool given;
    uint64_t value;
} gem_optional;

typedef struct gem_config {
    struct {
        gem_decimal clock_hz;
        gem_decimal counts_per_kev; /* 0 when not given */
        char title[GEM_VALUE_BYTES];
    } dataset;
    struct {
        uint64_t max_gap;
    } packs;
    struct {
        uint64_t channel_gap, min_size, max_size, max_span, max_valley;
        bool allow_repeats;
    } clusters;
    struct {
        uint64_t first_channel, subdivisions, charge_min, charge_width, charge_bins, time_width;
        gem_optional channels, time_start, time_bins;
    } histogram;
    struct {
        gem_optional channels;
        uint64_t channels_per_card, threshold, adc_max;
        gem_decimal resolution, cloud_width, noise, jitter;
    } detector;
    struct {
        uint64_t events, seed;
        gem_decimal photon_rate, temperature, energy_min, energy_max, centre, width, background;
    } source;
} gem_config;

typedef enum gem_key_kind {
    GEM_KEY_WHOLE, /* uint64_t, or gem_optional where the default is "auto" */
    GEM_KEY_TICKS, /* the same, and may be written as a duration */
    GEM_KEY_REAL,  /* gem_decimal */
    GEM_KEY_FLAG,  /* bool */
    GEM_KEY_TEXT   /* char[GEM_VALUE_BYTES] */
} gem_key_kind;

typedef struct gem_key {
    const char *name; /* "section.key" */
    size_t offset;    /* in gem_config */
    gem_key_kind kind;
    const char *fallback; /* the default; "" for a key that may be absent */
    const char *min, *max;
    const char *help;
} gem_key;

enum { GEM_KEYS = 36 };
extern const gem_key gem_keys[GEM_KEYS];

/* Finds a key in any letter case, or fails with the nearest known one. */
gem_status gem_key_find(const char *name, const gem_key **key);

/* Whether the generator's output depends on the key. */
bool gem_key_shapes_data(const gem_key *key);

/* Parses `text` into the key's field. With no clock, a duration is only checked for its form. */
gem_status gem_key_parse(const gem_key *key, const char *text, const gem_decimal *clock_hz,
                         gem_config *config);

/* The key's value in its plainest form, which parses back to the same; "" if it is absent. */
void gem_key_format(const gem_key *key, const gem_config *config, char text[GEM_VALUE_BYTES]);

#endif
