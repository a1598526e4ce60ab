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
    const char *file, *origin; /* the origin is "FILE:LINE" */
} gem_ini_entry;

/* Reads the entry's text as a path that is relative to the INI file's folder. The caller frees
 * it. */
gem_status gem_ini_path(const gem_ini_entry *entry, char **path);

typedef gem_status gem_ini_handler(void *context, const gem_ini_entry *entry);

/* Calls `handle` for each key. The first failure stops it, and the entry's origin is added to that
 * message. */
gem_status gem_ini_read(FILE *file, const char *name, gem_ini_handler *handle, void *context);

/* The same for one of `built_in`, by name, or else the file at that path. `kind` is for messages.
 */
gem_status gem_ini_load(const char *kind, const gem_embedded *built_in, const char *name,
                        gem_ini_handler *handle, void *context);

#endif
