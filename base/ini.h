/* INI files through inih, with line numbers and without its traps. */
#ifndef GEM_BASE_INI_H
#define GEM_BASE_INI_H

#include <stdio.h>

#include "base/embedded.h"
#include "gemsxr.h"

typedef struct gem_ini_entry {
    const char *section, *key;
    const char *value;         /* up to the first ';' or '#', without quotes around it */
    const char *text;          /* for titles and paths: up to the first ';' after a blank */
    const char *file, *origin; /* the second is "FILE:LINE" */
} gem_ini_entry;

/* The entry's text as a path from its file's folder; free() it. */
gem_status gem_ini_path(const gem_ini_entry *entry, char **path);

typedef gem_status gem_ini_handler(void *context, const gem_ini_entry *entry);

/* Calls `handle` for each key, up to its first failure, whose message gains the origin. */
gem_status gem_ini_read(FILE *file, const char *name, gem_ini_handler *handle, void *context);

/* The same for one of `built_in`, by name, or else the file at that path. `kind` is for messages.
 */
gem_status gem_ini_load(const char *kind, const gem_embedded *built_in, const char *name,
                        gem_ini_handler *handle, void *context);

#endif
