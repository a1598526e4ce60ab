#include "detector/occupancy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

/* Judges the channels from `first` to before `end`, `step` apart, which lie in one line. Unless the
 * detector's ends are known, the line is taken to reach only as far as its events. */
static void judge_line(gem_occupancy *self, uint32_t first, uint32_t end, uint32_t step,
                       bool knows_ends, uint32_t *live) {
    long count = 0, passed = 0;
    for (uint32_t channel = first; channel < GEM_MIN(end, self->channels); channel += step)
        if (self->events[channel])
            live[count++] = channel;
    if (!count)
        return;
    end = knows_ends ? GEM_MIN(end, self->channels) : live[count - 1] + 1;
    for (uint32_t channel = knows_ends ? first : live[0]; channel < end; channel += step) {
        const double left = beside(self, live, count, passed - 1, -1);
        passed += self->events[channel] > 0;
        if (self->health[channel] == GEM_HEALTHY)
            self->health[channel] = (uint8_t)judge((double)self->events[channel], left,
                                                   beside(self, live, count, passed, 1));
    }
}

/* Every photon fires all planes, so a plane with no events is dead if another has some. */
static void judge_planes(gem_occupancy *self, const gem_readout *readout) {
    const uint32_t strips = readout->columns, planes = gem_layout_planes(readout->layout);
    uint64_t events[GEM_MOST_PLANES] = {0}, most = 0;
    for (uint32_t channel = 0; channel < planes * strips; channel++) {
        events[channel / strips] += self->events[channel];
        most = GEM_MAX(most, events[channel / strips]);
    }
    for (uint32_t plane = 0; plane < planes && most >= LEAST_EVIDENCE; plane++)
        if (!events[plane]) {
            memset(self->health + (size_t)plane * strips, GEM_DEAD, strips);
            self->channels = GEM_MAX(self->channels, (plane + 1) * strips);
        }
}

/* A pad is judged in its row and in its column, so that a faulty row or column shows too. */
static void judge_channels(gem_occupancy *self, const gem_config *config, uint32_t *live) {
    const gem_readout *readout = &config->readout;
    const bool knows_ends = config->detector.channels.given;
    const uint32_t columns = readout->layout == GEM_ROW ? self->channels : readout->columns;
    for (uint32_t first = 0; first < self->channels; first += columns)
        judge_line(self, first, first + columns, 1, knows_ends, live);
    for (uint32_t x = 0; gem_layout_has_pads(readout->layout) && x < columns; x++)
        judge_line(self, x, self->channels, columns, knows_ends, live);
    judge_planes(self, readout);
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
    judge_channels(self, config, room->live);
    free(room);
    return GEM_OK;
}
