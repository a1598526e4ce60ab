/* Seeded random cases of the local rule. */
#ifndef GEM_TESTS_RANDOM_LOCAL_H
#define GEM_TESTS_RANDOM_LOCAL_H

#include "tests/support/random_scene.h"

/* Fills an empty scene with events on a row or on pads, in either record, and gives settings. */
gem_settings random_local_case(size_t events, scene *s);

/* The same with photons on strip planes, and at times more planes than the layout has. */
gem_settings random_planes_case(size_t events, scene *s);

#endif
