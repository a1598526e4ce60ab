/* Writes a histogram slice by slice, in fixed memory, and takes its digest on the way. */
#ifndef GEM_IO_HISTOGRAM_WRITER_H
#define GEM_IO_HISTOGRAM_WRITER_H

#include <xxhash.h>

#include "io/hdf5_chunks.h"
#include "io/histogram_file.h"

/* It starts zeroed. Opening and closing are for the thread that owns the outputs (io/output.h). */
typedef struct gem_histogram_writer {
    gem_output *output; /* for the caller to commit; NULL if only the digest is wanted */
    gem_hdf5 hdf5;      /* of an .h5 file, open from `begin` to `finish` for more content */
    hid_t dataset;
    gem_config config; /* with its axes as fitted */
    gem_axes axes;
    uint64_t shape[GEM_AXES]; /* with one axis of positions */
    uint64_t slices;          /* so far */
    uint64_t chunk_slices;    /* of an .h5 file; before `begin`, the most that are wanted, or 0 */
    unsigned threads;         /* that may compress it, set before `begin`; 0 is taken as 1 */
    gem_chunker *chunker;
    XXH3_state_t *hash;
} gem_histogram_writer;

/* What an .h5 file and a report tell of a run, beside the bins. */
typedef struct gem_run_facts {
    const char *backend;
    uint64_t counters[GEM_COUNTERS], masked;
    gem_optional input_digest, last_time; /* the tick of the latest event */
} gem_run_facts;

/* `path` ends in .npy or .h5, or is NULL. Close the writer even after a failure. */
gem_status gem_histogram_writer_open(gem_histogram_writer *writer, const char *path);

/* The same for an .h5 file that outlives a crash (GEM_LASTING). Slices must come in whole chunks.
 */
gem_status gem_histogram_writer_open_lasting(gem_histogram_writer *writer, const char *path);

/* Puts the slices so far on the disk, with the settings that are needed to read them. */
gem_status gem_histogram_writer_save(gem_histogram_writer *writer);

/* Refuses a histogram that the disk cannot hold. A time_bins of 0 leaves the time axis open. */
gem_status gem_histogram_writer_begin(gem_histogram_writer *writer, const gem_config *config,
                                      const gem_rule *rule);

/* A gem_sink's `take`, whose context is the writer. Slices come in order; any that are left out are
 * empty in the file. */
gem_status gem_histogram_writer_take(void *context, uint64_t first_slice, uint64_t slices,
                                     const uint32_t *bins);

gem_status gem_histogram_writer_finish(gem_histogram_writer *writer, const gem_run_facts *facts);

/* The axes that the file has, with the slices so far if the time axis is open. */
gem_shape gem_histogram_writer_shape(const gem_histogram_writer *writer);

uint64_t gem_histogram_writer_digest(const gem_histogram_writer *writer);

void gem_histogram_writer_close(gem_histogram_writer *writer);

#endif
