/* The MATLAB script on its own, and the report's verdicts. */
#include <sys/stat.h>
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

/* A row whose axes say "sms" loses that if the card cannot be divided. */
static bool can_divide;

static void add_row(const char *backend, double ms, const char *axes, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, axes);
    vsnprintf(text, sizeof text, axes, arguments);
    va_end(arguments);
    json_t *parsed = json_loads(text, 0, NULL);
    const double fraction = json_number_value(json_object_get(parsed, "fraction"));
    if (!can_divide)
        json_object_del(parsed, "sms");
    rows = rows ? rows : json_array();
    json_array_append_new(
        rows, json_pack("{ss so sf ss s{sf} ss s{sf sf} s{si}}", "backend", backend, "axes", parsed,
                        "real_time", ms * 1e6, "time_unit", "ns", "counters", "events",
                        54393812 * (fraction ? fraction : 1), "digest", "1", "phases", "upload",
                        ms * 0.2e6, "download", ms * 0.05e6, "clocks", "gpu_mhz", 1234));
}

static void write_rows(const char *path, const char *cpu) {
    json_t *result = json_pack("{s{ss ss sb s{si} s{s[] s[]}} so}", "context", "cpu", cpu, "commit",
                               "abc", "dirty", false, "gpu", "multiprocessors", 100, "axes",
                               "block", "fraction", "benchmarks", rows);
    require(json_dump_file(result, path, 0) == 0);
    json_decref(result);
    rows = NULL;
}

static void edit_context(const char *path, const char *key, json_t *value) {
    json_t *result = json_load_file(path, 0, NULL);
    require(json_object_set_new(json_object_get(result, "context"), key, value) == 0);
    require(json_dump_file(result, path, 0) == 0);
    json_decref(result);
}

static void write_profile(void) {
    static const char *const metrics[] = {"gpu__time_duration.sum,ns",
                                          "dram__bytes.sum,byte",
                                          "dram__bytes.sum.pct_of_peak_sustained_elapsed,%",
                                          "smsp__inst_executed.sum,inst",
                                          "smsp__inst_executed.sum.pct_of_peak_sustained_elapsed,%",
                                          "sm__warps_active.avg.pct_of_peak_sustained_active,%",
                                          "smsp__thread_inst_executed_per_inst_executed.ratio,"};
    FILE *profile = fopen("profile.ncu.csv", "w");
    require(profile);
    fputs("ID,Kernel Name,Block Size,Metric Name,Metric Unit,Metric Value\n", profile);
    for (int launch = 0; launch < 3; launch++)
        for (size_t m = 0; m < GEM_COUNT(metrics); m++)
            fprintf(profile, "%d,k,\"(%d, 1, 1)\",%s,%d\n", launch, launch ? 128 : 32, metrics[m],
                    20 * launch + 10);
    fclose(profile);
    add_row("cuda-paper", 900, "{}");
    write_rows("profile.json", "A");
}

/* Results of the study's shape on 16 multiprocessors, or of the opposite. The whole card, which
 * comes first, has the other shape. */
static void write_results(bool as_in_study, bool divided) {
    can_divide = divided;
    add_row("octave", as_in_study ? 40000 : 1000, "{}");
    add_row("seq", 1000, "{}");
    write_rows("octave.json", "A");
    add_row("seq", 1400, "{}");
    const int sizes[] = {100, 16}, count = divided ? 2 : 1;
    for (int i = 0; i < count; i++) {
        const char *axes = "{\"transfer\": \"%s\", \"buffers\": \"%s\", \"sms\": %d}";
        const double ms = as_in_study == i ? 56 : 1500;
        add_row("cuda-paper", 4 * ms, axes, "pageable", "fresh", sizes[i]);
        add_row("cuda-paper", ms, axes, "pinned", "fresh", sizes[i]);
        add_row("cuda-paper", 0.6 * ms, axes, "resident", "reused", sizes[i]);
    }
    write_rows("tables.json", "A");
    for (int i = 0; i < count; i++)
        for (int block = 1; block <= 1024; block *= 2)
            add_row("cuda-paper", as_in_study == i ? 5120.0 / GEM_MIN(block, 128) : block,
                    "{\"transfer\": \"resident\", \"block\": %d, \"sms\": %d}", block, sizes[i]);
    write_rows("figure9.json", "A");
    for (int i = 0; i < count; i++)
        for (int tenths = 1; tenths <= 10; tenths++)
            add_row("cuda-paper", 64.0 * tenths / sizes[i], "{\"fraction\": %g, \"sms\": %d}",
                    tenths / 10.0, sizes[i]);
    write_rows("figure10.json", "A");
    write_profile();
}

static int report(void) {
    char *template = strdup(project_file("paper/report.md.in"));
    require(template);
    const int status = finish_program(
        start_program(built_file("paper-report"),
                      ARGUMENTS(template, project_file("paper/published.json"), ".")));
    free(template);
    return status;
}

static size_t count_in_report(const char *text) {
    size_t count = 0;
    for (const char *at = read_text("README.md"); (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void verdicts_follow_the_data(void **state) {
    write_results(true, true);
    assert_int_equal(report(), 0);
    assert_int_equal(count_in_report("**holds here**"), 6);
    assert_int_equal(count_in_report("**not comparable**"), 7);
    const char *text = read_text("README.md");
    assert_contains(text, "use 16 of this card's 100 multiprocessors");
    assert_contains(text, "| the GPU's clock, MHz | not given | 1234 |");
    assert_contains(text, "GB/s | 11.7 | 53.4 |");
    assert_contains(text, "sequential code | **not comparable** | 25.0 times");
    assert_contains(text, "of the time | **not comparable** | 25.0 %");
    assert_contains(text, "remove 35.4 % | **not comparable** | 40.0 %");
    assert_contains(text, "they use 42.5 % of the memory's peak");
    assert_contains(text, "| 201 | 4.75 | 56.0 | 25.0 |");
    assert_contains(text, "| total | 201.1 (100.0 %) | 56.0 (100.0 %) |");

    write_results(false, true);
    assert_int_equal(report(), 0);
    assert_int_equal(count_in_report("**differs here**"), 5); /* the histograms still agree */
    assert_int_equal(count_in_report("**not comparable**"), 7);
}

static void the_report_draws_the_published_values(void **state) {
    write_results(true, true);
    assert_int_equal(report(), 0);
    assert_contains(read_text("table1.svg"), ">955 ms<");
    assert_contains(read_text("octave.svg"), ">17918 ms<");
    assert_contains(read_text("table2.svg"), ">201 ms<");
    assert_contains(read_text("figure9.svg"), ">the study, no transfers<");
    assert_contains(read_text("figure10.svg"), ">the study<");
}

static void the_report_tells_of_a_card_that_stayed_whole(void **state) {
    write_results(false, false);
    assert_int_equal(report(), 0);
    assert_int_equal(count_in_report("could not give the study's 16 multiprocessors"), 1);
    assert_int_equal(count_in_report("**holds here**"), 5);
    assert_int_equal(count_in_report("16 SMs"), 0);
}

static void the_report_divides_only_times_of_one_host(void **state) {
    write_results(true, true);
    edit_context("octave.json", "cpu", json_string("B"));
    assert_int_equal(report(), 0);
    assert_int_equal(count_in_report("as MATLAB | **not comparable** | 40.0 times"), 1);
    assert_int_equal(count_in_report("89.1 times as fast as MATLAB | **not run here**"), 1);
    edit_context("figure9.json", "cpu", json_string("B"));
    assert_int_equal(report(), 1);
    assert_contains(complained, "figure9.json was measured on another host");
}

static void the_report_refuses_a_mix_of_builds(void **state) {
    static const char *const files[] = {"figure9.json", "figure10.json", "profile.json",
                                        "octave.json"};
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        write_results(true, true);
        edit_context(files[i], "dirty", json_true());
        assert_int_equal(report(), 1);
        assert_contains(complained, "not committed");
        edit_context(files[i], "commit", json_string("def"));
        assert_int_equal(report(), 1);
        assert_contains(complained, files[i]);
        assert_contains(complained, "is of commit def, and tables.json of abc");
    }
    write_results(true, true);
    require(unlink("profile.json") == 0);
    assert_int_equal(report(), 1);
    assert_contains(complained, "has no profile.json");
    assert_int_not_equal(access("README.md", F_OK), 0);

    write_results(true, true);
    edit_context("tables.json", "dirty", json_true());
    for (size_t i = 0; i < GEM_COUNT(files); i++)
        edit_context(files[i], "dirty", json_true());
    assert_int_equal(report(), 0);
    assert_int_equal(count_in_report("`abc`, with changes that are not committed"), 1);
    edit_context("octave.json", "cpu", json_string("B"));
    assert_int_equal(report(), 1);
    assert_contains(complained, "not committed");
}

/* A stand-in for gemsxr notes its arguments, and has a card that it may refuse to divide. */
static void measuring_falls_back_to_the_whole_card(void **state) {
    for (int status = 0; status <= 3; status++) {
        char script[128];
        snprintf(script, sizeof script,
                 "#!/bin/sh\necho \"$GEMSXR_ENERGY $*\" >>calls%d\n"
                 "case $* in *sms=*) exit %d ;; esac\n",
                 status, status);
        write_text("stand-in", script);
        write_text("profile.ncu.csv", "stale");
        require(chmod("stand-in", 0700) == 0);
        const bool failed = finish_program(start_program(project_file("paper/measure.sh"),
                                                         ARGUMENTS("./stand-in", "."))) != 0;
        assert_int_equal(failed, status == 1 || status == 2);
        assert_int_not_equal(access("profile.ncu.csv", F_OK), 0);
    }
    assert_contains(read_text("calls0"), "figure10.json --axis sms=16,all\n");
    assert_contains(read_text("calls3"), "figure10.json\n");
    assert_contains(read_text("calls3"), "\n0 bench --sweep");
}

TEST_GROUP(test_paper, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(the_script_runs_alone),
                                       scratch_test(the_script_refuses_what_is_not_exact),
                                       scratch_test(verdicts_follow_the_data),
                                       scratch_test(the_report_draws_the_published_values),
                                       scratch_test(the_report_tells_of_a_card_that_stayed_whole),
                                       scratch_test(the_report_divides_only_times_of_one_host),
                                       scratch_test(the_report_refuses_a_mix_of_builds),
                                       scratch_test(measuring_falls_back_to_the_whole_card)};
    return run_tests_of(tests);
}
