/* Makes a data set of other people's hits (docs/import.md). */
#ifndef GEM_IO_IMPORT_H
#define GEM_IO_IMPORT_H

#include "io/dataset_writer.h"
#include "io/filter.h"
#include "io/layout.h"
#include "io/timebase.h"

typedef enum gem_import_column {
    GEM_CHANNEL_COLUMN,
    GEM_CHARGE_COLUMN,
    GEM_TIME_COLUMN,
    GEM_CARD_COLUMN,
    GEM_IMPORT_COLUMNS, /* every query has those above */
    GEM_X_COLUMN = GEM_IMPORT_COLUMNS,
    GEM_Y_COLUMN,
    GEM_PLANE_COLUMN,
    GEM_NAMED_COLUMNS
} gem_import_column;
enum { GEM_MAX_FILTERS = GEM_MAX_COLUMNS - GEM_IMPORT_COLUMNS - 1 }; /* and y, or the plane */

/* By gem_import_column, which is also what they are called by default; ends with NULL. */
extern const char *const gem_import_column_names[];

typedef struct gem_import_file {
    char path[PATH_MAX];
    uint64_t first_channel;
    bool is_stream; /* of a data set, and so in its layout whatever its name */
    gem_timebase timebase;
} gem_import_file;

typedef struct gem_import {
    const gem_import_file *files;
    size_t file_count;
    const gem_layout *layout;               /* of raw files; may be NULL */
    gem_record record;                      /* of stream files */
    const char *columns[GEM_NAMED_COLUMNS]; /* NULL for the default; x and y have none */
    size_t filter_count;
    gem_filter filters[GEM_MAX_FILTERS];
    const char *table;    /* its place in an HDF5 file, from /; may be NULL */
    bool has_one_counter; /* for all cards and files, if time rolls over */
    const char *cabling;  /* may be NULL */
    bool fits_planes; /* the layout is xyu only until the hits show whether there is a plane U */
    size_t memory;
    gem_warner *warn;
} gem_import;

typedef struct gem_import_counts {
    uint64_t events, filtered, unconnected;
    uint64_t other_words; /* of Timepix3 files */
} gem_import_counts;

bool gem_import_is_timepix(const gem_import *import, size_t file);

/* Adds the streams to the writer, ready to be committed. May raise config's channels_per_card, and
 * fit its layout. */
gem_status gem_import_run(const gem_import *import, gem_config *config, gem_dataset_writer *writer,
                          gem_import_counts *counts);

#endif
