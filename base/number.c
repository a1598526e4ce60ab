#include "base/number.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/util.h"

static const char *skip_blanks(const char *text) {
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

/* Reads digits with an optional point. Zeros at the end go into the exponent, so that "1.000...0"
 * of any length fits. */
static const char *scan_mantissa(const char *text, gem_decimal *value) {
    const char *end = text, *point = NULL;
    for (; isdigit((unsigned char)*end) || (*end == '.' && !point); end++)
        if (*end == '.')
            point = end;
    const char *zeros = end;
    while (zeros > text && (zeros[-1] == '0' || zeros[-1] == '.'))
        zeros--;
    uint64_t digits = 0;
    for (const char *digit = text; digit < zeros; digit++)
        if (digit != point && (__builtin_mul_overflow(digits, 10, &digits) ||
                               __builtin_add_overflow(digits, (unsigned)(*digit - '0'), &digits)))
            return NULL;
    const char *whole_end = point ? point : end;
    *value = (gem_decimal){digits, (int)(whole_end - zeros) + (zeros > whole_end)};
    return end - text > (point != NULL) ? end : NULL;
}

gem_status gem_scan_decimal(const char *text, gem_decimal *value, const char **unit) {
    const char *start = skip_blanks(text);
    if (*start == '-')
        return gem_fail(GEM_INVALID, "'%s' is negative", text);
    start += *start == '+';
    const char *end = scan_mantissa(start, value);
    if (!end && isdigit((unsigned char)start[*start == '.']))
        return gem_fail(GEM_INVALID, "'%s' has more digits than 64 bits hold", text);
    if (!end)
        return gem_fail(GEM_INVALID, "'%s' is not a number", text);
    if ((*end == 'e' || *end == 'E') &&
        isdigit((unsigned char)end[1 + (end[1] == '+' || end[1] == '-')])) {
        char *after;
        const long exponent = strtol(end + 1, &after, 10);
        if (exponent < -GEM_MAX_EXPONENT || exponent > GEM_MAX_EXPONENT)
            return gem_fail(GEM_INVALID, "the exponent of '%s' is out of range", text);
        value->exponent += (int)exponent;
        end = after;
    }
    *unit = skip_blanks(end);
    return GEM_OK;
}

static bool scale(gem_u128 value, int exponent, uint64_t *result, bool *exact) {
    *exact = true;
    for (; exponent < 0; exponent++) {
        *exact &= value % 10 == 0;
        value /= 10;
    }
    for (; exponent > 0 && value <= UINT64_MAX; exponent--)
        value *= 10;
    *result = (uint64_t)value;
    return value <= UINT64_MAX;
}

bool gem_decimal_times(gem_decimal value, uint64_t factor, uint64_t *product, bool *exact) {
    return scale((gem_u128)value.digits * factor, value.exponent, product, exact);
}

bool gem_decimal_nearest(gem_decimal a, gem_decimal b, uint64_t *product) {
    gem_u128 value = (gem_u128)a.digits * b.digits;
    int exponent = a.exponent + b.exponent;
    bool exact;
    for (; exponent < 0; exponent++)
        value = value / 10 + (exponent == -1 && value % 10 >= 5);
    return scale(value, exponent, product, &exact);
}

double gem_decimal_to_double(gem_decimal value) {
    /* The text has no decimal point, so the locale cannot change how it is read. */
    char text[48];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", value.digits, value.exponent);
    return strtod(text, NULL);
}

static gem_status to_whole(const char *text, gem_decimal number, const char *noun, uint64_t min,
                           uint64_t max, uint64_t *value) {
    uint64_t whole;
    bool exact;
    const bool fits = gem_decimal_times(number, 1, &whole, &exact);
    if (!exact)
        return gem_fail(GEM_INVALID, "'%s' is not a whole number%s", text, noun);
    if (!fits || whole < min || whole > max)
        return gem_fail(GEM_INVALID, "'%s' is out of range (%" PRIu64 " to %" PRIu64 ")", text, min,
                        max);
    *value = whole;
    return GEM_OK;
}

gem_status gem_parse_decimal(const char *text, gem_decimal *value) {
    const char *unit;
    GEM_TRY(gem_scan_decimal(text, value, &unit));
    return *unit ? gem_fail(GEM_INVALID, "'%s' is not a number", text) : GEM_OK;
}

gem_status gem_parse_whole(const char *text, uint64_t min, uint64_t max, uint64_t *value) {
    gem_decimal number;
    GEM_TRY(gem_parse_decimal(text, &number));
    return to_whole(text, number, "", min, max, value);
}

gem_status gem_parse_steps(const char *text, const char *steps, uint64_t min, uint64_t max,
                           uint64_t *value) {
    gem_decimal number;
    const char *unit;
    char noun[32];
    snprintf(noun, sizeof noun, " of %s", steps);
    GEM_TRY(gem_scan_decimal(text, &number, &unit));
    return to_whole(text, number, noun, min, max, value);
}

gem_status gem_parse_bytes(const char *text, uint64_t *bytes) {
    static const struct {
        const char *name;
        uint64_t bytes;
    } units[] = {{"", 1},
                 {"B", 1},
                 {"KiB", GEM_KIB},
                 {"MiB", GEM_MIB},
                 {"GiB", GEM_GIB},
                 {"TiB", GEM_GIB * 1024},
                 {"kB", 1000},
                 {"MB", 1000000},
                 {"GB", 1000000000},
                 {"TB", 1000000000000}};
    gem_decimal number;
    const char *unit;
    bool exact;
    GEM_TRY(gem_scan_decimal(text, &number, &unit));
    for (size_t i = 0; i < GEM_COUNT(units); i++)
        if (!strcasecmp(unit, units[i].name))
            return gem_decimal_times(number, units[i].bytes, bytes, &exact)
                       ? GEM_OK
                       : gem_fail(GEM_INVALID, "'%s' is too large", text);
    return gem_fail(GEM_INVALID, "'%s' is not a size such as 4096, 64MiB or 2GB", text);
}

gem_status gem_parse_seconds(const char *text, gem_decimal *seconds) {
    static const struct {
        const char *name;
        int exponent;
    } units[] = {{"s", 0}, {"ms", -3}, {"us", -6}, {"µs", -6}, {"μs", -6}, {"ns", -9}, {"ps", -12}};
    const char *unit;
    GEM_TRY(gem_scan_decimal(text, seconds, &unit));
    for (size_t i = 0; i < GEM_COUNT(units); i++)
        if (!strcasecmp(unit, units[i].name)) {
            seconds->exponent += units[i].exponent;
            return GEM_OK;
        }
    return gem_fail(GEM_INVALID, "'%s' is neither ticks nor a duration in s, ms, us, ns or ps",
                    text);
}

gem_status gem_parse_kev(const char *text, gem_decimal *kev) {
    const char *unit;
    GEM_TRY(gem_scan_decimal(text, kev, &unit));
    if (!strcasecmp(unit, "eV"))
        kev->exponent -= 3;
    else if (*unit && strcasecmp(unit, "keV") != 0)
        return gem_fail(GEM_INVALID, "'%s' is neither a number nor an energy in keV or eV", text);
    return GEM_OK;
}

gem_status gem_parse_choice(const char *text, const char *const *names, unsigned *index) {
    for (unsigned i = 0; names[i]; i++)
        if (!strcasecmp(text, names[i])) {
            *index = i;
            return GEM_OK;
        }
    gem_error_set("'%s' is not one of %s", text, names[0]);
    for (unsigned i = 1; names[i]; i++)
        gem_error_set("%s, %s", gem_error_message(), names[i]);
    return GEM_INVALID;
}

gem_status gem_parse_flag(const char *text, bool *value) {
    static const char *const names[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    unsigned index;
    GEM_TRY(gem_parse_choice(text, names, &index));
    *value = index % 2;
    return GEM_OK;
}

gem_status gem_parse_clock(const char *text, gem_decimal *hertz) {
    static const char *const units[] = {"", "Hz", "kHz", "MHz", "GHz", "THz", NULL};
    const char *unit;
    unsigned index;
    GEM_TRY(gem_scan_decimal(text, hertz, &unit));
    if (gem_parse_choice(unit, units, &index) == GEM_OK) {
        hertz->exponent += index ? 3 * (int)(index - 1) : 0;
        return GEM_OK;
    }
    if (gem_parse_seconds(text, hertz) != GEM_OK || !hertz->digits)
        return gem_fail(GEM_INVALID, "'%s' is neither a frequency, as 40MHz, nor a period, as 25ns",
                        text);
    const double period = gem_decimal_to_double(*hertz);
    if (period < 1e-300 || period > 1e300)
        return gem_fail(GEM_INVALID, "the period '%s' is out of range", text);
    char inverse[32];
    snprintf(inverse, sizeof inverse, "%.14e", 1 / period);
    return gem_parse_decimal(inverse, hertz);
}

gem_short_text gem_format_decimal(gem_decimal value) {
    static const char zeros[] = "00000000000000000000";
    if (!value.digits)
        value.exponent = 0;
    for (; value.digits % 10 == 0 && value.exponent < 0; value.exponent++)
        value.digits /= 10;
    char digits[21];
    const int whole = snprintf(digits, sizeof digits, "%" PRIu64, value.digits) + value.exponent;
    gem_short_text result;
    const size_t size = sizeof result.text;
    if (abs(value.exponent) >= (int)sizeof zeros)
        snprintf(result.text, size, "%se%d", digits, value.exponent);
    else if (value.exponent >= 0)
        snprintf(result.text, size, "%s%.*s", digits, value.exponent, zeros);
    else if (whole > 0)
        snprintf(result.text, size, "%.*s.%s", whole, digits, digits + whole);
    else
        snprintf(result.text, size, "0.%.*s%s", -whole, zeros, digits);
    return result;
}

gem_short_text gem_format_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < GEM_COUNT(units); unit++)
        bytes /= 1024;
    gem_short_text result;
    const bool whole = bytes > 1024 || bytes == (int)bytes;
    snprintf(result.text, sizeof result.text, "%.*f %s", !whole, bytes, units[unit]);
    return result;
}
