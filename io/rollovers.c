#include "io/rollovers.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"

void gem_rollovers_begin_file(gem_rollovers *counters, const char *path, const gem_timebase *base) {
    if (counters->is_shared)
        return;
    counters->previous = counters->file;
    counters->file = (gem_file_rollovers){.path = path, .timebase = *base};
    counters->file_number++;
    counters->newest = NULL;
}

static size_t place_of(const gem_file_rollovers *file, uint64_t card) {
    size_t i = 0;
    while (i < file->count && file->cards[i].card != card)
        i++;
    return i;
}

gem_status gem_rollovers_find(gem_rollovers *counters, uint64_t card, gem_rollover **counter) {
    gem_file_rollovers *file = &counters->file;
    card = counters->is_shared ? GEM_NO_CARD : card;
    const size_t i = place_of(file, card);
    if (i == GEM_MAX_STREAMS)
        return gem_fail(GEM_FAILED, "more than %d cards in one file", GEM_MAX_STREAMS);
    if (i == file->count) {
        file->cards[file->count++] = (gem_card_rollover){.card = card};
        counters->newest = &file->cards[i];
    }
    *counter = &file->cards[i].rollover;
    return GEM_OK;
}

/* Whether the reading would mean another time if it followed the hits of that file. */
static bool would_differ(const gem_file_rollovers *file, uint64_t reading) {
    return gem_rollover_unwrap(&file->latest, file->timebase.period, reading) != reading;
}

void gem_rollovers_check(gem_rollovers *counters, const gem_rollover *counter, uint64_t reading,
                         uint32_t strip) {
    if (counters->is_shared)
        return;
    gem_file_rollovers *file = &counters->file;
    const gem_file_rollovers *previous = &counters->previous;
    const gem_card_rollover *newest = counters->newest;
    if (!file->latest.has_begun)
        counters->first_reading = reading;
    if (newest && !counters->warned_of_card && would_differ(file, reading)) {
        gem_warn(counters->warn,
                 "%s: a rollover lies between the first hit of card %" PRIu64
                 " and the hits before it, so its times may be whole periods off; if the cards "
                 "share a clock and the rows are in order of arrival, give --global-counter",
                 file->path, newest->card);
        counters->warned_of_card = true;
    }
    /* A file may continue the one before if it has the same card, or a strip of it. An offset of
     * its own shows that the user has seen to that. */
    const bool may_continue = counters->file_of[strip] + 1 == counters->file_number ||
                              (newest && newest->card != GEM_NO_CARD &&
                               place_of(previous, newest->card) < previous->count);
    if (may_continue && !counters->warned_of_file &&
        previous->timebase.offset == file->timebase.offset &&
        would_differ(previous, counters->first_reading)) {
        gem_warn(counters->warn,
                 "%s and %s seem to be of one card, but each file counts its rollovers from 0; if "
                 "one continues the other, give --global-counter",
                 previous->path, file->path);
        counters->warned_of_file = true;
    }
    counters->newest = NULL;
    counters->file_of[strip] = counters->file_number;
    file->latest = (gem_rollover){true, GEM_MAX(file->latest.latest, counter->latest)};
}
