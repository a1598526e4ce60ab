/* The roofline: capturing Nsight Compute's counters, reading them, and drawing them. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/support.h"

/* Two launches alike. `values` are their ns, bytes, instructions, and the shares of those two. */
static void write_capture(const char *path, char delimiter, const char *ns_unit,
                          const char *const values[5]) {
    const char *const metrics[][2] = {
        {"gpu__time_duration.sum", ns_unit},
        {"dram__bytes.sum", "byte"},
        {"smsp__inst_executed.sum", "inst"},
        {"dram__bytes.sum.pct_of_peak_sustained_elapsed", "%"},
        {"smsp__inst_executed.sum.pct_of_peak_sustained_elapsed", "%"}};
    const char d = delimiter;
    FILE *file = fopen(path, "w");
    require(file);
    fprintf(file,
            "==PROF== Connected to process 1\nGPU: resident, reused buffers\n\n"
            "\"ID\"%cKernel Name%cBlock Size%cMetric Name%cMetric Unit%cMetric Value\r\n",
            d, d, d, d, d);
    for (int i = 0; i < 10; i++)
        if (values[i / 2])
            fprintf(file, "\"%d\"%ck%c\"(128, 1, 1)\"%c%s%c%s%c\"%s\"\r\n", i % 2, d, d, d,
                    metrics[i / 2][0], d, metrics[i / 2][1], d, values[i / 2]);
    fputs("==PROF== Disconnected from process 1\n", file);
    fclose(file);
}

#define VALUES(...) ((const char *[5]){__VA_ARGS__})
#define AS_NCU_PRINTS VALUES("250,000", "125,000,000", "50,000,000", "12.50", "40.00")

static void a_roofline_takes_its_roofs_from_the_counters(void **state) {
    write_capture("cuda.ncu.csv", ',', "ns", AS_NCU_PRINTS);
    write_capture("mine.ncu.csv", ';', "nsecond",
                  VALUES("250.000", "1,25E+08", "50 000 000", "12,5", "40"));
    assert_runs("plot", "cuda.ncu.csv", "mine.ncu.csv", "--keep", "-o", "r.svg");
    assert_string_equal(complained, "");
    assert_string_equal(read_text("r.svg.dat"), "1 0.4 200 1\n2 0.4 200 9\n");
    const char *figure = read_text("r.svg");
    assert_contains(figure, ">memory: 4000 GB/s<");
    assert_contains(figure, ">issue: 500 G/s<");
    assert_contains(figure, ">mine: 0.500 ms<");

    write_capture("it's `x`", ',', "ns", VALUES("250000", "125000000", "50000000", "50", "40"));
    assert_exits(0, "has other roofs than cuda", "plot", "--kind", "roofline", "cuda.ncu.csv",
                 "it's `x`", "-o", "r.svg");
    assert_contains(read_text("r.svg"), ">it's `x`: 0.500 ms<");
    assert_runs("plot", project_file("profiles/nsight/cuda-cub.ncu.csv"), "-o", "r.svg");
    assert_contains(read_text("r.svg"), ">cuda-cub: ");
}

static void a_roofline_says_what_is_wrong_with_a_capture(void **state) {
    static const struct {
        const char *unit, *values[5], *message;
    } cases[] = {
        {"us", {"250", "1", "1", "1", "1"}, "a.ncu.csv:5: gpu__time_duration.sum is in 'us'"},
        {"ns", {"63,04", "1", "1", "1", "1"}, "'63,04', which is not whole"},
        {"ns", {"1", "n/a", "1", "1", "1"}, "'n/a' is not a number"},
        {"ns", {"1", NULL, "1", "1", "1"}, "launch 0 (k) lacks the metric dram__bytes.sum"},
        {"ns", {"1", "0", "1", "0", "1"}, "too little work"},
        {"ns", {NULL}, "has no launch"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_capture("a.ncu.csv", ',', cases[i].unit, cases[i].values);
        assert_exits(1, cases[i].message, "plot", "a.ncu.csv", "-o", "r.svg");
    }
    write_text("a.ncu.csv", "ID,Kernel Name,dram__bytes.sum\n0,k,1\n");
    assert_exits(1, "Metric Value are needed", "plot", "a.ncu.csv", "-o", "r.svg");
    write_text("a.ncu.csv", "==ERROR== ERR_NVGPUCTRPERM\n");
    assert_exits(1, "ERR_NVGPUCTRPERM", "plot", "a.ncu.csv", "-o", "r.svg");
    assert_exits(2, "r.json is none", "plot", "--kind", "roofline", "r.json", "-o", "r.svg");
    assert_exits(2, "or roofline", "plot", "--kind", "roof", "a.ncu.csv", "-o", "r.svg");
}

/* The profiler is a stand-in that notes its arguments, and prints printed.txt. */
static int capture(const char *mode, const char *backends) {
    const char *tool = strcmp(mode, "nsys") ? "ncu" : "nsys";
    write_text(tool, "#!/bin/sh\necho \"$*\" >>calls\ncat printed.txt\n");
    require(chmod(tool, 0700) == 0);
    return finish_program(
        start_program("env", ARGUMENTS("PATH=.:/usr/bin:/bin", project_file("bench/nsight.sh"),
                                       mode, "gemsxr", backends, "out", "--profile", "tiny")));
}

static void a_roofline_is_captured_for_each_back_end(void **state) {
    write_capture("printed.txt", ',', "ns", AS_NCU_PRINTS);
    assert_int_equal(capture("roofline", "cuda,./my plug-ins/mine.so"), 0);
    assert_contains(read_text("calls"),
                    "--backend ./my plug-ins/mine.so --profile tiny --axis transfer=resident\n");
    assert_runs("plot", "out/cuda.ncu.csv", "out/mine.ncu.csv", "-o", "r.svg");
    assert_contains(read_text("r.svg"), ">mine: 0.500 ms<");
    assert_int_equal(capture("roofline", "cuda,./cuda.so"), 2);

    write_text("printed.txt", "==WARNING== No kernels were profiled.\n");
    assert_int_equal(capture("roofline", "cuda"), 1);
    assert_contains(complained, "No kernels");
    assert_int_not_equal(access("out/cuda.ncu.csv", F_OK), 0);

    assert_int_equal(capture("nsys", "cpu,cuda,./mine.so"), 0);
    assert_contains(read_text("calls"), "out/cpu --trace=nvtx --capture-range=nvtx ");
    assert_contains(read_text("calls"),
                    "out/cuda --trace=cuda,nvtx --capture-range=cudaProfilerApi");
    assert_contains(read_text("calls"), "out/mine --trace=cuda,nvtx --capture-range=nvtx ");
}

TEST_GROUP(test_roofline, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(a_roofline_takes_its_roofs_from_the_counters),
                                       scratch_test(a_roofline_says_what_is_wrong_with_a_capture),
                                       scratch_test(a_roofline_is_captured_for_each_back_end)};
    return run_tests_of(tests);
}
