/* The .tpx3 files of Timepix3 chips, read as a table of hits (docs/import.md). */
#ifndef GEM_IO_TIMEPIX_H
#define GEM_IO_TIMEPIX_H

#include "core/settings.h"
#include "io/sorter.h"
#include "io/timebase.h"

enum { GEM_TIMEPIX_SIDE = 256, GEM_TIMEPIX_PADS = GEM_TIMEPIX_SIDE * GEM_TIMEPIX_SIDE };

/* What one file hands on to the next. It starts zeroed. */
typedef struct gem_timepix {
    gem_rollover clock;   /* which all chips share */
    uint64_t other_words; /* within chunks, and not hits */
} gem_timepix;

bool gem_path_is_timepix(const char *path);

/* Sets the chips' clock and pads, and cuts and axes that suit their hits. */
gem_status gem_timepix_settings(gem_settings *settings);

/* Refuses settings that would misplace the hits in time or space. */
gem_status gem_timepix_check(const gem_config *config, bool has_cabling);

/* The columns are `card`, which is the chip, `channel`, `x` and `y` on that chip, `charge` and
 * `time`, whose rollovers are unwrapped. The query must have a warner. If `shortcut` is given, it
 * gets each hit in place of the query's handler, with each chip's channels after the last one's. */
gem_status gem_timepix_read(const char *path, gem_timepix *series, const gem_query *query,
                            gem_event_handler *shortcut);

#endif
