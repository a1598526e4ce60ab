/* Writes a data set into a folder, whole or not at all. Other files in the folder are left alone.
 */
#ifndef GEM_IO_DATASET_WRITER_H
#define GEM_IO_DATASET_WRITER_H

#include "core/dataset.h"
#include "io/output.h"

typedef struct gem_dataset_writer {
    const char *path;
    size_t streams;
    gem_output *folder;
    gem_output *outputs[GEM_MAX_STREAMS + 1]; /* the streams, then the index */
    int descriptors[GEM_MAX_STREAMS];         /* for the caller to write records to */
    gem_stream_file files[GEM_MAX_STREAMS];   /* for the caller to fill in, all but the path */
} gem_dataset_writer;

/* Without `replace`, refuses a folder that holds a data set's files. Close even after a failure. */
gem_status gem_dataset_writer_open(gem_dataset_writer *writer, const char *folder, size_t streams,
                                   bool replace);

gem_status gem_dataset_writer_commit(gem_dataset_writer *writer, const gem_config *config);

void gem_dataset_writer_close(gem_dataset_writer *writer);

#endif
