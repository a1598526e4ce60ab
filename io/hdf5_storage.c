#include "io/hdf5_storage.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looks where the library does: at an absolute path, then beside the virtual dataset's own file,
 * then in the working folder. */
static void locate(const char *owner, const char *name, char path[2 * PATH_MAX]) {
    snprintf(path, 2 * PATH_MAX, "%s", strcmp(name, ".") ? name : owner);
    if (!strcmp(name, ".") || (*name == '/' && access(path, F_OK) == 0))
        return;
    char real[PATH_MAX];
    const char *relative = *name == '/' ? basename(name) : name;
    const char *neighbours[] = {owner, "", realpath(owner, real) ? real : ""};
    for (size_t i = 0; i < GEM_COUNT(neighbours); i++) {
        snprintf(path, 2 * PATH_MAX, "%.*s%s", (int)(basename(neighbours[i]) - neighbours[i]),
                 neighbours[i], relative);
        if (access(path, F_OK) == 0)
            return;
    }
}

static gem_status check_source(const gem_hdf5 *file, hid_t properties, size_t number) {
    char name[PATH_MAX], place[PATH_MAX], path[2 * PATH_MAX];
    GEM_HDF5_TRY(file, H5Pget_virtual_filename(properties, number, name, sizeof name));
    GEM_HDF5_TRY(file, H5Pget_virtual_dsetname(properties, number, place, sizeof place));
    /* A name with % is a pattern. Such a dataset ends where its sources do, so none can be
     * missing. */
    if (strchr(name, '%') || strchr(place, '%'))
        return GEM_OK;
    locate(file->name, name, path);
    gem_hdf5 source = {0};
    hid_t dataset;
    gem_status status = gem_hdf5_open(&source, path, NULL);
    if (status == GEM_OK)
        status = gem_hdf5_hold(&source, H5Dopen2(source.file, place, H5P_DEFAULT), &dataset);
    if (gem_hdf5_close(&source, status) != GEM_OK)
        return gem_fail(GEM_FAILED,
                        "%s has a virtual dataset whose source, %s in %s, is missing; put that "
                        "file beside it (%s)",
                        file->name, place, name, gem_error_message());
    return GEM_OK;
}

gem_status gem_hdf5_check_sources(const gem_hdf5 *file, hid_t dataset) {
    const hid_t properties = H5Dget_create_plist(dataset);
    GEM_HDF5_TRY(file, properties);
    size_t count = 0;
    gem_status status = GEM_OK;
    /* With this variable set, the library looks in places of the user's own. */
    if (H5Pget_layout(properties) == H5D_VIRTUAL && !getenv("HDF5_VDS_PREFIX"))
        status = gem_hdf5_check(file, H5Pget_virtual_count(properties, &count));
    for (size_t i = 0; i < count && status == GEM_OK; i++)
        status = check_source(file, properties, i);
    H5Pclose(properties);
    return status;
}

gem_status gem_hdf5_blame_filter(const gem_hdf5 *file, hid_t dataset) {
    const hid_t properties = H5Dget_create_plist(dataset);
    for (int i = 0; i < H5Pget_nfilters(properties); i++) {
        char name[64] = "";
        const H5Z_filter_t filter =
            H5Pget_filter2(properties, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) <= 0)
            gem_error_set("%s is compressed with the filter '%s' (number %d), which HDF5 lacks "
                          "here; save it with compression=\"gzip\", or name the folder of that "
                          "filter's plugin in HDF5_PLUGIN_PATH",
                          file->name, name, (int)filter);
    }
    H5Pclose(properties);
    return GEM_FAILED;
}
