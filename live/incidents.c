#include "live/incidents.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/trace.h"
#include "base/util.h"
#include "live/socket.h"

enum { LINES_A_SECOND = 4 };

const char *const gem_incident_names[GEM_INCIDENTS] = {
    "gap",  "restart", "late",    "unsorted",    "bad_channel", "oversized",  "malformed",
    "leap", "quiet",   "overrun", "forced_pack", "stopped",     "unrecorded", "slow_subscriber"};

void gem_log_line(gem_log *log, const char *format, ...) {
    char line[2 * GEM_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (log)
        log(line);
}

void gem_incident_report(gem_incidents *incidents, gem_incident kind, uint64_t dropped_events,
                         const char *format, ...) {
    struct gem_incident_kind *own = &incidents->kinds[kind];
    incidents->losses.incidents[kind]++;
    incidents->losses.dropped_events[kind] += dropped_events;
    const uint64_t now = gem_now_ns();
    if (now - own->second_began_ns >= GEM_NS_PER_S) {
        own->second_began_ns = now;
        own->logged_that_second = 0;
    }
    if (!incidents->log || own->logged_that_second == LINES_A_SECOND) {
        own->unlogged++;
        return;
    }
    char text[512], more[48] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (own->unlogged)
        snprintf(more, sizeof more, " (after %" PRIu64 " more)", own->unlogged);
    gem_log_line(incidents->log, "%s: %s%s", gem_incident_names[kind], text, more);
    own->logged_that_second++;
    own->unlogged = 0;
}

static bool are_apart(gem_ticks earlier, gem_ticks later) {
    return later.first > earlier.last && later.first - earlier.last > 1;
}

/* If there is no room for another mark, an existing one is widened, which flags too many slices
 * rather than too few. */
void gem_incident_mark(gem_incidents *incidents, gem_incident kind, gem_ticks ticks) {
    struct gem_incident_kind *own = &incidents->kinds[kind];
    ticks.last = GEM_MAX(ticks.first, ticks.last);
    gem_ticks *mark = own->marks, *end = own->marks + own->mark_count;
    while (mark < end && (are_apart(*mark, ticks) || are_apart(ticks, *mark)))
        mark++;
    if (mark == own->marks + GEM_COUNT(own->marks))
        mark--;
    else if (mark == end)
        own->marks[own->mark_count++] = ticks;
    *mark = (gem_ticks){GEM_MIN(mark->first, ticks.first), GEM_MAX(mark->last, ticks.last)};
}

void gem_incidents_clear_marks(gem_incidents *incidents) {
    for (unsigned kind = 0; kind < GEM_INCIDENTS; kind++)
        incidents->kinds[kind].mark_count = 0;
}

uint32_t gem_incidents_take_flags(gem_incidents *incidents, uint64_t last_tick) {
    uint32_t flags = 0;
    for (unsigned kind = 0; kind < GEM_INCIDENTS; kind++) {
        struct gem_incident_kind *own = &incidents->kinds[kind];
        for (size_t i = own->mark_count; i-- > 0;) {
            if (own->marks[i].first <= last_tick)
                flags |= 1u << kind;
            if (own->marks[i].last <= last_tick)
                own->marks[i] = own->marks[--own->mark_count];
        }
    }
    return flags;
}
