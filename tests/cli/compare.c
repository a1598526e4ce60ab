/* gemsxr compare, on results whose samples are made up. */
#include "tests/support/support.h"

typedef struct made_up {
    const char *cpu, *input, *digest, *axes;
    double ns, ceiling_ns;
    int samples, accepted;
    bool has_cpu_row; /* beside that of seq */
} made_up;

static const made_up usual = {"A", "1", "1", "{}", 1e6, 1e3, 10, 7, false};

/* The samples are 1, 1.001, 1.002 ... times `ns`. */
static void write_made_up(const char *path, made_up r) {
    json_t *rows = json_array();
    for (int cpu = 0; cpu <= r.has_cpu_row; cpu++)
        for (int i = 0; i < r.samples; i++)
            json_array_append_new(rows, json_pack("{ss so sf ss s{si si} ss ss}", "backend",
                                                  cpu ? "cpu" : "seq", "axes",
                                                  json_loads(r.axes, 0, NULL), "real_time",
                                                  r.ns * (1 + i * 0.001), "time_unit", "ns",
                                                  "counters", "events", 9, "accepted", r.accepted,
                                                  "input_digest", r.input, "digest", r.digest));
    json_t *result = json_pack("{s{ss s{ss} s{s{si sf}}} so}", "context", "cpu", r.cpu, "settings",
                               "packs.max_gap", "3", "ceilings", "host_read", "bytes", 1000,
                               "real_time", r.ceiling_ns, "benchmarks", rows);
    require(json_dump_file(result, path, 0) == 0);
    json_decref(result);
}

/* Writes the usual result, with these assignments to `r`. */
#define write_result(path, ...)                                                                    \
    do {                                                                                           \
        made_up r = usual;                                                                         \
        __VA_ARGS__;                                                                               \
        write_made_up(path, r);                                                                    \
    } while (0)

static void compare_fails_only_on_a_regression(void **state) {
    write_made_up("old.json", usual);
    write_result("slow.json", r.axes = "{\"fraction\": 1, \"packs.max_gap\": \"3\"}", r.ns *= 1.2);
    write_result("moved.json", r.cpu = "B", r.input = "2");
    write_result("other.json", r.axes = "{\"packs.max_gap\": \"4\"}");
    assert_runs("compare", "old.json", "slow.json");
    assert_contains(printed, "\nslower");
    assert_string_equal(complained, "");
    assert_exits(1, "1 of 1 configurations got slower", "compare", "old.json", "slow.json",
                 "--fail-on-regression");
    assert_runs("compare", "old.json", "slow.json", "--fail-on-regression", "--min-effect", "30");
    assert_runs("compare", "slow.json", "old.json", "--fail-on-regression");
    assert_contains(printed, "\nfaster");
    assert_exits(0, "the hosts differ", "compare", "old.json", "moved.json");
    assert_contains(complained, "the inputs differ");
    assert_contains(printed, "\nsame");
    assert_exits(1, "no configuration in common", "compare", "old.json", "other.json");
}

static void compare_fails_on_another_answer(void **state) {
    write_made_up("old.json", usual);
    write_result("bins.json", r.digest = "2", r.ns /= 2);
    write_result("counters.json", r.accepted++);
    write_result("input.json", r.input = "2", r.digest = "2");
    static const char *const changed[] = {"bins.json", "counters.json", "input.json"};
    for (size_t i = 0; i < GEM_COUNT(changed); i++) {
        assert_exits(0, "the histograms or the counters differ", "compare", "old.json", changed[i]);
        assert_contains(printed, "seq; another result");
        assert_exits(1, "1 of 1 configurations gave another histogram", "compare", "old.json",
                     changed[i], "--fail-on-regression");
        assert_exits(1, "another histogram", "compare", "old.json", changed[i], "--strict");
    }
}

static void compare_strictly_needs_every_row_judged(void **state) {
    write_result("two.json", r.has_cpu_row = true);
    write_made_up("one.json", usual);
    assert_runs("compare", "one.json", "two.json", "--strict");
    assert_runs("compare", "two.json", "one.json", "--fail-on-regression");
    assert_exits(1, "1 of 2 configurations vanished", "compare", "two.json", "one.json",
                 "--strict");

    /* One sample beside ten can give no p below 2/11, and four beside four can give 2/70. */
    write_result("single.json", r.samples = 1, r.ns *= 9);
    write_result("four.json", r.samples = 4);
    assert_exits(0, "too few samples", "compare", "one.json", "single.json",
                 "--fail-on-regression");
    assert_exits(1, "vanished; 1 of 1 configurations have too few samples", "compare", "two.json",
                 "single.json", "--strict");
    assert_runs("compare", "four.json", "four.json", "--strict");
}

static void compare_blames_a_host_that_slowed_as_much(void **state) {
    write_made_up("old.json", usual);
    write_result("busy.json", r.ns *= 1.2, r.ceiling_ns *= 1.25);
    assert_exits(0, "host_read is at -20 %", "compare", "old.json", "busy.json", "--strict");
    assert_contains(printed, "\nunclear");
    assert_exits(0, "host_read is at +25 %", "compare", "busy.json", "old.json");
    assert_contains(printed, "\nunclear");
}

TEST_GROUP(test_cli_compare, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(compare_fails_only_on_a_regression),
                                       scratch_test(compare_fails_on_another_answer),
                                       scratch_test(compare_strictly_needs_every_row_judged),
                                       scratch_test(compare_blames_a_host_that_slowed_as_much)};
    return run_tests_of(tests);
}
