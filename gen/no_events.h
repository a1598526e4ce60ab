/* Why a photon left no event. The truth does not record it, so it is inferred from the detector's
 * settings and the events around the photon. */
#ifndef GEM_GEN_NO_EVENTS_H
#define GEM_GEN_NO_EVENTS_H

#include "gen/truth.h"

typedef enum gem_silence {
    GEM_LOW_CHARGE,
    GEM_DEAD_CHANNEL,
    GEM_DEAD_TIME,
    GEM_SILENCES
} gem_silence;

extern const char *const gem_silence_names[GEM_SILENCES];

/* Adds each photon that has no events to the count of its cause. */
gem_status gem_silences_count(const gem_streams *streams, const gem_truth *truth,
                              const gem_config *config, uint64_t counts[GEM_SILENCES]);

#endif
