/* The parts of sender and server that need no socket. */
#include "live/batcher.h"
#include "live/clean.h"
#include "live/socket.h"
#include "tests/support/random_scene.h"

static void assert_batch_follows(const gem_batcher *batcher, const gem_streams *batch,
                                 uint64_t last_clock, gem_streams *expected) {
    require(batcher->clock >= last_clock && batcher->clock <= batcher->latest);
    for (size_t s = 0; s < batch->count; s++) {
        const gem_span *span = &batch->span[s];
        require(span->records == expected->span[s].records);
        require(span->events <= batcher->batch_events);
        require(!span->events || (gem_span_time(span, 0) >= last_clock &&
                                  gem_span_time(span, span->events - 1) <= batcher->clock));
        gem_span_skip(&expected->span[s], span->events);
    }
}

static void batches_hold_every_event_within_their_clocks(void **state) {
    for (uint64_t seed = 0; seed < rounds(60); seed++) {
        seed_random(seed);
        scene s = {0};
        const layout l = random_scene(random_of(0, 1, 500), &s);
        const double seconds = (double)(l.last_time - l.first_time) / 1e6;
        const gem_pace pace = {.speed = random_below(2) ? seconds + 1 : 0,
                               .batch_bytes = random_of(0, 11, 100, 1000),
                               .interval_ns = 10 * GEM_NS_PER_MS};
        gem_streams expected = s.streams, batch;
        gem_batcher batcher;
        gem_batcher_start(&batcher, &s.streams, 1e6, &pace);
        for (uint64_t clock = 0; gem_batcher_next(&batcher, &batch); clock = batcher.clock)
            assert_batch_follows(&batcher, &batch, clock, &expected);
        assert_int_equal(gem_streams_events(&expected), 0);
        assert_int_equal(batcher.clock, gem_streams_latest(&s.streams));
        scene_free(&s);
    }
}

static void batches_are_due_at_their_pace(void **state) {
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint64_t i = 0; i <= 1000; i++)
        scene_add(&s, 0, 5000 + i * 1000, 1, 1); /* one second */
    const struct {
        gem_pace pace;
        uint64_t batches, last_due_ms;
    } cases[] = {{{.speed = 1, .interval_ns = 100 * GEM_NS_PER_MS}, 10, 1000},
                 {{.speed = 4, .interval_ns = 50 * GEM_NS_PER_MS}, 5, 250},
                 {{.speed = 1, .batch_bytes = 11 * 143}, 7, 1000},
                 {{.bits_per_second = 88e3, .interval_ns = 500 * GEM_NS_PER_MS}, 3, 1001},
                 {{.batch_bytes = 11 * 600, .interval_ns = 1}, 2, 0}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        gem_streams batch;
        gem_batcher batcher;
        uint64_t batches = 0;
        for (gem_batcher_start(&batcher, &s.streams, 1e6, &cases[i].pace);
             gem_batcher_next(&batcher, &batch);)
            batches++;
        assert_int_equal(batches, cases[i].batches);
        assert_int_equal((batcher.due_ns + 500000) / GEM_NS_PER_MS, cases[i].last_due_ms);
    }
    scene_free(&s);
}

static void cleaning_drops_just_the_bad_events(void **state) {
    static const struct {
        uint64_t times[5], kept[5], late, unsorted;
    } cases[] = {{{10, 10, 20, 90, 90}, {10, 10, 20, 90, 90}, 0, 0},
                 {{8, 9, 10, 11, 12}, {10, 11, 12}, 2, 0},
                 {{10, 80, 20, 30, 40}, {10, 20, 30, 40}, 0, 1},
                 {{10, 20, 0, 30, 40}, {10, 20, 30, 40}, 0, 1},
                 {{UINT64_MAX, 20, 30, 40, 91}, {20, 30, 40}, 0, 2},
                 {{50, 60, 70, 20, 30}, {50, 60, 70}, 0, 2}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        uint8_t records[5 * GEM_NARROW_BYTES];
        for (size_t j = 0; j < 5; j++)
            gem_record_write(GEM_NARROW, records + j * GEM_NARROW_BYTES,
                             (gem_event){cases[i].times[j], 1, 1}, 0);
        const gem_cleaning result =
            gem_clean((gem_span){records, 5}, (gem_ticks){10, 90}, GEM_MAX_CHANNELS);
        assert_int_equal(result.late.events, cases[i].late);
        assert_int_equal(result.unsorted.events, cases[i].unsorted);
        assert_int_equal(result.kept, 5 - cases[i].late - cases[i].unsorted);
        for (size_t j = 0; j < result.kept; j++)
            assert_int_equal(gem_record_time(GEM_NARROW, records + j * GEM_NARROW_BYTES),
                             cases[i].kept[j]);
    }
}

static void more_marks_than_there_is_room_for_lose_no_flag(void **state) {
    gem_incidents *incidents = allocate(1, sizeof *incidents);
    for (uint64_t slice = 0; slice < 400; slice += 2)
        gem_incident_mark(incidents, GEM_GAP, (gem_ticks){10 * slice + 3, 10 * slice + 4});
    for (uint64_t slice = 0; slice < 402; slice++) {
        const uint32_t flags = gem_incidents_take_flags(incidents, 10 * slice + 9);
        if (slice % 2 == 0 || slice < 100 || slice > 398)
            assert_int_equal(flags, slice % 2 == 0 && slice < 400 ? 1 << GEM_GAP : 0);
    }
    free(incidents);
}

static void wrong_addresses_are_refused(void **state) {
    const char *const wrong[] = {"", "host", "70000", "tcp://127.0.0.1:65536", "udp://a:1", "a:"};
    for (size_t i = 0; i < GEM_COUNT(wrong); i++)
        assert_fails(gem_address_check(wrong[i], true), GEM_INVALID, "is no address");
    assert_ok(gem_address_check("*", true));
    assert_fails(gem_address_check("*", false), GEM_INVALID, "is no address");
}

TEST_GROUP(test_live_parts, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_hold_every_event_within_their_clocks),
        cmocka_unit_test(batches_are_due_at_their_pace),
        cmocka_unit_test(cleaning_drops_just_the_bad_events),
        cmocka_unit_test(more_marks_than_there_is_room_for_lose_no_flag),
        cmocka_unit_test(wrong_addresses_are_refused)};
    return run_tests_of(tests);
}
