#include "plasma/sight.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

gem_outline gem_outline_of(const gem_config *config) {
    const double radius = gem_decimal_to_double(config->plasma.minor_radius);
    gem_outline outline = {gem_decimal_to_double(config->plasma.major_radius), 0, radius,
                           radius * gem_decimal_to_double(config->plasma.elongation)};
    gem_parse_signed(config->plasma.height, INFINITY, &outline.z);
    return outline;
}

/* A pinhole camera with a flat detector, which looks at the axis of the default plasma. Its fan is
 * `spread` times as wide as it is far, to each side. Only exact operations are used, so that all
 * hosts get the same lines. */
static void add_camera(gem_sight *sight, uint32_t channels, double r, double z, double spread) {
    const double ahead_r = 2 * (2.5 - r), ahead_z = 2 * -z;
    for (uint32_t i = 0; i < channels; i++, sight->count++) {
        const double slope = spread * (2 * (i + 0.5) / channels - 1),
                     secant_squared = 1 + slope * slope;
        sight->of[sight->count] = (gem_sight_line){(uint32_t)sight->count,
                                                   r,
                                                   z,
                                                   r + ahead_r - slope * ahead_z,
                                                   z + ahead_z + slope * ahead_r,
                                                   1 / (secant_squared * secant_squared)};
    }
}

static gem_status add_line(void *context, const gem_cell *cells) {
    gem_sight *sight = context;
    uint64_t channel;
    double at[4], etendue;
    GEM_TRY(gem_cell_whole(&cells[0], GEM_MAX_LOCAL_CHANNELS - 1, &channel));
    for (size_t i = 0; i < GEM_COUNT(at); i++)
        GEM_TRY(gem_cell_signed(&cells[1 + i], 1e6, &at[i]));
    GEM_TRY(gem_cell_real(&cells[5], 1e30, &etendue));
    if (etendue == 0)
        return GEM_OK;
    if (at[0] == at[2] && at[1] == at[3])
        return gem_fail(GEM_FAILED, "the line begins where it ends");
    for (size_t i = 0; i < sight->count; i++)
        if (sight->of[i].channel == channel)
            return gem_fail(GEM_FAILED, "channel %u has a line already", sight->of[i].channel);
    if (sight->count == GEM_MOST_SIGHT_LINES)
        return gem_fail(GEM_FAILED, "there are more than %d lines", GEM_MOST_SIGHT_LINES);
    sight->of[sight->count++] =
        (gem_sight_line){(uint32_t)channel, at[0], at[1], at[2], at[3], etendue};
    return GEM_OK;
}

static int by_channel(const void *a, const void *b) {
    return (int)((const gem_sight_line *)a)->channel - (int)((const gem_sight_line *)b)->channel;
}

static gem_status read_file(const char *path, gem_sight *sight) {
    GEM_TRY(
        gem_table_read(path, &(gem_query){.count = 6,
                                          .names = {"channel", "r0", "z0", "r1", "z1", "etendue"},
                                          .handle = add_line,
                                          .context = sight}));
    qsort(sight->of, sight->count, sizeof *sight->of, by_channel);
    return GEM_OK;
}

gem_status gem_sight_read(const char *name, const gem_config *config, gem_sight *sight) {
    if (!name && !gem_config_has_sight(config))
        return gem_fail(GEM_INVALID, "the settings have no lines of sight; give them with --lines");
    name = name ? name : *config->detector.sight ? config->detector.sight : "two-cameras";
    sight->count = 0;
    if (strcmp(name, "two-cameras") != 0) {
        GEM_TRY(read_file(name, sight));
    } else {
        add_camera(sight, 85, 2.5, 1.5, 0.33); /* from above */
        add_camera(sight, 107, 4, 0, 0.44);    /* from outside */
    }
    const gem_outline outline = gem_outline_of(config);
    double from, to;
    for (size_t i = 0; i < sight->count; i++)
        if (gem_sight_line_crosses(&sight->of[i], &outline, &from, &to))
            return GEM_OK;
    return gem_fail(
        GEM_FAILED,
        "%s: no line with an etendue above 0 crosses the plasma, which [plasma] puts at "
        "R = %g m and Z = %g m; are the lines in metres?",
        name, outline.r, outline.z);
}

void gem_sight_write(FILE *file, const gem_sight *sight) {
    fputs("channel,r0,z0,r1,z1,etendue\n", file);
    for (const gem_sight_line *line = sight->of; line < sight->of + sight->count; line++)
        fprintf(file, "%u,%.17g,%.17g,%.17g,%.17g,%.17g\n", line->channel, line->r0, line->z0,
                line->r1, line->z1, line->etendue);
}

bool gem_sight_line_crosses(const gem_sight_line *line, const gem_outline *outline, double *from,
                            double *to) {
    const gem_plasma_point start = gem_outline_point(outline, line->r0, line->z0),
                           end = gem_outline_point(outline, line->r1, line->z1);
    const double dx = end.x - start.x, dz = end.z - start.z, squared = dx * dx + dz * dz;
    const double nearest = -(start.x * dx + start.z * dz) / squared;
    const double half =
        sqrt(fmax(nearest * nearest - (start.x * start.x + start.z * start.z - 1) / squared, 0));
    *from = fmax(nearest - half, 0);
    *to = fmin(nearest + half, 1);
    return *from < *to;
}
