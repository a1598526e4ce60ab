/* What one rank makes of one part, as a single message to rank 0.
 *
 * Under the pack rule, a pack that reaches into the part from before it (its head), or out of it
 * (its tail), is only folded into a row for each channel. The whole packs between them go through
 * the driver.
 *
 * Under the local rule, the whole part goes through the driver. The events of the clusters that may
 * go on outside it (its leftovers) are sent as they are. */
#ifndef GEM_MPI_REPORT_H
#define GEM_MPI_REPORT_H

#include "core/carry.h"
#include "core/driver.h"
#include "mpi/divider.h"
#include "mpi/patches.h"

typedef struct gem_report {
    bool failed;       /* then nothing else holds, and the rank has the message */
    bool head_goes_on; /* through all of the part, and into the next */
    uint32_t head_rows, tail_rows;
    uint64_t counters[GEM_COUNTERS]; /* all of the events; the rest, of what the driver judged */
    uint64_t leftovers;              /* which follow the bins */
    gem_optional after;              /* the next part's first tick */

    /* The driver's slices: those that others may add to as well, the ones that are finished, and
     * more that others may add to. Under the pack rule, at most one at each end is shared. */
    uint64_t first_slice, shared_before, finished, shared_after;
    bool keeps_finished;     /* they stayed on the rank */
    bool is_narrow;          /* every bin fits in a byte, and is sent as one */
    uint64_t carried_slices; /* their bins follow the rows */
    gem_carried_row rows[];
} gem_report;

/* The bins of the carried slices: in the report, or widened into `room`. */
const uint32_t *gem_report_bins(const gem_report *report, const gem_rule *rule, uint32_t *room);

const gem_event *gem_report_leftovers(const gem_report *report, const gem_rule *rule);

/* Makes the reports of one rank. */
typedef struct gem_reporter {
    const gem_rule *rule;
    const gem_calibration *calibration; /* or NULL */
    uint8_t *calibrated;                /* room for a part's calibrated events */
    size_t most_events;                 /* of a part */
    uint64_t most_slices;
    gem_driver *driver;   /* whose window has that many */
    const gem_sink *keep; /* takes the finished slices in place of the report, unless NULL */
    bool narrows;         /* its reports, since they travel */
    gem_carry carry;
} gem_reporter;

/* Reports are sent as 32-bit words: the most that one can have, and those that this one has. Both
 * are even, so that what follows is aligned. */
gem_u128 gem_reporter_most_words(const gem_reporter *reporter);
int gem_report_words(const gem_report *report, const gem_rule *rule);

/* What the ranks have counted of a part already (sifter.h). */
typedef struct gem_sifted {
    gem_counters counters;
    gem_patches patches;
} gem_sifted;

/* Unless `sifted` is NULL, the part's events are only the leftovers of that, and are calibrated. */
gem_status gem_report_make(gem_reporter *reporter, const gem_part *part, const gem_sifted *sifted,
                           gem_report *report);

/* Two of its steps. The first points the events at the reporter's calibrated copy, if it needs one.
 * The second takes a part through a driver, whose time axis is just the part's slices. */
gem_status gem_reporter_calibrate(const gem_reporter *reporter, gem_streams *events);
gem_status gem_reporter_drive(const gem_reporter *reporter, gem_driver *driver,
                              const gem_part *part, const gem_sink *sink,
                              uint64_t counters[GEM_COUNTERS], const gem_events **leftovers);

#endif
