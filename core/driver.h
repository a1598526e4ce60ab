/* The driver cuts the input into batches of whole packs, has a back end add them to a window that
 * slides along the histogram's time axis, and hands the finished slices to a sink.
 *
 * A pack that is longer than a chunk, or that crosses the window's edge, fits in no batch. The
 * driver folds such a pack itself, so back ends carry nothing from one batch to the next. */
#ifndef GEM_CORE_DRIVER_H
#define GEM_CORE_DRIVER_H

#include "core/backend.h"

typedef struct gem_driver gem_driver;

/* Takes every slice once, in order. `bins` is valid during the call. */
typedef struct gem_sink {
    gem_status (*take)(void *context, uint64_t first_slice, uint64_t slices, const uint32_t *bins);
    void *context;
} gem_sink;

/* The window holds `window_slices` slices, or the whole histogram if that is smaller. The records
 * of `input`, and `times` unless it is NULL, must outlive the driver. */
gem_status gem_driver_open(const gem_streams *input, const gem_rule *rule,
                           const gem_options *options, uint64_t window_slices,
                           gem_phase_times *times, gem_driver **driver);

/* One pass over the input, from raw records to histogram and counters: what a benchmark times. With
 * no sink, a resident histogram stays on its device. */
gem_status gem_driver_run(gem_driver *driver, const gem_sink *sink,
                          uint64_t counters[GEM_COUNTERS]);

/* The last window of the last run, in host memory. */
gem_status gem_driver_window(gem_driver *driver, const uint32_t **bins);

/* The options as the back end settled them. */
const gem_options *gem_driver_options(const gem_driver *driver);

void gem_driver_close(gem_driver *driver);

#endif
