/* What goes wrong in a live run. Each incident is counted, logged, and flagged on slices. */
#ifndef GEM_LIVE_INCIDENTS_H
#define GEM_LIVE_INCIDENTS_H

#include <stddef.h>
#include <stdint.h>

/* Bit N of a slice's flags stands for incident N, in files too, so new ones go at the end. */
typedef enum gem_incident {
    GEM_GAP,
    GEM_RESTART,
    GEM_LATE,
    GEM_UNSORTED,
    GEM_BAD_CHANNEL,
    GEM_OVERSIZED,
    GEM_MALFORMED,
    GEM_LEAP,
    GEM_QUIET,
    GEM_OVERRUN,
    GEM_FORCED_PACK,
    GEM_STOPPED,
    GEM_UNRECORDED,
    GEM_SLOW_SUBSCRIBER,
    GEM_INCIDENTS
} gem_incident;

extern const char *const gem_incident_names[GEM_INCIDENTS];

typedef struct gem_losses {
    uint64_t incidents[GEM_INCIDENTS];
    uint64_t dropped_events[GEM_INCIDENTS]; /* that arrived, and were not analysed */
    uint64_t missing_messages;              /* by their sequence numbers */
} gem_losses;

/* Both ends are included. */
typedef struct gem_ticks {
    uint64_t first, last;
} gem_ticks;

typedef void gem_log(const char *line);

/* Does nothing if `log` is NULL. */
void gem_log_line(gem_log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* It starts zeroed, but for `log`, which may be NULL. */
typedef struct gem_incidents {
    gem_log *log;
    gem_losses losses;
    struct gem_incident_kind {
        uint64_t second_began_ns, logged_that_second, unlogged;
        size_t mark_count;
        gem_ticks marks[64];
    } kinds[GEM_INCIDENTS];
} gem_incidents;

/* Counts an incident and the events that it cost. Of each kind, a few a second are logged. */
void gem_incident_report(gem_incidents *incidents, gem_incident kind, uint64_t dropped_events,
                         const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Flags the slices that hold these ticks. If those have been delivered already, the next slice is
 * flagged instead. */
void gem_incident_mark(gem_incidents *incidents, gem_incident kind, gem_ticks ticks);

/* Call this when a new time axis starts, on which the old ticks mean nothing. */
void gem_incidents_clear_marks(gem_incidents *incidents);

/* The flags of the next slice, which ends with this tick. */
uint32_t gem_incidents_take_flags(gem_incidents *incidents, uint64_t last_tick);

#endif
