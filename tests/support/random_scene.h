/* Seeded random inputs, settings and options. */
#ifndef GEM_TESTS_RANDOM_SCENE_H
#define GEM_TESTS_RANDOM_SCENE_H

#include "tests/support/scene.h"

/* GEMSXR_TEST_ROUNDS replaces the usual number of seeds: more to search, fewer under a slow tool.
 */
uint64_t rounds(uint64_t usual);

typedef struct layout {
    uint32_t streams, card_step, first_channel, channels;
    uint64_t first_time, last_time;
} layout;

/* Fills an empty scene. If its record is wide, a card may have more than 256 channels. */
layout random_scene(size_t count, scene *s);
gem_settings random_settings(const layout *l);
gem_options random_options(gem_options options, size_t events);

void set_number(gem_settings *settings, const char *key, uint64_t value);

/* Orders gem_events, for qsort. */
int by_time(const void *left, const void *right);

#endif
