#include "io/doubts.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "io/layout.h"

/* Among fewer rows, small numbers add up by chance. */
enum { FEWEST_SUMMED_ROWS = 3 };

/* This is over two years at 1 GHz. A wrong layout puts other bytes in the highest one of a time. */
#define LONGEST_LIKELY_SPAN (UINT64_C(1) << 56)

void gem_doubts_add(gem_doubts *doubts, uint64_t channel, uint64_t charge, uint64_t time) {
    doubts->last_is_totals =
        doubts->rows >= FEWEST_SUMMED_ROWS && channel == doubts->channel_sum &&
        ((charge && charge == doubts->charge_sum) || (time && time == doubts->time_sum));
    doubts->channel_sum += channel;
    doubts->charge_sum += charge;
    doubts->time_sum += time;
    doubts->zero_rows += !(channel | charge | time);
    doubts->earliest = doubts->rows++ ? GEM_MIN(doubts->earliest, time) : time;
    doubts->latest = GEM_MAX(doubts->latest, time);
}

void gem_doubts_voice(const gem_doubts *doubts, const char *path, const char *assumed_layout,
                      gem_warner *warn) {
    if (doubts->last_is_totals)
        gem_warn(warn,
                 "%s: the last row is the sum of those above, but is taken as a hit; if it is a "
                 "row of totals, delete it",
                 path);
    if (doubts->zero_rows > 1)
        gem_warn(warn,
                 "%s: %" PRIu64 " rows are all zeros, as rows that were never written are; "
                 "--where 'time>0' leaves them out",
                 path, doubts->zero_rows);
    if (assumed_layout && doubts->latest - doubts->earliest > LONGEST_LIKELY_SPAN)
        gem_warn(warn,
                 "%s was read as %s, and its times span %.2g ticks; %sif it is "
                 "another maker's file, give its --layout",
                 path, assumed_layout, (double)(doubts->latest - doubts->earliest),
                 strcmp(assumed_layout, GEM_OWN_LAYOUT)
                     ? ""
                     : "if its records have 12 bytes, --set dataset.record=wide; ");
}
