/* The figures of results whose back ends and phases are not built in. */
#include "tests/support/support.h"

/* Each row is the JSON of its back end's name and of further keys. */
static void write_result(const char *const rows[][2], size_t count) {
    FILE *file = fopen("r.json", "w");
    require(file);
    fputs("{\"context\": {}, \"benchmarks\": [", file);
    for (size_t i = 0; i < count; i++)
        fprintf(file,
                "%s{\"backend\": \"%s\", \"axes\": {}, \"real_time\": 1e7, \"time_unit\": \"ns\", "
                "\"counters\": {\"events\": 1}%s}",
                i ? "," : "", rows[i][0], rows[i][1]);
    fputs("]}", file);
    fclose(file);
}

static void unknown_back_ends_are_drawn_in_colours_of_their_own(void **state) {
    static const char *const rows[][2] = {{"mine", ""}, {"seq", ""}, {"yours", ""}};
    write_result(rows, GEM_COUNT(rows));
    assert_runs("plot", "r.json", "--kind", "bars", "--keep", "-o", "f.svg");
    assert_string_equal(complained, "");
    assert_string_equal(read_text("f.svg.dat"),
                        "1 10 10 10 9 0\n2 10 10 10 3 0\n3 10 10 10 10 0\n");
    assert_null(strstr(read_text("f.svg"), "<polygon")); /* no bars on its logarithmic axis */
}

static void phases_of_any_name_are_drawn(void **state) {
    static const char *const rows[][2] = {
        {"mine", ", \"phases\": {\"sort\": 1e6, \"upload\": 2e6, \"it's `x`\": 3e6}, \"timeline\": "
                 "[[\"upload\", 0, 2e6], [\"sort\", 1e6, 2e6], [\"it's `x`\", 1e6, 4e6]]"},
        {"yours", ", \"phases\": {\"it's `x`\": 1e7}"}};
    write_result(rows, GEM_COUNT(rows));
    assert_runs("plot", "r.json", "--kind", "phases", "--keep", "-o", "f.svg");
    assert_string_equal(read_text("f.svg.dat"), "1 0.3312 0 1 9\n1 0.3312 1 3 2\n1 0.3312 3 6 10\n"
                                                "1 0.3312 6 10 8\n2 0.3312 0 10 10\n");
    assert_contains(read_text("f.svg"), ">it's `x`<");
    assert_null(strstr(read_text("f.svg"), ">merge<"));
    assert_runs("plot", "r.json", "--kind", "timeline", "--keep", "-o", "f.svg");
    assert_string_equal(read_text("f.svg.dat"), "0.712 0.06624 0 2 2\n1.144 0.06624 1 2 9\n"
                                                "1.288 0.06624 1 4 10\n2 0.3312 0 10 10\n");
}

/* gnuplot complains if the labels leave no room, and then draws nothing. */
static void long_and_many_labels_leave_room_for_the_plot(void **state) {
    static const char *const results[] = {
        "results/epyc/capacity-serve.json", "results/epyc/held-out/same-run.json",
        "results/epyc/capacity-local.json", "results/h100/capacity.json"};
    for (size_t i = 0; i < 2 * GEM_COUNT(results); i++) {
        assert_runs("plot", project_file(results[i / 2]), "-o", i % 2 ? "f.png" : "f.svg");
        assert_string_equal(complained, "");
    }
}

TEST_GROUP(test_result_figures, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(unknown_back_ends_are_drawn_in_colours_of_their_own),
        scratch_test(long_and_many_labels_leave_room_for_the_plot),
        scratch_test(phases_of_any_name_are_drawn)};
    return run_tests_of(tests);
}
