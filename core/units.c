#include "core/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/util.h"

void (*gem_doubt_listener)(const char *format, ...);
_Thread_local char gem_last_rounding[GEM_ROUNDING_BYTES];

static const struct {
    const char *steps, *unit, *scale_key;
    gem_status (*parse)(const char *text, gem_decimal *value);
} kinds[] = {[GEM_IN_TICKS] = {"ticks", "s", "dataset.clock_hz", gem_parse_seconds},
             [GEM_IN_COUNTS] = {"counts", "keV", "dataset.counts_per_kev", gem_parse_kev}};

/* Settings are resolved many times in one run, so a table remembers what has been said. */
void gem_tell_doubt(const char *note) {
    static _Atomic uint64_t told[4096];
    const uint64_t hash = XXH3_64bits(note, strlen(note));
    if (gem_doubt_listener && atomic_exchange(&told[hash % GEM_COUNT(told)], hash) != hash)
        gem_doubt_listener("%s", note);
}

static void note_rounding(const char *text, const gem_amount_form *form, gem_decimal amount,
                          uint64_t used) {
    /* A clock given by its period has 15 digits, so 45 ns is not quite two ticks of 22.5 ns. */
    const double negligible = 1e-13;
    const double scale = gem_decimal_to_double(*form->scale),
                 wanted = gem_decimal_to_double(amount) * scale;
    if (fabs((double)used - wanted) <= negligible * wanted)
        return;
    snprintf(gem_last_rounding, sizeof gem_last_rounding,
             "%s: '%s' is rounded to %" PRIu64 " %s, which is %.9g %s", form->name, text, used,
             kinds[form->kind].steps, (double)used / scale, kinds[form->kind].unit);
    gem_tell_doubt(gem_last_rounding);
}

gem_status gem_parse_amount(const char *text, const gem_amount_form *form, uint64_t *value) {
    const char *steps = kinds[form->kind].steps, *scale_key = kinds[form->kind].scale_key;
    gem_decimal amount;
    const char *unit;
    uint64_t nearest;
    GEM_TRY(gem_scan_decimal(text, &amount, &unit));
    if (!*unit || !strcasecmp(unit, steps))
        return gem_parse_steps(text, steps, form->min, form->max, value);
    GEM_TRY(kinds[form->kind].parse(text, &amount));
    if (!form->scale)
        return GEM_OK;
    if (!form->scale->digits)
        return gem_fail(GEM_INVALID, "'%s' needs %s; set that, or give %s", text, scale_key, steps);
    const bool fits = gem_decimal_nearest(amount, *form->scale, &nearest);
    if (fits && !nearest && amount.digits)
        return gem_fail(GEM_INVALID, "'%s' would be rounded to 0 %s at this %s", text, steps,
                        scale_key);
    if (!fits || nearest < form->min || nearest > form->max)
        return gem_fail(GEM_INVALID, "'%s' is out of range (%" PRIu64 " to %" PRIu64 " %s)", text,
                        form->min, form->max, steps);
    note_rounding(text, form, amount, nearest);
    *value = nearest;
    return GEM_OK;
}
