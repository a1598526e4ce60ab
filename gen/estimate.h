/* How large a set of a given duration will be, before it is made. */
#ifndef GEM_GEN_ESTIMATE_H
#define GEM_GEN_ESTIMATE_H

#include "core/config.h"

/* The bytes of the streams, and of their truth if it is kept, for so many ticks. They come from a
 * sample of the set's own blocks, so every effect counts. A short burst may be missed, which makes
 * the estimate low rather than high. */
gem_status gem_estimate_bytes(const gem_config *config, bool keeps_truth, uint64_t ticks,
                              double *bytes);

#endif
