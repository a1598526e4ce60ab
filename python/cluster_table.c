#include "python/cluster_table.h"

#include "base/array.h"

static gem_status add_row(void *context, const gem_listed_cluster *cluster) {
    gem_cluster_table *table = context;
    gem_listed_cluster *rows =
        gem_array_with_room(table->rows, table->count, &table->capacity, sizeof *rows);
    if (!rows) {
        table->is_out_of_memory = 1;
        return GEM_FAILED;
    }
    table->rows = rows;
    rows[table->count++] = *cluster;
    return GEM_OK;
}

static gem_status ignore_slice(void *context, const gem_slice *slice) {
    (void)context, (void)slice;
    return GEM_OK;
}

gem_status gem_cluster_table_fill(gem_cluster_table *table, const gem_data *data,
                                  const gem_settings *settings, const gem_options *options) {
    /* An analyser of slices needs no room for the whole histogram. */
    gem_analyser *analyser;
    gem_status status =
        gem_analyser_open_sliced(data, settings, options, 0, ignore_slice, NULL, &analyser);
    if (status == GEM_OK)
        status = gem_analyser_list_clusters(analyser, add_row, table);
    gem_analyser_free(analyser);
    return status;
}

void gem_cluster_table_close(gem_cluster_table *table) {
    free(table->rows);
}
