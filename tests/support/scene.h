/* Events made up by a test, and their analysis on one variant: a back end with some options. */
#ifndef GEM_TESTS_SCENE_H
#define GEM_TESTS_SCENE_H

#include "core/data.h"
#include "core/driver.h"
#include "tests/support/support.h"

typedef struct variant {
    const char *backend, *options;
    bool needs_gpu;
} variant;

/* Set by --gpu: a missing GPU then fails a test instead of skipping it. */
extern bool gpu_required;

/* The options of the variant in a test's state. Skips the test if this host cannot run it. */
gem_options variant_options(void **state);

/* Gives its exit status, or skips the test if there is no Octave. */
int run_octave(const char *code);

/* The baselines that may do so. The others must check within the timed pass. */
bool checks_order_at_load(const gem_options *options);

typedef struct variant_test {
    const char *name;
    CMUnitTestFunction run;
} variant_test;
#define VARIANT_TEST(test)                                                                         \
    { #test, test }

/* Runs each test on each variant (with --gpu, on those that need one). */
int run_on_variants(const char *group, const variant_test *tests, size_t count);

/* The same, on those that can run live. */
int run_on_live_variants(const char *group, const variant_test *tests, size_t count);

/* A live analysis with these streams' first channels. */
gem_live *open_on(const gem_streams *streams, const gem_settings *settings,
                  const gem_options *options, gem_slice_handler *handler, void *context);

/* Starts zeroed. Each stream takes its events in the order in which they are added. */
typedef struct scene {
    gem_record record;
    gem_streams streams;
    uint8_t *records[GEM_MAX_STREAMS];
    size_t capacity[GEM_MAX_STREAMS];
} scene;

void scene_add_stream(scene *s, uint32_t first_channel);
void scene_add(scene *s, size_t stream, uint64_t time, uint32_t channel, uint32_t charge);
void scene_set_time(scene *s, size_t stream, size_t index, uint64_t time);

/* Leaves each stream in memory of just its size, so that ASan sees any read beyond. */
void scene_trim(scene *s);
gem_data *scene_data(const scene *s);
void scene_free(scene *s);

typedef struct outcome {
    gem_rule rule;
    uint64_t counters[GEM_COUNTERS];
    uint32_t *bins; /* to be freed */
    size_t bin_count;
} outcome;

/* Runs the driver twice, since nothing may be left over from the first time. */
outcome analyse(const gem_streams *streams, const gem_settings *settings,
                const gem_options *options, uint64_t window_slices);

uint32_t bin_at(const outcome *o, uint64_t time, uint64_t position, uint64_t charge);

/* Fails unless the variant gives the same counters and bins as `staged` does in one batch. */
void assert_equals_staged(const gem_streams *streams, const gem_settings *settings,
                          const gem_options *options, uint64_t window_slices, const char *what);

#endif
