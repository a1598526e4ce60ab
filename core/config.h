/* The settings as typed values, and the one table that describes every key. */
#ifndef GEM_CORE_CONFIG_H
#define GEM_CORE_CONFIG_H

#include "core/lists.h"
#include "core/record.h"
#include "core/rule.h"

enum { GEM_DATASET_FORMAT = 2, GEM_VALUE_BYTES = 181, GEM_PATH_BYTES = 1024 };

typedef struct gem_optional {
    bool given;
    uint64_t value;
} gem_optional;

typedef enum gem_emissivity_shape { GEM_PEAKED, GEM_HOLLOW, GEM_CRESCENT } gem_emissivity_shape;

typedef struct gem_config {
    struct {
        gem_decimal clock_hz;
        gem_decimal counts_per_kev; /* 0 when not given */
        gem_record record;
        bool is_record_given; /* if not, the data may have either */
        char title[GEM_VALUE_BYTES];
        char calibration[GEM_PATH_BYTES];
    } dataset;
    gem_linking packs;
    gem_readout readout;
    gem_cuts clusters;
    struct {
        char delays[GEM_VALUE_BYTES], u[GEM_VALUE_BYTES];
        uint32_t max_gap, max_ratio;
        gem_decimal tolerance;
    } match;
    struct {
        uint64_t first_channel, subdivisions, group, charge_min, charge_width, charge_bins,
            time_width;
        gem_optional channels, time_start, time_bins;
    } histogram;
    struct {
        gem_optional channels;
        uint64_t channels_per_card, threshold, adc_max;
        gem_decimal resolution, cloud_width, noise, jitter;
        gem_decimal window, escape, resolution_at;
        uint64_t seed, dead_time, spark_width;
        gem_decimal gain_spread, hot_rate, noise_rate, noise_charge, spark_rate;
        char dead_channels[GEM_VALUE_BYTES], hot_channels[GEM_VALUE_BYTES];
        gem_decimal share_spread;
        char plane_delays[GEM_VALUE_BYTES];
        char sight[GEM_PATH_BYTES];
        bool two_cameras;
    } detector;
    struct {
        uint64_t events, seed;
        gem_decimal photon_rate, temperature, energy_min, energy_max, centre, width, background;
        char image[GEM_PATH_BYTES];
        gem_emissivity_shape emissivity;
        char emissivity_table[GEM_PATH_BYTES];
        uint64_t start;
        bool bremsstrahlung;
        gem_decimal line_share;
        char lines[GEM_VALUE_BYTES], spectrum[GEM_PATH_BYTES], rates[GEM_PATH_BYTES];
        uint64_t sawtooth_period;
        gem_decimal sawtooth_depth, sawtooth_crash, sawtooth_radius;
        uint64_t influx_start, influx_rise, influx_decay;
        gem_decimal influx_rate, influx_width;
        char influx_lines[GEM_VALUE_BYTES];
    } source;
    struct {
        gem_decimal major_radius, minor_radius, elongation;
        char height[GEM_VALUE_BYTES];
    } plasma;
    struct {
        gem_decimal pixel;
    } tomography;
    struct {
        gem_decimal energy_min, energy_max, rise;
        uint64_t memory;
    } alarm;
} gem_config;

typedef enum gem_key_kind {
    GEM_KEY_WHOLE,    /* uint32_t, uint64_t, or gem_optional where the default is "auto" */
    GEM_KEY_TICKS,    /* the same, and may be written as a duration */
    GEM_KEY_CHARGE,   /* the same, in ADC counts, and may be written as an energy */
    GEM_KEY_REAL,     /* gem_decimal, like the next two */
    GEM_KEY_CLOCK,    /* in Hz, and may be written with a unit or as a period */
    GEM_KEY_ENERGY,   /* in keV, and may be written with a unit */
    GEM_KEY_CHOICE,   /* an enum, whose values' names are the words of `min` */
    GEM_KEY_FLAG,     /* bool */
    GEM_KEY_TEXT,     /* char[GEM_VALUE_BYTES], like the next five */
    GEM_KEY_CHANNELS, /* for gem_parse_channels */
    GEM_KEY_LINES,    /* for gem_parse_lines */
    GEM_KEY_DELAYS,   /* for gem_parse_delays */
    GEM_KEY_RELATION, /* for gem_parse_relation */
    GEM_KEY_SIGNED,   /* for gem_parse_signed, with `max` */
    GEM_KEY_FILE      /* char[GEM_PATH_BYTES]; in an INI file, from that file's folder */
} gem_key_kind;

/* What a key means to the tools. */
enum {
    GEM_SHAPES_DATA = 1,    /* the generator's output depends on it */
    GEM_OF_GENERATOR = 2,   /* data that were not generated need not say it */
    GEM_CHANGES_LIVE = 4,   /* `retune` can send it to a running analysis */
    GEM_NEEDS_FORMAT_2 = 8, /* release 0.1 does not know it, so files leave its default out */
};

typedef struct gem_key {
    const char *name;    /* "section.key" */
    size_t offset, size; /* of its field in gem_config */
    gem_key_kind kind;
    unsigned meaning;
    const char *fallback; /* the default; "" for a key that may be absent */
    const char *min, *max;
    const char *help;
} gem_key;

enum {
#define NAMED_KEY(...) +1 /* NOLINT(bugprone-macro-parentheses) */
    GEM_KEYS = 0
#include "core/keys.def"
#undef NAMED_KEY
};
extern const gem_key gem_keys[GEM_KEYS];

/* The rule that the settings give. An `auto` axis has length 0, and an `auto` start is 0. */
gem_rule gem_config_rule(const gem_config *config);

/* In two dimensions, sets the x and y axes from the channels. Fails if a slice would have too many
 * positions. */
gem_status gem_rule_fit_image(gem_rule *rule);

/* The record that holds the channels of the detector's cards. */
gem_record gem_config_record(const gem_config *config);

/* How many channels the rule takes. */
static inline uint32_t gem_config_most_channels(const gem_config *config) {
    return config->packs.kind == GEM_LOCAL_RULE ? GEM_MAX_LOCAL_CHANNELS : GEM_MAX_CHANNELS;
}

/* The oldest format of data set that can hold these settings. */
int gem_config_format(const gem_config *config);

/* Finds a key in any letter case, or fails with the nearest known one. */
gem_status gem_key_find(const char *name, const gem_key **key);

/* The room for its text. */
static inline size_t gem_key_bytes(const gem_key *key) {
    return key->kind == GEM_KEY_FILE ? GEM_PATH_BYTES : GEM_VALUE_BYTES;
}

/* Parses `text` into the key's field. Durations and energies go by the clock and the counts a keV
 * of `scales`; where that is NULL, they are only checked for their form. */
gem_status gem_key_parse(const gem_key *key, const char *text, const gem_config *scales,
                         gem_config *config);

/* The key's value in its plainest form, which parses back to the same; "" if it is absent. */
void gem_key_format(const gem_key *key, const gem_config *config, char text[GEM_PATH_BYTES]);

#endif
