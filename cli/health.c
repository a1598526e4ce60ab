#include "cli/health.h"

#include <inttypes.h>

static const struct {
    gem_health health;
    const char *name, *channels_key, *places_key;
} faults[] = {{GEM_DEAD, "dead", "dead_channels", "dead_places"},
              {GEM_HOT, "hot", "hot_channels", "hot_places"}};

static json_t *describe_place(const gem_readout *readout, uint32_t channel) {
    const gem_place at = gem_readout_place(readout, channel);
    return gem_layout_has_pads(readout->layout)
               ? json_pack("{si si}", "x", (int)at.x, "y", (int)at.y)
               : json_pack("{si si}", "plane", (int)at.y, "strip", (int)at.x);
}

void cli_describe_health(const gem_occupancy *occupancy, const gem_readout *readout,
                         json_t **description) {
    for (size_t f = 0; f < GEM_COUNT(faults); f++) {
        json_t *channels = json_array(), *places = readout->layout == GEM_ROW ? NULL : json_array();
        for (uint32_t channel = 0; channel < occupancy->channels; channel++)
            if (occupancy->health[channel] == faults[f].health) {
                gem_json_append(&channels, json_integer(channel));
                if (places)
                    gem_json_append(&places, describe_place(readout, channel));
            }
        gem_json_put(description, faults[f].channels_key, channels);
        if (readout->layout != GEM_ROW)
            gem_json_put(description, faults[f].places_key, places);
    }
}

static uint32_t count_of(const uint8_t *healths, uint32_t count, gem_health health) {
    uint32_t found = 0;
    for (uint32_t i = 0; i < count; i++)
        found += healths[i] == health;
    return found;
}

/* In the form that detector.dead_channels takes. */
static void print_ranges(const uint8_t *healths, uint32_t count, gem_health health) {
    for (uint32_t first = 0, last = 0; first < count; first = ++last) {
        if (healths[first] != health)
            continue;
        while (last + 1 < count && healths[last + 1] == health)
            last++;
        printf(" %" PRIu32, first);
        if (last > first)
            printf("-%" PRIu32, last);
    }
    putchar('\n');
}

/* How many channels a plane, or a row of pads, has; the last may be short. */
static uint32_t length_of_row(const gem_occupancy *occupancy, const gem_readout *readout,
                              uint32_t y) {
    const uint32_t first = y * readout->columns;
    return first < occupancy->channels ? GEM_MIN(readout->columns, occupancy->channels - first) : 0;
}

static void print_strips(const gem_occupancy *occupancy, const gem_readout *readout,
                         gem_health health) {
    for (uint32_t plane = 0; plane < gem_layout_planes(readout->layout); plane++) {
        const uint8_t *healths = occupancy->health + (size_t)plane * readout->columns;
        const uint32_t strips = length_of_row(occupancy, readout, plane),
                       found = count_of(healths, strips, health);
        if (!found)
            continue;
        printf("%10s on plane %c, strip%s", "", gem_plane_letter(plane), found > 1 ? "s" : "");
        print_ranges(healths, strips, health);
    }
}

static void print_pads(const gem_occupancy *occupancy, const gem_readout *readout,
                       gem_health health) {
    enum { MOST_NAMED = 8 };
    uint32_t found = 0;
    for (uint32_t channel = 0; channel < occupancy->channels; channel++)
        if (occupancy->health[channel] == health && found++ < MOST_NAMED) {
            const gem_place at = gem_readout_place(readout, channel);
            printf("%s (%" PRIu32 ", %" PRIu32 ")", found == 1 ? "           at (x, y) =" : "",
                   at.x, at.y);
        }
    if (found > MOST_NAMED)
        printf(" and %" PRIu32 " more", found - MOST_NAMED);
    if (found)
        putchar('\n');
}

static char mark_of_block(const gem_occupancy *occupancy, const gem_readout *readout,
                          gem_place corner, gem_place size) {
    bool has[GEM_HOT + 1] = {0}, is_lit = false;
    for (uint32_t y = corner.y; y < corner.y + size.y; y++) {
        const uint32_t end = GEM_MIN(corner.x + size.x, length_of_row(occupancy, readout, y));
        for (uint32_t x = corner.x; x < end; x++) {
            has[occupancy->health[y * readout->columns + x]] = true;
            is_lit |= occupancy->events[y * readout->columns + x] > 0;
        }
    }
    return " .DDHHBB"[is_lit + 2 * has[GEM_DEAD] + 4 * has[GEM_HOT]];
}

/* y rises upwards, as in the figures. */
static void print_map(const gem_occupancy *occupancy, const gem_readout *readout) {
    enum { MOST_MARKS = 64, MOST_LINES = 32 };
    const uint32_t columns = readout->columns, rows = (occupancy->channels - 1) / columns + 1;
    const gem_place size = {(columns - 1) / MOST_MARKS + 1, (rows - 1) / MOST_LINES + 1};
    const int marks = (int)((columns - 1) / size.x + 1);
    printf("map        a mark is %" PRIu32 " x %" PRIu32
           " pads: D has a dead one, H a hot one, B both, a blank no events\n",
           size.x, size.y);
    for (uint32_t line = (rows - 1) / size.y + 1; line-- > 0;) {
        printf("%9" PRIu32 " |", line * size.y);
        for (uint32_t x = 0; x < columns; x += size.x)
            putchar(mark_of_block(occupancy, readout, (gem_place){x, line * size.y}, size));
        puts("|");
    }
    printf("%9s  0 %*" PRIu32 "\n", "y / x", GEM_MAX(marks - 2, 0), columns - 1);
}

void cli_print_health(const gem_occupancy *occupancy, const gem_readout *readout) {
    const bool has_pads = gem_layout_has_pads(readout->layout);
    bool has_faults = false;
    for (size_t f = 0; f < GEM_COUNT(faults); f++) {
        const bool found = count_of(occupancy->health, occupancy->channels, faults[f].health);
        printf("%-10s%s", faults[f].name, found ? "" : " none");
        print_ranges(occupancy->health, occupancy->channels, faults[f].health);
        (has_pads ? print_pads : print_strips)(occupancy, readout, faults[f].health);
        has_faults |= found;
    }
    if (has_pads && has_faults)
        print_map(occupancy, readout);
}
