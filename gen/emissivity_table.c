/* The file is read twice: first for its grid, and then for the values. So its rows may come in any
 * order, and a repeated point is still reported with its row. */
#include "gen/emissivity_table.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"

enum { R, Z, EMISSIVITY };

/* To the micrometre, so that a spreadsheet's 0.30000000000000004 is the same node as its 0.3. */
static gem_status read_coordinate(const gem_cell *cell, double *metres) {
    GEM_TRY(gem_cell_signed(cell, 1e6, metres));
    *metres = round(*metres * 1e6) / 1e6;
    return GEM_OK;
}

static gem_status add_node(gem_nodes *nodes, const gem_cell *cell) {
    double *at = gem_array_with_room(nodes->at, nodes->count, &nodes->capacity, sizeof *at);
    if (!at)
        return gem_fail_memory();
    nodes->at = at;
    return read_coordinate(cell, &at[nodes->count++]);
}

static gem_status add_nodes(void *context, const gem_cell *cells) {
    gem_emissivity_table *table = context;
    GEM_TRY(add_node(&table->r, &cells[R]));
    return add_node(&table->z, &cells[Z]);
}

static int by_value(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns the least step between them. */
static double keep_distinct(gem_nodes *nodes) {
    double least_step = INFINITY;
    size_t last = 0;
    qsort(nodes->at, nodes->count, sizeof *nodes->at, by_value);
    for (size_t i = 1; i < nodes->count; i++)
        if (nodes->at[i] > nodes->at[last]) {
            least_step = fmin(least_step, nodes->at[i] - nodes->at[last]);
            nodes->at[++last] = nodes->at[i];
        }
    nodes->count = last + 1;
    return least_step;
}

/* The node that begins the interval in which `x` lies, and how far along it `x` is. That share is
 * not within 0 to 1 for an `x` outside the grid. */
static size_t locate(const gem_nodes *nodes, double x, double *share) {
    size_t low = 0, high = nodes->count - 1;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (nodes->at[middle] <= x)
            low = middle;
        else
            high = middle;
    }
    *share = (x - nodes->at[low]) / (nodes->at[high] - nodes->at[low]);
    return low;
}

static size_t node_at(const gem_nodes *nodes, double x) {
    double share;
    const size_t low = locate(nodes, x, &share);
    return low + (share > 0);
}

static gem_status add_value(void *context, const gem_cell *cells) {
    const gem_emissivity_table *table = context;
    double r, z;
    GEM_TRY(read_coordinate(&cells[R], &r));
    GEM_TRY(read_coordinate(&cells[Z], &z));
    double *value = &table->values[node_at(&table->z, z) * table->r.count + node_at(&table->r, r)];
    if (!isnan(*value))
        return gem_fail(GEM_FAILED, "r = %.9g, z = %.9g has a row already", r, z);
    return gem_cell_real(&cells[EMISSIVITY], 1e100, value);
}

static gem_status read_rows(const char *path, gem_row_handler *handle,
                            gem_emissivity_table *table) {
    return gem_table_read(path, &(gem_query){.count = 3,
                                             .names = {"r", "z", "emissivity"},
                                             .handle = handle,
                                             .context = table});
}

gem_status gem_emissivity_table_read(const char *path, gem_emissivity_table *table) {
    GEM_TRY(read_rows(path, add_nodes, table));
    const size_t rows = table->r.count;
    if (rows)
        table->least_step = fmin(keep_distinct(&table->r), keep_distinct(&table->z));
    if (table->r.count < 2 || table->z.count < 2)
        return gem_fail(GEM_FAILED, "%s needs at least two values of r, and two of z", path);
    const size_t columns = table->r.count, points = columns * table->z.count;
    if (points > 2 * rows)
        return gem_fail(GEM_FAILED,
                        "%s is no grid: it has %zu values of r and %zu of z, but only %zu rows",
                        path, columns, table->z.count, rows);
    table->values = malloc(points * sizeof *table->values);
    if (!table->values)
        return gem_fail_memory();
    for (size_t i = 0; i < points; i++)
        table->values[i] = NAN;
    GEM_TRY(read_rows(path, add_value, table));
    for (size_t i = 0; i < points; i++)
        if (isnan(table->values[i]))
            return gem_fail(GEM_FAILED, "%s has no row for r = %.9g, z = %.9g of its grid", path,
                            table->r.at[i % columns], table->z.at[i / columns]);
    return GEM_OK;
}

void gem_emissivity_table_release(gem_emissivity_table *table) {
    free(table->r.at);
    free(table->z.at);
    free(table->values);
}

double gem_emissivity_table_at(const gem_emissivity_table *table, double r, double z) {
    double across, up;
    const size_t column = locate(&table->r, r, &across), row = locate(&table->z, z, &up);
    if (across < 0 || across > 1 || up < 0 || up > 1)
        return 0;
    const double *below = table->values + row * table->r.count + column,
                 *above = below + table->r.count;
    return (1 - up) * ((1 - across) * below[0] + across * below[1]) +
           up * ((1 - across) * above[0] + across * above[1]);
}
