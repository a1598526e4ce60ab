#include "bench/measure.h"
#include "bench/summary.h"
#include "tests/support/support.h"

static void assert_values(const char *name, const char *values, const char *expected) {
    static gem_axis axis;
    char found[256] = "";
    assert_ok(gem_axis_parse(name, values, &axis));
    for (size_t i = 0; i < axis.count; i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s ", axis.values[i].text);
    assert_string_equal(found, expected);
}

static void axes_take_lists_and_exact_ranges(void **state) {
    assert_values("fraction", "0.1:1:0.1", "0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9 1 ");
    assert_values("Threads", "1:3, 8,2,1e1", "1 2 3 8 10 ");
    assert_values("chunk", "1MiB,1048576,5000", "1048576 5000 ");
    assert_values("histogram.time_width", "1ms,10:30:15", "1ms 10 25 ");
    static const char *const bad[][3] = {{"fraction", "0", "above 0"},
                                         {"fraction", "1.01", "at most 1"},
                                         {"threads", "4:1", "rises"},
                                         {"threads", "1:4:0", "rises"},
                                         {"threads", "1,,2", "not a number"},
                                         {"source.seed", "1:1e9", "more than"},
                                         {"isa", "sse", "avx2"},
                                         {"thread", "1", "threads"},
                                         {"packs.gap", "1", "packs.max_gap"},
                                         {"clusters.max_size", "6,0", "out of range"}};
    static gem_axis axis;
    for (size_t i = 0; i < GEM_COUNT(bad); i++)
        assert_fails(gem_axis_parse(bad[i][0], bad[i][1], &axis), GEM_INVALID, bad[i][2]);
}

static enum { HONEST, MOVES_A_COUNT, MISCOUNTS, NEVER_CLEARS } fault;

static gem_job *faulty_job;

static gem_status faulty_open(gem_job *job, void **state) {
    faulty_job = job;
    return gem_backend_seq.open(job, state);
}

static gem_status faulty_add(void *state, const gem_batch *batch, uint64_t *counters) {
    gem_batch changed = *batch;
    if (fault == NEVER_CLEARS)
        changed.clear_begin = changed.clear_end;
    const gem_status status = gem_backend_seq.add(state, &changed, counters);
    faulty_job->window[0] += fault == MOVES_A_COUNT;
    counters[GEM_PACKS] += fault == MISCOUNTS;
    return status;
}

static gem_status measure_faulty(void) {
    static const gem_backend faulty = {
        .name = "faulty", .open = faulty_open, .add = faulty_add, .close = free};
    gem_experiment *experiment = allocate(1, sizeof *experiment);
    experiment->settings = make_settings("tiny", " ");
    experiment->backends[experiment->backend_count++] = &faulty;
    experiment->samples = 2;
    gem_plan plan;
    json_t *result;
    assert_ok(gem_plan_make(experiment, &plan));
    const gem_status status = gem_measure(experiment, &plan, (char *[]){NULL}, &result);
    json_decref(result);
    gem_plan_release(&plan);
    free(experiment);
    return status;
}

static void a_wrong_back_end_fails_the_benchmark(void **state) {
    fault = HONEST;
    assert_ok(measure_faulty());
    fault = MOVES_A_COUNT;
    assert_fails(measure_faulty(), GEM_FAILED, "faulty disagrees with seq: its histogram");
    fault = MISCOUNTS;
    assert_fails(measure_faulty(), GEM_FAILED, "faulty disagrees with seq: packs");
    fault = NEVER_CLEARS;
    assert_fails(measure_faulty(), GEM_FAILED, "faulty disagrees with seq: its histogram");
}

static void add_rows(json_t *rows, const char *backend, double fraction, const double *ns,
                     size_t count) {
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, json_pack("{ss s{sf} sf ss s{si}}", "backend", backend, "axes",
                                              "fraction", fraction, "real_time", ns[i], "time_unit",
                                              "ns", "counters", "events", 1));
}

static void speedups_compare_like_with_like(void **state) {
    json_t *rows = json_array();
    add_rows(rows, "seq", 0.5, (double[]){50}, 1);
    add_rows(rows, "cpu", 1, (double[]){30, 10, 900}, 3);
    add_rows(rows, "seq", 1, (double[]){100}, 1);
    add_rows(rows, "cpu", 1, (double[]){25, 20}, 2);
    add_rows(rows, "cpu", 0.1, (double[]){1}, 1);
    json_t *result = json_pack("{s{} so}", "context", "benchmarks", rows);
    gem_summary summary;
    assert_ok(gem_summary_make(result, "test", &summary));
    assert_int_equal(summary.count, 4);
    const gem_entry *cpu = &summary.entries[1];
    assert_true(cpu->time.lower == 20 && cpu->time.median == 25 && cpu->time.upper == 30);
    assert_true(gem_summary_speedup(&summary, cpu) == 4);
    assert_true(gem_summary_speedup(&summary, &summary.entries[3]) == 0);
    gem_summary_release(&summary);
    json_decref(result);
}

int test_bench(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(axes_take_lists_and_exact_ranges),
                                       cmocka_unit_test(a_wrong_back_end_fails_the_benchmark),
                                       cmocka_unit_test(speedups_compare_like_with_like)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
