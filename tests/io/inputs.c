/* A command never harms the files that it reads, and survives one that is harmed under it. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "io/output.h"
#include "tests/support/support.h"

static void no_output_replaces_an_input(void **state) {
    static const char gains[] = "channel,gain\n0,1.1\n", refusal[] = "would replace the input";
    assert_runs("gen", "--profile", "tiny", "--events", "1000", "-o", "set");
    const size_t size = file_size("set/stream-000.bin");
    write_text("gains.csv", gains);
    require(symlink("gains.csv", "link.csv") == 0 && symlink("set", "alias") == 0);

    assert_exits(2, refusal, "export", "set", "--layout", "time:u64le,charge:u16le,channel:u16le",
                 "-o", "alias/stream-000.bin");
    assert_exits(2, refusal, "run", "set", "--calibration", "gains.csv", "--clusters", "gains.csv");
    assert_exits(2, refusal, "run", "set", "--calibration", "link.csv", "--clusters", "gains.csv");
    assert_exits(2, refusal, "run", "set", "--calibration", "link.csv", "--clusters", "link.csv");
    assert_exits(2, refusal, "calibrate", "set", "-o", "set/dataset.ini");
    assert_string_equal(read_text("gains.csv"), gains);
    assert_int_equal(file_size("set/stream-000.bin"), size);

    /* Only the link goes, and nothing is lost with it. */
    assert_runs("run", "set", "--calibration", "gains.csv", "--clusters", "link.csv");
    assert_string_equal(read_text("gains.csv"), gains);
    assert_runs("gen", "--profile", "set/dataset.ini", "-o", "set", "--force");
}

static void no_output_replaces_the_truth_or_another_output(void **state) {
    assert_runs("gen", "--profile", "tiny", "--events", "1000", "--truth", "-o", "set");
    assert_exits(2, "would replace the input", "run", "set", "-o", "set/truth.npy");
    assert_exits(2, "would replace the input", "run", "set", "-o", "set/photons-001.npy");
    assert_exits(2, "two outputs", "run", "set", "-o", "a.h5", "--trace", "set/../a.h5");
    assert_runs("run", "set", "-o", "a.h5", "--trace", "set/a.h5");
    assert_runs("score", "set");
}

static int read_what_has_gone(void) {
    gem_mapping input;
    gem_output *output;
    gem_output_guard();
    if (!freopen("said", "w", stderr) || gem_map_path("input", &input) != GEM_OK ||
        gem_output_open("output", &output) != GEM_OK || truncate("input", 0) != 0)
        return 9;
    return *(const volatile uint8_t *)input.bytes;
}

static void an_input_that_shrinks_is_named_and_leaves_no_output(void **state) {
    int status;
    write_text("input", "x");
    const pid_t child = fork();
    if (!child)
        _exit(read_what_has_gone());
    require(waitpid(child, &status, 0) == child && WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 1);
    assert_string_equal(read_text("said"), "gemsxr: input shrank while it was being read\n");
    assert_int_equal(count_entries("."), 2);
}

TEST_GROUP(test_inputs_are_safe, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(no_output_replaces_an_input),
        scratch_test(no_output_replaces_the_truth_or_another_output),
        scratch_test(an_input_that_shrinks_is_named_and_leaves_no_output)};
    return run_tests_of(tests);
}
