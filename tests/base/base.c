/* Numbers, the rule's arithmetic, cuts and fitted axes. */
#include "core/histogram.h"
#include "tests/support/scene.h"

static void whole_numbers_are_exact(void **state) {
    static const struct {
        const char *text;
        uint64_t value;
    } good[] = {{"0", 0},
                {"007", 7},
                {"+12", 12},
                {"8e7", 80000000},
                {"1.5E3", 1500},
                {"120e-1", 12},
                {"3.000000000000000000000000000000", 3},
                {"9007199254740993", 9007199254740993},
                {"18446744073709551615", UINT64_MAX},
                {"1.8446744073709551615e19", UINT64_MAX},
                {"0e300", 0}};
    static const char *const bad[][2] = {
        {"", "not a number"},     {".", "not a number"},     {"1e", "not a number"},
        {"0x10", "not a number"}, {"1,000", "not a number"}, {"1 000", "not a number"},
        {"nan", "not a number"},  {"-1", "negative"},        {"1.5", "not a whole number"},
        {"2e19", "out of range"}, {"1e999", "out of range"}, {"18446744073709551616", "64 bits"}};
    uint64_t value;
    for (size_t i = 0; i < GEM_COUNT(good); i++) {
        assert_ok(gem_parse_whole(good[i].text, 0, UINT64_MAX, &value));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < GEM_COUNT(bad); i++)
        assert_fails(gem_parse_whole(bad[i][0], 0, UINT64_MAX, &value), GEM_INVALID, bad[i][1]);
}

static void sizes_and_durations(void **state) {
    const gem_decimal clock = {8, 7};
    uint64_t value;
    assert_ok(gem_parse_bytes("64MiB", &value));
    assert_int_equal(value, 64 << 20);
    assert_ok(gem_parse_bytes("1.5 gb", &value));
    assert_int_equal(value, 1500000000);
    assert_fails(gem_parse_bytes("2G", &value), GEM_INVALID, "such as");
    assert_ok(gem_parse_ticks("10 ms", &clock, 0, UINT64_MAX, &value));
    assert_int_equal(value, 800000);
    assert_ok(gem_parse_ticks("37.5ns", &clock, 0, UINT64_MAX, &value));
    assert_int_equal(value, 3);
    assert_fails(gem_parse_ticks("10ns", &clock, 0, UINT64_MAX, &value), GEM_INVALID,
                 "whole number of ticks");
    assert_fails(gem_parse_ticks("1min", &clock, 0, UINT64_MAX, &value), GEM_INVALID, "duration");
}

static void decimals_survive_formatting(void **state) {
    seed_random(1);
    for (int i = 0; i < 2000; i++) {
        const gem_decimal value = {random_below(random_of(2, 1000, UINT64_MAX)),
                                   (int)random_below(60) - 30};
        gem_decimal back;
        assert_ok(gem_parse_decimal(gem_format_decimal(value).text, &back));
        assert_true(gem_decimal_to_double(back) == gem_decimal_to_double(value));
    }
    assert_string_equal(gem_format_decimal((gem_decimal){10, -1}).text, "1");
    assert_string_equal(gem_format_decimal((gem_decimal){25, -3}).text, "0.025");
}

/* Every back end shares gem_axes_place, so it is held against the formula as the manual prints it.
 */
static void position_follows_the_formula(void **state) {
    seed_random(2);
    for (int i = 0; i < 20000; i++) {
        const gem_rule rule = {.axes.first_channel = random_of(0, 30000),
                               .axes.channels = 30000,
                               .axes.subdivisions = 1 + random_below(64),
                               .axes.charge_width = UINT32_MAX,
                               .axes.charge_bins = 1,
                               .axes.time_bins = 1,
                               .axes.time_width = 1};
        uint64_t channel = random_below(60000), total = 0, moment = 0, bin = 0;
        gem_cluster cluster = gem_cluster_at(channel);
        for (uint64_t left = 1 + random_below(20); left; left--, channel += 1 + random_below(255)) {
            const uint64_t charge = 1 + random_below(random_of(3, 65535));
            gem_cluster_add(&cluster, channel, 1, charge);
            total += charge;
            moment += charge * channel;
        }
        require(total > 0);
        const uint64_t s = rule.axes.subdivisions;
        const int64_t position =
            (int64_t)(s * (2 * moment + total) / (2 * total) - s * rule.axes.first_channel);
        const gem_placement found = gem_axes_place(&rule.axes, &cluster, &bin);
        assert_int_equal(found, position < 0 ? GEM_BEFORE_POSITION_AXIS
                                : (uint64_t)position >= s * rule.axes.channels
                                    ? GEM_BEYOND_POSITION_AXIS
                                    : GEM_INSIDE);
        assert_true(found != GEM_INSIDE || bin == (uint64_t)position);
    }
}

static void cuts_go_by_time_then_stream(void **state) {
    seed_random(3);
    scene s = {0};
    for (size_t stream = 0; stream < 5; stream++) {
        scene_add_stream(&s, 0);
        for (uint64_t i = 0, time = 0; i < 60 * stream; i++)
            scene_add(&s, stream, time += random_below(3), 0, 0);
    }
    gem_edge expected = {{0}}, cut;
    for (size_t rank = 0; rank <= 601; rank++) {
        gem_edge_at_rank(&s.streams, rank, &cut);
        assert_memory_equal(&cut, &expected, 5 * sizeof(size_t));
        size_t next = 0;
        uint64_t earliest = UINT64_MAX;
        for (size_t stream = 1; stream < 5; stream++) {
            const gem_span *span = &s.streams.span[stream];
            if (cut.before[stream] < span->events &&
                gem_span_time(span, cut.before[stream]) < earliest)
                earliest = gem_span_time(span, cut.before[next = stream]);
        }
        expected.before[next] += next != 0;
    }
    scene_free(&s);
}

static void assert_fitted(const scene *s, const char *pairs, uint64_t start, uint32_t bins,
                          uint32_t channels) {
    const gem_settings settings = make_settings(NULL, "histogram.time_width=100 %s", pairs);
    const gem_config config = resolve(&settings);
    gem_rule rule;
    assert_ok(gem_histogram_fit(&config, &s->streams, &rule));
    assert_int_equal(rule.axes.time_start, start);
    assert_int_equal(rule.axes.time_bins, bins);
    assert_int_equal(rule.axes.channels, channels);
}

static void auto_axes_fit_the_data(void **state) {
    scene s = {0};
    scene_add_stream(&s, 0);
    scene_add_stream(&s, 64);
    assert_fitted(&s, "", 0, 1, 1);
    scene_add(&s, 1, 250, 70, 1);
    scene_add(&s, 0, 550, 3, 1);
    assert_fitted(&s, "", 250, 4, 71);
    assert_fitted(&s, "histogram.time_start=251 histogram.first_channel=10", 251, 3, 61);
    assert_fitted(&s, "histogram.time_start=9999 histogram.first_channel=71", 9999, 1, 1);
    assert_fitted(&s, "detector.channels=85 histogram.first_channel=5", 250, 4, 80);
    assert_fitted(&s, "detector.channels=85 histogram.channels=7 histogram.time_bins=9", 250, 9, 7);
    scene_free(&s);
}

TEST_GROUP(test_core, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(whole_numbers_are_exact),
                                       cmocka_unit_test(sizes_and_durations),
                                       cmocka_unit_test(decimals_survive_formatting),
                                       cmocka_unit_test(position_follows_the_formula),
                                       cmocka_unit_test(cuts_go_by_time_then_stream),
                                       cmocka_unit_test(auto_axes_fit_the_data)};
    return run_tests_of(tests);
}
