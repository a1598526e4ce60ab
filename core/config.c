#include "core/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/util.h"
#include "core/record.h"
#include "core/units.h"

#define U32 "4294967295"
#define U64 "18446744073709551615"
#define KEY(field, kind) #field, offsetof(gem_config, field), GEM_KEY_##kind

/* clang-format off */
const gem_key gem_keys[] = {
    {KEY(dataset.clock_hz, CLOCK), "80000000", "1", "1e15", "ticks a second"},
    {KEY(dataset.counts_per_kev, REAL), "", "0.001", "1e9", "ADC counts for 1 keV"},
    {KEY(dataset.title, TEXT), "", "", "", "shown in results and figures"},
    {KEY(dataset.calibration, FILE), "", "", "", "CSV file of channel, gain and mask, applied before the rule"},

    {KEY(packs.max_gap, TICKS), "3", "0", U32, "longest step in time within a pack"},

    {KEY(clusters.channel_gap, WHOLE), "1", "1", "255", "longest step in channel within a cluster"},
    {KEY(clusters.min_size, WHOLE), "1", "1", "1024", "fewest events in an accepted cluster"},
    {KEY(clusters.max_size, WHOLE), "6", "1", "1024", "most events in an accepted cluster"},
    {KEY(clusters.allow_repeats, FLAG), "false", "", "", "accept a channel that fired twice"},
    {KEY(clusters.max_span, TICKS), "4", "0", U32, "longest duration of an accepted cluster"},
    {KEY(clusters.max_valley, CHARGE), "0", "0", U32, "deepest dip between two peaks, in ADC counts"},

    {KEY(histogram.first_channel, WHOLE), "0", "0", "65535", "start of the position axis"},
    {KEY(histogram.channels, WHOLE), "auto", "1", "65536", "length of the position axis"},
    {KEY(histogram.subdivisions, WHOLE), "1", "1", "64", "position bins a channel"},
    {KEY(histogram.charge_min, CHARGE), "0", "0", U32, "start of the charge axis, in ADC counts"},
    {KEY(histogram.charge_width, CHARGE), "40", "1", U32, "ADC counts in a charge bin"},
    {KEY(histogram.charge_bins, WHOLE), "200", "1", "65536", "length of the charge axis"},
    {KEY(histogram.time_start, TICKS), "auto", "0", U64, "start of the time axis"},
    {KEY(histogram.time_width, TICKS), "800000", "1", U64, "duration of a time bin"},
    {KEY(histogram.time_bins, WHOLE), "auto", "1", U32, "length of the time axis"},

    {KEY(detector.channels, WHOLE), "auto", "1", "65536", "strips, in one row"},
    {KEY(detector.channels_per_card, WHOLE), "64", "1", "256", "neighbouring strips on one card"},
    {KEY(detector.resolution, REAL), "0.2", "0", "1", "FWHM of the gain, as a share of its mean"},
    {KEY(detector.cloud_width, REAL), "0.6", "0.01", "8", "sigma of the charge cloud, in strips"},
    {KEY(detector.noise, REAL), "8", "0", "10000", "sigma of a strip's noise, in ADC counts"},
    {KEY(detector.threshold, CHARGE), "40", "0", "65535", "least charge that makes an event"},
    {KEY(detector.adc_max, CHARGE), "2047", "1", "65535", "charge at which the ADC saturates"},
    {KEY(detector.jitter, REAL), "1", "0", "1000", "sigma of an event's time, in ticks"},
    {KEY(detector.window, REAL), "0", "0", "1e5", "micrometres of beryllium that photons must pass"},
    {KEY(detector.escape, REAL), "0", "0", "1", "share of photons above argon's edge that leave 2.96 keV less"},
    {KEY(detector.resolution_at, ENERGY), "0", "0", "1000", "keV at which resolution holds, going as 1/sqrt(E); 0: at all"},
    {KEY(detector.seed, WHOLE), "1", "0", U64, "selects the channels' gains"},
    {KEY(detector.gain_spread, REAL), "0", "0", "0.3", "sigma of the channels' gains, as a share of their mean"},
    {KEY(detector.dead_channels, CHANNELS), "", "", "", "channels that never fire, as in 3 40-42"},
    {KEY(detector.hot_channels, CHANNELS), "", "", "", "channels that also fire at hot_rate"},
    {KEY(detector.hot_rate, REAL), "100000", "0", "1e12", "noise hits a second on each hot channel"},
    {KEY(detector.noise_rate, REAL), "0", "0", "1e12", "noise hits a second on every channel"},
    {KEY(detector.noise_charge, REAL), "20", "0", "65535", "mean charge of a noise hit above the threshold"},
    {KEY(detector.dead_time, TICKS), "0", "0", U32, "time after an event in which its channel gives no other"},
    {KEY(detector.spark_rate, REAL), "0", "0", "1e9", "sparks a second"},
    {KEY(detector.spark_width, WHOLE), "24", "1", "4096", "neighbouring channels that a spark saturates"},

    {KEY(source.events, WHOLE), "1000000", "0", "1e18", "events to generate"},
    {KEY(source.seed, WHOLE), "1", "0", U64, "selects the random numbers"},
    {KEY(source.photon_rate, REAL), "1000000", "0.001", "1e12", "photons a second on the whole detector"},
    {KEY(source.temperature, ENERGY), "2.5", "0.01", "1000", "keV over which the continuum falls by e"},
    {KEY(source.energy_min, ENERGY), "2", "0", "1000", "start of the continuum, in keV"},
    {KEY(source.energy_max, ENERGY), "15", "0", "1000", "end of the continuum, in keV"},
    {KEY(source.centre, REAL), "0.5", "0", "1", "peak of the position profile, as a share of the row"},
    {KEY(source.width, REAL), "0.22", "0.0001", "10", "sigma of that peak, as a share of the row"},
    {KEY(source.background, REAL), "0.1", "0", "1", "share of photons spread evenly instead"},
    {KEY(source.start, TICKS), "0", "0", U64, "time at which the source starts; its other times count from there"},
    {KEY(source.bremsstrahlung, FLAG), "false", "", "", "the continuum falls as 1/E too"},
    {KEY(source.spectrum, FILE), "", "", "", "CSV file of energy and intensity, in place of the continuum"},
    {KEY(source.lines, LINES), "", "", "", "lines as keV:weight, as in 5.9:88 6.49:12"},
    {KEY(source.line_share, REAL), "1", "0", "1", "share of photons in those lines, if there are any"},
    {KEY(source.rates, FILE), "", "", "", "CSV file of time in seconds and rate, in place of photon_rate"},
    {KEY(source.sawtooth_period, TICKS), "0", "0", U64, "from one crash to the next; 0: no sawteeth"},
    {KEY(source.sawtooth_depth, REAL), "0.3", "0", "1", "swing of the rate in the core, as a share of its mean"},
    {KEY(source.sawtooth_crash, REAL), "0.02", "0", "1", "duration of a crash, as a share of the period"},
    {KEY(source.sawtooth_radius, REAL), "0.15", "0.0001", "10", "from the centre to where they invert, as a share of the row"},
    {KEY(source.influx_rate, REAL), "0", "0", "1e12", "photons a second from an impurity, at its peak"},
    {KEY(source.influx_start, TICKS), "0", "0", U64, "time at which it enters"},
    {KEY(source.influx_rise, TICKS), "0", "0", U64, "time that it takes to reach its peak"},
    {KEY(source.influx_decay, TICKS), "0", "0", U64, "time over which it then falls by e; 0: it stays"},
    {KEY(source.influx_width, REAL), "0.08", "0.0001", "10", "sigma of its profile, as a share of the row"},
    {KEY(source.influx_lines, LINES), "1.8:2 2:5 2.2:3", "", "", "its lines; by default, a rough likeness of tungsten's"},
};
/* clang-format on */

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
    const gem_key *nearest = gem_keys;
    size_t least = SIZE_MAX;
    for (const gem_key *known = gem_keys; known < gem_keys + GEM_KEYS; known++) {
        if (!strcasecmp(name, known->name)) {
            *key = known;
            return GEM_OK;
        }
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

bool gem_key_shapes_data(const gem_key *key) {
    return key->offset >= offsetof(gem_config, detector) ||
           key->offset < offsetof(gem_config, dataset.title);
}

static bool may_be_auto(const gem_key *key) {
    return !strcmp(key->fallback, "auto");
}

static gem_status parse_count(const gem_key *key, const char *text, const gem_config *scales,
                              void *field) {
    uint64_t min, max, *value = field;
    if (may_be_auto(key)) {
        gem_optional *optional = field;
        *optional = (gem_optional){strcasecmp(text, "auto") != 0, 0};
        if (!optional->given)
            return GEM_OK;
        value = &optional->value;
    }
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
    return GEM_OK;
}

/* Refuses what an INI file could not give back. */
static gem_status parse_text(const gem_key *key, const char *text, char *field) {
    gem_lines lines;
    if (key->kind == GEM_KEY_LINES)
        GEM_TRY(gem_parse_lines(text, &lines));
    if (key->kind == GEM_KEY_CHANNELS)
        GEM_TRY(gem_parse_channels(text, GEM_MAX_CHANNELS, NULL));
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
    const gem_status status = is_real(key)                ? parse_real(key, text, field)
                              : key->kind == GEM_KEY_FLAG ? gem_parse_flag(text, field)
                              : key->kind >= GEM_KEY_TEXT ? parse_text(key, text, field)
                                                          : parse_count(key, text, scales, field);
    return status == GEM_OK ? GEM_OK : gem_fail(status, "%s: %s", key->name, gem_error_message());
}

void gem_key_format(const gem_key *key, const gem_config *config, char text[GEM_PATH_BYTES]) {
    const void *field = (const char *)config + key->offset;
    const gem_optional *optional = field;
    const gem_decimal *real = field;
    if (key->kind >= GEM_KEY_TEXT)
        snprintf(text, GEM_PATH_BYTES, "%s", (const char *)field);
    else if (key->kind == GEM_KEY_FLAG)
        snprintf(text, GEM_VALUE_BYTES, "%s", *(const bool *)field ? "true" : "false");
    else if (is_real(key))
        snprintf(text, GEM_VALUE_BYTES, "%s",
                 real->digits || *key->fallback ? gem_format_decimal(*real).text : "");
    else if (may_be_auto(key) && !optional->given)
        snprintf(text, GEM_VALUE_BYTES, "auto");
    else
        snprintf(text, GEM_VALUE_BYTES, "%" PRIu64,
                 may_be_auto(key) ? optional->value : *(const uint64_t *)field);
}
