/* Where the channels are, and which of them are neighbours. They lie in one row. */
#ifndef GEM_CORE_READOUT_H
#define GEM_CORE_READOUT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

typedef struct gem_readout {
    uint32_t channel_gap;
} gem_readout;

/* Whether a cluster that has the lower channel reaches the higher one. */
GEM_INLINE bool gem_readout_adjoins(const gem_readout *readout, uint32_t lower, uint32_t higher) {
    return higher - lower <= readout->channel_gap;
}

#endif
