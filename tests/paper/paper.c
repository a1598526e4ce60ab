/* The MATLAB script on its own, and the report's verdicts. */
#include <unistd.h>

#include "kernels/backends.h"
#include "tests/support/scene.h"

static int run_script(const char *code) {
    write_text("gemsxr_run.m", gem_embedded_find(gem_octave_scripts, "gemsxr_run")->text);
    write_text("gemsxr_analyse.m", gem_embedded_find(gem_octave_scripts, "gemsxr_analyse")->text);
    return run_octave(code);
}

static void the_script_runs_alone(void **state) {
    assert_runs("gen", "--profile", "tiny", "--events", "5000", "-o", "set");
    write_text(
        "set/dataset.ini",
        "\xEF\xBB\xBF[Packs]\r\n  max_gap = 50ns ; 4 ticks\r\n[clusters]\nallow_repeats = Yes\n"
        "[histogram]\ncharge_bins=2.5e1\ncharge_width=300\n[stream 0]\nfile = stream-000.bin\n"
        "[stream 1]\nfile = stream-001.bin\nfirst_channel = 64\n");
    assert_runs("run", "set", "--set", "histogram.time_width=0.5ms", "--set",
                "histogram.subdivisions=3", "-o", "h.npy");
    assert_int_equal(
        run_script(
            "h = gemsxr_run('set', 'histogram.time_width', '0.5ms', 'histogram.subdivisions', 3);"
            "f = fopen('h.npy'); fseek(f, 128); assert(h(:), fread(f, Inf, '*uint32'));"
            "assert(size(h), [25, 255, 3]); assert(sum(h(:)) > 1000);"),
        0);
}

static void the_script_refuses_what_is_not_exact(void **state) {
    static const char *const cases[][2] = {
        {"'histogram.time_start', 2^60", "as text"},
        {"'histogram.time_start', '18446744073709551616'", "64 bits"},
        {"'packs.max_gap', '10ns'", "not a whole number"},
        {"'clusters.max_size', 1025", "out of range"},
        {"'packs.gap', 1", "unknown key"}};
    assert_runs("gen", "--events", "10", "-o", "set");
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        char code[128];
        snprintf(code, sizeof code, "gemsxr_run('set', %s);", cases[i][0]);
        assert_int_equal(run_script(code), 1);
        assert_contains(complained, cases[i][1]);
    }
}

static json_t *rows;

static void add_row(const char *backend, double ms, const char *axes, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, axes);
    vsnprintf(text, sizeof text, axes, arguments);
    va_end(arguments);
    json_t *parsed = json_loads(text, 0, NULL);
    const double fraction = json_number_value(json_object_get(parsed, "fraction"));
    rows = rows ? rows : json_array();
    json_array_append_new(rows,
                          json_pack("{ss so sf ss s{sf} ss s{sf sf}}", "backend", backend, "axes",
                                    parsed, "real_time", ms * 1e6, "time_unit", "ns", "counters",
                                    "events", 1e6 * (fraction ? fraction : 1), "digest", "1",
                                    "phases", "upload", 51e6, "download", 9.2e6));
}

static void write_rows(const char *path, const char *cpu) {
    json_t *result = json_pack("{s{ss} so}", "context", "cpu", cpu, "benchmarks", rows);
    require(json_dump_file(result, path, 0) == 0);
    json_decref(result);
    rows = NULL;
}

/* With `factor` 1, results shaped as the study's; with another, results that differ in every claim.
 */
static void write_results(double factor) {
    add_row("octave", 17918 * factor * factor, "{}");
    add_row("seq", 955, "{}");
    add_row("cuda-paper", 201 / factor, "{\"buffers\": \"fresh\"}");
    write_rows("table1.json", "A");
    add_row("cuda-paper", 201 * factor, "{\"buffers\": \"fresh\", \"transfer\": \"pinned\"}");
    add_row("cuda-paper", 129, "{\"buffers\": \"reused\", \"transfer\": \"resident\"}");
    write_rows("table2.json", "A");
    for (int block = 32; block <= 512; block *= 2)
        for (int share = 1; share <= 1000; share *= 1000)
            add_row("cuda-paper",
                    block < 128    ? 200
                    : block == 128 ? 129 * factor
                                   : 130,
                    "{\"transfer\": \"resident\", \"block\": %d, \"events_per_thread\": %d}", block,
                    share);
    write_rows("figure9.json", "A");
    add_row("cuda-paper", 27 * factor, "{\"fraction\": 0.3}");
    add_row("cuda-paper", 129, "{\"fraction\": 1}");
    write_rows("figure10.json", "A");
    FILE *profile = fopen("profile.csv", "w");
    require(profile);
    fputs("\"ID\",\"Kernel Name\",\"Block Size\",\"Grid Size\",\"Metric Name\",\"Metric Value\"\n",
          profile);
    for (int launch = 0; launch < 2; launch++)
        for (int metric = 0; metric < 2; metric++)
            fprintf(profile, "\"%d\",\"k\",\"(128, 1, 1)\",\"(%d, 1, 1)\",\"%s\",\"%.1f\"\n",
                    launch, launch ? 8 : 8000,
                    metric ? "dram__throughput.avg.pct_of_peak_sustained_elapsed"
                           : "gpu__time_duration.sum",
                    80 / factor);
    fclose(profile);
}

static size_t count_in_report(const char *verdict) {
    write_text("t.in", "{{claims}}");
    write_text(
        "p.json",
        "{\"speedup\": {\"seq_over_matlab\": 18.8, \"cuda_over_seq\": 4.8, \"cuda_over_matlab\": "
        "89.1},"
        "\"transfers_percent\": 30, \"removable_percent\": 35.4, \"best_block\": 128, "
        "\"peak_fraction\": 0.3,"
        "\"tolerance\": {\"speedup_factor\": 1.5, \"percent_points\": 5, \"level_percent\": 10,"
        "\"memory_bound_percent\": 60}}");
    if (finish_program(
            start_program(built_file("paper-report"), ARGUMENTS("t.in", "p.json", "."))) != 0)
        return SIZE_MAX;
    size_t count = 0;
    for (const char *at = read_text("README.md"); (at = strstr(at, verdict)); at++)
        count++;
    return count;
}

static void verdicts_follow_the_data(void **state) {
    write_results(1);
    assert_int_equal(count_in_report("holds here"), 13);
    write_results(2);
    assert_int_equal(count_in_report("differs here"), 12); /* the histograms still agree */

    /* Octave from another host is held against that host's seq, and against nothing else. */
    require(!unlink("table2.json") && !unlink("figure9.json") && !unlink("figure10.json") &&
            !unlink("profile.csv"));
    add_row("octave", 2000, "{}");
    add_row("seq", 100, "{}");
    write_rows("octave.json", "B");
    add_row("seq", 955, "{}");
    write_rows("table1.json", "A");
    assert_int_equal(count_in_report("not run here"), 12);
    assert_int_equal(count_in_report("**holds here** | 20.0 times, on the other host"), 1);
    require(rename("octave.json", "table2.json") == 0);
    assert_int_equal(count_in_report(""), SIZE_MAX);
    assert_contains(complained, "another host");
}

TEST_GROUP(test_paper, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(the_script_runs_alone),
                                       scratch_test(the_script_refuses_what_is_not_exact),
                                       scratch_test(verdicts_follow_the_data)};
    return run_tests_of(tests);
}
