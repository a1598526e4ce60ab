#include "plasma/intervals.h"

#include <stdlib.h>

#include "base/error.h"

enum { LEAST_EVIDENCE = 40, ECHO_FACTOR = 10, EVENTS_A_STEP = 1 << 22 };

typedef struct tally {
    uint64_t window; /* the ticks in which a second event joins a cluster */
    uint64_t shortest, in_window, in_next_window;
    uint64_t octaves[64 + 1];
    uint64_t after_latest[GEM_WIDE_CARD_CHANNELS]; /* 0 until the card's channel has fired */
} tally;

static int octave_of(uint64_t ticks) {
    return 63 - __builtin_clzll(ticks | 1);
}

static void add_events(tally *self, const gem_span *span, const gem_calibration *calibration) {
    for (size_t i = 0; i < span->events; i++) {
        const gem_event event = gem_span_event(span, i);
        uint64_t *after_latest = &self->after_latest[event.channel - span->first_channel];
        if (*after_latest && !gem_is_masked(calibration, event.channel)) {
            const uint64_t interval = event.time - (*after_latest - 1);
            self->shortest = GEM_MIN(self->shortest, interval);
            self->octaves[octave_of(interval)]++;
            self->in_window += interval < self->window;
            self->in_next_window += interval - self->window < self->window;
        }
        *after_latest = event.time + 1;
    }
}

gem_status gem_intervals_measure(const gem_streams *streams, const gem_calibration *calibration,
                                 const gem_config *config, gem_intervals *found) {
    tally *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->window = (uint64_t)config->packs.max_gap + config->clusters.max_span + 1;
    self->shortest = UINT64_MAX;
    uint64_t events = 0;
    for (size_t s = 0; s < streams->count; s++) {
        gem_span rest = streams->span[s];
        events += rest.events;
        memset(self->after_latest, 0, gem_record_channels(rest.record) * sizeof(uint64_t));
        while (rest.events) {
            const gem_span part = gem_span_take(&rest, EVENTS_A_STEP);
            add_events(self, &part, calibration);
            gem_span_release(streams, &part);
        }
    }
    /* In sparse data the shortest interval is long by chance, but then few others lie near it. */
    const uint64_t *near = self->octaves + octave_of(self->shortest);
    found->dead_ticks = near[0] + near[1] >= LEAST_EVIDENCE ? self->shortest : 0;
    /* Chance fills both windows alike. Echoes on under 1 % of the events do no harm. */
    found->has_echoes = self->in_window > ECHO_FACTOR * self->in_next_window + LEAST_EVIDENCE &&
                        self->in_window > events / 100;
    free(self);
    return GEM_OK;
}
