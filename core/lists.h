/* Settings that are lists. Spaces or commas part their items. */
#ifndef GEM_CORE_LISTS_H
#define GEM_CORE_LISTS_H

#include "base/number.h"
#include "core/matching.h"

enum { GEM_MAX_LINES = 96 }; /* more than a setting has room for */

typedef struct gem_lines {
    size_t count;
    double energy[GEM_MAX_LINES], weight[GEM_MAX_LINES];
} gem_lines;

/* "5.9:88 6.49:12". A weight is 1 unless given. */
gem_status gem_parse_lines(const char *text, gem_lines *lines);

/* "3 40-42", all below `channels`. Sets their flags in `listed`, unless that is NULL. */
gem_status gem_parse_channels(const char *text, uint64_t channels, bool *listed);

/* "0 0 -7": whole ticks for the planes X, Y and U. That of U is 0 unless given. */
gem_status gem_parse_delays(const char *text, int32_t delays[GEM_MOST_PLANES]);

/* "-1 -1 509.5": three numbers, each from -262144 to 262144, as gem_in_u_scale gives them. */
gem_status gem_parse_relation(const char *text, int32_t relation[3]);

/* "-0.05": one number from -most to most. */
gem_status gem_parse_signed(const char *text, double most, double *value);

/* The nearest multiple of 1 / GEM_U_SCALE, counted in those. Halves go towards +infinity. */
int32_t gem_in_u_scale(gem_decimal magnitude, bool is_negative);

#endif
