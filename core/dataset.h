/* Data sets on disk: dataset.ini and the stream files that it lists. gem_data_open reads them. */
#ifndef GEM_CORE_DATASET_H
#define GEM_CORE_DATASET_H

#include <limits.h>

#include "core/data.h"

#define GEM_DATASET_INDEX "dataset.ini"

/* Whether the path names a data set, and not a bare file. */
bool gem_is_data_set(const char *path);

/* As gem_data_open, for one of several processes. The streams that others hold (gem_stream_holder)
 * are empty, and their files need not exist. With several holders, overlap is not looked for. */
gem_status gem_data_open_held(const char *const *paths, size_t count, unsigned flags, size_t holder,
                              size_t holders, gem_data **data);

/* Warns if two streams have events on one channel. `pool`, unless it is NULL, adds the other
 * holders' events to those that a stream has here, for 256 of its channels at a time. */
typedef void gem_occupancy_pool(void *context, uint64_t events[GEM_CARD_CHANNELS]);
gem_status gem_data_warn_of_overlap(gem_data *data, gem_occupancy_pool *pool, void *context);

/* Takes FILE or FILE@FIRST_CHANNEL apart. */
gem_status gem_split_file_argument(const char *argument, char path[PATH_MAX],
                                   uint64_t *first_channel);

/* Writes a dataset.ini with every setting, but for the generator's defaults where it made no data.
 * The caller checks `file` for errors. */
void gem_dataset_write_index(FILE *file, const gem_config *config, bool is_generated,
                             const gem_stream_file *streams, size_t count);

#endif
