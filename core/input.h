/* The input of an analysis: streams, their calibration, and the rule with its axes fitted to what
 * the calibration leaves. Every tool prepares its data here, so that all get the same answer. */
#ifndef GEM_CORE_INPUT_H
#define GEM_CORE_INPUT_H

#include "core/calibration.h"
#include "core/config.h"
#include "core/driver.h"

typedef struct gem_input {
    /* Each begins and ends with an unmasked event, so their time range is that of the analysis. */
    gem_streams streams;
    gem_calibration *calibration; /* which whoever reads the streams must apply, or NULL */
    gem_rule rule;
    uint8_t *copy; /* the records of the streams after gem_input_calibrate_all, or NULL */
} gem_input;

/* Reads the calibration that the settings name, and fits the `auto` axes. The records of `raw` must
 * outlive the input. Close it even after a failure. */
gem_status gem_input_open(const gem_streams *raw, const gem_config *config, gem_input *input);

/* The same in two steps, for a caller that chooses among the events in between. */
gem_status gem_input_open_unfitted(const gem_streams *raw, const gem_config *config,
                                   gem_input *input);
gem_status gem_input_fit(gem_input *input, const gem_config *config);

/* Opening an input makes these two checks. The first refuses a dataset.record that is not the
 * streams', and the second a channel that the pack rule's tables have no room for. */
gem_status gem_input_check_record(const gem_streams *streams, const gem_config *config);
gem_status gem_input_check_pack_channels(const gem_streams *streams);

/* Refuses a vast time axis that was fitted to a few stray times, far from all other events. */
gem_status gem_input_check_strays(const gem_input *input, const gem_config *config);

/* Applies the calibration once and for all, to a copy of the streams in memory. */
gem_status gem_input_calibrate_all(gem_input *input, unsigned threads);

/* Whether a back end with these options needs all events beforehand. */
bool gem_input_is_needed_whole(const gem_options *options);

/* Opens a driver for the input. If that is needed whole, this calls gem_input_calibrate_all;
 * otherwise the driver is to be fed calibrated batches. */
gem_status gem_input_open_driver(gem_input *input, const gem_options *options,
                                 uint64_t window_slices, gem_driver **driver);

/* As gem_driver_run, with such a driver. It calibrates a batch at a time, and then needs a sink. */
gem_status gem_input_run(const gem_input *input, gem_driver *driver, const gem_sink *sink,
                         uint64_t counters[GEM_COUNTERS]);

void gem_input_close(gem_input *input);

#endif
