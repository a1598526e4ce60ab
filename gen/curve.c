#include "gen/curve.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "base/table.h"

typedef struct reading {
    gem_curve *curve;
    gem_curve_column x, y;
} reading;

static gem_status read_point(void *context, const gem_cell *cells) {
    const reading *self = context;
    gem_curve *curve = self->curve;
    gem_curve_point point;
    GEM_TRY(gem_cell_real(&cells[0], self->x.max, &point.x));
    GEM_TRY(gem_cell_real(&cells[1], self->y.max, &point.y));
    if (curve->count && point.x < curve->points[curve->count - 1].x)
        return gem_fail(GEM_FAILED, "%s is less than in the row before", self->x.name);
    gem_curve_point *points =
        gem_array_with_room(curve->points, curve->count, &curve->capacity, sizeof point);
    if (!points)
        return gem_fail_memory();
    curve->points = points;
    curve->points[curve->count++] = point;
    return GEM_OK;
}

gem_status gem_curve_read(const char *path, gem_curve_column x, gem_curve_column y,
                          gem_curve *curve) {
    reading self = {curve, x, y};
    GEM_TRY(gem_table_read(
        path, &(gem_query){
                  .count = 2, .names = {x.name, y.name}, .handle = read_point, .context = &self}));
    if (!curve->count || gem_curve_max(curve, -INFINITY, INFINITY) == 0)
        return gem_fail(GEM_FAILED, "%s has no %s above 0", path, y.name);
    return GEM_OK;
}

static size_t points_up_to(const gem_curve *curve, double x) {
    size_t low = 0, high = curve->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (curve->points[middle].x <= x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double gem_curve_at(const gem_curve *curve, double x) {
    const size_t passed = points_up_to(curve, x);
    if (passed == 0 || passed == curve->count)
        return curve->points[passed ? passed - 1 : 0].y;
    const gem_curve_point a = curve->points[passed - 1], b = curve->points[passed];
    return a.y + (b.y - a.y) * (x - a.x) / (b.x - a.x);
}

double gem_curve_max(const gem_curve *curve, double from, double to) {
    double most = fmax(gem_curve_at(curve, from), gem_curve_at(curve, to));
    for (size_t i = points_up_to(curve, from); i < curve->count && curve->points[i].x <= to; i++)
        most = fmax(most, curve->points[i].y);
    return most;
}

void gem_curve_release(gem_curve *curve) {
    free(curve->points);
}
