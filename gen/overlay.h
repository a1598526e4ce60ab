/* Photons injected into an existing data set, as streams beside its own. */
#ifndef GEM_GEN_OVERLAY_H
#define GEM_GEN_OVERLAY_H

#include "io/dataset_writer.h"

/* Adapts `settings`, which hold a generator's profile, to the data. They take the data's clock,
 * rule, channels and start, and get a low rate, another seed, and no faults of their own. */
gem_status gem_overlay_settings(const gem_data *data, gem_settings *settings);

/* After the user's layers, which may tell how the planes match. */
gem_status gem_overlay_delay_planes(gem_settings *settings);

gem_status gem_overlay_copy_streams(const gem_data *data, gem_dataset_writer *writer);

#endif
