/* What the project's HDF5 files share: errors, attributes, and the settings. */
#ifndef GEM_IO_HDF5_FILE_H
#define GEM_IO_HDF5_FILE_H

#include <hdf5.h>

#include "base/error.h"
#include "base/util.h"
#include "core/settings.h"
#include "io/output.h"

/* The newest. A file gets the oldest format that describes it. */
enum { GEM_HDF5_FORMAT = 2 };

/* It starts zeroed. */
typedef struct gem_hdf5 {
    const char *name;
    bool is_written;
    /* A lasting file must be readable as it was last flushed, whenever the process dies. When a
     * compressed chunk is rewritten, HDF5 reuses its old place in the file, so a lasting file
     * writes each such chunk only once. */
    bool is_lasting;
    hid_t file;
    size_t count;
    hid_t held[32];
} gem_hdf5;

/* Writes the format that these settings need. They must follow before the file is closed, and
 * replace any that were put before. */
gem_status gem_hdf5_create(gem_hdf5 *self, const gem_output *output, const gem_config *config);
gem_status gem_hdf5_put_settings(gem_hdf5 *self, const gem_config *config);

/* Overlays `settings` with those in the file, but for the ones that name other files. */
gem_status gem_hdf5_open(gem_hdf5 *self, const char *path, gem_settings *settings);

/* After a failed write: keeps HDF5 from touching the file again, even as it closes it. */
void gem_hdf5_freeze(gem_hdf5 *self);

/* Passes `status` on, unless closing is the first thing to fail. */
gem_status gem_hdf5_close(gem_hdf5 *self, gem_status status);

/* Fails, with the library's reason, if an HDF5 call gave a negative `result`. */
gem_status gem_hdf5_check(const gem_hdf5 *self, int64_t result);
#define GEM_HDF5_TRY(self, call) GEM_TRY(gem_hdf5_check(self, call))

/* The same for a call that makes an identifier, which is then kept until the file is closed. */
gem_status gem_hdf5_hold(gem_hdf5 *self, hid_t made, hid_t *identifier);

gem_status gem_hdf5_put_text(const gem_hdf5 *self, hid_t object, const char *name,
                             const char *text);
gem_status gem_hdf5_put_number(const gem_hdf5 *self, hid_t object, const char *name,
                               uint64_t value);

/* Writes the centres of the scale's bins as a dataset, and makes that the scale of this axis. */
gem_status gem_hdf5_put_scale(gem_hdf5 *self, hid_t scaled, unsigned axis, const gem_scale *scale);

/* Properties for a compressed dataset with chunks of this shape. */
gem_status gem_hdf5_compression(gem_hdf5 *self, int axes, const hsize_t *chunk, hid_t *properties);

/* Reads or writes a block of a dataset, from or to memory of the given type. */
gem_status gem_hdf5_transfer(const gem_hdf5 *self, hid_t dataset, hid_t type, int axes,
                             const hsize_t *start_at, const hsize_t *shape, void *memory);

#endif
