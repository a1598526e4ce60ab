/* A server's watch over the plasma: it gives plasma/watch.h the slices, and logs and counts the
 * alarms. */
#ifndef GEM_LIVE_ALARM_H
#define GEM_LIVE_ALARM_H

#include "live/retune.h"
#include "plasma/watch.h"

typedef struct gem_alarm_totals {
    bool is_watched, is_on;
    uint64_t count, slices; /* alarms that began, and the slices that they lasted */
    uint64_t unjudged;      /* slices that lacked events, or were too dim */
    double began_seconds;   /* of the latest, by the cards' clock; NaN if there was none */
    double ratio, usual;    /* as in the latest gem_plasma_view */
} gem_alarm_totals;

/* It starts zeroed but for its first three fields, and does nothing unless it is opened. */
typedef struct gem_alarm {
    gem_alarm_totals *totals;
    const gem_tuner *tuner; /* which knows the masked channels */
    gem_log *log;           /* may be NULL */

    gem_watch *watch;
    double clock_hz;
    uint64_t version; /* of the latest slice, like the next */
    bool is_whole, told_of_gaps, told_of_fit;
} gem_alarm;

/* `lines` is as for gem_sight_read. Close it even after a failure. */
gem_status gem_alarm_open(gem_alarm *alarm, const char *lines, const gem_config *config,
                          const gem_axes *axes);

/* The view is valid until the next slice, and is NULL if the alarm is not open. */
const gem_plasma_view *gem_alarm_judge(gem_alarm *alarm, const gem_slice *slice, bool is_whole);

/* Counts and logs what was judged. It is a step of its own, so that a slow log cannot hold up the
 * alarm's publication. */
void gem_alarm_note(gem_alarm *alarm, const gem_slice *slice, const gem_plasma_view *view);

/* For a new pulse. */
void gem_alarm_restart(gem_alarm *alarm);

void gem_alarm_close(gem_alarm *alarm);

/* In these, a figure that is not known is null. */
json_t *gem_json_alarm(const gem_alarm_totals *totals);
json_t *gem_json_plasma(const gem_plasma_view *view); /* without the image */

#endif
