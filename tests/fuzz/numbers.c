/* The input is a number, a size, a duration or an energy; then a zero byte, and a clock. */
#include <math.h>

#include "core/units.h"
#include "tests/fuzz/fuzz.h"

static bool is_near(double found, double wanted, double step) {
    return fabs(found - wanted) <= step + 1e-13 * wanted;
}

/* The C library is the reference. */
static void check_plain(const char *text) {
    gem_decimal number, back;
    uint64_t whole, bytes;
    if (gem_parse_decimal(text, &number) != GEM_OK) {
        require(gem_parse_whole(text, 0, UINT64_MAX, &whole) != GEM_OK);
        return;
    }
    const double value = strtod(text, NULL);
    require(gem_decimal_to_double(number) == value);
    const gem_short_text spelt = gem_format_decimal(number);
    require(strtod(spelt.text, NULL) == value);
    if (gem_parse_decimal(spelt.text, &back) == GEM_OK)
        require(!strcmp(gem_format_decimal(back).text, spelt.text));
    if (gem_parse_whole(text, 0, UINT64_MAX, &whole) == GEM_OK)
        require((double)whole == value && gem_parse_bytes(text, &bytes) == GEM_OK &&
                bytes == whole);
}

static void check_amount(const char *text, gem_amount_kind kind, gem_decimal scale) {
    const gem_amount_form form = {"key", kind, &scale, 0, UINT64_MAX};
    gem_decimal amount;
    const char *unit;
    uint64_t found;
    if (gem_parse_amount(text, &form, &found) != GEM_OK)
        return;
    require_ok(gem_scan_decimal(text, &amount, &unit));
    if (!*unit || (kind == GEM_IN_TICKS ? gem_parse_seconds : gem_parse_kev)(text, &amount))
        scale = (gem_decimal){1, 0};
    const gem_decimal shifted = {amount.digits, amount.exponent + scale.exponent};
    require(is_near((double)found, gem_decimal_to_double(shifted) * (double)scale.digits, 0.5));
    require(!found == !amount.digits);
}

static void hear_doubt(const char *format, ...) {
    check_line(format);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    gem_mapping input = {bytes, size};
    char *text = take_text(&input), *clock = take_text(&input);
    gem_decimal hertz, seconds;
    uint64_t amount;
    gem_doubt_listener = hear_doubt;
    check_plain(text);
    if (gem_parse_bytes(text, &amount) == GEM_OK) {
        const gem_short_text spelt = gem_format_bytes((double)amount);
        const double wanted = (double)amount;
        if (gem_parse_bytes(spelt.text, &amount) == GEM_OK)
            require(is_near((double)amount, wanted, wanted / 20));
    }
    if (gem_parse_clock(clock, &hertz) == GEM_OK) {
        if (gem_parse_seconds(clock, &seconds) == GEM_OK)
            require(is_near(gem_decimal_to_double(hertz) * gem_decimal_to_double(seconds), 1, 0));
        check_amount(text, GEM_IN_TICKS, hertz);
        check_amount(text, GEM_IN_COUNTS, hertz);
    }
    free(text);
    free(clock);
    return 0;
}
