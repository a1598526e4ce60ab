/* The events on each channel, and the channels that stand out from their neighbours. */
#ifndef GEM_DETECTOR_OCCUPANCY_H
#define GEM_DETECTOR_OCCUPANCY_H

#include "core/config.h"
#include "core/streams.h"

typedef enum gem_health { GEM_HEALTHY, GEM_DEAD, GEM_HOT } gem_health;

typedef struct gem_occupancy {
    uint32_t channels; /* detector.channels, or up to the highest with an event if that is more */
    uint32_t fired[GEM_MAX_STREAMS]; /* each stream's channels that have events */
    uint64_t events[GEM_MAX_LOCAL_CHANNELS];
    uint8_t health[GEM_MAX_LOCAL_CHANNELS]; /* gem_health */
} gem_occupancy;

/* free() the result. */
gem_status gem_occupancy_measure(const gem_streams *streams, const gem_config *config,
                                 gem_occupancy **occupancy);

#endif
