/* Settings that are lists. Spaces or commas part their items. */
#ifndef GEM_CORE_LISTS_H
#define GEM_CORE_LISTS_H

#include "base/number.h"

enum { GEM_MAX_LINES = 96 }; /* more than a setting has room for */

typedef struct gem_lines {
    size_t count;
    double energy[GEM_MAX_LINES], weight[GEM_MAX_LINES];
} gem_lines;

/* "5.9:88 6.49:12". A weight is 1 unless given. */
gem_status gem_parse_lines(const char *text, gem_lines *lines);

/* "3 40-42", all below `channels`. Sets their flags in `listed`, unless that is NULL. */
gem_status gem_parse_channels(const char *text, uint64_t channels, bool *listed);

#endif
