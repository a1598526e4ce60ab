#include <gsl/gsl_randist.h>
#include <math.h>

#include "bench/compare.h"
#include "bench/measure.h"
#include "bench/sweep.h"
#include "bench/table.h"
#include "gen/random.h"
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
    assert_values("block", "1:1024:x4,3:20:x2", "1 4 16 64 256 1024 3 6 12 ");
    assert_values("fraction", "0.125:1:x2", "0.125 0.25 0.5 1 ");
    assert_values("chunk", "1MiB,1048576,5000", "1048576 5000 ");
    assert_values("histogram.time_width", "1ms,10:30:15", "1ms 10 25 ");
    static const char *const bad[][3] = {{"fraction", "0", "above 0"},
                                         {"block", "1:8:x1", "rises"},
                                         {"block", "1:8:x2.5", "rises"},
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
    gem_schedule plan;
    json_t *result;
    assert_ok(gem_schedule_make(experiment, &plan));
    const gem_status status = gem_measure(experiment, &plan, (char *[]){NULL}, &result);
    json_decref(result);
    gem_schedule_release(&plan);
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

/* The values are those of scipy.stats.mannwhitneyu(alternative="less"). */
static void mann_whitney_gives_known_values(void **state) {
    double odd[30], even[30];
    for (int i = 0; i < 30; i++)
        odd[i] = 2 * i + 1, even[i] = 2 * i + 8;
    assert_float_equal(gem_mann_whitney((gem_values){odd, 4}, 1, (gem_values){even, 4}), 1.0 / 70,
                       1e-7);
    assert_float_equal(gem_mann_whitney((gem_values){odd, 9}, 1, (gem_values){even, 7}), 0.0453671,
                       1e-6);
    assert_float_equal(gem_mann_whitney((gem_values){odd, 30}, 1, (gem_values){even, 30}),
                       0.0726596, 1e-6);
}

static double drift;

static void count_verdicts(size_t count, double noise, double factor, int verdicts[GEM_VERDICTS]) {
    gem_random random;
    gem_random_start(&random, count, 0, 0);
    memset(verdicts, 0, GEM_VERDICTS * sizeof *verdicts);
    for (int round = 0; round < 200; round++) {
        double ns[2][40];
        gem_entry entries[2];
        for (int side = 0; side < 2; side++) {
            for (size_t i = 0; i < count; i++)
                ns[side][i] = (side ? factor : 1) * gsl_ran_lognormal(&random.effect[0], 0, noise);
            entries[side] = (gem_entry){
                .count = count, .ns = ns[side], .time = gem_quartiles_of(ns[side], count)};
        }
        static const gem_verdict mirrored[] = {GEM_SLOWER, GEM_FASTER, GEM_SAME, GEM_UNCLEAR};
        const gem_verdict verdict =
            gem_compare_entries(&entries[0], &entries[1], 0.05, drift).verdict;
        assert_int_equal(gem_compare_entries(&entries[1], &entries[0], 0.05, -drift).verdict,
                         mirrored[verdict]);
        verdicts[verdict]++;
    }
}

static void verdicts_need_significance_and_effect(void **state) {
    int verdicts[GEM_VERDICTS];
    count_verdicts(15, 0.02, 1, verdicts); /* a build against itself */
    assert_int_equal(verdicts[GEM_SAME], 200);
    count_verdicts(40, 0.005, 1.02, verdicts); /* significant, but too small to matter */
    assert_int_equal(verdicts[GEM_SAME], 200);
    count_verdicts(15, 0.02, 1.1, verdicts);
    assert_int_equal(verdicts[GEM_SLOWER], 200);
    count_verdicts(40, 0.02, 0.9, verdicts);
    assert_int_equal(verdicts[GEM_FASTER], 200);
    drift = 0.2; /* the host got slower by more than that, which explains a loss but no gain */
    count_verdicts(15, 0.02, 1.1, verdicts);
    assert_int_equal(verdicts[GEM_UNCLEAR], 200);
    count_verdicts(40, 0.02, 0.9, verdicts);
    assert_int_equal(verdicts[GEM_FASTER], 200);
    drift = 0;
    count_verdicts(3, 0.02, 2, verdicts); /* too few samples */
    assert_int_equal(verdicts[GEM_UNCLEAR], 200);
    count_verdicts(40, 0.1, 1.08, verdicts); /* significant, but within the noise */
    assert_true(verdicts[GEM_UNCLEAR] >= 180);
    count_verdicts(15, 0.5, 1, verdicts); /* too much noise */
    assert_true(verdicts[GEM_UNCLEAR] >= 180 && verdicts[GEM_SAME] == 0);
}

/* Around the least effect and around the noise, where a lopsided rule would show. */
static void verdicts_are_mirrored_when_the_results_are_swapped(void **state) {
    int verdicts[GEM_VERDICTS];
    count_verdicts(15, 0.003, 1.05, verdicts);
    assert_in_range(verdicts[GEM_SLOWER], 50, 150);
    count_verdicts(15, 0.003, 1 / 1.05, verdicts);
    assert_in_range(verdicts[GEM_FASTER], 50, 150);
    count_verdicts(40, 0.3, 2.2, verdicts);
    assert_in_range(verdicts[GEM_SLOWER], 50, 150);
    count_verdicts(40, 0.3, 1 / 2.2, verdicts);
    assert_in_range(verdicts[GEM_FASTER], 50, 150);
}

static double floor_ns(const json_t *ceilings, const char *link, int events) {
    json_t *row = json_pack("{s{ss} s{si} s[iii]}", "axes", "link", link, "counters", "events",
                            events, "shape", 10, 10, 10);
    const double ns = gem_ceilings_floor(ceilings, row).ns;
    json_decref(row);
    return ns;
}

static void a_small_row_is_held_against_the_caches(void **state) {
    /* At best, reading moves 2, 4, 10 and 1 bytes a nanosecond, and writing 8. */
    json_t *ceilings = json_loads(
        "{\"host_read\": {\"bytes\": 8000, \"real_time\": 8000,"
        "  \"peaks\": [[8000, 4000], [4000, 1000], [2000, 200], [1000, 1000]]},"
        " \"host_write\": {\"bytes\": 8000, \"real_time\": 2000, \"peaks\": [[8000, 1000]]}}",
        0, NULL);
    assert_float_equal(floor_ns(ceilings, "", 1000), 11000 / 2.0 + 4000 / 8.0, 1e-3);
    assert_float_equal(floor_ns(ceilings, "", 400), 4400 / 4.0 + 4000 / 8.0, 1e-3);
    assert_float_equal(floor_ns(ceilings, "", 10), 110 / 10.0 + 4000 / 8.0, 1e-3);
    assert_float_equal(floor_ns(ceilings, "memory", 1000), 11000 / 2.0, 1e-3);
    json_decref(ceilings);
}

static void a_beaten_ceiling_gives_no_share(void **state) {
    json_t *rows = json_array();
    add_rows(rows, "seq", 1, (double[]){44}, 1);
    add_rows(rows, "cpu", 1, (double[]){10}, 1);
    json_t *result = json_pack("{s{s{s{sisi}}} so}", "context", "ceilings", "host_read", "bytes", 1,
                               "real_time", 1, "benchmarks", rows);
    gem_summary summary;
    assert_ok(gem_summary_make(result, "test", &summary));
    char table[2048];
    FILE *file = fmemopen(table, sizeof table, "w");
    require(file);
    gem_table_print(&summary, file);
    fclose(file);
    assert_contains(table, " 25.0% of host_read\n");
    assert_contains(table, "unknown, as host_read");
    gem_summary_release(&summary);
    json_decref(result);
}

static void a_sample_that_beats_its_ceiling_keeps_its_share(void **state) {
    json_t *ceilings = json_pack("{s{sisi}}", "host_read", "bytes", 1, "real_time", 1);
    json_t *row = json_pack("{s{si}}", "counters", "events", 100);
    gem_ceilings_add_share(ceilings, 4400, &row);
    assert_float_equal(gem_json_number_at(row, "ceiling_share"), 0.25, 1e-6);
    assert_true(json_is_false(json_object_get(row, "ceiling_beaten")));
    gem_ceilings_add_share(ceilings, 1000, &row);
    assert_true(gem_json_number_at(row, "ceiling_share") == 1);
    assert_true(json_is_true(json_object_get(row, "ceiling_beaten")));
    json_decref(row);
    json_decref(ceilings);
}

static void each_row_has_the_ceiling_that_binds_it(void **state) {
    static const struct {
        const char *transfer;
        int slices;
        const char *ceiling;
        double ns;
    } cases[] = {{"", 1, "host_read", 1500},
                 {"resident", 1, "device_read", 15},
                 {"pinned", 1, "upload", 2200},
                 {"pageable", 2, "download", 2400}};
    json_t *ceilings =
        json_pack("{s{sisi} s{sisi} s{sisi} s{sisi}}", "host_read", "bytes", 100, "real_time", 100,
                  "upload", "bytes", 100, "real_time", 200, "download", "bytes", 100, "real_time",
                  300, "device_read", "bytes", 100, "real_time", 1);
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        json_t *row = json_pack("{s{ss} s{si} s[iii]}", "axes", "transfer", cases[i].transfer,
                                "counters", "events", 100, "shape", cases[i].slices, 10, 10);
        const gem_floor floor = gem_ceilings_floor(ceilings, row);
        assert_string_equal(floor.ceiling, cases[i].ceiling);
        assert_float_equal(floor.ns, cases[i].ns, 1e-3);
        json_decref(row);
    }
    json_decref(ceilings);
}

static void every_shipped_sweep_makes_a_plan(void **state) {
    size_t sweeps = 0;
    for (; gem_sweeps[sweeps].name; sweeps++) {
        gem_experiment *experiment = allocate(1, sizeof *experiment);
        gem_schedule plan;
        experiment->settings = make_settings("reference", " ");
        assert_ok(gem_sweep_load(gem_sweeps[sweeps].name, experiment));
        assert_ok(gem_experiment_add_backends(experiment, "cpu"));
        assert_ok(gem_schedule_make(experiment, &plan));
        assert_true(experiment->axis_count > 0 && plan.count > 0);
        gem_schedule_release(&plan);
        free(experiment);
    }
    assert_true(sweeps >= 8);
}

TEST_GROUP(test_bench, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(axes_take_lists_and_exact_ranges),
        cmocka_unit_test(a_wrong_back_end_fails_the_benchmark),
        cmocka_unit_test(mann_whitney_gives_known_values),
        cmocka_unit_test(verdicts_need_significance_and_effect),
        cmocka_unit_test(verdicts_are_mirrored_when_the_results_are_swapped),
        cmocka_unit_test(a_small_row_is_held_against_the_caches),
        cmocka_unit_test(a_beaten_ceiling_gives_no_share),
        cmocka_unit_test(a_sample_that_beats_its_ceiling_keeps_its_share),
        cmocka_unit_test(each_row_has_the_ceiling_that_binds_it),
        cmocka_unit_test(every_shipped_sweep_makes_a_plan),
        cmocka_unit_test(speedups_compare_like_with_like)};
    return run_tests_of(tests);
}
