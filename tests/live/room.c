/* `serve --lines` and `serve --web`. The cases that need a running server are in room.py. */
#include "tests/support/support.h"

static void run_case(void **state) {
    run_python_script("tests/live/room.py", *state);
}

#define SERVE                                                                                      \
    "serve", "--cards", "3", "--listen", "ipc://cards", "--profile", "reference", "--profile",     \
        "two-cameras"

static void bad_lines_and_addresses_are_named(void **state) {
    assert_exits(1, "missing.csv", SERVE, "--lines", "missing.csv", "-o", "live.h5");
    assert_exits(2, "alarm.energy_min", SERVE, "--lines", "two-cameras", "--set",
                 "alarm.energy_min=5");
    assert_exits(2, "is no address", SERVE, "--web", "70000");
    assert_int_equal(count_entries("."), 0);
}

static void listen_keeps_its_abbreviations(void **state) {
    assert_exits(2, "is no address", "serve", "--l", "70000");
    assert_exits(2, "is no address", "serve", "--li=70000");
    assert_exits(2, "is no address", "serve", "--lis", "70000");
}

#define own_test(name)                                                                             \
    { "room: " #name, name, enter_scratch, leave_scratch, NULL }
#define python_test(name)                                                                          \
    { "room: " #name, run_case, enter_scratch, leave_scratch, #name }

TEST_GROUP(test_room, ORDINARY) {
    const struct CMUnitTest tests[] = {own_test(bad_lines_and_addresses_are_named),
                                       own_test(listen_keeps_its_abbreviations),
                                       python_test(the_alarm_is_published_logged_and_counted),
                                       python_test(masks_and_incidents_reach_the_alarm),
                                       python_test(without_lines_nothing_is_new),
                                       python_test(the_state_is_the_histogram),
                                       python_test(a_large_image_is_shown_in_groups),
                                       python_test(the_page_is_read_only),
                                       python_test(stalled_browsers_hold_up_nothing),
                                       python_test(a_browser_follows_the_server),
                                       python_test(the_dashboard_names_the_metrics)};
    return run_tests_of(tests);
}
