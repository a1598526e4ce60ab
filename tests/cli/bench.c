/* bench and plot, as a user meets them. */
#include <signal.h>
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
        assert_string_equal(gem_json_string_at(summary.entries[i].typical, "name"), names[i]);
        assert_int_equal(summary.entries[i].count, 2);
    }
    const char *run_type, *seed, *digest, *commit;
    double ns, cpu_ns, bytes_a_second, items_a_second, merge, ranges, analyse;
    int verified, events, slices;
    require(json_unpack((json_t *)summary.entries[0].typical,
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

static void live_axes_give_latencies(void **state) {
    assert_runs("bench", "--profile", "tiny", "--axis", "link=memory,tcp", "--axis", "threads=1",
                "--axis", "batch=4KiB,16KiB,64KiB", "--axis", "speed=2", "--backend", "cpu",
                "--samples", "1", "-o", "r.json", "-o", "r.csv");
    assert_contains(printed, "latency p50");
    assert_contains(read_text("r.csv"), "latency_p99_ns");
    assert_contains(printed, "host's jitter p50");
    assert_contains(read_text("r.csv"), "\"incomplete\",\"jitter_p50_ns\",\"jitter_p99_ns\"");
    gem_summary summary;
    assert_ok(gem_summary_read("r.json", &summary));
    assert_int_equal(summary.count, 6);
    assert_string_equal(gem_json_string_at(summary.entries[5].typical, "name"),
                        "cpu/threads:1/link:tcp/batch:65536/speed:2");
    assert_string_equal(summary.entries[5].floor.ceiling, "zeromq");
    for (const gem_entry *entry = summary.entries; entry < summary.entries + 6; entry++) {
        require(0 < entry->latency.p50 && entry->latency.p50 <= entry->latency.p99 &&
                entry->latency.p99 <= entry->latency.max);
        require(0 < entry->jitter.p50 && entry->jitter.p50 <= entry->jitter.p99 &&
                entry->jitter.p99 <= entry->jitter.max);
        require(entry->time.median > 12e6); /* the events last over 25 ms, and none may be early */
    }
    gem_summary_release(&summary);
    assert_runs("plot", "r.json", "-o", "r.svg");
    assert_contains(read_text("r.svg"), "latency (ms)");

    assert_exits(2, "seq cannot run live", "bench", "--backend", "seq", "--axis", "batch=1MiB");
    assert_exits(2, "exclude each other", "bench", "--axis", "speed=1", "--axis", "gbits=1");
    assert_exits(2, "one record", "bench", "--axis", "batch=10");
}

static void a_generator_axis_makes_new_input(void **state) {
    assert_runs("bench", "--profile", "tiny", "--backend", "seq", "--axis", "packs.max_gap=3,50",
                "--axis", "source.seed=1,2", "--samples", "1", "-o", "r.json");
    gem_summary summary;
    assert_ok(gem_summary_read("r.json", &summary));
    const json_t *first = summary.entries[0].typical, *other_gap = summary.entries[1].typical,
                 *other_seed = summary.entries[2].typical;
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

static void figures_in_every_format(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_runs("bench", "set", "--backend", "seq,cpu", "--samples", "2", "-o", "r.json");
    assert_runs("bench", "set", "--backend", "seq,cpu", "--axis", "threads=1,2,4", "--samples", "1",
                "-o", "sweep.json");
    assert_runs("run", "set", "-o", "h.npy");
    write_file("none.bin", "", 0);
    assert_runs("run", "none.bin", "-o", "empty.npy");
    static const char *const inputs[][2] = {{"r.json", ", speedup "},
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
    assert_exits(2, "do not describe", "plot", "h.npy", "--profile", "wide", "-o", "f.svg");
    assert_runs("plot", "r.json", "--kind", "phases", "-o", "f.svg");
    assert_contains(read_text("f.svg"), ">analyse<");
    assert_exits(2, "three numbers", "plot", "r.json", "--kind", "lines", "-o", "f.svg");
    assert_exits(2, "do not describe", "plot", "h.npy", "--set", "histogram.charge_bins=9", "-o",
                 "f.svg");
    write_text("bad.json", "{\"context\": {}, \"benchmarks\": [{\"name\": \"x\"}]}");
    assert_exits(1, "bad.json: benchmarks[0]", "plot", "bad.json", "-o", "f.svg");
    assert_exits(2, ".svg, .png or .pdf", "plot", "r.json", "-o", "f.gif");
}

static void text_stays_text_in_gnuplot_and_csv(void **state) {
    const char *setting = "dataset.title='a_b^c' ''`touch x`'' \"q\" @data \\n #{1} 100%d";
    assert_runs("bench", "--profile", "tiny", "--backend", "seq", "--samples", "1", "--set",
                setting, "-o", "r.json", "-o", "r.csv");
    assert_contains(read_text("r.csv"),
                    ",\"'a_b^c' ''`touch x`'' \"\"q\"\" @data \\n #{1} 100%d\",");
    assert_runs("plot", "r.json", "--keep", "-o", "<it's `touch x`.svg");
    assert_contains(read_text("<it's `touch x`.svg"), strchr(setting, '=') + 1);
    require(unlink("<it's `touch x`.svg") == 0);
    assert_int_equal(finish_program(start_program(
                         "gnuplot", (const char *[]){"gnuplot", "./<it's `touch x`.svg.gp", NULL})),
                     0);
    assert_contains(read_text("<it's `touch x`.svg"), strchr(setting, '=') + 1);
    assert_int_not_equal(access("x", F_OK), 0);
}

static void phases_are_nvtx_ranges(void **state) {
    if (access(built_file("nvtx-recorder.so"), F_OK) != 0)
        skip();
    setenv("NVTX_INJECTION64_PATH", built_file("nvtx-recorder.so"), 1);
    const int status = gemsxr("bench", "--profile", "tiny", "--backend", "staged,cpu", "--axis",
                              "threads=1", "--once");
    unsetenv("NVTX_INJECTION64_PATH");
    assert_int_equal(status, 0);
    assert_contains(complained, "domain gemsxr\nthread main\nallocate( ) ");
    assert_contains(
        complained,
        "warm-up( chunk( analyse( piece( ) ) ) ) sample( chunk( merge( ) ranges( ) analyse( ) ) ) "
        "sample( chunk( analyse( piece( ) ) ) ) free( ) free( ) ");
}

static void trace_holds_the_same_ranges(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_runs("run", "set", "--backend", "seq", "--chunk", "300kB", "--trace", "t.json");
    json_t *trace = json_load_file("t.json", 0, NULL), *event;
    size_t i, chunks = 0;
    double phase_begin = 0, phase_end = 0;
    json_array_foreach(json_object_get(trace, "traceEvents"), i, event) {
        const char *name = gem_json_string_at(event, "name");
        const double begin = gem_json_number_at(event, "ts"),
                     end = begin + gem_json_number_at(event, "dur");
        if (i == 0)
            assert_string_equal(gem_json_string_at(json_object_get(event, "args"), "name"), "main");
        if (!strcmp(name, "analyse"))
            phase_begin = begin, phase_end = end;
        if (!strcmp(name, "chunk"))
            chunks++,
                require(begin <= phase_begin && phase_begin < phase_end && phase_end <= end + 1e-3);
    }
    assert_int_equal(chunks, 4);
    json_decref(trace);
}

static void profiles_are_an_axis(void **state) {
    assert_runs("bench", "--backend", "seq", "--samples", "1", "--axis", "source.events=3000",
                "--axis", "profile=reference,wide", "-o", "a.json");
    assert_runs("bench", "--rerun", "a.json", "-o", "b.json");
    json_t *result = json_load_file("b.json", 0, NULL);
    for (size_t i = 0; i < 2; i++) {
        const json_t *row = json_array_get(json_object_get(result, "benchmarks"), i);
        assert_int_equal(json_integer_value(json_array_get(json_object_get(row, "shape"), 1)),
                         i ? 1024 : 85);
        assert_int_equal(
            json_integer_value(json_object_get(json_object_get(row, "counters"), "events")), 3000);
    }
    json_decref(result);
    assert_runs("bench", "--backend", "seq", "--samples", "1", "--axis", "source.events=3000",
                "--axis", "profile=wide,pileup", "-o", "a.json");
    assert_runs("bench", "--rerun", "a.json"); /* which fails if the first leaks into the second */
    assert_exits(2, "no built-in profile", "bench", "--axis", "profile=a.ini");
}

static void a_sweep_file_and_its_rerun(void **state) {
    write_text(
        "s.ini",
        "[sweep]\nbackends = seq, cpu\nprofile = tiny\nsamples = 2\n[axes]\nthreads = 1:4:x2\n"
        "source.seed = 18446744073709551615, 2\n[packs]\nmax_gap = 9\n");
    assert_runs("bench", "--sweep", "s.ini", "--set", "source.events=5000", "-o", "a.json", "-o",
                "a.csv");
    assert_runs("bench", "--rerun", "a.json", "-o", "b.json");
    gem_summary a, b;
    assert_ok(gem_summary_read("a.json", &a));
    assert_ok(gem_summary_read("b.json", &b));
    require(a.count == 8 && b.count == 8 && a.entries[0].events == 5000 && b.entries[7].count == 2);
    assert_string_equal(gem_json_string_at(json_object_get(b.context, "settings"), "packs.max_gap"),
                        "9");
    for (size_t i = 0; i < a.count; i++)
        for (const char *const *key = (const char *[]){"name", "digest", "input_digest", NULL};
             *key; key++)
            assert_string_equal(gem_json_string_at(a.entries[i].typical, *key),
                                gem_json_string_at(b.entries[i].typical, *key));
    gem_summary_release(&a);
    gem_summary_release(&b);
    size_t lines = 0;
    for (const char *at = read_text("a.csv"); *at; at++)
        lines += *at == '\n';
    assert_int_equal(lines, 1 + 8 * 2);
    assert_exits(1, "the result was measured on", "bench", "--rerun", "a.json", "--set",
                 "detector.noise=9");
    assert_runs("bench", "--rerun", "a.json", "--axis", "source.seed=2.0");
    assert_exits(1, "measured on another input", "bench", "--rerun", "a.json", "--axis",
                 "source.seed=2.0", "--set", "detector.noise=9");
    assert_exits(2, "is an axis here", "bench", "--sweep", "s.ini", "--set", "source.seed=3");
    assert_exits(2, "two outputs", "bench", "--sweep", "s.ini", "--trace", "z.json", "-o",
                 "z.json");
    write_text("s.ini", "");
    assert_exits(2, "no back ends and no axes", "bench", "--sweep", "s.ini");
    write_text("s.ini", "[axes]\nthreds = 1\n");
    assert_exits(2, "s.ini:2: axis threds", "bench", "--sweep", "s.ini");
}

static void rows_name_the_threads_that_ran(void **state) {
    static const char *const limits[] = {"OMP_THREAD_LIMIT=1", "OMP_MAX_ACTIVE_LEVELS=0"};
    for (size_t i = 0; i < GEM_COUNT(limits); i++) {
        const char *const words[] = {"env",
                                     limits[i],
                                     built_file("gemsxr"),
                                     "bench",
                                     "--profile=tiny",
                                     "--backend=cpu",
                                     "--samples=1",
                                     "-o",
                                     "r.json",
                                     i ? "--axis=threads=2,3" : NULL,
                                     NULL};
        assert_int_equal(finish_program(start_program("env", words)), 0);
        gem_summary summary;
        assert_ok(gem_summary_read("r.json", &summary));
        require(summary.count == 1 && summary.entries[0].count == 1);
        require(gem_json_number_at(summary.entries[0].axes, "threads") == 1);
        gem_summary_release(&summary);
    }
}

/* The run would take half an hour, so the signal comes before its end; but perhaps before its
 * start. */
static void an_interrupt_keeps_the_finished_rows(void **state) {
    write_text("r.json", "old");
    for (unsigned wait_ms = 300; access("r.incomplete.json", F_OK) != 0; wait_ms *= 2) {
        require(wait_ms < 100000);
        const pid_t child = start_program(built_file("gemsxr"),
                                          ARGUMENTS("bench", "--profile", "tiny", "--backend",
                                                    "seq", "--samples", "1e6", "-o", "r.json"));
        usleep(1000 * wait_ms);
        kill(child, SIGINT);
        assert_int_not_equal(finish_program(child), 0);
    }
    assert_contains(complained, "gemsxr: interrupted");
    gem_summary summary;
    assert_ok(gem_summary_read("r.incomplete.json", &summary));
    assert_true(gem_summary_is_incomplete(&summary));
    gem_summary_release(&summary);
    assert_string_equal(read_text("r.json"), "old");
    assert_int_equal(count_entries("."), 2);
}

static void bench_leaves_out_what_lacks_the_rule(void **state) {
    assert_runs("bench", "--profile", "pads", "--set", "source.events=2000", "--once");
    assert_contains(printed, "staged");
    assert_exits(3, "octave", "bench", "--profile", "pads", "--set", "source.events=2000",
                 "--backend", "octave", "--once");
}

TEST_GROUP(test_cli_bench, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(bench_leaves_out_what_lacks_the_rule),
                                       scratch_test(result_has_a_row_for_each_sample),
                                       scratch_test(live_axes_give_latencies),
                                       scratch_test(a_generator_axis_makes_new_input),
                                       scratch_test(environment_caps_the_instruction_set),
                                       scratch_test(figures_in_every_format),
                                       scratch_test(text_stays_text_in_gnuplot_and_csv),
                                       scratch_test(trace_holds_the_same_ranges),
                                       scratch_test(a_sweep_file_and_its_rerun),
                                       scratch_test(profiles_are_an_axis),
                                       scratch_test(rows_name_the_threads_that_ran),
                                       scratch_test(an_interrupt_keeps_the_finished_rows),
                                       scratch_test(phases_are_nvtx_ranges)};
    return run_tests_of(tests);
}
