#include "core/lists.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

/* An item, in two halves if it has the mark. */
typedef struct item {
    char first[256];
    const char *second;
} item;

static bool next_item(const char **text, char mark, item *found) {
    static const char separators[] = " \t,";
    *text += strspn(*text, separators);
    const size_t length = strcspn(*text, separators);
    snprintf(found->first, sizeof found->first, "%.*s", (int)length, *text);
    *text += length;
    char *at = strchr(found->first, mark);
    found->second = at ? at + 1 : NULL;
    if (at)
        *at = '\0';
    return length > 0;
}

gem_status gem_parse_lines(const char *text, gem_lines *lines) {
    if (strchr(text, ',') && !strchr(text, '.') && !strstr(text, ", "))
        return gem_fail(
            GEM_INVALID,
            "a comma in '%s' may be a decimal one; write a point, or part the lines with spaces",
            text);
    item line;
    for (lines->count = 0; next_item(&text, ':', &line); lines->count++) {
        gem_decimal energy, weight = {1, 0};
        GEM_TRY(gem_parse_decimal(line.first, &energy));
        if (line.second)
            GEM_TRY(gem_parse_decimal(line.second, &weight));
        if (lines->count == GEM_MAX_LINES)
            return gem_fail(GEM_INVALID, "more than %d lines", GEM_MAX_LINES);
        const double kev = lines->energy[lines->count] = gem_decimal_to_double(energy);
        const double share = lines->weight[lines->count] = gem_decimal_to_double(weight);
        if (kev <= 0 || kev > 1000 || share < 1e-30 || share > 1e30)
            return gem_fail(
                GEM_INVALID,
                "the line at '%s' needs an energy of up to 1000 keV, and a weight, both above 0",
                line.first);
    }
    return GEM_OK;
}

gem_status gem_parse_channels(const char *text, uint64_t channels, bool *listed) {
    for (item range; next_item(&text, '-', &range);) {
        uint64_t first, last;
        GEM_TRY(gem_parse_whole(range.first, 0, channels - 1, &first));
        GEM_TRY(
            gem_parse_whole(range.second ? range.second : range.first, first, channels - 1, &last));
        for (uint64_t channel = first; listed && channel <= last; channel++)
            listed[channel] = true;
    }
    return GEM_OK;
}
