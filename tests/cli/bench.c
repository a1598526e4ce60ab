/* bench and plot, as a user meets them. */
#include <unistd.h>

#include "bench/summary.h"
#include "tests/support/support.h"

static void result_has_a_row_for_each_sample(void **state) {
    assert_runs("bench", "--profile", "tiny", "--backend", "staged,cpu", "--axis", "threads=1,3",
                "--axis", "isa=scalar", "--axis", "transfer=pinned,resident", "--axis",
                "fraction=0.29,1", "--samples", "2", "-o", "r.json");
    gem_summary summary;
    assert_ok(gem_summary_read("r.json", &summary));
    static const char *const names[] = {
        "staged/fraction:0.29", "cpu/isa:scalar/threads:1/fraction:0.29",
        "cpu/isa:scalar/threads:3/fraction:0.29", "staged/fraction:1"};
    assert_int_equal(summary.count, 6);
    for (size_t i = 0; i < GEM_COUNT(names); i++) {
        assert_string_equal(gem_json_string_at(summary.entries[i].row, "name"), names[i]);
        assert_int_equal(summary.entries[i].count, 2);
    }
    const char *run_type, *seed, *digest, *commit;
    double ns, cpu_ns, bytes_a_second, items_a_second, merge, ranges, analyse;
    int verified, events, slices;
    require(json_unpack((json_t *)summary.entries[0].row,
                        "{ss sf sf sf sf sb s{sF sF sF} s{si} s[i]}", "run_type", &run_type,
                        "real_time", &ns, "cpu_time", &cpu_ns, "bytes_per_second", &bytes_a_second,
                        "items_per_second", &items_a_second, "verified", &verified, "phases",
                        "merge", &merge, "ranges", &ranges, "analyse", &analyse, "counters",
                        "events", &events, "shape", &slices) == 0);
    assert_string_equal(run_type, "iteration");
    assert_true(verified && merge + ranges + analyse <= ns);
    assert_int_equal(events, 29000); /* 0.29 x 100000 is 28999.99... in a double */
    assert_int_equal(slices, 8);
    assert_float_equal(items_a_second * ns * 1e-9, 29000, 0.1);
    assert_float_equal(bytes_a_second / items_a_second, 11, 1e-6);
    require(json_unpack(summary.context, "{s{ss} s{ss} ss}", "settings", "source.seed", &seed,
                        "input", "digest", &digest, "commit", &commit) == 0);
    assert_string_equal(seed, "1");

    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_runs("info", "set", "--verify");
    assert_contains(printed, digest);
    gem_summary_release(&summary);
}

static void a_generator_axis_makes_new_input(void **state) {
    assert_runs("bench", "--profile", "tiny", "--backend", "seq", "--axis", "packs.max_gap=3,50",
                "--axis", "source.seed=1,2", "--samples", "1", "-o", "r.json");
    gem_summary summary;
    assert_ok(gem_summary_read("r.json", &summary));
    const json_t *first = summary.entries[0].row, *other_gap = summary.entries[1].row,
                 *other_seed = summary.entries[2].row;
    assert_string_equal(gem_json_string_at(first, "input_digest"),
                        gem_json_string_at(other_gap, "input_digest"));
    assert_string_not_equal(gem_json_string_at(first, "digest"),
                            gem_json_string_at(other_gap, "digest"));
    assert_string_not_equal(gem_json_string_at(first, "input_digest"),
                            gem_json_string_at(other_seed, "input_digest"));
    gem_summary_release(&summary);
    write_file("a.bin", "", 0);
    assert_exits(2, "give no DATA", "bench", "a.bin", "--axis", "source.seed=1,2");
}

static void environment_caps_the_instruction_set(void **state) {
    setenv("GEMSXR_ISA", "scalar", 1);
    assert_runs("bench", "--profile", "tiny", "--backend", "cpu", "--samples", "1");
    assert_contains(printed, "cpu scalar");
    setenv("GEMSXR_ISA", "mmx", 1);
    assert_exits(2, "GEMSXR_ISA", "bench", "--profile", "tiny", "--backend", "cpu");
    unsetenv("GEMSXR_ISA");
}

static void need_gnuplot(void) {
    if (gemsxr("plot", "r.json", "-o", "probe.svg") != 0 &&
        strstr(complained, "cannot run gnuplot"))
        skip();
}

static void figures_in_every_format(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_runs("bench", "set", "--backend", "seq,cpu", "--samples", "2", "-o", "r.json");
    need_gnuplot();
    assert_runs("bench", "set", "--backend", "seq,cpu", "--axis", "threads=1,2,4", "--samples", "1",
                "-o", "sweep.json");
    assert_runs("run", "set", "-o", "h.npy");
    write_file("none.bin", "", 0);
    assert_runs("run", "none.bin", "-o", "empty.npy");
    static const char *const inputs[][2] = {{"r.json", "× seq"},
                                            {"sweep.json", ">threads<"},
                                            {"h.npy", "charge bin"},
                                            {"empty.npy", "Spectrum"}};
    static const char *const formats[][2] = {
        {"f.png", "\x89PNG"}, {"f.pdf", "%PDF"}, {"f.svg", "<?xm"}};
    for (size_t i = 0; i < GEM_COUNT(inputs); i++) {
        for (size_t f = 0; f < GEM_COUNT(formats); f++) {
            assert_runs("plot", inputs[i][0], "-o", formats[f][0]);
            assert_memory_equal(read_text(formats[f][0]), formats[f][1], 4);
        }
        assert_contains(read_text("f.svg"), inputs[i][1]);
    }
    assert_runs("plot", "h.npy", "--profile", "set/dataset.ini", "-o", "f.svg");
    assert_contains(read_text("f.svg"), "energy (keV)");
    assert_exits(2, "do not describe", "plot", "h.npy", "--set", "histogram.charge_bins=9", "-o",
                 "f.svg");
    write_text("bad.json", "{\"context\": {}, \"benchmarks\": [{\"name\": \"x\"}]}");
    assert_exits(1, "bad.json: benchmarks[0]", "plot", "bad.json", "-o", "f.svg");
    assert_exits(2, ".svg, .png or .pdf", "plot", "r.json", "-o", "f.gif");
}

static void text_stays_text_in_gnuplot(void **state) {
    const char *setting = "dataset.title='a_b^c' ''`touch x`'' \"q\" @data \\n #{1} 100%d";
    assert_runs("bench", "--profile", "tiny", "--backend", "seq", "--samples", "1", "--set",
                setting, "-o", "r.json");
    need_gnuplot();
    assert_runs("plot", "r.json", "--keep", "-o", "<it's `touch x`.svg");
    assert_contains(read_text("<it's `touch x`.svg"), strchr(setting, '=') + 1);
    assert_int_equal(finish_program(start_program(
                         "gnuplot", (const char *[]){"gnuplot", "./<it's `touch x`.gp", NULL})),
                     0);
    assert_contains(printed, strchr(setting, '=') + 1);
    assert_int_not_equal(access("x", F_OK), 0);
}

static void phases_are_nvtx_ranges(void **state) {
    if (access(built_file("nvtx-recorder.so"), F_OK) != 0)
        skip();
    setenv("NVTX_INJECTION64_PATH", built_file("nvtx-recorder.so"), 1);
    const int status =
        gemsxr("bench", "--profile", "tiny", "--backend", "staged", "--samples", "1");
    unsetenv("NVTX_INJECTION64_PATH");
    assert_int_equal(status, 0);
    assert_contains(complained, "domain gemsxr\nallocate( ) ");
    assert_contains(complained, "sample( merge( ) ranges( ) analyse( ) ) free( ) ");
}

int test_cli_bench(void) {
    const struct CMUnitTest tests[] = {scratch_test(result_has_a_row_for_each_sample),
                                       scratch_test(a_generator_axis_makes_new_input),
                                       scratch_test(environment_caps_the_instruction_set),
                                       scratch_test(figures_in_every_format),
                                       scratch_test(text_stays_text_in_gnuplot),
                                       scratch_test(phases_are_nvtx_ranges)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
