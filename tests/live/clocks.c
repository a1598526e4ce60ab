/* What a server makes of clocks that jump, go back or begin anew. */
#include "tests/live/rig.h"

static void serve_doubts_a_clock_that_jumps(void **state) {
    open_server(1, "");
    send_events(0, 100, 10);
    send_events(0, 900000, 110);            /* the next one is lower */
    send_events(0, 300, 200);               /* so this is not late */
    send_events(0, UINT64_C(1) << 60, 310); /* the next agrees, but it is too far */
    send_events(0, UINT64_MAX, 320);
    send_events(0, 3000, 2990); /* a true jump */
    send_last(0, 3000);
    run_server();
    assert_int_equal(rig.slices, 31);
    assert_int_equal(rig.totals.counters[GEM_EVENTS], 4);
    assert_int_equal(rig.flags[0], 0);
    assert_int_equal(rig.flags[1], FLAG(LEAP));
    assert_incident(GEM_LEAP, 3, 3, "is far ahead of the next one's");
    assert_contains(rig.log, "--max-leap");
    assert_incident(GEM_LATE, 0, 0, "");
}

static void serve_measures_a_leap_from_the_first_event_that_it_keeps(void **state) {
    static const uint64_t far = 5000;
    rig.options.patience.leap_slices = 10;
    open_server(1, "histogram.time_start=auto");
    send_events(0, far, far, 10); /* the first event is unsorted, so the axis would start at 10 */
    send_events(0, far + 100, far + 10);
    send_last(0, far + 110);
    run_server();
    assert_events(1, 1);
    assert_incident(GEM_LEAP, 1, 2, "--max-leap");
}

static void serve_moves_the_axis_again_after_dropping_the_first_message(void **state) {
    rig.options.patience.leap_slices = 10;
    open_server(1, "");
    rig.cards[0].flags = GEM_WIRE_END;
    send_events(0, 9000, 5010); /* the axis goes to its event, from which its clock is too far */
    send_events(0, 9100, 9010);
    send_last(0, 9110);
    run_server();
    assert_events(1, 1);
    assert_incident(GEM_LEAP, 1, 1, "--max-leap");
}

static void serve_measures_a_leap_from_an_event_of_the_same_round(void **state) {
    rig.options.patience.leap_slices = 10;
    open_server(2, "histogram.time_start=auto");
    send_last(0, 10);
    rig.cards[1].flags = GEM_WIRE_END;
    send_bytes(1, 5000, "", 0);
    run_server();
    assert_events(1);
    assert_incident(GEM_LEAP, 1, 0, "--max-leap");
}

static void serve_counts_nothing_twice_after_a_restart(void **state) {
    open_server(1, "");
    send_events(0, 210, 10, 110, 210);
    rig.cards[0].epoch++;
    rig.cards[0].sequence = 0;
    send_events(0, 400, 10, 110, 210, 310);
    send_last(0, 410);
    run_server();
    assert_flags(0, 0, FLAG(RESTART) | FLAG(LATE), 0, 0);
    assert_events(1, 1, 1, 1, 1);
    assert_incident(GEM_RESTART, 1, 0, "restart: card 0 has a new sender");
    assert_incident(GEM_LATE, 1, 3, "");
    assert_incident(GEM_GAP, 0, 0, "");
}

static void restart(size_t card) {
    rig.cards[card].epoch++;
    rig.cards[card].sequence = 0;
}

static void serve_flags_other_events_on_the_same_ticks(void **state) {
    open_server(1, "");
    send_events(0, 150, 10, 110);
    restart(0);
    send_events(0, 300, 20, 120, 220);
    send_last(0, 320);
    run_server();
    assert_flags(0, FLAG(RESTART) | FLAG(LATE), FLAG(RESTART), FLAG(RESTART));
    assert_contains(rig.log, "was its clock reset?");
}

/* The card's event in each slice lies 10 ticks in, as far as its clock knows. */
static void send_slice(size_t card, uint64_t slice, uint64_t clock_error, uint64_t time_error) {
    send_events(card, 100 * (slice + 1) + clock_error, 100 * slice + 10 + time_error);
}

static void serve_recovers_from_wrong_clocks_in_a_row(void **state) {
    open_server(2, "");
    for (uint64_t slice = 0; slice < 6; slice++) {
        const uint64_t error = slice >= 1 && slice <= 3 ? 900000 : 0;
        send_slice(0, slice, error, error);
        send_slice(1, slice, 0, 0);
    }
    send_last(0, 610);
    send_last(1, 610);
    run_server();
    assert_events(2, 1, 1, 1, 2, 2, 2);
    assert_flags(0, FLAG(LEAP), FLAG(LEAP), FLAG(LEAP), FLAG(LEAP), 0, 0);
    assert_incident(GEM_LEAP, 3, 3, "card 0: dropped message 3");
}

static void serve_goes_on_with_the_card_whose_clock_is_right(void **state) {
    rig.options.patience.quiet_ns = 200 * GEM_NS_PER_MS;
    open_server(2, "");
    send_events(0, 5200, 10, 5110); /* it jumps in the middle of a message, and for good */
    send_events(0, 5300, 5210);
    for (uint64_t slice = 0; slice < 4; slice++)
        send_slice(1, slice, 0, 0);
    run_server();
    const uint64_t events[] = {2, 1, 1, 1};
    assert_memory_equal(rig.events, events, sizeof events);
    for (size_t slice = 0; slice < rig.slices; slice++)
        require(rig.flags[slice] & FLAG(LEAP));
    assert_contains(rig.log, "its clock is far ahead of the other cards'");
    assert_incident(GEM_LATE, 0, 0, "");
    assert_incident(GEM_GAP, 0, 0, "");
}

/* The card's clock is believed, so slices do not wait for the messages that are late by it. */
static void serve_flags_what_a_clock_a_little_ahead_makes_late(void **state) {
    enum { SLICES = 16, FIRST = 2 };
    static const uint64_t ends[] = {FIRST + 1, FIRST + 3, SLICES};
    for (size_t i = 0; i < GEM_COUNT(ends); i++) {
        rig.slices = rig.cards[0].sequence = rig.cards[1].sequence = 0;
        open_server(2, "");
        for (uint64_t slice = 0; slice < SLICES; slice++) {
            send_slice(0, slice, slice >= FIRST && slice < ends[i] ? 600 : 0, 0);
            send_slice(1, slice, 0, 0);
        }
        run_server();
        assert_int_equal(rig.events[FIRST + 4], 1);
        assert_int_equal(rig.flags[FIRST - 1], 0);
        for (uint64_t slice = 0; slice < SLICES; slice++)
            if (rig.events[slice] != 2 && !rig.flags[slice])
                stop_test("wrong until %lu: slice %lu lacks events and a flag", ends[i], slice);
        close_server();
    }
}

static void send_after_the_first_pulse(void *context, const gem_slice *slice, uint32_t flags,
                                       uint64_t latency_ns) {
    note_slice(context, slice, flags, latency_ns);
    if (rig.slices != 4)
        return;
    send_events(0, 400, 360);
    send_last(0, 410);
}

static void serve_flags_both_halves_of_a_slice_that_a_silence_cuts(void **state) {
    rig.options.patience.quiet_ns = 200 * GEM_NS_PER_MS;
    rig.options.recording = "pulse-%d.h5";
    rig.options.on_slice = send_after_the_first_pulse;
    rig.stop_after = 6;
    open_server(1, "");
    send_events(0, 350, 10, 110, 210, 310);
    run_server();
    assert_int_equal(rig.totals.pulses, 2);
    assert_flags(0, 0, 0, FLAG(QUIET), FLAG(QUIET), 0);
}

static void send_a_broken_end(void *context, const gem_slice *slice, uint32_t flags, uint64_t ns) {
    note_slice(context, slice, flags, ns);
    if (rig.slices != 1)
        return;
    rig.cards[0].flags = GEM_WIRE_END;
    send_bytes(0, 20, "a record and a half", 16);
}

static void serve_takes_no_refused_message_for_a_repeated_end(void **state) {
    rig.options.recording = "pulse-%d.h5";
    rig.options.on_slice = send_a_broken_end;
    rig.stop_after = 1;
    open_server(1, "");
    send_last(0, 10);
    run_server();
    assert_incident(GEM_MALFORMED, 1, 1, "no whole number of records");
}

static void send_the_rest_later(void *context, const gem_slice *slice, uint32_t flags,
                                uint64_t ns) {
    note_slice(context, slice, flags, ns);
    for (uint64_t later = 3; slice->number == 1 && later < 14; later++)
        send_slice(1, later, 0, 0);
}

static void serve_keeps_doubting_a_clock_that_the_others_catch_up_with(void **state) {
    rig.options.patience.quiet_ns = 200 * GEM_NS_PER_MS;
    rig.options.on_slice = send_the_rest_later;
    rig.stop_after = 12;
    open_server(2, "");
    for (uint64_t slice = 0; slice < 14; slice++)
        send_slice(0, slice, slice ? 800 : 0, slice ? 800 : 0);
    for (uint64_t slice = 0; slice < 3; slice++)
        send_slice(1, slice, 0, 0);
    run_server();
    assert_int_equal(rig.events[11], 2); /* but card 0's is from 800 ticks earlier */
    for (size_t slice = 1; slice < 12; slice++)
        require(rig.flags[slice] & FLAG(LEAP));
}

static void serve_believes_a_jump_that_all_cards_make(void **state) {
    open_server(2, "");
    for (size_t card = 0; card < 2; card++) {
        send_slice(card, 0, 0, 0);
        send_slice(card, 50, 0, 0);
        send_last(card, 5110);
    }
    run_server();
    assert_int_equal(rig.slices, 52);
    assert_int_equal(rig.totals.counters[GEM_EVENTS], 6);
    assert_string_equal(rig.log, "");
}

static void serve_begins_a_pulse_where_all_cards_leave_the_axis(void **state) {
    static const uint64_t far = UINT64_C(1) << 40;
    open_server(2, "");
    for (size_t card = 0; card < 2; card++) {
        send_slice(card, 0, 0, 0);
        send_slice(card, far, 0, 0); /* a long pause */
        send_slice(card, far + 1, 0, 0);
        send_slice(card, 0, 0, 0); /* a reset */
        send_last(card, 110);
        restart(card); /* the next pulse's sender */
        send_events(card, 200, 10, 20, 110);
        send_last(card, 210);
    }
    run_server();
    assert_events(2, 2, 2, 2, 2, 4, 2, 2);
    assert_int_equal(rig.totals.pulses, 4);
    assert_incident(GEM_LEAP, 4, 0, "a new pulse begins");
    assert_incident(GEM_RESTART, 0, 0, "");
    assert_incident(GEM_GAP, 0, 0, "");
}

static void serve_doubts_a_sudden_step_within_the_timeout(void **state) {
    open_server(1, "");
    for (uint64_t slice = 0; slice < 6; slice++)
        send_slice(0, slice, slice == 2 || slice == 3 ? 1500 : 0, 0);
    send_last(0, 610);
    run_server();
    assert_events(1, 1, 0, 0, 1, 1, 1);
    assert_flags(0, 0, FLAG(LEAP), FLAG(LEAP), FLAG(LEAP), 0, 0);
    assert_int_equal(rig.totals.pulses, 1);
}

/* The promise: a slice that lacks events has a flag. */
static void serve_flags_every_slice_that_a_wrong_clock_robs(void **state) {
    enum { SLICES = 60 };
    for (uint64_t seed = 0; seed < rounds(32); seed++) {
        seed_random(seed);
        rig.slices = 0;
        rig.deadline_ns = gem_now_ns() + (uint64_t)PATIENCE_MS * GEM_NS_PER_MS;
        rig.cards[0].sequence = rig.cards[1].sequence = 0;
        open_server(2, "");
        const uint64_t faulty = random_below(2), first = 10 + random_below(10);
        const uint64_t end = first + random_of(1, 2, 3, 10, SLICES);
        /* A lasting error must be one that the other card does not come near within the run. */
        const uint64_t error = random_of(end < SLICES ? 1500 : 8000, 10000, UINT64_C(1) << 50,
                                         (uint64_t)-300, (uint64_t)-900);
        const uint64_t time_error = random_of(0, error);
        for (uint64_t slice = 0; slice < SLICES; slice++)
            for (size_t card = 0; card < 2; card++) {
                const bool is_wrong = card == faulty && slice >= first && slice < end;
                send_slice(card, slice, is_wrong ? error : 0, is_wrong ? time_error : 0);
            }
        run_server();
        for (uint64_t slice = 0; slice < SLICES; slice++) {
            const bool is_wrong = rig.events[slice] != 2 || (slice >= first && slice < end);
            if (!rig.events[slice] || (is_wrong && !rig.flags[slice]) ||
                (error <= INT64_MAX && slice > end && (is_wrong || rig.flags[slice])))
                stop_test("seed %lu, off by %ld and %ld from %lu to %lu: slice %lu has %lu events "
                          "and flags %lx",
                          seed, error, time_error, first, end, slice, rig.events[slice],
                          rig.flags[slice]);
        }
        close_server();
    }
}

TEST_GROUP(test_live_clocks, ORDINARY) {
    const struct CMUnitTest tests[] = {
        rig_test(serve_doubts_a_clock_that_jumps),
        rig_test(serve_measures_a_leap_from_the_first_event_that_it_keeps),
        rig_test(serve_moves_the_axis_again_after_dropping_the_first_message),
        rig_test(serve_measures_a_leap_from_an_event_of_the_same_round),
        rig_test(serve_counts_nothing_twice_after_a_restart),
        rig_test(serve_flags_other_events_on_the_same_ticks),
        rig_test(serve_recovers_from_wrong_clocks_in_a_row),
        rig_test(serve_goes_on_with_the_card_whose_clock_is_right),
        rig_test(serve_flags_what_a_clock_a_little_ahead_makes_late),
        rig_test(serve_flags_both_halves_of_a_slice_that_a_silence_cuts),
        rig_test(serve_takes_no_refused_message_for_a_repeated_end),
        rig_test(serve_keeps_doubting_a_clock_that_the_others_catch_up_with),
        rig_test(serve_believes_a_jump_that_all_cards_make),
        rig_test(serve_begins_a_pulse_where_all_cards_leave_the_axis),
        rig_test(serve_doubts_a_sudden_step_within_the_timeout),
        rig_test(serve_flags_every_slice_that_a_wrong_clock_robs)};
    return run_tests_of(tests);
}
