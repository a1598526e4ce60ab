/* Files that are mapped whole, and scratch files. */
#ifndef GEM_BASE_FILE_H
#define GEM_BASE_FILE_H

#include <stdbool.h>
#include <stdio.h>

#include "gemsxr.h"

/* Whoever opens a user's file calls this first. It does nothing unless the program has set a
 * watcher, which may refuse the file; io/output.h uses that to keep outputs off inputs. */
gem_status gem_note_input(const char *path);
void gem_watch_inputs(gem_status (*watcher)(const char *path));

typedef struct gem_mapping {
    const uint8_t *bytes; /* NULL for an empty file */
    size_t size;
} gem_mapping;

/* `name` is for messages. The descriptor stays the caller's. */
gem_status gem_map_descriptor(int descriptor, const char *name, gem_mapping *mapping);
gem_status gem_map_path(const char *path, gem_mapping *mapping);
void gem_unmap(gem_mapping *mapping);

/* Maps all that has been written to `file`, or fails if any of that could not be. */
gem_status gem_map_written(FILE *file, const char *name, gem_mapping *mapping);

bool gem_path_is_folder(const char *path);

/* $TMPDIR, or else /tmp. */
const char *gem_scratch_folder(void);

/* Opens a file with no name in `folder`, or in the scratch folder if that is NULL. The file
 * disappears once it is closed and unmapped. */
gem_status gem_scratch_open(const char *folder, int *descriptor);

gem_status gem_write_at(int descriptor, const char *name, const void *bytes, size_t size,
                        uint64_t offset);

/* Whether the path ends in `extension` (".npy"), in any letter case. */
bool gem_path_has_extension(const char *path, const char *extension);

#endif
