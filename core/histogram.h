/* The histogram's axes and its memory. */
#ifndef GEM_CORE_HISTOGRAM_H
#define GEM_CORE_HISTOGRAM_H

#include "core/config.h"
#include "core/streams.h"

/* Makes the rule from the settings, fitting each `auto` axis to the streams. */
gem_status gem_histogram_fit(const gem_config *config, const gem_streams *streams, gem_rule *rule);

/* Fails with GEM_INVALID, the histogram's size and the settings that make it smaller. `place` ends
 * the phrase "does not fit in". */
gem_status gem_histogram_refuse(const uint64_t shape[3], const char *place);

void gem_histogram_shape(const gem_rule *rule, uint64_t shape[3]);

/* Room for `slices` slices. Its content is undefined. */
gem_status gem_histogram_allocate(const gem_rule *rule, uint64_t slices, uint32_t **bins);
void gem_histogram_release(const gem_rule *rule, uint64_t slices, uint32_t *bins);

/* Looks at a sample of the clusters, and names the settings of the axis that most of them miss. */
gem_status gem_histogram_advise(const gem_rule *rule, const gem_streams *streams,
                                const char **advice);

/* The bytes of memory that this host has. */
size_t gem_host_memory(void);

#endif
