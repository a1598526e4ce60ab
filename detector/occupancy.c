#include "detector/occupancy.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"

enum { NEIGHBOURS = 3, HOT_FACTOR = 3, DEAD_FACTOR = 20, LEAST_EVIDENCE = 40 };

/* The median of the nearest channels on one side that have events, or NaN if there are none. */
static double beside(const gem_occupancy *self, const uint32_t *live, long count, long from,
                     long step) {
    double values[NEIGHBOURS];
    int found = 0;
    for (long i = from; i >= 0 && i < count && found < NEIGHBOURS; i += step)
        values[found++] = (double)self->events[live[i]];
    if (found < NEIGHBOURS)
        return NAN;
    return fmax(fmin(values[0], values[1]), fmin(fmax(values[0], values[1]), values[2]));
}

/* A cloud covers several strips, so even a narrow beam does not lift one far above both sides. */
static gem_health judge(double events, double left, double right) {
    const double low = fmin(left, right), high = fmax(left, right);
    if (low >= LEAST_EVIDENCE && events * DEAD_FACTOR < low)
        return GEM_DEAD;
    return events > HOT_FACTOR * high + LEAST_EVIDENCE ? GEM_HOT : GEM_HEALTHY;
}

static void judge_channels(gem_occupancy *self, bool knows_ends, uint32_t *live) {
    long count = 0, passed = 0;
    for (uint32_t channel = 0; channel < self->channels; channel++)
        if (self->events[channel])
            live[count++] = channel;
    for (uint32_t channel = knows_ends || !count ? 0 : live[0]; channel < self->channels;
         channel++) {
        const double left = beside(self, live, count, passed - 1, -1);
        passed += self->events[channel] > 0;
        self->health[channel] = (uint8_t)judge((double)self->events[channel], left,
                                               beside(self, live, count, passed, 1));
    }
}

typedef struct scratch {
    uint64_t events[GEM_WIDE_CARD_CHANNELS];
    uint32_t live[GEM_MAX_LOCAL_CHANNELS];
} scratch;

gem_status gem_occupancy_measure(const gem_streams *streams, const gem_config *config,
                                 gem_occupancy **occupancy) {
    gem_occupancy *self = *occupancy = calloc(1, sizeof *self);
    scratch *room = self ? malloc(sizeof *room) : NULL;
    if (!room) {
        free(self);
        *occupancy = NULL;
        return gem_fail_memory();
    }
    self->channels = (uint32_t)config->detector.channels.value;
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        uint64_t *events = room->events;
        gem_stream_occupancy(streams, s, events);
        for (uint32_t c = 0; c < gem_record_channels(span->record); c++)
            if (events[c]) {
                self->events[span->first_channel + c] += events[c];
                self->channels = GEM_MAX(self->channels, span->first_channel + c + 1);
                self->fired[s]++;
            }
    }
    judge_channels(self, config->detector.channels.given, room->live);
    free(room);
    return GEM_OK;
}
