#include "live/alarm.h"

#include <inttypes.h>
#include <math.h>

gem_status gem_alarm_open(gem_alarm *alarm, const char *lines, const gem_config *config,
                          const gem_axes *axes) {
    *alarm->totals =
        (gem_alarm_totals){.is_watched = true, .began_seconds = NAN, .ratio = NAN, .usual = NAN};
    alarm->clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    GEM_TRY(gem_watch_open(lines, config, axes, &alarm->watch));
    gem_watch_retune(alarm->watch, alarm->tuner->calibration);
    return GEM_OK;
}

const gem_plasma_view *gem_alarm_judge(gem_alarm *alarm, const gem_slice *slice, bool is_whole) {
    if (!alarm->watch)
        return NULL;
    if (slice->version != alarm->version)
        gem_watch_retune(alarm->watch, alarm->tuner->calibration);
    alarm->version = slice->version;
    alarm->is_whole = is_whole;
    return gem_watch_take(alarm->watch, slice, is_whole);
}

/* Once a pulse each, so that silence is not taken for all clear. */
static void note_doubts(gem_alarm *alarm, const gem_slice *slice, const gem_plasma_view *view) {
    if (!alarm->is_whole && !alarm->told_of_gaps)
        gem_log_line(alarm->log,
                     "slice %" PRIu64 " lacks events, and no alarm can begin in such a slice",
                     slice->number);
    if (alarm->is_whole && view->frame.is_poor && !alarm->told_of_fit)
        gem_log_line(alarm->log,
                     "the image of slice %" PRIu64
                     " does not explain its counts; if that goes on, check that the cards send "
                     "every channel that has a line",
                     slice->number);
    alarm->told_of_gaps |= !alarm->is_whole;
    alarm->told_of_fit |= alarm->is_whole && view->frame.is_poor;
    alarm->totals->unjudged += isnan(view->ratio) != 0;
}

void gem_alarm_note(gem_alarm *alarm, const gem_slice *slice, const gem_plasma_view *view) {
    if (!view)
        return;
    gem_alarm_totals *totals = alarm->totals;
    const double seconds = (double)slice->start / alarm->clock_hz;
    if (view->is_alarm && !totals->is_on) {
        totals->count++;
        totals->began_seconds = seconds;
        gem_log_line(alarm->log,
                     "alarm at slice %" PRIu64 " (%.13g s): in the core, the impurity's band is "
                     "%.3g times the rest, and usually %.3g",
                     slice->number, seconds, view->ratio, view->usual);
    } else if (!view->is_alarm && totals->is_on) {
        gem_log_line(alarm->log, "the alarm ended at slice %" PRIu64 " (%.13g s)", slice->number,
                     seconds);
    }
    note_doubts(alarm, slice, view);
    totals->is_on = view->is_alarm;
    totals->slices += view->is_alarm;
    totals->ratio = view->ratio;
    totals->usual = view->usual;
}

void gem_alarm_restart(gem_alarm *alarm) {
    if (!alarm->watch)
        return;
    if (alarm->totals->is_on)
        gem_log_line(alarm->log, "the alarm ended with the pulse");
    alarm->totals->is_on = alarm->told_of_gaps = alarm->told_of_fit = false;
    gem_watch_restart(alarm->watch);
}

void gem_alarm_close(gem_alarm *alarm) {
    gem_watch_close(alarm->watch);
}

json_t *gem_json_alarm(const gem_alarm_totals *totals) {
    return json_pack("{sI sb sI sI so so so}", "unjudged", (json_int_t)totals->unjudged, "on",
                     totals->is_on, "count", (json_int_t)totals->count, "slices",
                     (json_int_t)totals->slices, "began", gem_json_figure(totals->began_seconds),
                     "ratio", gem_json_figure(totals->ratio), "usual",
                     gem_json_figure(totals->usual));
}

json_t *gem_json_plasma(const gem_plasma_view *view) {
    const gem_frame *frame = &view->frame;
    const gem_pixels *pixels = &view->pixels;
    return json_pack("{sb so so so so so so so sb s{sf sf sf}}", "alarm", view->is_alarm, "ratio",
                     gem_json_figure(view->ratio), "usual", gem_json_figure(view->usual), "total",
                     gem_json_figure(frame->total), "core", gem_json_figure(frame->core), "r",
                     gem_json_figure(frame->r), "z", gem_json_figure(frame->z), "chi_squared",
                     gem_json_figure(frame->chi_squared), "poor", frame->is_poor, "pixels", "r",
                     pixels->r, "z", pixels->z, "side", pixels->side);
}
