/* The poloidal plane, in metres: where the plasma lies, and the lines along which channels see it.
 */
#ifndef GEM_PLASMA_SIGHT_H
#define GEM_PLASMA_SIGHT_H

#include <stdio.h>

#include "base/table.h"
#include "core/config.h"

/* An ellipse about the magnetic axis. */
typedef struct gem_outline {
    double r, z, half_width, half_height;
} gem_outline;

gem_outline gem_outline_of(const gem_config *config);

/* A point in the ellipse's own units, in which its edge is the unit circle, rho = 1. */
typedef struct gem_plasma_point {
    double x, z;
} gem_plasma_point;

static inline gem_plasma_point gem_outline_point(const gem_outline *outline, double r, double z) {
    return (gem_plasma_point){(r - outline->r) / outline->half_width,
                              (z - outline->z) / outline->half_height};
}

typedef struct gem_sight_line {
    uint32_t channel;
    double r0, z0, r1, z1, etendue;
} gem_sight_line;

enum { GEM_MOST_SIGHT_LINES = 1024 };

/* By rising channel, each at most once. It has no line whose etendue is 0. */
typedef struct gem_sight {
    size_t count;
    gem_sight_line of[GEM_MOST_SIGHT_LINES];
} gem_sight;

/* Whether the settings name lines of their own. */
static inline bool gem_config_has_sight(const gem_config *config) {
    return *config->detector.sight || config->detector.two_cameras;
}

/* `name` is a CSV file, or "two-cameras" for the built-in lines, or NULL for those of the settings.
 */
gem_status gem_sight_read(const char *name, const gem_config *config, gem_sight *sight);

/* As a CSV file that reads back to the same. The caller checks `file`. */
void gem_sight_write(FILE *file, const gem_sight *sight);

/* The part of the line that lies in the plasma, as shares of its way from (r0, z0) to (r1, z1).
 * Returns false if it has none. */
bool gem_sight_line_crosses(const gem_sight_line *line, const gem_outline *outline, double *from,
                            double *to);

#endif
