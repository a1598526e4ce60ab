/* The user's own emissivity: a CSV file with a row for each point of a grid in the poloidal plane
 * (docs/generator.md). */
#ifndef GEM_GEN_EMISSIVITY_TABLE_H
#define GEM_GEN_EMISSIVITY_TABLE_H

#include "base/table.h"

/* A grid's coordinates along one direction, in metres and rising. */
typedef struct gem_nodes {
    double *at;
    size_t count, capacity;
} gem_nodes;

typedef struct gem_emissivity_table {
    gem_nodes r, z;
    double *values; /* indexed [z][r] */
    double least_step;
} gem_emissivity_table;

/* `table` starts zeroed, and is released even after a failure. */
gem_status gem_emissivity_table_read(const char *path, gem_emissivity_table *table);
void gem_emissivity_table_release(gem_emissivity_table *table);

/* Bilinear within the grid, and 0 outside it. */
double gem_emissivity_table_at(const gem_emissivity_table *table, double r, double z);

#endif
