#include "live/clean.h"

static bool is_clean(const gem_span *span, gem_ticks allowed, uint32_t channel_limit) {
    if (span->first_channel + gem_record_channels(span->record) > channel_limit)
        return false;
    return !span->events ||
           (gem_span_time(span, 0) >= allowed.first &&
            gem_span_time(span, span->events - 1) <= allowed.last && !gem_span_find_disorder(span));
}

static void drop(gem_dropped *dropped, uint64_t first, uint64_t last) {
    if (!dropped->events++)
        dropped->ticks = (gem_ticks){first, last};
    dropped->ticks.first = GEM_MIN(dropped->ticks.first, first);
    dropped->ticks.last = GEM_MAX(dropped->ticks.last, last);
}

/* Whether the time after event `i` could follow `previous`. If not, `next` is the last allowed. */
static bool find_next(const gem_span *span, size_t i, uint64_t previous, gem_ticks allowed,
                      uint64_t *next) {
    const uint64_t time = i + 1 < span->events ? gem_span_time(span, i + 1) : allowed.last;
    const bool fits = time >= previous && time <= allowed.last;
    *next = fits ? time : allowed.last;
    return fits;
}

uint64_t gem_clean_start(gem_span span, gem_ticks allowed, uint32_t channel_limit) {
    for (size_t i = 0; i < span.events; i++) {
        const gem_event event = gem_span_event(&span, i);
        uint64_t next;
        find_next(&span, i, allowed.first, allowed, &next);
        if (event.time >= allowed.first && event.time <= next && event.channel < channel_limit)
            return event.time;
    }
    return UINT64_MAX;
}

gem_cleaning gem_clean(gem_span span, gem_ticks allowed, uint32_t channel_limit) {
    const size_t events = span.events;
    if (is_clean(&span, allowed, channel_limit))
        return (gem_cleaning){.kept = events};
    gem_cleaning result = {0};
    uint64_t previous = allowed.first;
    for (size_t i = 0; i < events; i++) {
        const gem_event event = gem_span_event(&span, i);
        uint64_t next;
        const bool next_fits = find_next(&span, i, previous, allowed, &next);
        /* A single time that is too high is dropped, rather than all the events that follow it. */
        const bool sticks_out = event.time > next;
        if (event.time < allowed.first && !result.kept) {
            drop(&result.late, event.time, event.time);
        } else if (event.time < previous || sticks_out) {
            drop(&result.unsorted, previous, next_fits ? next : previous);
        } else if (event.channel >= channel_limit) {
            drop(&result.bad_channel, event.time, event.time);
        } else {
            gem_span_put(&span, result.kept++, event);
            previous = event.time;
        }
    }
    return result;
}
