/* The rolling time counters of an import: one for each card in each file, or one for all. A counter
 * takes its first reading to lie before any rollover, and this warns where that is in doubt. */
#ifndef GEM_IO_ROLLOVERS_H
#define GEM_IO_ROLLOVERS_H

#include "core/record.h"
#include "io/timebase.h"

#define GEM_NO_CARD UINT64_MAX

typedef struct gem_card_rollover {
    gem_rollover rollover;
    uint64_t card;
} gem_card_rollover;

typedef struct gem_file_rollovers {
    const char *path;
    gem_timebase timebase;
    size_t count;
    gem_card_rollover cards[GEM_MAX_STREAMS];
    gem_rollover latest; /* of all its cards */
} gem_file_rollovers;

/* It starts zeroed, but for the first two fields. */
typedef struct gem_rollovers {
    bool is_shared;
    gem_warner *warn;

    gem_file_rollovers file, previous;
    const gem_card_rollover *newest; /* until its first reading has been checked */
    uint64_t first_reading;          /* of the file */
    /* `file_of` is the file in which a strip last fired; files count from 1. */
    size_t file_number, file_of[GEM_MAX_LOCAL_CHANNELS];
    bool warned_of_card, warned_of_file;
} gem_rollovers;

void gem_rollovers_begin_file(gem_rollovers *counters, const char *path, const gem_timebase *base);

gem_status gem_rollovers_find(gem_rollovers *counters, uint64_t card, gem_rollover **counter);

/* Call it for each hit, once its counter has taken the reading. */
void gem_rollovers_check(gem_rollovers *counters, const gem_rollover *counter, uint64_t reading,
                         uint32_t strip);

#endif
