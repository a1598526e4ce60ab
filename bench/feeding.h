/* The axes that make a benchmark a live one: how its input is fed to the push API. */
#ifndef GEM_BENCH_FEEDING_H
#define GEM_BENCH_FEEDING_H

#include "base/number.h"
#include "core/config.h"
#include "live/batcher.h"

typedef enum gem_link { GEM_OFFLINE, GEM_LINK_MEMORY, GEM_LINK_TCP } gem_link;

/* What a server does with its slices, as bits: it sends them to a subscriber, and to a file. */
typedef enum gem_outputs { GEM_PUBLISHED = 1, GEM_RECORDED = 2 } gem_outputs;

/* By those bits; NULL ends the list. */
extern const char *const gem_outputs_names[];

/* When it is all zero, the benchmark is not a live one. */
typedef struct gem_feeding {
    gem_link link;
    gem_pace pace;
    gem_optional outputs; /* over TCP; if they are not given, the slices are published */
} gem_feeding;

/* "link", "batch", "speed", "gbits" and "outputs"; NULL ends the list. */
extern const char *const gem_feeding_axes[];

/* Sets one of those axes, and brings the value to the form that result files use. */
gem_status gem_feeding_set(gem_feeding *feeding, const char *axis, gem_short_text *value);

#endif
