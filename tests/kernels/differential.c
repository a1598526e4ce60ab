/* Seeded random inputs, settings and options, held against `staged`. A failure names its seed. */
#include <inttypes.h>

#include "core/histogram.h"
#include "gen/in_memory.h"
#include "kernels/backends.h"
#include "tests/support/random_scene.h"

/* Every third case has wide records, on the back ends that read them. */
static scene empty_scene(uint64_t number, const gem_options *options) {
    const bool is_wide = number % 3 == 2 && options->backend != &gem_backend_octave;
    return (scene){.record = is_wide ? GEM_WIDE : GEM_NARROW};
}

static void compare(uint64_t seed, size_t events, gem_options options) {
    scene s = empty_scene(seed, &options);
    const layout l = random_scene(events, &s);
    const gem_settings settings = random_settings(&l);
    options = random_options(options, events);
    char what[128];
    snprintf(what, sizeof what, "seed %" PRIu64 " (%zu events, %u streams, %u threads, chunk %zu)",
             seed, events, l.streams, options.threads, options.chunk);
    assert_equals_staged(&s.streams, &settings, &options, random_of(1, 3, UINT64_MAX, UINT64_MAX),
                         what);
    scene_free(&s);
}

static void random_cases(void **state) {
    const gem_options options = variant_options(state);
    for (uint64_t seed = 0; seed < rounds(200); seed++) {
        seed_random(seed);
        compare(seed, random_below(random_of(40, 3000, 3000, 20000, 20000, 20000, 120000)),
                options);
    }
}

static void wide_records_are_read_or_refused(void **state) {
    const gem_options options = variant_options(state);
    const gem_settings settings = make_settings(NULL, "histogram.channels=1000");
    scene s = {.record = GEM_WIDE};
    scene_add_stream(&s, 100);
    scene_add(&s, 0, 10, 700, 100);
    scene_add(&s, 0, 11, 701, 300);
    if (options.backend == &gem_backend_octave) {
        const gem_config config = resolve(&settings);
        gem_rule rule;
        gem_driver *driver;
        assert_ok(gem_histogram_fit(&config, &s.streams, &rule));
        assert_fails(gem_driver_open(&s.streams, &rule, &options, 1, NULL, &driver),
                     GEM_UNAVAILABLE, "only narrow records");
    } else {
        const outcome o = analyse(&s.streams, &settings, &options, UINT64_MAX);
        assert_int_equal(bin_at(&o, 0, 701, 10), 1);
        free(o.bins);
    }
    scene_free(&s);
}

/* Vectors, warps, the 4 KiB chunk, the GPU's and the CPU's tile, and the least piece of a thread.
 */
static const size_t edges[] = {1,   8,    12,   16,   32,   128,  256,  372,
                               384, 1664, 2048, 2304, 2880, 3072, 4096, 8192};

/* Streams of just these lengths; then packs of just these lengths, on one tick or drawn out. */
static void sizes_around_tile_edges(void **state) {
    gem_options options = variant_options(state);
    const gem_settings settings = make_settings(
        NULL, "clusters.max_size=40 clusters.allow_repeats=1 clusters.max_span=9999 "
              "clusters.max_valley=99999 histogram.charge_width=999 histogram.time_width=5000");
    seed_random(1);
    for (size_t e = 0; e < GEM_COUNT(edges) && e < rounds(SIZE_MAX); e++)
        for (size_t size = edges[e] - 1; size <= edges[e] + 1; size++)
            for (int shape = 0; shape < 3; shape++) {
                scene s = {0};
                scene_add_stream(&s, 0);
                scene_add_stream(&s, 256);
                uint64_t time = 0;
                for (size_t i = 0; i < (shape ? 3 * size : size); i++) {
                    time += shape == 0 ? random_below(6) : i % size == 0 ? 4 : shape == 2;
                    const uint32_t channel =
                        shape ? random_below(64) * 8 + random_below(2) : 250 + random_below(6);
                    scene_add(&s, channel / 256, time, channel, random_below(900));
                }
                scene_trim(&s);
                char what[64];
                snprintf(what, sizeof what, "size %zu, shape %d", size, shape);
                options.threads = 1 + size % 3;
                assert_equals_staged(&s.streams, &settings, &options, UINT64_MAX, what);
                scene_free(&s);
            }
}

/* For a GPU, these are large enough that each of its blocks walks several tiles. */
static void generated_workloads(void **state) {
    static const char *const cases[][2] = {
        {"reference", ""},
        {"wide", ""},
        {"pileup", ""},
        {"reference", "source.photon_rate=0.01 histogram.time_width=1e15"},
        {"reference", "detector.channels=256 detector.channels_per_card=1 histogram.time_width=1s"},
        {"reference",
         "histogram.time_width=300 histogram.charge_bins=1 histogram.charge_width=4000"},
        {"pileup", "source.photon_rate=8e7 detector.channels=1024 histogram.charge_bins=20 "
                   "clusters.max_size=40 clusters.allow_repeats=1 clusters.max_span=999 "
                   "clusters.max_valley=9999"},
        {"pileup", "source.photon_rate=1.3e8 detector.channels=16384 histogram.charge_bins=20"}};
    const gem_options options = variant_options(state);
    const uint64_t events = rounds(200) * (((const variant *)*state)->needs_gpu ? 15000 : 1000);
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings =
            make_settings(cases[i][0], "source.events=%" PRIu64 " %s", events, cases[i][1]);
        gem_data *data;
        assert_ok(gem_generate_data(&settings, options.threads, &data));
        assert_equals_staged(&data->streams, &settings, &options, UINT64_MAX, cases[i][0]);
        gem_data_free(data);
    }
}

/* Work is divided by rank, which no single stream tells here. */
static void cards_busy_at_different_times(void **state) {
    const gem_options options = variant_options(state);
    const gem_settings settings = make_settings(NULL, "histogram.time_width=1e5");
    for (uint64_t seed = 0; seed < 4; seed++) {
        seed_random(seed);
        scene s = empty_scene(seed, &options);
        const uint32_t cards = (uint32_t[]){2, 3, 17, 40}[seed];
        for (uint32_t card = 0; card < cards; card++)
            scene_add_stream(&s, 8 * card);
        uint64_t time = 0;
        for (uint32_t burst = 0; burst < 2 * cards; burst++) {
            const uint32_t card = burst < cards ? burst : random_below(cards);
            const uint64_t longest_gap = random_of(1, 6, 50);
            for (uint64_t left = random_below(100000 / cards); left > 0; left--)
                scene_add(&s, card, time += random_below(longest_gap), 8 * card + random_below(8),
                          random_below(2000));
        }
        scene_trim(&s);
        assert_equals_staged(&s.streams, &settings, &options, UINT64_MAX, "bursts");
        scene_free(&s);
    }
}

static void corrupt(scene *s) {
    size_t stream;
    do
        stream = random_below(s->streams.count);
    while (s->streams.span[stream].events == 0);
    const gem_span *span = &s->streams.span[stream];
    const size_t first =
        random_of(0, span->events - 1, random_below(span->events), random_below(span->events));
    const uint64_t count = random_of(1, 1, 1, 50, SIZE_MAX), kind = random_below(6);
    for (size_t i = first; i < span->events && i - first < count; i++) {
        const uint64_t before = gem_span_time(span, i ? i - 1 : 0), own = gem_span_time(span, i);
        const uint64_t times[] = {before - 1,
                                  own ^ UINT64_C(1) << 32,
                                  own ^ UINT64_C(1) << random_below(64),
                                  random_below(UINT64_MAX),
                                  0,
                                  UINT64_MAX};
        scene_set_time(s, stream, i, times[kind]);
    }
}

/* The driver must notice by itself, without the rescan that words the error. */
static void disorder_is_always_noticed(void **state) {
    const gem_options base = variant_options(state);
    for (uint64_t seed = 0; seed < rounds(200); seed++) {
        seed_random(seed + 1000000);
        scene s = empty_scene(seed, &base);
        const size_t events = 2 + random_below(random_of(40, 3000, 40000));
        const layout l = random_scene(events, &s);
        const gem_settings settings = random_settings(&l);
        const gem_config config = resolve(&settings);
        const gem_options options = random_options(base, events);
        gem_rule rule;
        assert_ok(gem_histogram_fit(&config, &s.streams, &rule));
        corrupt(&s);
        bool sorted = true;
        for (size_t stream = 0; stream < s.streams.count; stream++)
            sorted &= !gem_span_find_disorder(&s.streams.span[stream]);
        gem_driver *driver;
        uint64_t counters[GEM_COUNTERS];
        gem_status status =
            gem_driver_open(&s.streams, &rule, &options, random_of(2, UINT64_MAX), NULL, &driver);
        if (status == GEM_OK)
            status = gem_driver_run(driver, NULL, counters);
        else
            require(checks_order_at_load(&options));
        if (sorted ? status != GEM_OK
                   : status != GEM_FAILED || !strstr(gem_error_message(), "backwards"))
            stop_test("seed %" PRIu64 ": status %d on %s input", seed, status,
                      sorted ? "sorted" : "unsorted");
        gem_driver_close(driver);
        scene_free(&s);
    }
}

TEST_GROUP(test_differential, ORDINARY | GPU) {
    static const variant_test tests[] = {VARIANT_TEST(random_cases),
                                         VARIANT_TEST(wide_records_are_read_or_refused),
                                         VARIANT_TEST(sizes_around_tile_edges),
                                         VARIANT_TEST(generated_workloads),
                                         VARIANT_TEST(cards_busy_at_different_times),
                                         VARIANT_TEST(disorder_is_always_noticed)};
    return run_on_variants("differential", tests, GEM_COUNT(tests));
}
