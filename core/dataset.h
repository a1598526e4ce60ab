/* Data sets on disk: dataset.ini and the stream files that it lists. gem_data_open reads them. */
#ifndef GEM_CORE_DATASET_H
#define GEM_CORE_DATASET_H

#include "core/data.h"

#define GEM_DATASET_INDEX "dataset.ini"

/* Writes a dataset.ini with every setting. The caller checks `file` for errors. */
void gem_dataset_write_index(FILE *file, const gem_config *config, const gem_stream_file *streams,
                             size_t count);

#endif
