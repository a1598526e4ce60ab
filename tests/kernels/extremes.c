/* Limits, bad input, and faults that programs like this one are known for. Answers are by hand. */
#include <inttypes.h>

#include "tests/support/scene.h"

static outcome analyse_scene(scene *s, const gem_options *options, const char *pairs) {
    const gem_settings settings = make_settings(NULL, "%s", pairs);
    scene_trim(s);
    const outcome o = analyse(&s->streams, &settings, options, UINT64_MAX);
    scene_free(s);
    return o;
}

#define assert_counters(o, ...)                                                                    \
    assert_memory_equal((o).counters, ((uint64_t[GEM_COUNTERS]){__VA_ARGS__}), sizeof(o).counters)

static void no_events(void **state) {
    const gem_options options = variant_options(state);
    for (int streams = 0; streams < 3; streams++) {
        scene s = {0};
        for (int i = 0; i < streams; i++)
            scene_add_stream(&s, 64 * i);
        const outcome o = analyse_scene(&s, &options, "");
        assert_counters(o, 0);
        assert_int_equal(o.bin_count, 1 * 1 * 200);
        assert_memory_equal(o.bins, (uint32_t[200]){0}, 200 * sizeof *o.bins);
        free(o.bins);
    }
}

/* 372 records fill a chunk, which is no multiple of 5. */
static void cluster_on_a_chunk_edge(void **state) {
    gem_options options = variant_options(state);
    options.chunk = 4096;
    scene s = {0};
    scene_add_stream(&s, 0);
    scene_add_stream(&s, 64);
    for (uint64_t photon = 0; photon < 2000; photon++)
        for (uint32_t j = 0; j < 5; j++)
            scene_add(&s, (62 + j) / 64, 10 * photon + j, 62 + j, 100);
    const outcome o = analyse_scene(&s, &options, "");
    assert_counters(o, 10000, 2000, 2000, 2000);
    assert_int_equal(bin_at(&o, 0, 64, 12), 2000);
    free(o.bins);
}

static void one_event_a_dozen_times(void **state) {
    const gem_options options = variant_options(state);
    for (int allowed = 0; allowed < 3; allowed++) {
        scene s = {0};
        scene_add_stream(&s, 0);
        for (int i = 0; i < 14; i++)
            scene_add(&s, 0, i == 0 ? 0 : i == 13 ? 99 : 50, 7, i % 13 ? 100 : 0);
        const outcome o = analyse_scene(
            &s, &options,
            (const char *[]){"", "clusters.max_size=12",
                             "clusters.max_size=12 clusters.allow_repeats=yes"}[allowed]);
        assert_counters(o, 14, 3, 3, allowed == 2, allowed == 0, allowed == 1, 0, 2);
        assert_int_equal(bin_at(&o, 0, 7, 30), allowed == 2);
        free(o.bins);
    }
}

/* The hot channel makes one pack of everything, in which two clean clusters must still be found. */
static void hot_channel(void **state) {
    gem_options options = variant_options(state);
    for (int way = options.backend->uses & GEM_USES_THREADS ? 0 : 1; way < 3; way++) {
        scene s = {0};
        scene_add_stream(&s, 0);
        scene_add_stream(&s, 64);
        for (uint64_t i = 0; i < 1000000; i++)
            scene_add(&s, 0, 2 * i, 5, 65535);
        scene_add(&s, 1, 1000, 70, 400);
        scene_add(&s, 1, 1700000, 80, 300);
        scene_add(&s, 1, 1700001, 81, 100);
        scene_add(&s, 1, 2000002, 70, 80);
        options.threads = way == 0 ? 1 : 5;
        options.chunk = way == 2 ? 100000 : 0;
        const outcome o = analyse_scene(&s, &options, "");
        assert_counters(o, 1000004, 2, 4, 3, 1);
        assert_int_equal(bin_at(&o, 0, 70, 10), 1);
        assert_int_equal(bin_at(&o, 2, 80, 10), 1);
        assert_int_equal(bin_at(&o, 2, 70, 2), 1);
        free(o.bins);
    }
}

/* Every second channel of the largest detector, all on one tick: the most clusters a pack can hold.
 */
static void every_channel_at_once(void **state) {
    gem_options options = variant_options(state);
    for (int way = 0; way < 2; way++) {
        scene s = {0};
        for (uint32_t card = 0; card < 256; card++)
            scene_add_stream(&s, 256 * card);
        for (uint32_t channel = 1; channel < 65536; channel += 2)
            scene_add(&s, channel / 256, 9, channel, 1);
        options.chunk = way ? 4096 : 0;
        const outcome o = analyse_scene(&s, &options, "histogram.charge_bins=1");
        assert_counters(o, 32768, 1, 32768, 32768);
        for (uint32_t channel = 0; channel < 65536; channel++)
            assert_int_equal(bin_at(&o, 0, channel, 0), channel % 2);
        free(o.bins);
    }
}

/* 1024 events at full scale on the top channels, where S(2M + Q) takes all of its 49 bits. */
static void largest_cluster(void **state) {
    const gem_options options = variant_options(state);
    scene s = {0};
    for (uint32_t card = 0; card < 4; card++)
        scene_add_stream(&s, 64512 + 256 * card);
    for (uint32_t i = 0; i < 1024; i++)
        scene_add(&s, i / 256, 0, 64512 + i, 65535);
    const outcome o = analyse_scene(&s, &options,
                                    "clusters.max_size=1024 histogram.subdivisions=64 "
                                    "histogram.first_channel=64512 histogram.charge_min=67107839 "
                                    "histogram.charge_width=1 histogram.charge_bins=2");
    assert_counters(o, 1024, 1, 1, 1);
    assert_int_equal(bin_at(&o, 0, 512 * 64, 1), 1);
    free(o.bins);
}

/* One more than a float can count. */
static void over_2_to_the_24_in_one_bin(void **state) {
    gem_options options = variant_options(state);
    const uint64_t count = (1 << 24) + 1;
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint64_t i = 0; i < count; i++)
        scene_add(&s, 0, 4 * i, 3, 50);
    options.threads = 3;
    const outcome o = analyse_scene(&s, &options, "histogram.time_width=1e9");
    assert_counters(o, count, count, count, count);
    assert_int_equal(bin_at(&o, 0, 3, 1), count);
    free(o.bins);
}

/* The middle cluster has an event on either side of the power of two. */
static void times_across_powers_of_two(void **state) {
    const gem_options options = variant_options(state);
    for (const int *bits = (const int[]){31, 32, 33, 53, 63, 0}; *bits; bits++) {
        const uint64_t start = (UINT64_C(1) << *bits) - 1 - 3000 * UINT64_C(10);
        scene s = {0};
        scene_add_stream(&s, 0);
        scene_add_stream(&s, 64);
        for (uint64_t photon = 0; photon <= 6000; photon++) {
            scene_add(&s, 1, start + 10 * photon, 64, 300);
            scene_add(&s, 0, start + 10 * photon + 2, 63, 100);
        }
        const outcome o = analyse_scene(&s, &options, "histogram.time_width=30001");
        assert_counters(o, 12002, 6001, 6001, 6001);
        assert_int_equal(bin_at(&o, 0, 64, 10), 3001);
        assert_int_equal(bin_at(&o, 1, 64, 10), 3000);
        free(o.bins);
    }
}

/* The step from the last tick to the first is a small one, modulo 2^64. */
static void time_that_wraps_is_disorder(void **state) {
    const gem_options options = variant_options(state);
    const gem_settings settings =
        make_settings(NULL, "histogram.time_start=0 histogram.time_bins=1");
    for (uint64_t before = 1; before < 5000; before *= 4) {
        scene s = {0};
        scene_add_stream(&s, 0);
        for (uint64_t i = 0; i < before + 3; i++)
            scene_add(&s, 0, i - before, i % 50, 100);
        gem_data *data = scene_data(&s);
        gem_analyser *analyser;
        const gem_result *result;
        char expected[128];
        snprintf(expected, sizeof expected,
                 "stream 0: time goes backwards at event %" PRIu64
                 ", from 18446744073709551615 to 0",
                 before);
        gem_status status = gem_analyser_open(data, &settings, &options, &analyser);
        if (!checks_order_at_load(&options)) {
            assert_ok(status);
            status = gem_analyser_run(analyser, &result);
        }
        assert_fails(status, GEM_FAILED, expected);
        gem_analyser_free(analyser);
        gem_data_free(data);
        scene_free(&s);
    }
}

/* A failure inside a long pack must leave nothing behind for the next run. */
static void analyser_is_clean_after_a_failure(void **state) {
    const gem_options options = variant_options(state);
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint64_t i = 0; i < 20000; i++)
        scene_add(&s, 0, i, i % 4000 == 100 ? 10 + i / 2000 : 3, 100);
    gem_data *data = scene_data(&s);
    gem_analyser *analyser;
    const gem_result *result;
    assert_ok(gem_analyser_open(data, NULL, &options, &analyser));
    for (int run = 0; run < 2; run++) {
        /* Only pageable input is read where it lies, and so can be spoiled after opening. */
        if (options.transfer == GEM_PAGEABLE && !checks_order_at_load(&options)) {
            scene_set_time(&s, 0, 15000, 14000);
            assert_fails(gem_analyser_run(analyser, &result), GEM_FAILED,
                         "at event 15000, from 14999 to 14000");
            scene_set_time(&s, 0, 15000, 15000);
        }
        assert_ok(gem_analyser_run(analyser, &result));
        assert_int_equal(gem_result_counter(result, GEM_CLUSTERS), 6);
        assert_int_equal(gem_result_counter(result, GEM_ACCEPTED), 5);
        assert_int_equal(gem_result_bins(result)[12 * 200 + 2], 1);
    }
    gem_analyser_free(analyser);
    gem_data_free(data);
    scene_free(&s);
}

TEST_GROUP(test_extremes, ORDINARY | GPU) {
    static const variant_test tests[] = {VARIANT_TEST(no_events),
                                         VARIANT_TEST(cluster_on_a_chunk_edge),
                                         VARIANT_TEST(one_event_a_dozen_times),
                                         VARIANT_TEST(hot_channel),
                                         VARIANT_TEST(every_channel_at_once),
                                         VARIANT_TEST(largest_cluster),
                                         VARIANT_TEST(over_2_to_the_24_in_one_bin),
                                         VARIANT_TEST(times_across_powers_of_two),
                                         VARIANT_TEST(time_that_wraps_is_disorder),
                                         VARIANT_TEST(analyser_is_clean_after_a_failure)};
    return run_on_variants("extremes", tests, GEM_COUNT(tests));
}
