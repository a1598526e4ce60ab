/* The detector's answer to one photon: window, escape, gain, cloud, noise, threshold, saturation
 * and jitter. What is said of a strip holds for a pad too. */
#ifndef GEM_GEN_DETECTOR_H
#define GEM_GEN_DETECTOR_H

#include "core/sort.h"
#include "gen/cloud.h"

#define GEM_NO_PHOTON GEM_MAX_TAG /* as an event's tag */

typedef struct gem_detector {
    uint32_t strips;
    gem_grid grid;
    gem_cloud cloud;
    uint32_t max_delay;
    double opacity; /* the window passes exp(-opacity / keV^3) */
    double escape, gain, gain_sigma, resolution_at, noise, threshold, adc_max, jitter;
    float *responses; /* of the strips; their mean is 1 */
    bool *is_dead;
} gem_detector;

/* `detector` starts zeroed, and is closed even after a failure. */
gem_status gem_detector_open(const gem_config *config, gem_detector *detector);
void gem_detector_close(gem_detector *detector);

/* The most ticks by which an event can follow its photon. No event comes before its photon's
 * tick. */
uint32_t gem_detector_max_delay(const gem_config *config);

static inline size_t gem_detector_max_events(const gem_detector *detector) {
    return gem_cloud_channels(&detector->cloud);
}

/* Whether the photon passes the window. */
bool gem_detector_admits(const gem_detector *detector, gem_random *random,
                         const gem_photon *photon);

/* On a row: the charge that a photon leaves on a strip within its reach, with no escape and no
 * fluctuation. */
double gem_detector_mean_charge(const gem_detector *detector, const gem_photon *photon,
                                uint32_t strip);

/* Writes the photon's events by rising channel, and returns their number. */
size_t gem_detector_respond(const gem_detector *detector, gem_random *random,
                            const gem_photon *photon, gem_tagged_event *events);

/* Writes the event of a charge that came at the photon's time. Returns false on a dead strip. */
bool gem_detector_fire(const gem_detector *detector, gem_random *random, const gem_photon *photon,
                       uint32_t strip, double charge, gem_tagged_event *event);

#endif
