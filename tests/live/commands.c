/* serve, replay and retune as programs; commands.py has the cases that need a running server. */
#include "core/record.h"
#include "tests/support/support.h"

static void run_case(void **state) {
    run_python_script("tests/live/commands.py", *state);
}

#define SERVE "serve", "--cards", "1", "--listen", "ipc://cards"

static void serve_and_its_clients_refuse_bad_usage(void **state) {
    assert_exits(2, "--cards N and --listen", "serve", "--cards", "1");
    assert_exits(2, "ends in .h5", SERVE, "-o", "live.npy");
    assert_exits(1, "cannot write missing/live.h5", SERVE, "-o", "missing/live.h5");
    assert_exits(2, "two places for the pulse's number", SERVE, "-o", "%Y%m%d-%d.h5");
    assert_exits(2, "from 4 to 2 holds no bin", SERVE, "--publish", "*", "--bands", "4,2");
    assert_exits(2, "use cpu or cuda", SERVE, "--backend", "seq");
    write_text("notes", "kept");
    assert_exits(1, "a file is there", SERVE, "--publish", "ipc://notes", "-o", "live.h5");
    assert_string_equal(read_text("notes"), "kept");
    assert_int_equal(count_entries("."), 1);

    uint8_t records[2 * GEM_NARROW_BYTES] = {[3] = 9};
    write_file("unsorted.bin", records, sizeof records);
    write_file("sorted.bin", records, GEM_NARROW_BYTES);
    assert_exits(1, "unsorted.bin", "replay", "unsorted.bin", "--to", "ipc://cards");
    assert_exits(2, "only one of", "replay", "--speed", "2", "--flat-out", "--to", "ipc://cards");
    assert_exits(2, "below 1", "replay", "sorted.bin", "--only", "1", "--to", "ipc://cards");
    assert_exits(1, "no answer", "replay", "sorted.bin", "--to", "ipc://cards", "--timeout", "1ms");
    assert_exits(2, "cannot change", "retune", "--to", "ipc://x", "--set", "histogram.channels=1");
    assert_exits(2, "give a calibration", "retune", "--to", "ipc://x");
    assert_exits(1, "no answer", "retune", "--to", "ipc://x", "--set", "packs.max_gap=1",
                 "--timeout", "1ms");
}

#define python_test(name)                                                                          \
    { "serve: " #name, run_case, enter_scratch, leave_scratch, #name }

TEST_GROUP(test_live_commands, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(serve_and_its_clients_refuse_bad_usage),
                                       python_test(every_output_equals_the_offline_run),
                                       python_test(generated_data_need_no_profile),
                                       python_test(a_sender_is_killed_and_restarted),
                                       python_test(changes_take_effect_at_their_slices),
                                       python_test(wide_pads_are_served_and_retuned),
                                       python_test(a_stalled_subscriber_holds_up_nobody),
                                       python_test(a_slow_disk_costs_flagged_slices),
                                       python_test(a_full_disk_leaves_no_file),
                                       python_test(a_recording_outlives_its_server),
                                       python_test(a_disk_that_fills_keeps_what_was_saved),
                                       python_test(every_request_to_stop_keeps_the_recording),
                                       python_test(an_idle_server_replaces_nothing),
                                       python_test(each_pulse_has_a_file_of_its_own),
                                       python_test(a_slow_subscriber_gets_the_last_slices),
                                       python_test(a_card_may_take_its_own_name_over),
                                       python_test(ipv6_addresses_work),
                                       python_test(pile_up_is_told_and_nothing_else_is),
                                       python_test(openmp_does_not_bind_the_other_threads),
                                       python_test(mistakes_are_named)};
    return run_tests_of(tests);
}
