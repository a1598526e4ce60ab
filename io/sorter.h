/* Sorts any number of events by time, in fixed memory. Equal times keep their order. */
#ifndef GEM_IO_SORTER_H
#define GEM_IO_SORTER_H

#include "core/record.h"
#include "gemsxr.h"

typedef struct gem_sorter gem_sorter;

/* What `memory` bytes cannot hold goes to a scratch file in `folder`, which outlives the sorter. */
gem_status gem_sorter_open(size_t memory, const char *folder, gem_sorter **sorter);

gem_status gem_sorter_add(gem_sorter *sorter, gem_event event);

typedef gem_status gem_event_handler(void *context, gem_event event);

gem_status gem_sorter_drain(gem_sorter *sorter, gem_event_handler *handle, void *context);

void gem_sorter_close(gem_sorter *sorter);

#endif
