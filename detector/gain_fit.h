/* Finds the channels' gains from a run with one line (docs/calibration.md). */
#ifndef GEM_DETECTOR_GAIN_FIT_H
#define GEM_DETECTOR_GAIN_FIT_H

#include "core/calibration.h"
#include "core/config.h"

typedef struct gem_gain_fit {
    gem_calibration *calibration; /* to free(), even after a failure */
    uint32_t channels, fitted, masked;
    uint32_t grouped, widest_group; /* the fitted pads that share a gain; the most along a side */
    double spread;                  /* of the fitted channels' responses, over their mean */
    double worst_error;             /* the largest standard error of a gain, over that gain */
    double saturated; /* the largest share of a channel's clusters that reach the highest charge */
    double line_charge; /* of a photon in the line, with these gains, in ADC counts */
} gem_gain_fit;

/* Each strip plane is fitted by itself. Fails if the run has no line. */
gem_status gem_gain_fit_make(const gem_streams *raw, const gem_config *config, gem_gain_fit *fit);

#endif
