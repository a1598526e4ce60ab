/* The files that this process has opened to read. One thread adds to them; any may look. */
#ifndef GEM_IO_INPUTS_H
#define GEM_IO_INPUTS_H

#include <stdbool.h>

#include "gemsxr.h"

/* A path that names no regular file is passed over. */
gem_status gem_inputs_add(const char *path);

/* The name of the input that would be lost if a file were renamed to `path`, or NULL. */
const char *gem_inputs_find(const char *path);

/* Reading a mapped file past its new end raises SIGBUS. If an input has shrunk, this says so on
 * standard error and returns true. It is safe in a signal handler. */
bool gem_inputs_report_shrunk(void);

#endif
