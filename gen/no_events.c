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
} inquiry;

/* Whether an event can have kept the strip dead when the photon's own was due. Photons are asked
 * about in time order. In an overlay, the copied streams have no part in the dead time. */
static bool was_busy(inquiry *self, uint32_t strip, uint64_t time) {
    const uint64_t from = time - GEM_MIN(time, self->dead_time);
    for (size_t s = 0; s < self->streams->count && self->dead_time; s++) {
        const gem_span *span = &self->streams->span[s];
        if (!self->truth->origins[s] || strip - span->first_channel >= GEM_CARD_CHANNELS)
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
static gem_silence explain(inquiry *self, gem_true_photon photon) {
    const gem_detector *detector = &self->detector;
    const double place = photon.position + 0.5;
    if (!(place >= 0 && place < detector->strips))
        return GEM_LOW_CHARGE;
    const gem_photon landed = {
        .strip = (uint32_t)place, .within_strip = place - floor(place), .energy = photon.energy};
    gem_silence cause = GEM_LOW_CHARGE;
    for (uint32_t i = 0; i < gem_detector_max_events(detector); i++) {
        const uint32_t strip = landed.strip + i - detector->cloud.reach; /* wraps below strip 0 */
        if (strip >= detector->strips ||
            gem_detector_mean_charge(detector, &landed, strip) < detector->threshold)
            continue;
        if (detector->is_dead[strip])
            cause = GEM_DEAD_CHANNEL;
        else if (was_busy(self, strip, photon.time))
            return GEM_DEAD_TIME;
    }
    return cause;
}

gem_status gem_silences_count(const gem_streams *streams, const gem_truth *truth,
                              const gem_config *config, uint64_t counts[GEM_SILENCES]) {
    inquiry self = {.streams = streams, .truth = truth, .dead_time = config->detector.dead_time};
    /* A detector that is not described has no strips, and so no cause but low charge. */
    const gem_status status =
        config->detector.channels.given ? gem_detector_open(config, &self.detector) : GEM_OK;
    for (size_t p = 0; p < truth->count && status == GEM_OK; p++)
        if (!truth->photons[p].events)
            counts[explain(&self, truth->photons[p])]++;
    gem_detector_close(&self.detector);
    return status;
}
