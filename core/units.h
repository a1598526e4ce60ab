/* Durations and energies, turned into the whole ticks and ADC counts that the analysis works in. */
#ifndef GEM_CORE_UNITS_H
#define GEM_CORE_UNITS_H

#include "base/number.h"

typedef enum gem_amount_kind { GEM_IN_TICKS, GEM_IN_COUNTS } gem_amount_kind;

typedef struct gem_amount_form {
    const char *name; /* of the key or option, for the note on rounding */
    gem_amount_kind kind;
    /* Ticks a second, or counts a keV. While it is NULL, a value in those units is only checked for
     * its form, and the result is left alone. */
    const gem_decimal *scale;
    uint64_t min, max;
} gem_amount_form;

/* "800000", "10ms" or "0.1keV". A duration or an energy goes to the nearest whole number, but not
 * to 0, which means "off" or "none" for many keys. */
gem_status gem_parse_amount(const char *text, const gem_amount_form *form, uint64_t *value);

/* Where gem_parse_amount describes a value that it rounded. It leaves this alone otherwise. */
enum { GEM_ROUNDING_BYTES = 512 };
extern _Thread_local char gem_last_rounding[GEM_ROUNDING_BYTES];

/* If a program sets this, it is told once of each doubt about the settings, such as a value that
 * had to be rounded. */
extern void (*gem_doubt_listener)(const char *format, ...) __attribute__((format(printf, 1, 2)));
void gem_tell_doubt(const char *note);

#endif
