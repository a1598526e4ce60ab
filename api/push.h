/* What the project's own tools may do with a live analysis, beyond the public API. */
#ifndef GEM_API_PUSH_H
#define GEM_API_PUSH_H

#include "core/calibration.h"
#include "core/config.h"
#include "core/pileup.h"

/* Its time_start holds once a slice has been handed over; a time_bins of 0 is open-ended. */
const gem_rule *gem_live_rule(const gem_live *live);

/* The back end has room for cards that begin as far on as the position axis reaches, or as the
 * streams would fill side by side. */
uint32_t gem_live_highest_first_channel(const gem_live *live);

/* Gives a stream that holds no bytes another first channel, up to that one. */
gem_status gem_live_move_stream(gem_live *live, size_t stream, uint32_t first_channel);

/* Of the slices that have been handed over. */
const gem_pileup *gem_live_pileup(const gem_live *live);

/* Whether a pack is open, and if so its first tick and its latest. */
bool gem_live_open_pack(const gem_live *live, uint64_t *first, uint64_t *latest);

/* Judges the open pack as it is, and hands over the slices that it held back. The events that
 * follow begin a new pack, so the result is no longer that of an offline run. */
gem_status gem_live_shut_pack(gem_live *live);

/* Before anything is pushed: the time axis begins at this tick, whatever the settings said. */
void gem_live_start_at(gem_live *live, uint64_t tick);

/* Before anything is pushed: the next change gets this version, to go on from another analysis. */
void gem_live_number_versions_from(gem_live *live, uint64_t version);

/* As gem_live_change. It takes the calibration over, even if it fails; NULL stands for none. */
gem_status gem_live_change_to(gem_live *live, const gem_config *config,
                              gem_calibration *calibration, uint64_t *slice, uint64_t *version);

#endif
