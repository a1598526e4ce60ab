/* A table with a row for each cluster (docs/truth.md has its columns). */
#ifndef GEM_IO_CLUSTER_LIST_H
#define GEM_IO_CLUSTER_LIST_H

#include "core/streams.h"
#include "io/table_file.h"

/* `writer` starts zeroed, and is closed even after a failure. The streams are those that will be
 * analysed. */
gem_status gem_cluster_list_open(gem_table_writer *writer, const char *path,
                                 const gem_config *config, const gem_streams *streams);

/* Leaves writer->output ready for gem_output_commit. */
gem_status gem_cluster_list_write(gem_table_writer *writer, const gem_analyser *analyser);

/* The outcome in a list's cell, by name or number. Without one, a cluster is accepted. */
gem_status gem_cluster_list_outcome(const gem_cell *cell, gem_counter *outcome);

#endif
