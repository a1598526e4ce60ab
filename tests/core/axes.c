/* The bin that a cluster falls in, and axes that are fitted to the data. */
#include "core/histogram.h"
#include "tests/support/scene.h"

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

TEST_GROUP(test_axes, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(position_follows_the_formula),
                                       cmocka_unit_test(auto_axes_fit_the_data)};
    return run_tests_of(tests);
}
