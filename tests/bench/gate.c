#include <gsl/gsl_randist.h>
#include <math.h>
#include <sys/stat.h>

#include "base/system.h"
#include "bench/gate.h"
#include "tests/support/support.h"

/* Of the 55 means of two, the estimate is the 28th, and the limits are the 8th from each end. */
static void the_centre_is_that_of_hodges_and_lehmann(void **state) {
    double scratch[55];
    const double values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1000};
    const gem_centre centre = gem_centre_of(values, 10, 0.05, scratch);
    require(centre.estimate == 5.5 && centre.low == 3 && centre.high == 501.5);
    require(isinf(gem_centre_of(values, 5, 0.01, scratch).high));
}

/* Cauchy's distribution has tails as wild as a busy host's. */
static void the_interval_seldom_misses(void **state) {
    enum { COUNT = 30, TRIALS = 2000 };
    double values[COUNT], scratch[COUNT * (COUNT + 1) / 2];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    size_t misses = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = 3 + gsl_ran_cauchy(random, 1);
        const gem_centre centre = gem_centre_of(values, COUNT, 0.05, scratch);
        misses += centre.low > 3 || centre.high < 3;
    }
    gsl_rng_free(random);
    assert_in_range(misses, 70, 130);
}

/* The rounds' ratios alternate about a centre, so the interval reaches `spread` to each side. */
static void verdicts_follow_the_interval(void **state) {
    static const struct {
        double centre, spread;
        gem_verdict verdict;
        bool is_settled;
    } cases[] = {{0, 0.04, GEM_SAME, true},         {0, 0.06, GEM_UNCLEAR, false},
                 {0.04, 0.001, GEM_SAME, true},     {0.04, 0.03, GEM_SAME, true},
                 {0.04, 0.038, GEM_UNCLEAR, false}, {0.06, 0.03, GEM_SLOWER, true},
                 {0.06, 0.05, GEM_SLOWER, false},   {0.06, 0.07, GEM_UNCLEAR, false},
                 {0.3, 0.2, GEM_SLOWER, true},      {-0.06, 0.05, GEM_FASTER, false}};
    static gem_gate_row row = {.rounds = 12};
    double scratch[12 * 13 / 2];
    for (size_t c = 0; c < GEM_COUNT(cases); c++) {
        for (size_t i = 0; i < row.rounds; i++)
            row.log_ratios[i] = cases[c].centre + (i % 2 ? cases[c].spread : -cases[c].spread);
        if (gem_gate_judge(&row, 0.01, 0.05, scratch) != cases[c].is_settled ||
            row.verdict != cases[c].verdict)
            stop_test("case %zu is %s", c, gem_verdict_names[row.verdict]);
    }
}

/* A stand-in for another build, which answers every turn with one file. Its times are so far from
 * any real ones that the verdict does not depend on this host. */
static void make_other(double ns, const char *key, const char *value) {
    json_t *result = json_load_file("real.json", 0, NULL), *row;
    size_t i;
    json_array_foreach(json_object_get(result, "benchmarks"), i, row) {
        json_object_set_new(row, "real_time", json_real(ns));
        json_object_set_new(row, key, json_string(value));
    }
    require(json_dump_file(result, "canned.json", 0) == 0);
    json_decref(result);
    write_text("other", "#!/bin/sh\nprintf '%s\\n' \"$@\" >arguments\ncp canned.json \"$3\"\n");
    require(chmod("other", 0755) == 0);
}

#define SMALL "bench", "--backend", "seq", "--set", "source.events=2000", "--samples", "2"

static void two_builds_take_turns(void **state) {
    assert_runs(SMALL, "-o", "real.json");
    make_other(1, "label", "");
    assert_exits(1, "1 of 1 configurations got slower", SMALL, "--against", "./other",
                 "--fail-on-regression", "--set", "dataset.title=a b'$c", "-o", "gate.json");
    assert_contains(printed, "from 10 rounds");
    assert_contains(read_text("arguments"), "\n--set=dataset.title=a b'$c\n");
    gem_summary result;
    assert_ok(gem_summary_read("gate.json", &result));
    assert_int_equal(result.entries[0].count, 20);
    const json_t *row =
        json_array_get(json_object_get(json_object_get(result.context, "against"), "rows"), 0);
    assert_string_equal(gem_json_string_at(row, "verdict"), "slower");
    require(1 < gem_json_number_at(row, "low") &&
            gem_json_number_at(row, "low") <= gem_json_number_at(row, "ratio") &&
            gem_json_number_at(row, "ratio") <= gem_json_number_at(row, "high"));
    gem_summary_release(&result);

    make_other(1e15, "label", "");
    assert_runs(SMALL, "--against", "./other", "--strict", "--fixed-rounds", "10");
    assert_contains(printed, "\nfaster ");
    assert_exits(0, "takes at least 10 rounds", SMALL, "--against", "./other", "--fixed-rounds",
                 "1");
    assert_exits(2, "takes at least 10", SMALL, "--against", "./other", "--fail-on-regression",
                 "--fixed-rounds", "9");
    make_other(1e15, "digest", "0");
    assert_exits(1, "another histogram", SMALL, "--against", "./other", "--fail-on-regression");
    make_other(1, "backend", "cpu");
    assert_exits(1, "no configuration in common", SMALL, "--against", "./other", "--fixed-rounds",
                 "1");
}

static void a_failed_turn_says_why(void **state) {
    setenv("TMPDIR", ".", 1);
    write_text("other", "#!/bin/sh\necho 'unknown axis' >&2\nexit 2\n");
    require(chmod("other", 0755) == 0);
    assert_exits(2, "./other exited with 2:\nunknown axis", SMALL, "--against", "./other", "-o",
                 "a.json");
    assert_exits(2, "cannot run ./none", SMALL, "--against", "./none");
    assert_exits(1, "is it a gemsxr?", SMALL, "--against", "true");
    unsetenv("TMPDIR");
    assert_int_equal(count_entries("."), 1);
    assert_exits(2, "need --against", SMALL, "--fail-on-regression");
}

static void turns_keep_all_cores_under_openmp_s_binding(void **state) {
    setenv("OMP_PROC_BIND", "true", 1);
    const int status =
        gemsxr("bench", "--backend", "cpu", "--set", "source.events=2000", "--fixed-rounds", "1",
               "--against", built_file("gemsxr"), "-o", "a.json");
    unsetenv("OMP_PROC_BIND");
    assert_int_equal(status, 0);
    gem_summary result;
    assert_ok(gem_summary_read("a.json", &result));
    assert_int_equal(gem_json_number_at(result.entries[0].axes, "threads"), gem_host_threads());
    gem_summary_release(&result);
    assert_runs("report", "a.json", "-o", "a.html");
    run_python("assert 'over that of' in open('a.html').read()");
}

static void results_have_aggregate_rows(void **state) {
    assert_runs(SMALL, "-o", "a.json");
    json_t *result = json_load_file("a.json", 0, NULL),
           *rows = json_object_get(result, "benchmarks");
    assert_int_equal(gem_json_number_at(json_object_get(result, "context"), "format"), 3);
    assert_int_equal(json_array_size(rows), 6);
    const double a = gem_json_number_at(json_array_get(rows, 0), "real_time"),
                 b = gem_json_number_at(json_array_get(rows, 1), "real_time");
    const char *const names[] = {"seq_mean", "seq_median", "seq_stddev", "seq_cv"};
    const double values[] = {(a + b) / 2, (a + b) / 2, fabs(a - b) / sqrt(2),
                             fabs(a - b) * sqrt(2) / (a + b)};
    for (size_t i = 0; i < GEM_COUNT(names); i++) {
        const json_t *row = json_array_get(rows, 2 + i);
        assert_string_equal(gem_json_string_at(row, "name"), names[i]);
        assert_string_equal(gem_json_string_at(row, "run_type"), "aggregate");
        require(fabs(gem_json_number_at(row, "real_time") - values[i]) <= 1e-9 * values[i]);
    }
    json_decref(result);
    assert_runs("bench", "--rerun", "a.json", "--samples", "1", "-o", "b.json");
    assert_contains(read_text("b.json"), "\"format\": 1,");
}

TEST_GROUP(test_gate, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_centre_is_that_of_hodges_and_lehmann),
                                       cmocka_unit_test(the_interval_seldom_misses),
                                       cmocka_unit_test(verdicts_follow_the_interval),
                                       scratch_test(two_builds_take_turns),
                                       scratch_test(turns_keep_all_cores_under_openmp_s_binding),
                                       scratch_test(a_failed_turn_says_why),
                                       scratch_test(results_have_aggregate_rows)};
    return run_tests_of(tests);
}
