#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

static gem_status (*input_watcher)(const char *path);

void gem_watch_inputs(gem_status (*watcher)(const char *path)) {
    input_watcher = watcher;
}

gem_status gem_note_input(const char *path) {
    return input_watcher ? input_watcher(path) : GEM_OK;
}

gem_status gem_map_descriptor(int descriptor, const char *name, gem_mapping *mapping) {
    struct stat status;
    *mapping = (gem_mapping){NULL, 0};
    if (fstat(descriptor, &status) != 0)
        return gem_fail(GEM_FAILED, "cannot read %s: %m", name);
    if (!S_ISREG(status.st_mode))
        return gem_fail(GEM_FAILED, "%s is not a regular file", name);
    const size_t size = (size_t)status.st_size;
    const void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0) : NULL;
    if (bytes == MAP_FAILED)
        return gem_fail(GEM_FAILED, "cannot map %s: %m", name);
    *mapping = (gem_mapping){bytes, size};
    return GEM_OK;
}

gem_status gem_map_path(const char *path, gem_mapping *mapping) {
    *mapping = (gem_mapping){NULL, 0};
    GEM_TRY(gem_note_input(path));
    /* O_NONBLOCK, so that a named pipe is refused and not waited for. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", path);
    const gem_status status = gem_map_descriptor(descriptor, path, mapping);
    close(descriptor);
    return status;
}

gem_status gem_map_written(FILE *file, const char *name, gem_mapping *mapping) {
    if (fflush(file) != 0 || ferror(file))
        return gem_fail(GEM_FAILED, "cannot write %s: %m", name);
    return gem_map_descriptor(fileno(file), name, mapping);
}

void gem_unmap(gem_mapping *mapping) {
    if (mapping->size)
        munmap((void *)mapping->bytes, mapping->size);
    *mapping = (gem_mapping){NULL, 0};
}

bool gem_path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *gem_scratch_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

gem_status gem_scratch_open(const char *folder, int *descriptor) {
    folder = folder && *folder ? folder : gem_scratch_folder();
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.gemsxr-unfinished-XXXXXX", folder);
    *descriptor = mkostemp(path, O_CLOEXEC);
    if (*descriptor < 0)
        return gem_fail(GEM_FAILED, "cannot create a scratch file in %s: %m", folder);
    unlink(path);
    return GEM_OK;
}

gem_status gem_write_at(int descriptor, const char *name, const void *bytes, size_t size,
                        uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t written =
            pwrite(descriptor, (const uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return gem_fail(GEM_FAILED, "cannot write %s: %m", name);
        done += (size_t)GEM_MAX(written, 0);
    }
    return GEM_OK;
}

bool gem_path_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, extension);
}
