/* The detector's answer to one photon: gain, cloud, noise, threshold, saturation and jitter. */
#ifndef GEM_GEN_DETECTOR_H
#define GEM_GEN_DETECTOR_H

#include "core/record.h"
#include "gen/source.h"

typedef struct gem_detector {
    uint32_t strips;
    uint32_t reach; /* a cloud covers this many strips on either side of the photon's */
    uint32_t
        max_delay; /* no event comes earlier than its photon's tick, or later than this after */
    double gain, gain_sigma, noise, threshold, adc_max, jitter;
    float *shares; /* of the cloud on each strip, for each place within the photon's strip */
} gem_detector;

gem_status gem_detector_open(const gem_config *config, gem_detector *detector);
void gem_detector_close(gem_detector *detector);

static inline size_t gem_detector_max_events(const gem_detector *detector) {
    return 2 * (size_t)detector->reach + 1;
}

/* Writes the photon's events by rising channel, and returns their number. */
size_t gem_detector_respond(const gem_detector *detector, gem_random *random,
                            const gem_photon *photon, gem_event *events);

#endif
