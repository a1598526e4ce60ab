/* Outputs that appear whole or not at all. Each is written under a hidden name beside its place,
 * and renamed when it is complete. Only the thread that called gem_output_guard may use an output,
 * unless it is a lasting one (GEM_LASTING). */
#ifndef GEM_IO_OUTPUT_H
#define GEM_IO_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

#include "gemsxr.h"

typedef struct gem_output gem_output;

/* From now on, a signal that ends the process first removes the unfinished outputs, and a file that
 * the process reads cannot also be an output. */
void gem_output_guard(void);

/* From now on SIGINT, SIGTERM and SIGHUP are only noted, so that the caller can save its work. A
 * later SIGINT or SIGTERM is from someone who will not wait, and ends the process. */
void gem_output_defer_interrupt(void);
bool gem_output_interrupted(void);

/* Open before the work starts, so that a bad path costs nothing. A symbolic link is replaced, and
 * what it points to is left alone. */
gem_status gem_output_open(const char *path, gem_output **output);

enum {
    GEM_REPLACES_INPUTS = 1, /* the user has asked to rewrite it in place */
    /* What is written is worth having even if the rest never comes. Until it is committed, the file
     * is named NAME.unfinished-XXXXXX.EXTENSION, and it is left behind if it was ever synced. A
     * lasting output is also durable (gem_output_make_durable). */
    GEM_LASTING = 2
};
gem_status gem_output_open_as(const char *path, unsigned manner, gem_output **output);

/* For data that cannot be made again: the commit waits until the disk holds the file and its name.
 */
void gem_output_make_durable(gem_output *output);

/* Creates the folder if it is missing. One that was created is removed again unless something is
 * put in it. */
gem_status gem_output_open_folder(const char *path, gem_output **output);

FILE *gem_output_file(const gem_output *output);
const char *gem_output_path(const gem_output *output);

bool gem_output_is_lasting(const gem_output *output);

/* For a library that insists on opening the file itself. */
const char *gem_output_unfinished_path(const gem_output *output);

/* Whether the output's disk has room for this much more. */
bool gem_output_has_room(const gem_output *output, double bytes);

/* Waits until the disk holds what has been written so far. */
gem_status gem_output_sync(gem_output *output);

/* Whether a lasting output would be left behind if it were closed; abandoning it prevents that. */
bool gem_output_stays(const gem_output *output);
void gem_output_abandon(gem_output *output);

/* Puts the files in their places, in order, once all were written without error. */
gem_status gem_output_commit(gem_output *const *outputs, size_t count);

/* Removes the output unless it was committed. Accepts NULL. */
void gem_output_close(gem_output *output);

bool gem_path_is_hdf5(const char *path);

#endif
