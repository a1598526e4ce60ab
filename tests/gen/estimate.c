/* The size of a set, as it is foreseen from its duration. */
#include <math.h>

#include "gen/estimate.h"
#include "tests/support/support.h"

static double estimate(const char *profile, const char *pairs, uint64_t ticks) {
    const gem_settings settings = make_settings(profile, "%s", pairs);
    const gem_config config = resolve(&settings);
    double bytes;
    assert_ok(gem_estimate_bytes(&config, false, ticks, &bytes));
    return bytes;
}

/* A set of 50 ms, scaled up, is the measure. */
static void an_estimate_is_near_the_size(void **state) {
    static const char *const cases[] = {"detector.window=100", "detector.dead_time=100us"};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        assert_runs("gen", "--set", cases[i], "--duration", "50ms", "--force", "-o", "set");
        const double made =
            (double)(file_size("set/stream-000.bin") + file_size("set/stream-001.bin"));
        const double ratio = estimate("reference", cases[i], 400000000) / (100 * made);
        if (fabs(ratio - 1) > 0.05)
            stop_test("%s: the estimate is %.3f of the size", cases[i], ratio);
    }
}

static void a_set_that_cannot_fit_is_refused_at_once(void **state) {
    assert_exits(1, "EiB do not fit on the disk", "gen", "--duration", "1e11s", "-o", "huge");
    assert_int_equal(count_entries("."), 0);
    /* A source that soon ends makes a small set, however long the duration. */
    write_text("burst.csv", "time,rate\n0,1e6\n0.01,1e6\n0.01,0\n");
    assert_runs("gen", "--set", "source.rates=burst.csv", "--duration", "1e11s", "-o", "burst");
}

TEST_GROUP(test_estimate, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(an_estimate_is_near_the_size),
                                       scratch_test(a_set_that_cannot_fit_is_refused_at_once)};
    return run_tests_of(tests);
}
