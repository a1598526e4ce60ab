#include "gen/no_events.h"

#include <math.h>

#include "base/error.h"
#include "gen/detector.h"

const char *const gem_silence_names[] = {"low_charge", "dead_channel", "dead_time"};

typedef struct inquiry {
    const gem_streams *streams;
    const gem_truth *truth;
    gem_detector detector;
    uint64_t dead_time;
    size_t next[GEM_MAX_STREAMS]; /* the first event that can still keep a channel dead */

    /* Of the photon in question. */
    uint64_t time;
    gem_silence cause;
} inquiry;

/* Whether an event can have kept the strip dead when the photon's own was due. Photons are asked
 * about in time order. In an overlay, the copied streams have no part in the dead time. */
static bool was_busy(inquiry *self, uint32_t strip, uint64_t time) {
    const uint64_t from = time - GEM_MIN(time, self->dead_time);
    for (size_t s = 0; s < self->streams->count && self->dead_time; s++) {
        const gem_span *span = &self->streams->span[s];
        if (!self->truth->origins[s] ||
            strip - span->first_channel >= gem_record_channels(span->record))
            continue;
        while (self->next[s] < span->events && gem_span_time(span, self->next[s]) < from)
            self->next[s]++;
        for (size_t i = self->next[s]; i < span->events; i++) {
            const gem_event event = gem_span_event(span, i);
            if (event.time > time && event.time - time > self->detector.max_delay)
                break;
            if (event.channel == strip)
                return true;
        }
    }
    return false;
}

/* A strip is considered only if a photon of this energy and place leaves, on average, enough charge
 * on it to fire. */
static void examine(void *context, uint32_t strip, double signal) {
    inquiry *self = context;
    const gem_detector *detector = &self->detector;
    if (self->cause == GEM_DEAD_TIME || signal * detector->responses[strip] < detector->threshold)
        return;
    if (detector->is_dead[strip])
        self->cause = GEM_DEAD_CHANNEL;
    else if (was_busy(self, strip, self->time))
        self->cause = GEM_DEAD_TIME;
}

static gem_silence explain(inquiry *self, gem_true_photon photon) {
    gem_photon landed = {.energy = photon.energy};
    self->time = photon.time;
    self->cause = GEM_LOW_CHARGE;
    if (self->detector.strips &&
        gem_photon_land(&self->detector.grid, (gem_spot){photon.position, photon.y}, &landed))
        gem_detector_mean_signals(&self->detector, &landed, examine, self);
    return self->cause;
}

gem_status gem_silences_count(const gem_streams *streams, const gem_truth *truth,
                              const gem_config *config, uint64_t counts[GEM_SILENCES]) {
    inquiry self = {.streams = streams, .truth = truth, .dead_time = config->detector.dead_time};
    /* A detector that is not described has no strips, and so no cause but low charge. */
    const gem_status status =
        config->detector.channels.given ? gem_detector_open(config, &self.detector) : GEM_OK;
    for (size_t p = 0; p < truth->count && status == GEM_OK; p++)
        if (!gem_truth_photon(truth, p).events)
            counts[explain(&self, gem_truth_photon(truth, p))]++;
    gem_detector_close(&self.detector);
    return status;
}
