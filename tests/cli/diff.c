/* gemsxr diff. */
#include "tests/support/support.h"

static void run_twice(const char *profile) {
    assert_runs("gen", "--profile", profile, "--events", "20000", "-o", "set");
    assert_runs("run", "set", "-o", "a.h5");
    assert_runs("run", "set", "-o", "a.npy");
}

static void diff_names_the_first_bin_on_a_row(void **state) {
    run_twice("tiny");
    assert_runs("diff", "a.h5", "a.npy");
    assert_contains(printed, " x 85 x 200 bins are equal");
    run_python("import numpy as np; h = np.load('a.npy'); assert h[1, 84, 198] == 0\n"
               "h[1, 84, 198] = 7; h[-1, -1, -1] += 1; np.save('b.npy', h)");
    assert_exits(1, "2 of ", "diff", "b.npy", "a.h5");
    assert_contains(printed, "time     1, from ");
    assert_contains(printed, "position 84, from 83.5 to 84.5 (channel)");
    assert_contains(printed, "energy   198, from 19.8 to 19.9 (keV)");
    assert_contains(printed, "b.npy has 7 there");
    assert_contains(printed, "a.h5 has 0 there");
    assert_exits(1, "2 of ", "diff", "a.npy", "b.npy");
    assert_contains(printed, "position 84\n  charge   198\n");
}

static void diff_names_the_first_bin_in_an_image(void **state) {
    run_twice("pads");
    assert_runs("diff", "a.npy", "a.h5");
    run_python("import numpy as np; h = np.load('a.npy'); h[0, 3, 5, 2] += 1; np.save('b.npy', h)");
    assert_exits(1, "1 of ", "diff", "a.npy", "b.npy");
    assert_contains(printed, "time     0\n  y        3\n  x        5\n  charge   2\n");
    assert_exits(1, "1 of ", "diff", "a.h5", "b.npy");
    assert_contains(printed, "y        3, from ");
}

static void diff_tells_what_cannot_be_compared(void **state) {
    run_twice("tiny");
    assert_runs("run", "set", "--set", "histogram.charge_bins=100", "-o", "b.npy");
    assert_exits(1, "x 85 x 200 bins, and b.npy has", "diff", "a.h5", "b.npy");
    assert_runs("run", "set", "--set", "dataset.counts_per_kev=200", "-o", "b.h5");
    assert_exits(0, "the energy axes differ", "diff", "a.h5", "b.h5");
    run_python("import numpy as np; np.save('c.npy', np.load('a.npy').astype(float))");
    assert_exits(1, "c.npy is not a histogram", "diff", "a.npy", "c.npy");
    assert_exits(1, "missing.h5", "diff", "missing.h5", "a.npy");
    assert_exits(2, "name two histograms", "diff", "a.h5");
    assert_exits(2, "name two histograms", "diff", "a.h5", "a.h5", "a.h5");
}

TEST_GROUP(test_diff, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(diff_names_the_first_bin_on_a_row),
                                       scratch_test(diff_names_the_first_bin_in_an_image),
                                       scratch_test(diff_tells_what_cannot_be_compared)};
    return run_tests_of(tests);
}
