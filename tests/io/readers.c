/* Other people's tools read our files: the examples of docs/reading.md, and outputs.py. */
#include "tests/io/importing.h"
#include "tests/support/scene.h"

static void run_matlab(const char *code) {
    if (run_octave(code))
        stop_test("%s", complained);
}

/* Two cards, and two photons of 2.5 keV beside one of 0.1. The last time is no double. */
static void check_examples(const char *fence, void (*run)(const char *)) {
    write_text("hits.csv", "channel,charge,time\n3,50,9007199254740001\n70,1000,9007199254740101\n"
                           "71,1010,9007199254740993\n");
    assert_runs("import", "hits.csv", "--clock", "80MHz", "--set", "dataset.counts_per_kev=400",
                "--set", "histogram.charge_width=40", "-o", "sample");
    assert_runs("run", "sample", "-o", "sample.h5");
    assert_runs("run", "sample", "-o", "sample.npy");
    const char *expected[] = {"2 71 1010 9007199254740993\n", "3 2.55\n"};
    const char *at = read_text(project_file("docs/reading.md"));
    for (size_t i = 0; i < GEM_COUNT(expected); i++) {
        char code[2048];
        require((at = strstr(at, fence)));
        at += strlen(fence);
        const char *end = strstr(at, "```");
        require(end);
        snprintf(code, sizeof code, "%.*s", (int)(end - at), at);
        run(code);
        assert_string_equal(printed, expected[i]);
    }
}

static void the_python_examples_run(void **state) {
    check_examples("```python\n", run_python);
}

static void the_matlab_examples_run(void **state) {
    check_examples("```matlab\n", run_matlab);
}

static void numpy_and_h5py_open_the_outputs(void **state) {
    assert_runs("gen", "--events", "60000", "--truth", "-o", "shot");
    assert_runs("info", "shot", "--verify", "--json");
    write_text("info.json", printed);
    assert_runs("run", "shot", "-o", "shot.h5", "--json");
    write_text("run.json", printed);
    assert_runs("run", "shot", "-o", "shot.npy", "--clusters", "clusters.npy");
    assert_runs("export", "shot", "-o", "events.npy");
    assert_runs("export", "shot", "-o", "events.h5");
    run_python(read_text(project_file("tests/io/outputs.py")));
}

/* With several threads it is computed beside the analysis, and with one after it. */
static void the_input_digest_is_that_of_info(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "shot");
    assert_runs("info", "shot", "--verify", "--json");
    write_text("info.json", printed);
    assert_runs("run", "shot", "--threads", "1", "-o", "1.h5");
    assert_runs("run", "shot", "--threads", "2", "-o", "2.h5");
    run_python("import h5py, json\n"
               "for name in '1.h5', '2.h5':\n"
               "    digest = h5py.File(name).attrs['input_digest']\n"
               "    assert digest == json.load(open('info.json'))['digest']\n");
}

TEST_GROUP(test_readers, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(the_python_examples_run),
                                       scratch_test(the_matlab_examples_run),
                                       scratch_test(the_input_digest_is_that_of_info),
                                       scratch_test(numpy_and_h5py_open_the_outputs)};
    return run_tests_of(tests);
}
