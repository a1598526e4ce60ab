/* The detector's answer to photons: window, escape, gain, cloud, noise, threshold, saturation
 * and jitter. What is said of a strip holds for a pad too. */
#ifndef GEM_GEN_DETECTOR_H
#define GEM_GEN_DETECTOR_H

#include "core/sort.h"
#include "gen/planes.h"

#define GEM_NO_PHOTON GEM_MAX_TAG /* as an event's tag */

typedef struct gem_detector {
    uint32_t strips;
    gem_grid grid;
    gem_cloud cloud; /* each of the planes has its own instead */
    gem_planes planes;
    uint32_t max_jitter, max_delay;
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
    size_t events = detector->planes.count ? 0 : gem_cloud_channels(&detector->cloud);
    for (uint32_t plane = 0; plane < detector->planes.count; plane++)
        events += gem_cloud_channels(&detector->planes.clouds[plane]);
    return events;
}

/* Keeps the photons that pass the window, and returns their number. */
size_t gem_detector_admit(const gem_detector *detector, gem_random *random, gem_photon *photons,
                          size_t count);

/* Gets a channel under a photon's cloud, and the charge on it before that channel's own gain. */
typedef void gem_signal_handler(void *context, uint32_t strip, double signal);

/* Hands over the signals that a photon leaves with no escape and no fluctuation. */
void gem_detector_mean_signals(const gem_detector *detector, const gem_photon *photon,
                               gem_signal_handler *handle, void *context);

/* Writes each photon's events by rising channel, and returns their number. Their tags count the
 * photons, from `first_tag`. */
size_t gem_detector_respond(const gem_detector *detector, gem_random *random,
                            const gem_photon *photons, size_t count, uint32_t first_tag,
                            gem_tagged_event *events);

/* Writes the event of a charge that came at the photon's time. Returns false on a dead strip. */
bool gem_detector_fire(const gem_detector *detector, gem_random *random, const gem_photon *photon,
                       uint32_t strip, double charge, gem_tagged_event *event);

#endif
