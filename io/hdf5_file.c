#include "io/hdf5_file.h"

#include <fcntl.h>
#include <hdf5_hl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *error, void *context) {
    /* HDF5 puts the operating system's message after this mark, amid its own details. */
    static const char mark[] = "error message = '";
    const gem_hdf5 *self = context;
    const char *cause = strstr(error->desc, mark);
    cause = cause ? cause + strlen(mark) : error->desc;
    if (depth == 0)
        gem_error_set("cannot %s %s: %.*s", self->is_written ? "write" : "read", self->name,
                      (int)(cause == error->desc ? strlen(cause) : strcspn(cause, "'")), cause);
    return 0;
}

gem_status gem_hdf5_check(const gem_hdf5 *self, int64_t result) {
    if (result >= 0)
        return GEM_OK;
    gem_error_set("HDF5 failed on %s", self->name);
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, (void *)self);
    return GEM_FAILED;
}

gem_status gem_hdf5_hold(gem_hdf5 *self, hid_t made, hid_t *identifier) {
    *identifier = made;
    GEM_HDF5_TRY(self, made);
    if (self->count == GEM_COUNT(self->held))
        return gem_fail(GEM_FAILED, "%s: too many open objects", self->name);
    self->held[self->count++] = made;
    return GEM_OK;
}

/* Closing clears the library's error, so each result is checked first. */
static gem_status release(const gem_hdf5 *self, hid_t identifier, gem_status status) {
    if (identifier <= 0)
        return status;
    const int left = H5Idec_ref(identifier);
    return status == GEM_OK ? gem_hdf5_check(self, left) : status;
}

static gem_status put(const gem_hdf5 *self, hid_t object, const char *name, hid_t type,
                      const void *value) {
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const gem_status status =
        gem_hdf5_check(self, attribute < 0 ? -1 : H5Awrite(attribute, type, value));
    return release(self, space, release(self, attribute, status));
}

static hid_t text_type(void) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    return H5Tset_size(type, H5T_VARIABLE) < 0 || H5Tset_cset(type, H5T_CSET_UTF8) < 0 ? -1 : type;
}

gem_status gem_hdf5_put_text(const gem_hdf5 *self, hid_t object, const char *name,
                             const char *text) {
    const hid_t type = text_type();
    return release(self, type, put(self, object, name, type, (const void *)&text));
}

gem_status gem_hdf5_put_number(const gem_hdf5 *self, hid_t object, const char *name,
                               uint64_t value) {
    return put(self, object, name, H5T_STD_U64LE, &value);
}

static gem_status get(const gem_hdf5 *self, const char *object, const char *name, hid_t type,
                      void *value) {
    const hid_t attribute = H5Aopen_by_name(self->file, object, name, H5P_DEFAULT, H5P_DEFAULT);
    GEM_HDF5_TRY(self, attribute);
    const hid_t space = H5Aget_space(attribute);
    const gem_status status =
        H5Sget_simple_extent_npoints(space) == 1
            ? gem_hdf5_check(self, H5Aread(attribute, type, value))
            : gem_fail(GEM_FAILED, "%s: %s is not one value", self->name, name);
    return release(self, attribute, release(self, space, status));
}

static gem_status start(gem_hdf5 *self, const char *name, bool is_written, hid_t *access) {
    enum { CACHE_SLOTS = 10007, CACHE_BYTES = 256 << 20 };
    *self = (gem_hdf5){.name = name, .is_written = is_written};
    H5dont_atexit(); /* after a failed write, its clean-up crashes */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    GEM_TRY(gem_hdf5_hold(self, H5Pcreate(H5P_FILE_ACCESS), access));
    return is_written ? GEM_OK
                      : gem_hdf5_check(self, H5Pset_cache(*access, 0, CACHE_SLOTS, CACHE_BYTES, 1));
}

/* Release 0.1 passes over the settings that it does not know, so it would take the local rule's
 * counters and events for those of packs. It also refuses the settings of larger cards. */
static uint64_t format_for(const gem_config *config) {
    return config->packs.kind == GEM_LOCAL_RULE ||
                   config->detector.channels_per_card > GEM_CARD_CHANNELS
               ? 2
               : 1;
}

gem_status gem_hdf5_create(gem_hdf5 *self, const gem_output *output, const gem_config *config) {
    hid_t access;
    GEM_TRY(start(self, gem_output_path(output), true, &access));
    self->is_lasting = gem_output_is_lasting(output);
    if (self->is_lasting) /* with no cache of chunks, a full disk shows before any index changes */
        GEM_HDF5_TRY(self, H5Pset_cache(access, 0, 1, 0, 1));
    GEM_HDF5_TRY(self, self->file = H5Fcreate(gem_output_unfinished_path(output), H5F_ACC_TRUNC,
                                              H5P_DEFAULT, access));
    GEM_TRY(gem_hdf5_put_number(self, self->file, "gemsxr_format", format_for(config)));
    return gem_hdf5_put_text(self, self->file, "gemsxr_version", GEM_VERSION);
}

gem_status gem_hdf5_put_settings(gem_hdf5 *self, const gem_config *config) {
    hid_t group;
    if (H5Lexists(self->file, "settings", H5P_DEFAULT) > 0)
        GEM_HDF5_TRY(self, H5Ldelete(self->file, "settings", H5P_DEFAULT));
    GEM_TRY(gem_hdf5_hold(
        self, H5Gcreate2(self->file, "settings", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT), &group));
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        char text[GEM_PATH_BYTES];
        gem_key_format(key, config, text);
        if (*text)
            GEM_TRY(gem_hdf5_put_text(self, group, key->name, text));
    }
    return GEM_OK;
}

static gem_status read_settings(gem_hdf5 *self, gem_settings *settings) {
    hid_t type;
    uint64_t format = 0;
    GEM_TRY(get(self, ".", "gemsxr_format", H5T_STD_U64LE, &format));
    if (format > GEM_HDF5_FORMAT)
        return gem_fail(GEM_FAILED,
                        "%s: format %" PRIu64 " is newer than this gemsxr, which reads %d",
                        self->name, format, GEM_HDF5_FORMAT);
    GEM_TRY(gem_hdf5_hold(self, text_type(), &type));
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        if (key->kind == GEM_KEY_FILE ||
            H5Aexists_by_name(self->file, "settings", key->name, H5P_DEFAULT) <= 0)
            continue;
        char *text = NULL;
        GEM_TRY(get(self, "settings", key->name, type, (void *)&text));
        const gem_status status = gem_settings_set(settings, key->name, text ? text : "");
        H5free_memory(text);
        if (status != GEM_OK)
            return gem_fail(GEM_FAILED, "%s: %s", self->name, gem_error_message());
    }
    return GEM_OK;
}

gem_status gem_hdf5_open(gem_hdf5 *self, const char *path, gem_settings *settings) {
    hid_t properties;
    GEM_TRY(start(self, path, false, &properties));
    GEM_TRY(gem_note_input(path));
    struct stat status;
    if (access(path, R_OK) != 0 || stat(path, &status) != 0)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", path);
    if (S_ISFIFO(status.st_mode)) /* HDF5 would wait for a writer, and could not seek */
        return gem_fail(GEM_FAILED, "%s is not a regular file", path);
    GEM_HDF5_TRY(self, self->file = H5Fopen(path, H5F_ACC_RDONLY, properties));
    return settings && H5Aexists(self->file, "gemsxr_format") > 0 ? read_settings(self, settings)
                                                                  : GEM_OK;
}

void gem_hdf5_freeze(gem_hdf5 *self) {
    int *descriptor;
    const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere < 0)
        return;
    if (self->file > 0 && H5Fget_vfd_handle(self->file, H5P_DEFAULT, (void **)&descriptor) >= 0)
        dup2(nowhere, *descriptor);
    close(nowhere);
}

gem_status gem_hdf5_close(gem_hdf5 *self, gem_status status) {
    while (self->count)
        status = release(self, self->held[--self->count], status);
    status = release(self, self->file, status);
    self->file = 0;
    return status;
}

gem_status gem_hdf5_compression(gem_hdf5 *self, int axes, const hsize_t *chunk, hid_t *properties) {
    GEM_TRY(gem_hdf5_hold(self, H5Pcreate(H5P_DATASET_CREATE), properties));
    GEM_HDF5_TRY(self, H5Pset_chunk(*properties, axes, chunk));
    GEM_HDF5_TRY(self, H5Pset_shuffle(*properties));
    return gem_hdf5_check(self, H5Pset_deflate(*properties, 1));
}

gem_status gem_hdf5_transfer(const gem_hdf5 *self, hid_t dataset, hid_t type, int axes,
                             const hsize_t *start_at, const hsize_t *shape, void *memory) {
    const hid_t block = H5Screate_simple(axes, shape, NULL), space = H5Dget_space(dataset);
    herr_t result = H5Sselect_hyperslab(space, H5S_SELECT_SET, start_at, NULL, shape, NULL);
    if (result >= 0)
        result = self->is_written ? H5Dwrite(dataset, type, block, space, H5P_DEFAULT, memory)
                                  : H5Dread(dataset, type, block, space, H5P_DEFAULT, memory);
    return release(self, block, release(self, space, gem_hdf5_check(self, result)));
}

gem_status gem_hdf5_put_scale(gem_hdf5 *self, hid_t scaled, unsigned axis, const gem_scale *scale) {
    const hsize_t bins = scale->bins;
    hid_t space, dataset;
    GEM_TRY(gem_hdf5_hold(self, H5Screate_simple(1, &bins, NULL), &space));
    GEM_TRY(gem_hdf5_hold(self,
                          H5Dcreate2(self->file, scale->name, H5T_IEEE_F64LE, space, H5P_DEFAULT,
                                     H5P_DEFAULT, H5P_DEFAULT),
                          &dataset));
    double centres[4096];
    for (hsize_t first = 0; first < bins; first += GEM_COUNT(centres)) {
        const hsize_t count = GEM_MIN(bins - first, GEM_COUNT(centres));
        for (hsize_t i = 0; i < count; i++)
            centres[i] = scale->origin + ((double)(first + i) + 0.5) * scale->bin_width;
        GEM_TRY(gem_hdf5_transfer(self, dataset, H5T_IEEE_F64LE, 1, &first, &count, centres));
    }
    GEM_TRY(gem_hdf5_put_text(self, dataset, "units", scale->unit));
    GEM_HDF5_TRY(self, H5DSset_scale(dataset, scale->name));
    GEM_HDF5_TRY(self, H5DSattach_scale(scaled, dataset, axis));
    return gem_hdf5_check(self, H5DSset_label(scaled, axis, scale->name));
}
