/* Inputs that steer `cpu` into each of its paths, held against `staged`. */
#include "core/histogram.h"
#include "tests/support/scene.h"

#define NO_CUTS "clusters.max_span=4e9 clusters.max_valley=4e9 "

static void add_cards(scene *s, uint32_t cards) {
    for (uint32_t card = 0; card < cards; card++)
        scene_add_stream(s, card * GEM_CARD_CHANNELS);
}

static void add_event(scene *s, uint64_t time, uint64_t channel, uint64_t charge) {
    scene_add(s, channel / GEM_CARD_CHANNELS, time, (uint32_t)channel, (uint32_t)charge);
}

static void check(scene *s, void **state, unsigned threads, const char *pairs) {
    gem_options options = variant_options(state);
    const gem_settings settings = make_settings(NULL, "%s", pairs);
    options.threads = threads;
    scene_trim(s);
    assert_equals_staged(&s->streams, &settings, &options, UINT64_MAX, pairs);
}

static void skip_unless_available(void **state) {
    (void)variant_options(state);
    seed_random(1);
}

/* Peaks of up to 9 channels, fired in any order. The last channel at full charge looks like the
 * filling of an unused column. */
static void lone_packs_in_any_order(void **state) {
    skip_unless_available(state);
    scene s = {0};
    scene_add_stream(&s, 65280);
    for (uint64_t photon = 0; photon < 20000; photon++) {
        const uint32_t size = 1 + random_below(9), lowest = 65536 - size - random_below(3);
        uint32_t order[9] = {0};
        for (uint32_t j = 0; j < size; j++) {
            const uint64_t other = random_below(j + 1);
            order[j] = order[other];
            order[other] = j;
        }
        for (uint32_t j = 0; j < size; j++)
            scene_add(&s, 0, 20 * photon + j * (photon % 3) / 2, lowest + order[j],
                      65535 - 7000 * (size - 1 - order[j]));
    }
#define AXES "histogram.first_channel=65520 histogram.subdivisions=64 histogram.charge_width=3000 "
    check(&s, state, 1, AXES "clusters.min_size=2");
    check(&s, state, 1, AXES "clusters.max_size=8");
    check(&s, state, 1, AXES "clusters.max_size=9 clusters.max_span=9");
#undef AXES
    scene_free(&s);
}

/* Short packs go by neighbours and long ones by cells; on many channels, a few packs at a time. */
static void crowded_packs_of_any_length(void **state) {
    skip_unless_available(state);
    for (uint32_t cards = 1; cards <= 256; cards *= 4) {
        scene s = {0};
        add_cards(&s, cards);
        uint64_t time = 0;
        for (int pack = 0; pack < 150; pack++, time += 4)
            for (uint64_t left = random_below(random_of(4, 4, 20, 300)); left > 0; left--) {
                const uint64_t lowest = 5 + random_below(cards * GEM_CARD_CHANNELS - 20);
                time += random_below(2);
                for (uint64_t j = random_of(1, 2, 3, 5, 12); j > 0; j--)
                    add_event(&s, time, lowest + j, 100 + random_below(30));
            }
#define AXES "histogram.charge_bins=8 histogram.charge_width=300 "
        check(&s, state, 1, AXES);
        check(&s, state, 1, AXES "clusters.max_size=30 clusters.max_valley=20");
        check(&s, state, 1, AXES NO_CUTS "clusters.max_size=1024 clusters.allow_repeats=1");
#undef AXES
        scene_free(&s);
    }
}

/* Gaps on either side of max_gap and of max_span, between silences of any length, with a busy
 * stretch now and then. The time axis starts and ends among the events. */
static void sparse_events(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_cards(&s, 2);
    uint64_t time = 0;
    for (int photon = 0; photon < 12000; photon++) {
        time += photon % 4000 < 1000 ? 60 : random_of(1 << 20, 1 << 20, UINT64_C(1) << 32);
        const uint64_t lowest = 250 + random_below(8);
        for (uint64_t j = random_of(1, 2, 3, 4, 10); j > 0; j--) {
            time += random_of(0, 0, 0, 0, 1, 3, 4, 5, 50, 51);
            add_event(&s, time, lowest + j + 2 * (random_below(9) == 0), 100);
        }
    }
#define AXES "histogram.first_channel=250 histogram.charge_bins=30 histogram.time_width=3e9 "
    check(&s, state, 1, AXES);
    check(&s, state, 3, AXES "histogram.time_start=2e12 histogram.time_bins=2000");
    check(&s, state, 1, AXES "packs.max_gap=50 clusters.max_size=10");
    check(&s, state, 1, AXES "packs.max_gap=50 clusters.max_span=53 clusters.max_size=10");
    check(&s, state, 1, AXES NO_CUTS "packs.max_gap=2e6 clusters.allow_repeats=1");
#undef AXES
    scene_free(&s);
}

/* Every event is on the first or the last tick of a slice. */
static void sparse_events_on_slice_edges(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_cards(&s, 1);
    for (uint64_t slice = 1; slice < 3000; slice++) {
        add_event(&s, slice * 1000000 - 1, 0, 1);
        add_event(&s, slice * 1000000, 2, 1);
    }
    check(&s, state, 1,
          "histogram.charge_bins=1 histogram.time_width=1e6 histogram.time_start=1e9 "
          "histogram.time_bins=1500");
    scene_free(&s);
}

/* A hot channel holds packs together over many tiles and pieces. Beside it, pairs of channels fire
 * from once to over a thousand times a pack, so that every cut is in reach. */
static void add_long_packs(scene *s) {
    add_cards(s, 3);
    uint64_t time = 0;
    for (int pack = 0; pack < 24; pack++, time += 4)
        for (uint64_t left = pack % 8 == 1 ? 60000 : random_of(1, 700, 3000, 9000); left; left--) {
            time += random_below(4);
            add_event(s, time, 0, 9);
            if (random_below(8) == 0) {
                const uint64_t pair = 1 + random_below(1 + random_below(random_of(4, 8, 30, 250)));
                add_event(s, time, 3 * pair + random_below(2), random_below(100));
            }
        }
}

static void packs_across_tiles_and_pieces(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_long_packs(&s);
#define AXES "histogram.charge_bins=6 histogram.time_width=20000 "
    for (unsigned threads = 1; threads < 20; threads = 2 * threads + 1) {
        check(&s, state, threads, AXES NO_CUTS);
        check(&s, state, threads,
              AXES "clusters.allow_repeats=1 clusters.max_span=30000 clusters.max_size=20");
        check(&s, state, threads,
              NO_CUTS "clusters.allow_repeats=1 clusters.max_size=1024 histogram.charge_width=400 "
                      "histogram.time_width=1e5");
    }
#undef AXES
    scene_free(&s);
}

/* Packs of just one piece each, or of two, so that an edge falls on the gap between them. */
static void packs_that_end_at_a_seam(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_cards(&s, 1);
    for (uint64_t i = 0; i < 4 * 16384; i++)
        add_event(&s, 3 * i + (i >= 2 * 16384) + (i >= 3 * 16384), i % 8192 ? 0 : 9, 100);
    check(&s, state, 2, NO_CUTS "clusters.allow_repeats=1");
    scene_free(&s);
}

/* Spoils the first stream in one place after another, and then expects the first result again. */
static void check_disorder(scene *s, void **state) {
    gem_options options = variant_options(state);
    const gem_settings settings =
        make_settings(NULL, "histogram.charge_bins=2 histogram.time_width=1e9");
    const gem_config config = resolve(&settings);
    scene_trim(s);
    gem_rule rule;
    gem_driver *driver;
    uint64_t expected[GEM_COUNTERS], counters[GEM_COUNTERS];
    options.threads = 3;
    assert_ok(gem_histogram_fit(&config, &s->streams, &rule));
    assert_ok(gem_driver_open(&s->streams, &rule, &options, UINT64_MAX, NULL, &driver));
    assert_ok(gem_driver_run(driver, NULL, expected));
    for (int round = 0; round < 20; round++) {
        const size_t index = 100 + random_below(s->streams.span[0].events - 100);
        const uint64_t time = gem_span_time(&s->streams.span[0], index);
        scene_set_time(s, 0, index,
                       round % 2 ? gem_span_time(&s->streams.span[0], index - 1) - 1 : 0);
        assert_fails(gem_driver_run(driver, NULL, counters), GEM_FAILED, "backwards");
        scene_set_time(s, 0, index, time);
    }
    assert_ok(gem_driver_run(driver, NULL, counters));
    assert_memory_equal(counters, expected, sizeof counters);
    gem_driver_close(driver);
}

static void disorder_within_long_packs(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_long_packs(&s);
    check_disorder(&s, state);
    scene_free(&s);
}

static void disorder_among_sparse_events(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_cards(&s, 2);
    for (uint64_t i = 1; i < 30000; i++)
        add_event(&s, i << 20, random_below(512), 100);
    check_disorder(&s, state);
    scene_free(&s);
}

static void add_steady_events(scene *s, uint64_t events) {
    add_cards(s, 1);
    for (uint64_t i = 0; i < events; i++)
        add_event(s, 10 * i, random_of(0, random_below(101)), random_below(4000));
}

/* The first four are counted in notes, by one lane or by many. The others may have too many events
 * for that, and then take copies of several stripes or of one. */
static void threads_that_share_slices(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_steady_events(&s, 200000);
    for (unsigned threads = 2; threads < 30; threads = 3 * threads + 1) {
        check(&s, state, threads, "histogram.time_width=150000");
        check(&s, state, threads, "histogram.time_width=3000 histogram.charge_bins=9");
        check(&s, state, threads, "histogram.time_width=1e6 histogram.subdivisions=8");
        check(&s, state, threads, "histogram.time_width=1e9 histogram.subdivisions=8");
        check(&s, state, threads, "histogram.time_width=1e9");
        check(&s, state, threads, "histogram.time_width=1e9 histogram.charge_bins=99");
        check(&s, state, threads, "histogram.time_width=150000 histogram.charge_bins=9");
    }
    scene_free(&s);

    /* Too many events for notes, and too many bins for copies: these are counted atomically. */
    s = (scene){0};
    add_steady_events(&s, 1100000);
    check(&s, state, 2, "histogram.time_width=1e9 histogram.subdivisions=32");
    scene_free(&s);
}

/* Their odd size leaves slices unaligned. The second run finds the first one's counts in them. */
static void slices_that_stay_nearly_empty(void **state) {
    skip_unless_available(state);
    scene s = {0};
    add_steady_events(&s, 20000);
    for (unsigned threads = 1; threads < 4; threads += 2)
        check(&s, state, threads,
              "histogram.time_width=50 histogram.charge_bins=7 histogram.charge_width=600");
    scene_free(&s);
}

TEST_GROUP(test_cpu, ORDINARY) {
    static const variant variants[] = {
        {"cpu", "isa=scalar", false}, {"cpu", "isa=avx2", false}, {"cpu", "isa=avx512", false}};
#define ON(test, isa, v)                                                                           \
    { #test " on cpu isa=" isa, test, NULL, NULL, (void *)&variants[v] }
#define ON_EACH_ISA(test) ON(test, "scalar", 0), ON(test, "avx2", 1), ON(test, "avx512", 2)
    const struct CMUnitTest tests[] = {ON_EACH_ISA(lone_packs_in_any_order),
                                       ON_EACH_ISA(crowded_packs_of_any_length),
                                       ON_EACH_ISA(sparse_events),
                                       ON_EACH_ISA(sparse_events_on_slice_edges),
                                       ON_EACH_ISA(packs_across_tiles_and_pieces),
                                       ON_EACH_ISA(packs_that_end_at_a_seam),
                                       ON_EACH_ISA(disorder_within_long_packs),
                                       ON_EACH_ISA(disorder_among_sparse_events),
                                       ON_EACH_ISA(threads_that_share_slices),
                                       ON_EACH_ISA(slices_that_stay_nearly_empty)};
    return run_tests_of(tests);
}
