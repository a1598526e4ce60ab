/* The process's ranges as a Chrome trace, which Perfetto opens. One recording runs at a time. */
#ifndef GEM_IO_CHROME_TRACE_H
#define GEM_IO_CHROME_TRACE_H

#include "io/output.h"

/* Opens the output, and starts recording. With a NULL path, none of these does anything. */
gem_status gem_chrome_trace_start(const char *path);

/* Ends the recording. Writes it only if `status` is GEM_OK, and passes a failure on. */
gem_status gem_chrome_trace_finish(gem_status status);

#endif
