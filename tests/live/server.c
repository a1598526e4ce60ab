/* What a server makes of faulty messages, and of good ones. */
#include "kernels/backends.h"
#include "live/sender.h"
#include "tests/live/rig.h"
#include "tests/support/random_local.h"

static void serve_flags_a_gap(void **state) {
    open_server(1, "");
    send_events(0, 150, 10, 120);
    rig.cards[0].sequence += 2;
    send_events(0, 400, 310);
    send_last(0, 450);
    run_server();
    assert_flags(0, FLAG(GAP), FLAG(GAP), FLAG(GAP), 0);
    assert_events(1, 1, 0, 1, 1);
    assert_incident(GEM_GAP, 1, 0, "gap: card 0: message 3 came in place of 1");
    assert_int_equal(rig.totals.losses.missing_messages, 2);
}

static void serve_drops_bad_events_and_keeps_the_rest(void **state) {
    open_server(1, "");
    send_events(0, 150, 10);
    send_events(0, 300, 140, 149, 150, 210);
    send_events(0, 500, 310, UINT64_MAX - 7, 320, 410);
    send_last(0, 550);
    run_server();
    assert_flags(0, FLAG(LATE), 0, FLAG(UNSORTED), 0, 0);
    assert_events(1, 1, 1, 2, 1, 1);
    assert_incident(GEM_LATE, 1, 2, "late: card 0: dropped 2 events of message 1");
    assert_incident(GEM_UNSORTED, 1, 1, "unsorted: card 0");
}

static void serve_drops_channels_that_cannot_exist(void **state) {
    open_server(1, "histogram.first_channel=65500 histogram.channels=36");
    rig.cards[0].first_channel = 65530;
    uint8_t records[2 * GEM_NARROW_BYTES];
    gem_record_write(GEM_NARROW, records, (gem_event){10, 65535, 100}, 65530);
    gem_record_write(GEM_NARROW, records + GEM_NARROW_BYTES, (gem_event){110, 65536, 100}, 65530);
    send_bytes(0, 200, records, sizeof records);
    send_last(0, 250);
    run_server();
    assert_flags(0, FLAG(BAD_CHANNEL), 0);
    assert_int_equal(rig.totals.counters[GEM_ACCEPTED], 2);
    assert_incident(GEM_BAD_CHANNEL, 1, 1, "bad_channel: card 0");
}

static void serve_goes_on_after_oversized_and_malformed_records(void **state) {
    rig.options.max_message = 2 * GEM_NARROW_BYTES;
    open_server(1, "");
    send_events(0, 100, 10, 20);
    send_events(0, 300, 110, 120, 210);
    assert_contains(rig.refusal, "33 bytes, and --max-message is 22");
    send_events(0, 400, 310);
    assert_string_equal(rig.refusal, "");
    send_bytes(0, 500, "twelve bytes", 12);
    send_last(0, 550);
    run_server();
    assert_flags(0, FLAG(OVERSIZED), FLAG(OVERSIZED), 0, FLAG(MALFORMED), 0);
    assert_events(2, 0, 0, 1, 0, 1);
    assert_incident(GEM_OVERSIZED, 1, 3, "oversized: card 0: dropped message 1");
    assert_incident(GEM_MALFORMED, 1, 1, "no whole number of records");
    assert_incident(GEM_GAP, 0, 0, "");
}

static void serve_goes_on_after_malformed_headers(void **state) {
    open_server(1, "");
    const struct {
        gem_wire_header header;
        size_t size;
        const char *reason;
    } cases[] = {{{"GEMC", 1}, 0, "does not begin with GEMC"},
                 {{"HTTP", 1}, 40, "does not begin with GEMC"},
                 {{"GEMC", 3}, 40, "format 3"},
                 {{"GEMC", 2}, 40, "or --set dataset.record=wide"},
                 {{"GEMC", 1}, 39, "39 bytes"},
                 {{"GEMC", 1, .card = 1}, 40, "card 1, and --cards is 1"},
                 {{"GEMC", 1, .first_channel = 65536}, 40, "65536"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        require(gem_socket_send(rig.socket, &cases[i].header, cases[i].size, 0));
        await_receipt();
        assert_contains(rig.refusal, cases[i].reason);
    }
    send_last(0, 150);
    run_server();
    assert_flags(FLAG(MALFORMED), 0);
    assert_incident(GEM_MALFORMED, GEM_COUNT(cases), 0, "malformed: dropped a message: it is in");
}

static void serve_shuts_a_pack_that_holds_slices_back(void **state) {
    rig.options.patience.hold_ns = 100 * GEM_NS_PER_MS;
    open_server(1, "packs.max_gap=60");
    send_events(0, 300, 10, 150, 200, 250, 300);
    send_events(0, 400, 350, 400);
    send_last(0, 520);
    run_server();
    assert_flags(0, FLAG(FORCED_PACK), FLAG(FORCED_PACK), FLAG(FORCED_PACK), FLAG(FORCED_PACK), 0);
    assert_incident(GEM_FORCED_PACK, 1, 0, "the pack from tick 150 to 400");
}

/* The pad is still firing when the first slices come, and only those end its data. */
static void end_hot_pad(void *context, const gem_slice *slice, uint32_t flags, uint64_t ns) {
    note_slice(context, slice, flags, ns);
    if (slice->number == 2)
        send_last(0, 450);
}

static void serve_waits_for_no_hot_pad(void **state) {
    rig.options.patience.hold_ns = 100 * GEM_NS_PER_MS;
    rig.options.patience.quiet_ns = UINT64_MAX;
    rig.options.on_slice = end_hot_pad;
    rig.options.until_end = true;
    rig.stop_after = UINT64_MAX;
    open_server(1, "packs.max_gap=60 clusters.rule=local readout.layout=square readout.columns=8");
    send_events(0, 400, 0, 50, 100, 150, 200, 250, 300, 350, 400);
    run_server();
    assert_flags(0, 0, 0, 0, 0);
    assert_events(2, 2, 2, 2, 2);
    assert_int_equal(rig.totals.counters[GEM_CLUSTERS], 1);
    assert_incident(GEM_FORCED_PACK, 0, 0, "");
}

static void serve_takes_wide_records_up_to_the_last_channel(void **state) {
    open_server(1, "clusters.rule=local dataset.record=wide histogram.first_channel=1048500 "
                   "histogram.channels=76");
    send_events(0, 0, 0);
    assert_contains(rig.refusal, "narrow records, and the server takes wide ones");
    rig.cards[0] =
        (gem_wire_header){GEM_WIRE_MAGIC, GEM_WIDE_WIRE_FORMAT, GEM_WIRE_END, 0, 1000000};
    uint8_t records[2 * GEM_WIDE_BYTES];
    gem_record_write(GEM_WIDE, records, (gem_event){110, 1048576, 100}, 1000000);
    gem_record_write(GEM_WIDE, records + GEM_WIDE_BYTES, (gem_event){210, 1048575, 100}, 1000000);
    send_bytes(0, 210, records, sizeof records);
    run_server();
    assert_flags(FLAG(MALFORMED), FLAG(BAD_CHANNEL), 0);
    assert_int_equal(rig.totals.counters[GEM_ACCEPTED], 1);
    assert_incident(GEM_MALFORMED, 1, 1, "--set dataset.record=narrow");
}

static void serve_flags_the_slices_of_a_card_that_was_cut_short(void **state) {
    open_server(2, "");
    send_events(0, 150, 10);
    send_last(1, 250);
    run_server();
    assert_flags(0, FLAG(STOPPED), FLAG(STOPPED));
    assert_incident(GEM_STOPPED, 1, 0, "stopped: card 0 is left at tick 150");
}

static void bring_card_back(void *context, const gem_slice *slice, uint32_t flags, uint64_t ns) {
    note_slice(context, slice, flags, ns);
    if (slice->number == 2) {
        send_events(1, 400, 290, 310);
        send_last(1, 410);
    }
}

static void serve_goes_on_without_a_quiet_card_until_it_is_back(void **state) {
    rig.options.patience.quiet_ns = 100 * GEM_NS_PER_MS;
    rig.options.on_slice = bring_card_back;
    rig.stop_after = 4;
    open_server(2, "");
    send_events(1, 100, 20);
    send_events(0, 100, 10);
    send_events(0, 200, 110);
    send_last(0, 300);
    run_server();
    assert_flags(0, FLAG(QUIET), FLAG(QUIET), FLAG(LATE), 0);
    assert_events(2, 1, 0, 2, 1);
    assert_incident(GEM_QUIET, 1, 0, "quiet: card 1 is left at tick 100");
}

static void serve_leaves_a_card_behind_rather_than_outgrow_its_queue(void **state) {
    rig.options.patience.quiet_ns = UINT64_MAX;
    rig.options.queue_bytes = 3 * GEM_MESSAGE_OVERHEAD;
    rig.stop_after = 3;
    open_server(2, "");
    send_events(0, 100, 10);
    send_events(0, 200, 110);
    send_last(0, 300);
    run_server();
    assert_flags(FLAG(OVERRUN), FLAG(OVERRUN), FLAG(OVERRUN), FLAG(OVERRUN));
    assert_events(1, 1, 0, 1);
    assert_incident(GEM_OVERRUN, 1, 0, "overrun: card 1");
}

static void serve_takes_the_last_tick_as_far_as_it_has_room(void **state) {
    const uint64_t last = UINT64_MAX;
    rig.options.analysis.buffer = 3 * GEM_NARROW_BYTES;
    open_server(2, "histogram.time_start=auto");
    send_last(1, last - 5);
    send_events(0, last, last);
    send_events(0, last, last);
    rig.cards[0].flags = GEM_WIRE_END;
    send_events(0, last, last, last, last);
    run_server();
    assert_events(4);
    assert_flags(FLAG(OVERRUN));
    assert_incident(GEM_OVERRUN, 1, 2, "last tick");
}

static uint64_t now_and_then_wrong(uint64_t value) {
    return random_below(20) ? value
                            : random_of(0, value / 2, value + 5000, value << 40, UINT64_MAX);
}

static size_t send_faulty_message(size_t card, uint64_t *time) {
    uint64_t times[16];
    const size_t count = random_below(GEM_COUNT(times));
    for (size_t i = 0; i < count; i++)
        times[i] = now_and_then_wrong(*time += random_below(20));
    gem_wire_header *header = &rig.cards[card];
    header->flags = random_below(20) ? 0 : GEM_WIRE_END;
    header->first_channel = (uint32_t)now_and_then_wrong(64 * card);
    header->epoch += !random_below(30);
    header->sequence = now_and_then_wrong(header->sequence);
    send_times(card, now_and_then_wrong(*time += random_below(100)), times, count);
    return count;
}

static void serve_accounts_for_every_event_of_faulty_cards(void **state) {
    rig.options.patience = (gem_patience){GEM_NS_PER_S, GEM_NS_PER_MS, 100};
    rig.options.max_message = 14 * GEM_NARROW_BYTES;
    for (uint64_t seed = 0; seed < rounds(16); seed++) {
        seed_random(seed);
        rig.deadline_ns = gem_now_ns() + (uint64_t)PATIENCE_MS * GEM_NS_PER_MS;
        rig.options.analysis.buffer = random_of(11, 100, 100000);
        open_server(2, random_below(2) ? "packs.max_gap=50" : "histogram.time_start=auto");
        uint64_t times[2] = {0}, sent = 0;
        for (size_t i = 0; i < 100; i++) {
            const size_t card = random_below(2);
            sent += send_faulty_message(card, &times[card]);
        }
        run_server();
        uint64_t known = rig.totals.counters[GEM_EVENTS];
        for (size_t kind = 0; kind < GEM_INCIDENTS; kind++)
            known += rig.totals.losses.dropped_events[kind];
        assert_int_equal(known, sent);
        assert_in_range(rig.totals.slices, 1, 400);
        close_server();
    }
}

/* ---- Against the offline run ---- */

static void compare_slice(void *context, const gem_slice *slice, uint32_t flags, uint64_t ns) {
    const outcome *expected = context;
    const size_t bins = gem_axes_slice_bins(&expected->rule.axes);
    assert_int_equal(flags, 0);
    require(slice->number < expected->rule.axes.time_bins);
    assert_memory_equal(slice->bins, expected->bins + slice->number * bins, bins * 4);
}

static void *send_all(void *sender) {
    gem_sender_totals totals;
    return gem_sender_run(sender, &totals) == GEM_OK ? sender : NULL;
}

/* Each card has a sender of its own where there are few, so that their messages end anywhere. */
static void replay_and_serve(const gem_streams *streams) {
    enum { MOST_SENDERS = 5 };
    gem_sender *senders[MOST_SENDERS];
    pthread_t threads[MOST_SENDERS];
    bool only[MOST_SENDERS][GEM_MAX_STREAMS] = {{false}};
    const size_t count = streams->count <= MOST_SENDERS ? streams->count : 1;
    for (size_t i = 0; i < count; i++) {
        only[i][i] = true;
        const gem_sender_options options = {.address = RIG_ADDRESS,
                                            .pace.batch_bytes = random_of(0, 110, 1000, 40000),
                                            .clock_hz = 1e15,
                                            .timeout_ns = UINT64_MAX,
                                            .only = count > 1 ? only[i] : NULL};
        assert_ok(gem_sender_open(streams, &options, &senders[i]));
        require(pthread_create(&threads[i], NULL, send_all, senders[i]) == 0);
    }
    run_server();
    for (size_t i = 0; i < count; i++) {
        void *result;
        require(pthread_join(threads[i], &result) == 0 && result);
        gem_sender_close(senders[i]);
    }
}

static void assert_serve_equals_offline(scene *s, gem_settings *settings, size_t buffer) {
    set_number(settings, "dataset.clock_hz", 1000000000);
    gem_options offline = gem_options_default();
    offline.backend = &gem_backend_seq;
    outcome expected = analyse(&s->streams, settings, &offline, UINT64_MAX);
    set_number(settings, "histogram.channels", expected.rule.axes.channels);
    rig.options.patience = (gem_patience){UINT64_MAX, UINT64_MAX, UINT64_MAX};
    rig.options.until_end = true;
    rig.options.on_slice = compare_slice;
    rig.options.context = &expected;
    rig.options.cards = s->streams.count;
    rig.options.analysis.buffer = buffer;
    rig.stop_after = UINT64_MAX;
    rig.deadline_ns = gem_now_ns() + (uint64_t)PATIENCE_MS * GEM_NS_PER_MS;
    assert_ok(gem_server_open(settings, &rig.options, &rig.server));
    replay_and_serve(&s->streams);
    assert_string_equal(rig.log, "");
    assert_int_equal(rig.totals.slices, expected.rule.axes.time_bins);
    assert_memory_equal(rig.totals.counters, expected.counters, sizeof expected.counters);
    close_server();
    free(expected.bins);
    scene_free(s);
}

static void serve_equals_the_offline_run(void **state) {
    for (uint64_t seed = 0; seed < rounds(16); seed++) {
        seed_random(seed);
        scene s = {0};
        const layout l = random_scene(random_of(0, 1, 300, 3000, 3000, 20000), &s);
        gem_settings settings = random_settings(&l);
        set_number(&settings, "histogram.first_channel", l.first_channel);
        set_number(&settings, "histogram.channels", l.channels);
        assert_serve_equals_offline(&s, &settings,
                                    l.last_time < UINT64_MAX ? random_of(100, 100000) : GEM_MIB);
    }
}

static void serve_equals_the_offline_run_under_the_local_rule(void **state) {
    for (uint64_t seed = 0; seed < rounds(24); seed++) {
        seed_random(seed);
        scene s = {0};
        gem_settings settings = random_local_case(random_of(1, 300, 3000, 10000), &s);
        if (s.record == GEM_WIDE) /* for room beyond a short position axis */
            set_number(&settings, "detector.channels_per_card", GEM_WIDE_CARD_CHANNELS);
        assert_serve_equals_offline(&s, &settings, GEM_MIB);
    }
}

static void a_sender_that_waits_for_its_server_can_be_stopped(void **state) {
    const gem_sender_options options = {
        .address = RIG_ADDRESS, .clock_hz = 1, .timeout_ns = UINT64_MAX};
    gem_sender *sender;
    pthread_t thread;
    void *result;
    assert_ok(gem_sender_open(&(gem_streams){.count = 1}, &options, &sender));
    require(pthread_create(&thread, NULL, send_all, sender) == 0);
    gem_sender_stop(sender);
    require(pthread_join(thread, &result) == 0 && !result);
    gem_sender_close(sender);
}

TEST_GROUP(test_live_server, ORDINARY) {
    const struct CMUnitTest tests[] = {
        rig_test(serve_flags_a_gap),
        rig_test(serve_drops_bad_events_and_keeps_the_rest),
        rig_test(serve_drops_channels_that_cannot_exist),
        rig_test(serve_goes_on_after_oversized_and_malformed_records),
        rig_test(serve_goes_on_after_malformed_headers),
        rig_test(serve_shuts_a_pack_that_holds_slices_back),
        rig_test(serve_flags_the_slices_of_a_card_that_was_cut_short),
        rig_test(serve_goes_on_without_a_quiet_card_until_it_is_back),
        rig_test(serve_leaves_a_card_behind_rather_than_outgrow_its_queue),
        rig_test(serve_takes_the_last_tick_as_far_as_it_has_room),
        rig_test(serve_accounts_for_every_event_of_faulty_cards),
        rig_test(a_sender_that_waits_for_its_server_can_be_stopped),
        rig_test(serve_waits_for_no_hot_pad),
        rig_test(serve_takes_wide_records_up_to_the_last_channel),
        rig_test(serve_equals_the_offline_run_under_the_local_rule),
        rig_test(serve_equals_the_offline_run)};
    return run_tests_of(tests);
}
