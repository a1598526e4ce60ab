/* The driver divides events into batches, has a back end add them to a window that slides along the
 * histogram's time axis, and hands the finished slices to a sink. Files, pushed bytes and MPI
 * differ only in how they feed it.
 *
 * What crosses from one batch to the next is the driver's to carry (core/linking.h), so back ends
 * keep nothing. */
#ifndef GEM_CORE_DRIVER_H
#define GEM_CORE_DRIVER_H

#include "core/backend.h"
#include "core/sink.h"

typedef struct gem_driver gem_driver;

/* The window holds `window_slices` slices, or the whole histogram if that is smaller. All that is
 * fed must be part of `input`. Its records, and `times` unless it is NULL, must outlive the driver.
 */
gem_status gem_driver_open(const gem_streams *input, const gem_rule *rule,
                           const gem_options *options, uint64_t window_slices,
                           gem_phase_times *times, gem_driver **driver);

/* The same for events that do not exist yet, and may lie anywhere in memory when they are fed. The
 * back end must be one that `runs_live`. */
gem_status gem_driver_open_live(const gem_inflow *inflow, const gem_rule *rule,
                                const gem_options *options, uint64_t window_slices,
                                gem_driver **driver);

/* Allocates the buffer of a live stream, as gem_live_buffer describes it. */
gem_status gem_driver_lend(gem_driver *driver, size_t stream, size_t bytes, void **memory);

/* One pass over the input, from raw records to histogram and counters: what a benchmark times. With
 * no sink, a resident histogram stays on its device. */
gem_status gem_driver_run(gem_driver *driver, const gem_sink *sink,
                          uint64_t counters[GEM_COUNTERS]);

/* ---- A pass in steps: begin, feed as often as needed, finish. After a failure, begin anew. ----
 */

/* The rule may differ from the opening one in all but the size of a slice. With a time_bins of 0,
 * the axis ends with the latest event, or with the slices that a clock has passed. */
gem_status gem_driver_begin(gem_driver *driver, const gem_rule *rule, const gem_sink *sink);

/* Takes all these events, which are not needed after the call. None is later than `clock`, and none
 * of the next feed is earlier. The slices that this completes go to the sink. */
gem_status gem_driver_feed(gem_driver *driver, const gem_streams *events, uint64_t clock);

/* Takes the last events, if that is not NULL, and hands over the rest of the slices. */
gem_status gem_driver_finish(gem_driver *driver, const gem_streams *events,
                             uint64_t counters[GEM_COUNTERS]);

/* Under the local rule, in place of the feeds and the finish: takes a part of the events, all of
 * whose slices fit in the window. The clusters that may go on around it are not counted. Their
 * events are the `leftovers`, which last until the next pass. If the inflow has a border, this is
 * the only kind of pass. The clusters at the border are then left over too, and so may others be.
 */
gem_status gem_driver_finish_part(gem_driver *driver, const gem_streams *events,
                                  const gem_surroundings *around, uint64_t counters[GEM_COUNTERS],
                                  const gem_events **leftovers);

/* Applies another rule, with the same axes, to the packs that begin in later feeds. */
void gem_driver_change_rule(gem_driver *driver, const gem_rule *rule);

/* Whether the last feed left a pack open, and if so its first tick and its latest. */
bool gem_driver_open_pack(const gem_driver *driver, uint64_t *first, uint64_t *latest);

/* Judges the open pack as if nothing could join it any more. */
gem_status gem_driver_shut_pack(gem_driver *driver);

/* Makes the driver keep counters for each slice. Call it once, before a pass. The back end must be
 * one that `runs_live`. */
gem_status gem_driver_count_by_slice(gem_driver *driver);

/* The counters of the packs that begin in a slice, while the sink is taking that slice. Packs
 * outside the time axis count in the nearest slice. */
const uint64_t *gem_driver_slice_counters(const gem_driver *driver, uint64_t slice);

/* The last window of the last run, in host memory. */
gem_status gem_driver_window(gem_driver *driver, const uint32_t **bins);

/* The options with the values that the back end chose. */
const gem_options *gem_driver_options(const gem_driver *driver);

void gem_driver_close(gem_driver *driver);

#endif
