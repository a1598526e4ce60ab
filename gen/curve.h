/* A function that a CSV file gives as points, with straight lines between them. */
#ifndef GEM_GEN_CURVE_H
#define GEM_GEN_CURVE_H

#include "gemsxr.h"

typedef struct gem_curve_point {
    double x, y;
} gem_curve_point;

/* It starts zeroed. No x is less than the one before, and a repeated one makes a step. */
typedef struct gem_curve {
    gem_curve_point *points;
    size_t count, capacity;
} gem_curve;

typedef struct gem_curve_column {
    const char *name;
    double max;
} gem_curve_column;

/* Release it even after a failure. */
gem_status gem_curve_read(const char *path, gem_curve_column x, gem_curve_column y,
                          gem_curve *curve);

/* Before the first point and after the last, the curve keeps that point's value. */
double gem_curve_at(const gem_curve *curve, double x);
double gem_curve_max(const gem_curve *curve, double from, double to);

void gem_curve_release(gem_curve *curve);

#endif
