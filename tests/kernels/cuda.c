/* Inputs that reach the rarer paths of `cuda`, held against `staged`. Every back end takes them. */
#include "tests/support/scene.h"

static scene with_cards(uint32_t cards) {
    scene s = {0};
    for (uint32_t card = 0; card < cards; card++)
        scene_add_stream(&s, 256 * card);
    seed_random(1);
    return s;
}

static void check(void **state, scene *s, const char *pairs) {
    const gem_settings settings = make_settings(NULL, "%s", pairs);
    const gem_options options = variant_options(state);
    scene_trim(s);
    assert_equals_staged(&s->streams, &settings, &options, UINT64_MAX, pairs);
    scene_free(s);
}

/* A tile's keys hold 2^19 - 1 or 2^51 - 1 ticks. */
static void gaps_as_long_as_a_tile(void **state) {
    variant_options(state);
    for (int bits = 19; bits <= 51; bits += 32) {
        scene s = with_cards(2);
        uint64_t time = 0;
        for (int i = 0; i < (bits == 19 ? 60000 : 1); i++)
            scene_add(&s, 0, time += 4, 3, 1);
        for (uint32_t i = 0; i < 12; i++)
            scene_add(&s, i % 2, time += (UINT64_C(1) << bits) - 3 + i % 4, 255 + i % 2, 100);
        check(state, &s, "packs.max_gap=524287 histogram.time_width=1e18");
    }
}

static void a_burst_in_a_sparse_background(void **state) {
    variant_options(state);
    scene s = with_cards(2);
    for (uint64_t i = 0, time = 0; i < 60000; i++) {
        const uint32_t channel = 250 + random_below(12);
        time += random_below(i / 20000 == 1 ? 9 : random_of(3, 1 << 24));
        scene_add(&s, channel / 256, time, channel, random_below(900));
    }
    check(state, &s, "histogram.time_width=1e10");
}

/* Moments pass 2^32, and float estimates of the centroid fall on either side of it. */
static void clusters_across_the_whole_detector(void **state) {
    variant_options(state);
    scene s = with_cards(128);
    for (uint64_t pack = 0; pack < 1500; pack++)
        for (int channel = 32767, left = random_below(200); channel >= 0 && left > 0; left--) {
            scene_add(&s, channel / 256, 10 * pack, channel, random_below(65536));
            channel -= 200 + random_below(56);
        }
    check(state, &s,
          "clusters.channel_gap=255 clusters.max_size=1024 clusters.max_valley=99999 "
          "histogram.subdivisions=64 histogram.charge_bins=1 histogram.charge_width=1e8");
}

static void small_slices_one_after_the_other(void **state) {
    variant_options(state);
    scene s = with_cards(1);
    for (uint64_t i = 0; i < 40000; i++)
        scene_add(&s, 0, i / 1000 * 1000000 + i % 1000 * 5, random_below(9), 10);
    check(state, &s, "histogram.time_width=1e4 histogram.charge_bins=1");
}

static void a_full_tile_on_one_tick(void **state) {
    variant_options(state);
    for (int events = 3070; events <= 3072; events++) {
        scene s = with_cards(1);
        for (int i = 0; i < events; i++)
            scene_add(&s, 0, 5, random_below(128) * 2, 100);
        check(state, &s, "clusters.allow_repeats=1 clusters.max_size=30");
    }
}

/* These go through the merger: more events on one tick than its tile holds, bursts that each fall
 * in one of its buckets, and gaps that no tile spans. */
static void many_cards_at_uneven_rates(void **state) {
    variant_options(state);
    for (uint32_t cards = 33; cards <= 256; cards += 223) {
        scene s = with_cards(cards);
        uint64_t time = 0;
        for (int burst = 0; burst < 40; burst++) {
            const uint64_t longest_gap = random_of(1, 2, 9), busy = random_of(1, cards, cards);
            time += random_of(0, 5000000, UINT64_C(1) << 40);
            for (uint64_t left = random_of(1, 300, 9000); left > 0; left--) {
                const uint32_t card = random_below(busy);
                scene_add(&s, card, time += random_below(longest_gap), 256 * card + random_below(9),
                          random_below(900));
            }
        }
        check(state, &s,
              "histogram.time_width=1e13 histogram.charge_bins=9 clusters.allow_repeats=1");
    }
}

/* From a block's second tile on, their events are spread by a guess from the position axis, which
 * half of them lie beyond. A GPU needs millions for its blocks to have several tiles. */
static void long_packs_in_every_tile(void **state) {
    variant_options(state);
    const uint64_t events = ((const variant *)*state)->needs_gpu ? 4000000 : 60000;
    scene s = with_cards(4);
    for (uint64_t i = 0, time = 0; i < events; i++) {
        const uint32_t channel = random_below(1024);
        scene_add(&s, channel / 256, time += random_below(90) ? 0 : 9, channel, random_below(900));
    }
    check(state, &s,
          "histogram.first_channel=256 histogram.channels=512 histogram.time_width=25000");
}

TEST_GROUP(test_cuda, ORDINARY | GPU) {
    static const variant_test tests[] = {VARIANT_TEST(gaps_as_long_as_a_tile),
                                         VARIANT_TEST(a_burst_in_a_sparse_background),
                                         VARIANT_TEST(clusters_across_the_whole_detector),
                                         VARIANT_TEST(small_slices_one_after_the_other),
                                         VARIANT_TEST(a_full_tile_on_one_tick),
                                         VARIANT_TEST(many_cards_at_uneven_rates),
                                         VARIANT_TEST(long_packs_in_every_tile)};
    return run_on_variants("cuda", tests, GEM_COUNT(tests));
}
