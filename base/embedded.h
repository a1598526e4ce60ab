/* Text files built into the program by packaging/embed.sh. */
#ifndef GEM_BASE_EMBEDDED_H
#define GEM_BASE_EMBEDDED_H

#include <strings.h>

typedef struct gem_embedded {
    const char *name; /* the file's, with no folder or extension; NULL ends a list */
    const char *text;
} gem_embedded;

static inline const gem_embedded *gem_embedded_find(const gem_embedded *files, const char *name) {
    for (; files->name; files++)
        if (!strcasecmp(files->name, name))
            return files;
    return (const gem_embedded *)0;
}

#endif
