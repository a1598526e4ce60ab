/* Writes a data set into a folder, whole or not at all. Other files in the folder are left alone.
 */
#ifndef GEM_IO_DATASET_WRITER_H
#define GEM_IO_DATASET_WRITER_H

#include "core/dataset.h"
#include "io/output.h"

#define GEM_LINES_FILE "lines.csv"
#define GEM_TRUTH_FILE "truth.npy"
#define GEM_TRUE_CALIBRATION_FILE "true-calibration.csv"

typedef struct gem_dataset_writer {
    const char *path;
    gem_record record;
    bool replaces;
    gem_output *folder, *index;
    size_t output_count;
    gem_output *outputs[2 * GEM_MAX_STREAMS + 16];
    size_t streams;
    gem_output *stream_outputs[GEM_MAX_STREAMS];
    gem_stream_file files[GEM_MAX_STREAMS]; /* the caller fills in their events and checksums */
} gem_dataset_writer;

/* Without `replace`, refuses to write over any file. The tables that the settings name are copied
 * in, and so are built-in lines of sight, so that the set stands alone. Close the writer even after
 * a failure. */
gem_status gem_dataset_writer_open(gem_dataset_writer *writer, const char *folder,
                                   const gem_config *config, bool replace);

/* Guards against losing a truth by rewriting a set in place. Fails if the folder holds a set with a
 * truth, and one of that set's streams is an input. */
gem_status gem_dataset_writer_spare_truth(const gem_dataset_writer *writer);

gem_status gem_dataset_writer_add_stream(gem_dataset_writer *writer, uint32_t first_channel,
                                         FILE **file);

/* The file that says which photon made each event of the last stream added. */
gem_status gem_dataset_writer_add_photons(gem_dataset_writer *writer, FILE **file);

gem_status gem_dataset_writer_add_file(gem_dataset_writer *writer, const char *name, FILE **file);

/* Finds a stream's events and checksum from what has been written to it. */
gem_status gem_dataset_writer_take_stock(gem_dataset_writer *writer, size_t stream);

gem_status gem_dataset_writer_commit(gem_dataset_writer *writer, const gem_config *config,
                                     bool is_generated);

void gem_dataset_writer_close(gem_dataset_writer *writer);

#endif
