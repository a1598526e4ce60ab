#include "io/inputs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

typedef struct input {
    const struct input *older;
    struct stat file, link; /* they differ if the path is a symbolic link */
    char path[];
} input;

static const input *_Atomic newest;

static bool is_same(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

const char *gem_inputs_find(const char *path) {
    struct stat replaced, now;
    if (lstat(path, &replaced) != 0)
        return NULL;
    /* The inode of a deleted input may have gone to a new file, so a match counts only if the input
     * still exists. */
    for (const input *known = newest; known; known = known->older)
        if ((is_same(&known->file, &replaced) || is_same(&known->link, &replaced)) &&
            stat(known->path, &now) == 0 && is_same(&known->file, &now))
            return known->path;
    return NULL;
}

gem_status gem_inputs_add(const char *path) {
    struct stat file, link;
    if (stat(path, &file) != 0 || lstat(path, &link) != 0 || !S_ISREG(file.st_mode) ||
        gem_inputs_find(path))
        return GEM_OK;
    input *added = malloc(sizeof *added + strlen(path) + 1);
    if (!added)
        return gem_fail_memory();
    *added = (input){newest, file, link};
    memcpy(added->path, path, strlen(path) + 1);
    newest = added;
    return GEM_OK;
}

static bool say(const char *text) {
    return write(STDERR_FILENO, text, strlen(text)) >= 0;
}

bool gem_inputs_report_shrunk(void) {
    for (const input *known = newest; known; known = known->older) {
        struct stat now;
        if (stat(known->path, &now) == 0 && is_same(&known->file, &now) &&
            now.st_size < known->file.st_size) {
            if (say("gemsxr: ") && say(known->path))
                say(" shrank while it was being read\n");
            return true;
        }
    }
    return false;
}
