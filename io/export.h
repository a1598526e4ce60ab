/* Writes a data set's events as tables (docs/export.md). */
#ifndef GEM_IO_EXPORT_H
#define GEM_IO_EXPORT_H

#include "core/streams.h"
#include "io/table_file.h"

typedef struct gem_export {
    const gem_streams *streams;
    const gem_config *config;
    const int64_t *const
        *photons; /* for each stream, NULL or the photon of each event; NULL without truth */
    const gem_layout *layout; /* for raw records; NULL for a table */
    const char *columns;      /* of a table, with commas between; NULL for the usual ones */
    bool by_stream;
} gem_export;

/* All streams in one file, merged if they are in order, or on standard output for "-". */
gem_status gem_export_file(const gem_export *export, const char *path);

/* Writes a file for each stream. A folder that has such files already is refused, unless `replace`
 * is set, and then none of the old ones stays. */
gem_status gem_export_folder(const gem_export *export, const char *folder, bool replace);

#endif
