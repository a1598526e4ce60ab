/* The histogram's axes and its memory. */
#ifndef GEM_CORE_HISTOGRAM_H
#define GEM_CORE_HISTOGRAM_H

#include "core/input.h"

enum { GEM_TIME, GEM_POSITION, GEM_CHARGE, GEM_AXES };

/* Makes the rule from the settings, fitting each `auto` axis to the streams. */
gem_status gem_histogram_fit(const gem_config *config, const gem_streams *streams, gem_rule *rule);

/* The same for streams that gem_trim_masked has trimmed, leaving their masked channels out. */
gem_status gem_histogram_fit_unmasked(const gem_config *config, const gem_streams *streams,
                                      const gem_calibration *calibration, gem_rule *rule);

/* The axes in physical units. One that is still `auto` has no bins. */
void gem_histogram_scales(const gem_config *config, gem_scale scales[GEM_AXES]);

/* Fails with GEM_INVALID, the histogram's size and the settings that make it smaller. `place` ends
 * the phrase "does not fit in". */
gem_status gem_histogram_refuse(const uint64_t shape[3], const char *place);

void gem_histogram_shape(const gem_rule *rule, uint64_t shape[3]);

/* How many slices, each with its counters, make a window of this size; at least one. */
uint64_t gem_histogram_slices_in(const gem_rule *rule, size_t bytes);

/* Room for `slices` slices. Its content is undefined. */
gem_status gem_histogram_allocate(const gem_rule *rule, uint64_t slices, uint32_t **bins);
void gem_histogram_release(const gem_rule *rule, uint64_t slices, uint32_t *bins);

typedef struct gem_warning {
    char text[256];
} gem_warning;

/* All that a result can be doubted for. */
typedef struct gem_warnings {
    gem_warning out_of_range, unmatched, piled_up;
} gem_warnings;

/* Those that are not empty, from index 0; NULL after the last. */
const char *gem_warnings_at(const gem_warnings *warnings, size_t index);

/* Empty, unless over 1 % of the clusters are out of range. NULL stands for general advice. */
gem_warning gem_out_of_range_warning(gem_readout_layout layout,
                                     const uint64_t counters[GEM_COUNTERS], const char *advice);

/* The same, with the settings of the axis that they miss most often as the advice. */
gem_status gem_histogram_warn(const gem_input *input, const uint64_t counters[GEM_COUNTERS],
                              gem_warning *warning);

/* Empty, unless most clusters of the strip planes found no partner, and pile-up is not why. */
gem_warning gem_unmatched_warning(const uint64_t counters[GEM_COUNTERS]);

#endif
