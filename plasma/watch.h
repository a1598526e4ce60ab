/* Watches a live analysis: it reconstructs each slice, and raises an alarm when the core's impurity
 * band rises against the other energies. Sawteeth move all energies alike, and leave that ratio be.
 */
#ifndef GEM_PLASMA_WATCH_H
#define GEM_PLASMA_WATCH_H

#include "core/calibration.h"
#include "plasma/frame.h"

typedef struct gem_watch gem_watch;

/* `lines` is as for gem_sight_read. Close the watch even after a failure. */
gem_status gem_watch_open(const char *lines, const gem_config *config, const gem_axes *axes,
                          gem_watch **watch);

/* For a new pulse: forgets the usual ratio, and ends any alarm. */
void gem_watch_restart(gem_watch *self);

/* A slice that is not whole lacks events. It is reconstructed, but leaves the alarm as it is. The
 * view lasts until the next call. */
const gem_plasma_view *gem_watch_take(gem_watch *self, const gem_slice *slice, bool is_whole);

/* After new cuts or gains, which move the ratio too. It takes the masks of the calibration, which
 * may be NULL, and learns the usual ratio anew; an alarm that is on goes on. */
void gem_watch_retune(gem_watch *self, const gem_calibration *calibration);

void gem_watch_close(gem_watch *self);

#endif
