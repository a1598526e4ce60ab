/* gemsxr report. The cases are in report.py. */
#include "tests/support/support.h"

static void run_case(void **state) {
    run_python_script("tests/cli/report.py", *state);
}

#define python_test(name)                                                                          \
    { "report: " #name, run_case, enter_scratch, leave_scratch, #name }

TEST_GROUP(test_cli_report, ORDINARY) {
    const struct CMUnitTest tests[] = {python_test(a_browser_shows_the_page),
                                       python_test(a_result_counts_once),
                                       python_test(trends_mark_changes),
                                       python_test(trends_join_only_like_with_like),
                                       python_test(the_rerun_command_works),
                                       python_test(the_database_holds_what_was_measured),
                                       python_test(a_failure_changes_no_database),
                                       python_test(bad_input_is_named),
                                       python_test(the_projects_results_are_read)};
    return run_tests_of(tests);
}
