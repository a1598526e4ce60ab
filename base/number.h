/* Numbers as people write them, read exactly: no whole number ever passes through a double. */
#ifndef GEM_BASE_NUMBER_H
#define GEM_BASE_NUMBER_H

#include <stdbool.h>

#include "gemsxr.h"

/* digits x 10^exponent, never negative. Read from text, its digits end in 0 only if they are 0. */
typedef struct gem_decimal {
    uint64_t digits;
    int exponent;
} gem_decimal;

/* Of either sign, as written after the e. */
enum { GEM_MAX_EXPONENT = 300 };

/* These fail with GEM_INVALID and a message that quotes the text; the caller adds what it was for.
 */
gem_status gem_parse_decimal(const char *text, gem_decimal *value);
gem_status gem_parse_whole(const char *text, uint64_t min, uint64_t max, uint64_t *value);

/* Reads a number, and points `unit` at what follows it. */
gem_status gem_scan_decimal(const char *text, gem_decimal *value, const char **unit);

/* A whole number of `steps`, such as "ticks". The caller has checked what follows the number. */
gem_status gem_parse_steps(const char *text, const char *steps, uint64_t min, uint64_t max,
                           uint64_t *value);

/* "4096", "64MiB", "1.5 GB"; rounds down to whole bytes. */
gem_status gem_parse_bytes(const char *text, uint64_t *bytes);

/* "10ms" */
gem_status gem_parse_seconds(const char *text, gem_decimal *seconds);

/* "5.9", "5.9keV" or "5900 eV" */
gem_status gem_parse_kev(const char *text, gem_decimal *kev);

/* The index of `text`, in any letter case, among NULL-terminated names. */
gem_status gem_parse_choice(const char *text, const char *const *names, unsigned *index);

/* "true", "yes", "on", "1", or their opposites. */
gem_status gem_parse_flag(const char *text, bool *value);

/* "40MHz", or a period such as "22.5ns", whose inverse is taken to 15 digits. */
gem_status gem_parse_clock(const char *text, gem_decimal *hertz);

/* Sets `product` to value x factor, rounded down. Returns false if that passes 2^64 - 1. */
bool gem_decimal_times(gem_decimal value, uint64_t factor, uint64_t *product, bool *exact);

/* The same for a x b, rounded to the nearest, with halves going up. */
bool gem_decimal_nearest(gem_decimal a, gem_decimal b, uint64_t *product);

double gem_decimal_to_double(gem_decimal value);

typedef struct gem_short_text {
    char text[48];
} gem_short_text;

/* The exact value, with no exponent unless it is very large or small. */
gem_short_text gem_format_decimal(gem_decimal value);

/* "570.6 MiB" */
gem_short_text gem_format_bytes(double bytes);

#endif
