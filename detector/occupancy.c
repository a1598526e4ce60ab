#include "detector/occupancy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { NEIGHBOURS = 3, HOT_FACTOR = 3, DEAD_FACTOR = 20, LEAST_EVIDENCE = 40 };

/* A row, a plane or a column: the channels from `first` to before `end`, `step` apart. */
typedef struct line {
    uint32_t first, end, step;
    uint32_t across; /* the step to the next line of pads, or 0 */
    uint32_t *live;  /* those that have events */
    long count;
} line;

/* What the nearest channels that have events show on one side. */
typedef struct side {
    double level; /* their median, or NaN if they are too few */
    bool
        fades; /* the nearest has far fewer events than the next two, along the line or across it */
} side;

static side beside(const gem_occupancy *self, const line *along, long from, long step) {
    const double faded = 0.6;
    double values[NEIGHBOURS];
    int found = 0;
    for (long i = from; i >= 0 && i < along->count && found < NEIGHBOURS; i += step)
        values[found++] = (double)self->events[along->live[i]];
    if (found < NEIGHBOURS)
        return (side){NAN, false};
    const long nearest = along->live[from], across = along->across;
    const uint64_t *events = self->events + nearest;
    double most = fmin(values[1], values[2]); /* the lesser of two, since one may be hot */
    if (nearest >= 2 * across)
        most = fmax(most, (double)GEM_MIN(events[-across], events[-2 * across]));
    if (nearest + 2 * across < self->channels)
        most = fmax(most, (double)GEM_MIN(events[across], events[2 * across]));
    return (side){fmax(fmin(values[0], values[1]), fmin(fmax(values[0], values[1]), values[2])),
                  values[0] < faded * most};
}

/* A cloud covers several strips, so even a narrow beam does not lift one far above both sides. For
 * the same reason the counts fade towards a shadow, whereas a fault cuts them off. */
static gem_health judge(double events, side left, side right, bool may_be_shadow) {
    const double low = fmin(left.level, right.level), high = fmax(left.level, right.level);
    if (low >= LEAST_EVIDENCE && events * DEAD_FACTOR < low)
        return may_be_shadow && (left.fades || right.fades) ? GEM_HEALTHY : GEM_DEAD;
    return events > HOT_FACTOR * high + LEAST_EVIDENCE ? GEM_HOT : GEM_HEALTHY;
}

/* Unless the detector's ends are known, the line is taken to reach only as far as its events. */
static void judge_line(gem_occupancy *self, line along, bool knows_ends) {
    uint32_t *live = along.live, end = GEM_MIN(along.end, self->channels);
    long passed = 0;
    for (uint32_t channel = along.first; channel < end; channel += along.step)
        if (self->events[channel])
            live[along.count++] = channel;
    if (!along.count)
        return;
    end = knows_ends ? end : live[along.count - 1] + 1;
    for (uint32_t channel = knows_ends ? along.first : live[0]; channel < end;
         channel += along.step) {
        const side left = beside(self, &along, passed - 1, -1);
        const uint32_t from = passed ? live[passed - 1] + along.step : along.first;
        passed += self->events[channel] > 0;
        const bool is_in_gap = (passed < along.count ? live[passed] : end) - from > along.step;
        if (self->health[channel] == GEM_HEALTHY)
            self->health[channel] =
                (uint8_t)judge((double)self->events[channel], left, beside(self, &along, passed, 1),
                               is_in_gap || along.across);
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
    const bool knows_ends = config->detector.channels.given,
               has_pads = gem_layout_has_pads(readout->layout);
    const uint32_t columns = readout->layout == GEM_ROW ? self->channels : readout->columns;
    for (uint32_t first = 0; first < self->channels; first += columns)
        judge_line(self, (line){first, first + columns, 1, has_pads ? columns : 0, live, 0},
                   knows_ends);
    for (uint32_t x = 0; has_pads && x < columns; x++)
        judge_line(self, (line){x, self->channels, columns, 1, live, 0}, knows_ends);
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
