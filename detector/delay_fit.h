/* Finds how much later one strip plane answers than another, from the times of their clusters. */
#ifndef GEM_DETECTOR_DELAY_FIT_H
#define GEM_DETECTOR_DELAY_FIT_H

#include "core/rows.h"

typedef struct gem_lag {
    double ticks, sigma; /* the mean and the spread of the time between a photon's two clusters */
    double share;        /* of the first plane's clusters that have a partner beyond chance */
} gem_lag;

/* Both lists are in the order of time. Fails unless their differences in time have one clear peak
 * within GEM_MOST_DELAY ticks. */
gem_status gem_lag_find(const gem_rows *first, const gem_rows *later, gem_lag *lag);

#endif
