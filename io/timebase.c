#include "io/timebase.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "core/units.h"

static gem_u128 common_divisor(gem_u128 a, gem_u128 b) {
    while (b) {
        const gem_u128 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Sets the scale to numerator / denominator x 10^exponent, in its lowest terms. Returns false if
 * those do not fit 64 bits. */
static bool set_ratio(gem_timebase *base, gem_u128 numerator, gem_u128 denominator, int exponent) {
    for (; numerator && denominator; exponent += exponent < 0 ? 1 : -1) {
        const gem_u128 divisor = common_divisor(numerator, denominator);
        base->numerator = (uint64_t)(numerator /= divisor);
        base->denominator = (uint64_t)(denominator /= divisor);
        if (!exponent)
            return numerator <= UINT64_MAX && denominator <= UINT64_MAX;
        gem_u128 *grown = exponent < 0 ? &denominator : &numerator;
        if (__builtin_mul_overflow(*grown, 10, grown))
            break;
    }
    return false;
}

gem_status gem_timebase_set_scale(gem_timebase *base, const char *text, gem_decimal clock_hz) {
    char first[64];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(text, "/"), text);
    const char *second = strchr(text, '/');
    gem_decimal factor, times = {1, 0}, over = {1, 0};
    if (second)
        GEM_TRY(gem_parse_decimal(second + 1, &over));
    if (gem_parse_decimal(first, &factor) != GEM_OK) {
        if (gem_parse_seconds(first, &factor) != GEM_OK)
            return gem_fail(GEM_INVALID,
                            "'%s' is not a factor, as 0.25 or 1/4000, or a unit's duration, as 1ps",
                            text);
        times = clock_hz;
        /* So many digits come from a period such as 22.5 ns. */
        base->is_rounded = clock_hz.digits >= UINT64_C(1000000000000);
    }
    if (!set_ratio(base, (gem_u128)factor.digits * times.digits, over.digits,
                   factor.exponent + times.exponent - over.exponent))
        return gem_fail(GEM_INVALID, "'%s' is not a ratio of two numbers from 1 to 2^64 - 1", text);
    return GEM_OK;
}

gem_status gem_timebase_set_offset(gem_timebase *base, const char *text, gem_decimal clock_hz) {
    const gem_amount_form form = {"--time-offset", GEM_IN_TICKS, &clock_hz, 0, UINT64_MAX};
    uint64_t ticks;
    GEM_TRY(gem_parse_amount(text + (*text == '-'), &form, &ticks));
    base->offset = *text == '-' ? -(gem_i128)ticks : ticks;
    return GEM_OK;
}

static gem_status refuse_size(const gem_cell *cell) {
    return gem_fail(GEM_FAILED, "%s passes 2^64 - 1 ticks", cell->column);
}

/* The time as units / parts. With a scale it may have decimals, as one in seconds does. */
static gem_status read_units(const gem_timebase *base, gem_rollover *counter, const gem_cell *cell,
                             uint64_t *reading, gem_i128 *units, gem_i128 *parts) {
    enum { MOST_DECIMALS = 38 }; /* whose parts fit 127 bits */
    gem_decimal decimal = {0, 0};
    *parts = 1;
    if (base->denominator && !base->period && cell->text && strpbrk(cell->text, ".,eE"))
        GEM_TRY(gem_cell_decimal(cell, 0x1p64, &decimal));
    if (decimal.digits && decimal.exponent < 0) {
        if (decimal.exponent < -MOST_DECIMALS)
            return gem_fail(GEM_FAILED, "%s has too many decimals", cell->column);
        for (; decimal.exponent < 0; decimal.exponent++)
            *parts *= 10;
        *units = decimal.digits;
        *reading = 0;
        return GEM_OK;
    }
    GEM_TRY(
        gem_cell_whole(cell, base->period ? (uint64_t)(base->period - 1) : UINT64_MAX, reading));
    *units = base->period ? gem_rollover_unwrap(counter, base->period, *reading) : *reading;
    if (base->period)
        *counter = (gem_rollover){true, GEM_MAX(counter->latest, *units)};
    return GEM_OK;
}

/* Whether a time falls short of the next tick by no more than the rounding of a number that is good
 * to 15 digits. Tick 5016 of 80 MHz is 6.269999999999999e-05 s in floating point, and must not
 * become tick 5015. */
static bool lacks_only_rounding(gem_i128 time, gem_i128 parts, gem_i128 rest) {
    const gem_i128 error = time >> 47;
    return parts - rest <= error && error < parts / 2;
}

gem_status gem_timebase_ticks(const gem_timebase *base, gem_rollover *counter, const gem_cell *cell,
                              uint64_t *reading, uint64_t *ticks) {
    gem_i128 time, parts;
    GEM_TRY(read_units(base, counter, cell, reading, &time, &parts));
    if (base->denominator) {
        const bool is_rounded = parts > 1 || base->is_rounded;
        if (__builtin_mul_overflow(time, base->numerator, &time) ||
            __builtin_mul_overflow(parts, base->denominator, &parts))
            return refuse_size(cell);
        const gem_i128 rest = time % parts;
        time = time / parts - (rest < 0) + (is_rounded && lacks_only_rounding(time, parts, rest));
    }
    if (__builtin_add_overflow(time, base->offset, &time) || time > UINT64_MAX)
        return refuse_size(cell);
    if (time < 0)
        return gem_fail(GEM_FAILED, "%s comes to less than 0 ticks; a --time-offset can lift it",
                        cell->column);
    *ticks = (uint64_t)time;
    return GEM_OK;
}
