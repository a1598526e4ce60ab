/* The worked examples of docs/rule.md. */
#include "tests/support/scene.h"

#define P32 (UINT64_C(1) << 32)
#define E10                                                                                        \
    { 10, 5, 100 }

typedef struct example {
    const char *name;
    gem_event events[8]; /* time, channel, charge; channel 0 ends the list */
    const char *settings;
    uint64_t packs, clusters;
    uint32_t bins[3][3]; /* time, position, charge; position 0 ends the list */
    gem_counter lost_to; /* where the one cluster without a bin counts */
} example;

/* clang-format off */
static const example examples[] = {
    {"a gap of 3 joins", {E10, {13, 6, 300}}, "", 1, 1, {{0, 6, 10}}},
    {"a gap of 4 parts", {E10, {14, 6, 300}}, "", 2, 2, {{0, 5, 2}, {0, 6, 7}}},
    {"a far channel links a pack", {E10, {12, 70, 80}, {14, 6, 300}}, "", 1, 2, {{0, 6, 10}, {0, 70, 2}}},
    {"a cloud across two cards", {{10, 63, 100}, {10, 64, 400}, {11, 65, 100}}, "", 1, 1, {{0, 64, 15}}},
    {"two clouds in a pack", {E10, {10, 7, 200}, {11, 8, 50}}, "", 1, 2, {{0, 5, 2}, {0, 7, 6}}},
    {"a dead strip bridged", {E10, {10, 7, 200}, {11, 8, 50}}, "clusters.channel_gap=2", 1, 1, {{0, 7, 8}}},
    {"a centroid on a bin edge goes up", {{10, 5, 200}, {10, 6, 200}}, "", 1, 1, {{0, 6, 10}}},
    {"sub-channel bins", {{10, 5, 300}, {10, 6, 100}}, "histogram.subdivisions=4", 1, 1, {{0, 23, 10}}},
    {"the earliest event is not the lowest channel", {{799999, 6, 300}, {800001, 5, 100}}, "", 1, 1, {{0, 6, 10}}},
    {"the span is the cluster's", {{0, 4, 50}, {3, 5, 200}, {5, 6, 50}, {7, 30, 90}}, "", 1, 2, {{0, 30, 2}}, GEM_REJECTED_SPAN},
    {"a channel fires twice", {E10, {12, 5, 100}}, "", 1, 1, {{0}}, GEM_REJECTED_REPEAT},
    {"the same, allowed", {E10, {12, 5, 100}}, "clusters.allow_repeats=true", 1, 1, {{0, 5, 5}}},
    {"size is judged first", {E10, E10, E10, E10, E10, E10, E10}, "", 1, 1, {{0}}, GEM_REJECTED_SIZE},
    {"a valley", {{10, 5, 300}, {10, 6, 100}, {10, 7, 250}}, "", 1, 1, {{0}}, GEM_REJECTED_SHAPE},
    {"a flat-bottomed valley", {{10, 5, 300}, {10, 6, 100}, {10, 7, 100}, {10, 8, 101}}, "", 1, 1, {{0}}, GEM_REJECTED_SHAPE},
    {"a valley within tolerance", {{10, 5, 300}, {10, 6, 100}, {10, 7, 250}}, "clusters.max_valley=150", 1, 1, {{0, 6, 16}}},
    {"no charge", {{10, 5, 0}}, "", 1, 1, {{0}}, GEM_REJECTED_SHAPE},
    {"charges add past 16 bits", {{10, 5, 40000}, {10, 6, 40000}}, "histogram.charge_width=1000", 1, 1, {{0, 6, 80}}},
    {"the upper edge is outside", {{10, 5, 7999}, {20, 5, 8000}}, "", 2, 2, {{0, 5, 199}}, GEM_OUT_OF_RANGE},
    {"times 2^32 apart", {{5, 5, 100}, {P32 + 5, 6, 100}}, "histogram.time_width=4294967296", 2, 2, {{0, 5, 2}, {1, 6, 2}}},
    {"the last tick", {{UINT64_MAX - 1, 5, 100}, {UINT64_MAX, 6, 300}}, "histogram.time_start=18446744073709551606", 1, 1, {{0, 6, 10}}},
};
/* clang-format on */

/* Vector code leaves a tile's first and last pack to scalar code, so each example is also run
 * between two bystanders: events with no charge, which are packs of their own and reach no bin. */
static void check_example(const example *e, const gem_options *options, bool bystanders) {
    scene s = {0};
    scene_add_stream(&s, 0);
    scene_add_stream(&s, 64);
    size_t events = 0, extra = 0, accepted = 0;
    if (bystanders && e->events[0].time >= 5)
        extra++, scene_add(&s, 0, e->events[0].time - 5, 1, 0);
    for (const gem_event *event = e->events; event->channel; event++, events++)
        scene_add(&s, event->channel / 64, event->time, event->channel, event->charge);
    if (bystanders && e->events[events - 1].time < UINT64_MAX)
        extra++, scene_add(&s, 0, e->events[events - 1].time + 5, 1, 0);
    scene_trim(&s);
    const gem_settings settings = make_settings(
        NULL, "histogram.channels=85 histogram.time_start=0 histogram.time_bins=2 %s", e->settings);
    const outcome o = analyse(&s.streams, &settings, options, UINT64_MAX);

    uint64_t sum = 0;
    for (size_t i = 0; i < o.bin_count; i++)
        sum += o.bins[i];
    for (const uint32_t *bin; (bin = e->bins[accepted])[1]; accepted++)
        if (bin_at(&o, bin[0], bin[1], bin[2]) != 1)
            stop_test("%s: bin (%u, %u, %u) is not 1", e->name, bin[0], bin[1], bin[2]);
    uint64_t expected[GEM_COUNTERS] = {events + extra, e->packs + extra, e->clusters + extra,
                                       accepted};
    expected[GEM_REJECTED_SHAPE] = extra;
    expected[e->lost_to] += e->clusters - accepted;
    if (sum != accepted || memcmp(o.counters, expected, sizeof expected) != 0)
        stop_test("%s: wrong counters or stray bins", e->name);
    free(o.bins);
    scene_free(&s);
}

static void worked_examples(void **state) {
    const gem_options options = variant_options(state);
    for (size_t i = 0; i < GEM_COUNT(examples); i++) {
        check_example(&examples[i], &options, false);
        check_example(&examples[i], &options, true);
    }
}

TEST_GROUP(test_examples, ORDINARY | GPU) {
    static const variant_test tests[] = {VARIANT_TEST(worked_examples)};
    return run_on_variants("examples", tests, GEM_COUNT(tests));
}
