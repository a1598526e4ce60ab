/* Gathers the cluster list into one array, since a call into Python for each row would be slow. */
#ifndef GEM_PYTHON_CLUSTER_TABLE_H
#define GEM_PYTHON_CLUSTER_TABLE_H

#include "gemsxr.h"

/* It starts zeroed, and is closed even after a failure. */
typedef struct gem_cluster_table {
    gem_listed_cluster *rows;
    size_t count, capacity;
    int is_out_of_memory;
} gem_cluster_table;

gem_status gem_cluster_table_fill(gem_cluster_table *table, const gem_data *data,
                                  const gem_settings *settings, const gem_options *options);

void gem_cluster_table_close(gem_cluster_table *table);

#endif
