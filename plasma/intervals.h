/* What the times between two events on one channel say about the electronics. */
#ifndef GEM_PLASMA_INTERVALS_H
#define GEM_PLASMA_INTERVALS_H

#include "core/calibration.h"

typedef struct gem_intervals {
    uint64_t dead_ticks; /* that a channel is never seen to fire again within, or 0 */
    bool has_echoes;     /* channels fire twice in one cluster far more often than by chance */
} gem_intervals;

/* Masked channels are passed over. The calibration may be NULL. */
gem_status gem_intervals_measure(const gem_streams *streams, const gem_calibration *calibration,
                                 const gem_config *config, gem_intervals *found);

#endif
