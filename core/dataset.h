/* Data sets on disk: dataset.ini and the stream files that it lists. gem_data_open reads them. */
#ifndef GEM_CORE_DATASET_H
#define GEM_CORE_DATASET_H

#include <limits.h>

#include "core/data.h"

#define GEM_DATASET_INDEX "dataset.ini"

/* Whether the path names a data set, and not a bare file. */
bool gem_is_data_set(const char *path);

/* Takes FILE or FILE@FIRST_CHANNEL apart. */
gem_status gem_split_file_argument(const char *argument, char path[PATH_MAX],
                                   uint64_t *first_channel);

/* Writes a dataset.ini with every setting, but for the generator's defaults where it made no data.
 * The caller checks `file` for errors. */
void gem_dataset_write_index(FILE *file, const gem_config *config, bool is_generated,
                             const gem_stream_file *streams, size_t count);

#endif
