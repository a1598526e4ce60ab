/* Any number of results, each once, in the order of their dates (docs/history.md). */
#ifndef GEM_BENCH_HISTORY_H
#define GEM_BENCH_HISTORY_H

#include "bench/summary.h"

typedef struct gem_run {
    gem_summary summary;
    char id[33]; /* a digest of the content, in hexadecimal */
    char *path;  /* the shortest of those that hold this content */
    char *rerun; /* a command for a shell */
    gem_label host;
    size_t host_number;   /* from 1, in the order in which the hosts first appear */
    gem_short_text build; /* the start of the commit, with "+" if the tree was dirty */
} gem_run;

typedef struct gem_history {
    size_t count, capacity;
    gem_run *runs;
} gem_history;

/* Reads result files, and those in and below folders. `note` hears of the other JSON files there.
 * `paths` ends with NULL. Release the history even after a failure. */
gem_status gem_history_read(char *const *paths, void (*note)(const char *format, ...),
                            gem_history *history);
void gem_history_release(gem_history *history);

#endif
