/* Axes: what a benchmark varies. An axis is one of the options, `fraction`, `profile`, any setting,
 * or one of bench/feeding.h. */
#ifndef GEM_BENCH_AXIS_H
#define GEM_BENCH_AXIS_H

#include "core/config.h"
#include "kernels/backends.h"

enum { GEM_MAX_AXES = 8, GEM_MAX_AXIS_VALUES = 1024 };

/* The kinds are in order, from the one that costs most to change to the one that costs least. */
typedef enum gem_axis_kind {
    GEM_AXIS_PROFILE,
    GEM_AXIS_GENERATOR,
    GEM_AXIS_SETTING,
    GEM_AXIS_FRACTION,
    GEM_AXIS_OPTION,
    GEM_AXIS_FEEDING
} gem_axis_kind;

typedef struct gem_axis {
    const char *name;
    gem_axis_kind kind;
    const gem_option *option; /* of GEM_AXIS_OPTION, unless only a plug-in has it */
    size_t count;
    gem_short_text values[GEM_MAX_AXIS_VALUES]; /* each is valid, and occurs once */
} gem_axis;

/* `values` is a comma-separated list, whose items may be ranges: FIRST:LAST[:STEP], or
 * FIRST:LAST:xFACTOR. "cores" stands for the default number of threads. */
gem_status gem_axis_parse(const char *name, const char *values, gem_axis *axis);

bool gem_axis_exists(const char *name);

#endif
