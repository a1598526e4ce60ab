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

/* Takes the sign off an item, and says whether it was a minus. Word processors write U+2212. */
static bool take_minus(const char **number) {
    const size_t length = **number == '-' ? 1 : !strncmp(*number, "\u2212", 3) ? 3 : 0;
    *number += length ? length : **number == '+';
    return length;
}

gem_status gem_parse_delays(const char *text, int32_t delays[GEM_MOST_PLANES]) {
    size_t count = 0;
    delays[2] = 0;
    item delay;
    for (const char *rest = text; next_item(&rest, ' ', &delay) && count++ < GEM_MOST_PLANES;) {
        const char *number = delay.first;
        const bool is_negative = take_minus(&number);
        uint64_t ticks;
        if (gem_parse_whole(number, 0, GEM_MOST_DELAY, &ticks) != GEM_OK)
            return gem_fail(GEM_INVALID, "'%s' is not a whole number of ticks from -%d to %d",
                            delay.first, GEM_MOST_DELAY, GEM_MOST_DELAY);
        delays[count - 1] = is_negative ? -(int32_t)ticks : (int32_t)ticks;
    }
    if (count < 2 || count > GEM_MOST_PLANES)
        return gem_fail(GEM_INVALID, "'%s' needs a number for each plane, as in 0 0 7", text);
    return GEM_OK;
}

int32_t gem_in_u_scale(gem_decimal magnitude, bool is_negative) {
    uint64_t halves = 0;
    bool is_exact = true;
    gem_decimal_times(magnitude, 2 * GEM_U_SCALE, &halves, &is_exact);
    return is_negative ? -(int32_t)((halves + !is_exact) / 2) : (int32_t)((halves + 1) / 2);
}

gem_status gem_parse_signed(const char *text, double most, double *value) {
    const char *number = text;
    const bool is_negative = take_minus(&number);
    gem_decimal magnitude;
    if (gem_parse_decimal(number, &magnitude) != GEM_OK || gem_decimal_to_double(magnitude) > most)
        return gem_fail(GEM_INVALID, "'%s' is not a number from -%g to %g", text, most, most);
    *value = (is_negative ? -1 : 1) * gem_decimal_to_double(magnitude);
    return GEM_OK;
}

gem_status gem_parse_relation(const char *text, int32_t relation[3]) {
    enum { MOST = 1 << 18 };
    size_t count = 0;
    item factor;
    for (const char *rest = text; next_item(&rest, ' ', &factor) && count++ < 3;) {
        const char *number = factor.first;
        const bool is_negative = take_minus(&number);
        gem_decimal magnitude;
        if (gem_parse_decimal(number, &magnitude) != GEM_OK ||
            gem_decimal_to_double(magnitude) > MOST)
            return gem_fail(GEM_INVALID, "'%s' is not a number from -%d to %d", factor.first, MOST,
                            MOST);
        relation[count - 1] = gem_in_u_scale(magnitude, is_negative);
    }
    if (count != 3)
        return gem_fail(GEM_INVALID,
                        "'%s' needs three numbers with decimal points, as in -1 -1 509.5", text);
    return GEM_OK;
}
