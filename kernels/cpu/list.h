/* The cluster list from the vector stages, on all threads. */
#ifndef GEM_KERNELS_CPU_LIST_H
#define GEM_KERNELS_CPU_LIST_H

#include "core/input.h"
#include "core/rows.h"

/* Gives the rows of gem_clusters_list. Of the options, `threads`, `isa` and `chunk` count. */
gem_status gem_cpu_list(const gem_input *input, const gem_options *options,
                        const gem_row_sink *sink);

#endif
