/* Generated data that never touch a disk. */
#ifndef GEM_GEN_IN_MEMORY_H
#define GEM_GEN_IN_MEMORY_H

#include "gen/truth.h"

/* Generates source.events events, and their truth unless that is NULL. */
gem_status gem_generate_with_truth(const gem_settings *settings, unsigned threads, gem_data **data,
                                   gem_truth *truth);

gem_status gem_generate_data(const gem_settings *settings, unsigned threads, gem_data **data);

#endif
