/* The events whose charge reached the top of the ADC's range. */
#ifndef GEM_DETECTOR_SATURATION_H
#define GEM_DETECTOR_SATURATION_H

#include "core/config.h"
#include "core/streams.h"

typedef struct gem_saturation {
    gem_optional top; /* not given if no event reaches it */
    uint64_t events;  /* at the top or above */
} gem_saturation;

/* The top is detector.adc_max if the charges end there, or else a charge at which they pile up and
 * end, since imported data seldom describe their ADC. */
gem_status gem_saturation_measure(const gem_streams *streams, const gem_config *config,
                                  gem_saturation *saturation);

#endif
