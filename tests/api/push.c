/* The push API in single cases, on two streams and slices of 100 ticks. */
#include "api/push.h"
#include "kernels/backends.h"
#include "tests/support/random_scene.h"

typedef struct tally {
    uint64_t slices, counts, last_start, last_version;
    gem_counters totals;
    gem_status answer;
} tally;

static gem_status add_up(void *context, const gem_slice *slice) {
    tally *t = context;
    assert_int_equal(slice->number, t->slices++);
    for (size_t i = 0; i < (size_t)slice->positions * slice->charge_bins; i++)
        t->counts += slice->bins[i];
    gem_counters_add(t->totals, slice->counters);
    t->last_start = slice->start;
    t->last_version = slice->version;
    return t->answer;
}

static gem_settings small_settings(const char *more) {
    return make_settings(NULL,
                         "histogram.channels=16 histogram.charge_bins=4 histogram.time_start=0 "
                         "histogram.time_width=100 %s",
                         more);
}

static gem_live *open_pair(const gem_options *options, const char *more, tally *t) {
    const gem_settings settings = small_settings(more);
    return open_on(&(gem_streams){2, {{.first_channel = 0}, {.first_channel = 8}}}, &settings,
                   options, add_up, t);
}

/* Events on the stream's first channel, this many ticks apart. */
static gem_status push_train(gem_live *live, size_t stream, uint64_t time, int64_t step,
                             size_t events, size_t *taken) {
    uint8_t *records = allocate(events, GEM_NARROW_BYTES);
    for (size_t i = 0; i < events; i++)
        gem_record_write(GEM_NARROW, records + i * GEM_NARROW_BYTES,
                         (gem_event){time + i * step, 0, 50}, 0);
    const gem_status status =
        gem_live_push(live, stream, records, events * GEM_NARROW_BYTES, taken);
    free(records);
    return status;
}

#define push_event(live, stream, time) push_train(live, stream, time, 0, 1, &(size_t){0})

static void a_stalled_card_blocks_the_other_until_it_advances(void **state) {
    gem_options options = variant_options(state);
    assert_ok(gem_options_set(&options, "buffer", "1100"));
    tally t = {0};
    size_t taken;
    gem_live *live = open_pair(&options, "", &t);
    assert_fails(push_train(live, 0, 10, 10, 150, &taken), GEM_WOULD_BLOCK, "stream 0");
    require(taken == 1100 && t.slices == 0);
    assert_ok(gem_live_advance(live, 1, 305));
    require(t.slices == 3 && t.last_start == 200 && t.counts == 29);
    assert_fails(push_train(live, 0, 1010, 10, 50, &taken), GEM_WOULD_BLOCK, "buffer");
    assert_int_equal(taken, 30 * GEM_NARROW_BYTES);
    assert_ok(gem_live_advance(live, 1, GEM_END_OF_STREAM));
    assert_ok(push_train(live, 0, 1310, 0, 5000, &taken)); /* far more than a buffer, on one tick */
    assert_fails(push_event(live, 1, 5000), GEM_INVALID, "stream 1: it has ended");
    assert_ok(gem_live_finish(live));
    require(t.slices == 14 && t.counts == 130 && t.totals[GEM_REJECTED_SIZE] == 1);
    gem_live_free(live);
}

static void an_endless_pack_holds_slices_back_but_no_bytes(void **state) {
    gem_options options = variant_options(state);
    options.buffer = 4096;
    tally t = {0};
    size_t taken;
    gem_live *live = open_pair(&options, "", &t);
    for (uint64_t time = 250; time < 3000000; time += 30000) {
        assert_ok(push_event(live, 1, time));
        assert_ok(gem_live_advance(live, 1, time + 30000));
        assert_ok(push_train(live, 0, time, 3, 10000, &taken));
        assert_int_equal(t.slices, 2);
    }
    assert_ok(gem_live_advance(live, 1, 3000400));
    assert_ok(gem_live_advance(live, 0, 3000400));
    require(t.slices == 30004 && t.totals[GEM_PACKS] == 1 && t.totals[GEM_EVENTS] == 1000100);
    assert_int_equal(t.totals[GEM_REJECTED_SIZE], 2);
    gem_live_free(live);
}

static void a_pack_can_be_forced_shut(void **state) {
    const gem_options options = variant_options(state);
    tally t = {0};
    uint64_t first, latest;
    gem_live *live = open_pair(&options, "", &t);
    assert_ok(gem_live_advance(live, 1, GEM_END_OF_STREAM));
    assert_ok(push_train(live, 0, 150, 2, 100, &(size_t){0}));
    require(gem_live_open_pack(live, &first, &latest) && first == 150 && latest == 348);
    assert_ok(gem_live_shut_pack(live));
    require(t.slices == 3 && !gem_live_open_pack(live, &first, &latest));
    assert_ok(push_event(live, 0, 349));
    assert_ok(gem_live_finish(live));
    require(t.totals[GEM_PACKS] == 2 && t.counts == 1);
    gem_live_free(live);
}

/* A slice of 16 MiB leaves room for three in the window; one of 256 bytes for more
 * than `cuda` has reports. */
static void the_window_slides_along(void **state) {
    const gem_options options = variant_options(state);
    for (int large = 0; large < 2; large++) {
        const uint64_t count = large ? 7 : 2500;
        tally t = {0};
        gem_live *live = open_pair(
            &options, large ? "histogram.charge_bins=65536 histogram.subdivisions=4" : "", &t);
        assert_ok(push_train(live, 0, 99, 100, count, &(size_t){0}));
        assert_ok(push_train(live, 1, 101, 100, count, &(size_t){0}));
        assert_ok(push_train(live, 0, 100 * count + 10, 10, 9, &(size_t){0}));
        assert_ok(gem_live_finish(live));
        require(t.slices == count + 1 && t.counts == 2 * count + 9 &&
                t.totals[GEM_PACKS] == count + 9);
        gem_live_free(live);
    }
}

static void bad_pushes_are_named(void **state) {
    const gem_options options = variant_options(state);
    tally t = {0};
    size_t taken;
    gem_live *live = open_pair(&options, "", &t);
    assert_ok(push_event(live, 0, 500));
    assert_fails(push_train(live, 0, 499, 1, 9, &taken), GEM_FAILED,
                 "stream 0: time goes backwards at event 1, from 500 to 499");
    assert_int_equal(taken, 0);
    assert_fails(push_event(live, 2, 500), GEM_INVALID, "no stream 2");
    assert_ok(gem_live_push(live, 1, "stray", 5, &taken));
    assert_fails(gem_live_finish(live), GEM_FAILED, "stream 1 ends with 5 stray");
    require(t.slices == 6 && t.counts == 1);
    assert_fails(gem_live_finish(live), GEM_INVALID, "finished");
    gem_live_free(live);

    t = (tally){.answer = GEM_UNAVAILABLE};
    live = open_pair(&options, "", &t);
    assert_ok(push_event(live, 0, 500));
    assert_fails(push_event(live, 1, 500), GEM_UNAVAILABLE, "the slice handler ended");
    assert_fails(push_event(live, 1, 600), GEM_INVALID, "failed");
    assert_int_equal(t.slices, 1);
    gem_live_free(live);

    /* The first event fills the buffer, and is gone by the time the second is looked at. */
    gem_options narrow = options;
    narrow.buffer = GEM_NARROW_BYTES;
    t = (tally){0};
    live = open_pair(&narrow, "", &t);
    assert_ok(gem_live_advance(live, 0, 500));
    assert_ok(gem_live_advance(live, 1, 500));
    assert_fails(push_train(live, 0, 500, -1, 2, &taken), GEM_FAILED,
                 "stream 0: time goes backwards at event 1, from 500 to 499");
    gem_live_free(live);
}

static void disorder_anywhere_is_found(void **state) {
    const gem_options options = variant_options(state);
    const gem_settings settings = small_settings("histogram.time_width=10000");
    for (uint64_t seed = 0; seed < rounds(40); seed++) {
        seed_random(seed);
        scene s = {0};
        tally t = {0};
        const size_t events = random_of(50, 20000), place = 1 + random_below(events - 2),
                     step = random_of(2, 7);
        for (size_t stream = 0; stream < 2; stream++) {
            scene_add_stream(&s, 0);
            for (size_t i = 0; i < events; i++)
                scene_add(&s, stream, 100 + i * step, stream, 50);
        }
        scene_set_time(&s, 1, place, random_of(0, 99 + (place - 1) * step, 100 * events));
        scene_trim(&s);
        gem_live *live = open_on(&s.streams, &settings, &options, add_up, &t);
        gem_status status = GEM_OK;
        const size_t size = GEM_NARROW_BYTES * events / random_of(1, 2, 10);
        for (size_t sent = 0; status == GEM_OK && sent < events * GEM_NARROW_BYTES; sent += size)
            status = gem_live_push_all(live, (gem_piece[]){{s.records[0] + sent, size, 0},
                                                           {s.records[1] + sent, size, 0}});
        assert_fails(status == GEM_OK ? gem_live_finish(live) : status, GEM_FAILED,
                     "stream 1: time goes backwards at event");
        gem_live_free(live);
        scene_free(&s);
    }
}

static gem_status refuse_the_far_future(void *context, const gem_slice *slice) {
    return slice->number < 10 ? GEM_OK : GEM_UNAVAILABLE;
}

/* The times amid a piece lie beyond its clock and beyond the window: as packs of their own, or as
 * one that is longer than a chunk. */
static void a_spike_in_time_hands_over_no_slices(void **state) {
    gem_options options = variant_options(state);
    options.chunk = 4096;
    const gem_settings settings = small_settings("");
    for (uint64_t step = 0; step <= 10; step += 10) {
        scene s = {0};
        scene_add_stream(&s, 0);
        for (uint64_t i = 0; i <= 1000; i++)
            scene_add(&s, 0, i % 1000 ? (UINT64_C(1) << 60) + i * step : 100 + i / 10, 0, 50);
        gem_live *live = open_on(&s.streams, &settings, &options, refuse_the_far_future, NULL);
        assert_fails(
            gem_live_push(live, 0, s.records[0], (size_t)1001 * GEM_NARROW_BYTES, &(size_t){0}),
            GEM_FAILED, "stream 0: time goes backwards at event 1000");
        gem_live_free(live);
        scene_free(&s);
    }
}

/* Each push overwrites the last. The longer ones are more than `cuda` sends the express way. */
static void a_buffer_can_be_filled_again_after_each_push(void **state) {
    enum { MOST_EVENTS = 500000, BYTES = MOST_EVENTS * GEM_NARROW_BYTES };
    const gem_options options = variant_options(state);
    tally t = {0};
    gem_live *live = open_pair(&options, "histogram.time_width=1e5", &t);
    void *buffer, *other;
    assert_fails(gem_live_buffer(live, 2, BYTES, &other), GEM_INVALID, "no stream 2");
    assert_fails(gem_live_buffer(live, 0, 0, &other), GEM_INVALID, "from 1 byte");
    assert_fails(gem_live_buffer(live, 0, SIZE_MAX, &other), GEM_INVALID, "from 1 byte");
    assert_ok(gem_live_buffer(live, 0, BYTES, &buffer));
    assert_fails(gem_live_buffer(live, 0, BYTES, &other), GEM_INVALID, "has a buffer already");
    require(!other && (uintptr_t)buffer % 256 == 0);
    assert_ok(gem_live_advance(live, 1, GEM_END_OF_STREAM));
    uint64_t pushed = 0;
    for (int round = 0; round < 4; round++) {
        const gem_span span = {buffer, round % 2 ? MOST_EVENTS : 5000, 0, GEM_NARROW};
        for (size_t i = 0; i < span.events; i++, pushed++)
            gem_span_put(&span, i, (gem_event){10 * pushed, 3, 50});
        assert_ok(gem_live_push(live, 0, buffer, gem_span_bytes(&span), &(size_t){0}));
        memset(buffer, 0xFF, BYTES);
    }
    assert_ok(gem_live_finish(live));
    require(t.slices == 101 && t.counts == pushed && t.totals[GEM_PACKS] == pushed);
    assert_fails(gem_live_buffer(live, 1, BYTES, &other), GEM_INVALID, "has finished");
    gem_live_free(live);
}

static void a_change_waits_for_the_next_slice(void **state) {
    tally t = {0};
    gem_live *live = open_pair(NULL, "", &t);
    uint64_t slice = 0, version;
    write_text("mask.csv", "channel,mask\n8,1\n");
    const gem_settings masking = small_settings("dataset.calibration=mask.csv");
    assert_ok(push_train(live, 1, 0, 10, 50, &(size_t){0})); /* ahead, but not yet analysed */
    assert_ok(gem_live_advance(live, 0, 200));
    for (uint64_t i = 0; i <= 16; i++)
        assert_int_equal(gem_live_change(live, &masking, &(uint64_t){10 + i}, &version),
                         i < 16 ? GEM_OK : GEM_WOULD_BLOCK);
    assert_ok(gem_live_change(live, &masking, &slice, &version));
    require(slice == 3 && version == 17);
    assert_ok(gem_live_advance(live, 0, 300));
    require(t.slices == 3 && t.last_version == 0);
    assert_ok(gem_live_finish(live));
    require(t.last_version == 17 && t.counts == 30 && gem_live_masked(live) == 20);
    gem_live_free(live);
}

static void opening_refuses_what_cannot_run_live(void **state) {
    gem_live *live;
    const gem_settings unfitted = make_settings(NULL, "packs.max_gap=3"),
                       settings = small_settings("");
    const gem_options seq = {.backend = &gem_backend_seq};
    const uint32_t channels[] = {65535, 65536};
    assert_fails(gem_live_open(channels, 1, &unfitted, NULL, add_up, NULL, &live), GEM_INVALID,
                 "set histogram.channels");
    assert_fails(gem_live_open(channels, 1, &settings, &seq, add_up, NULL, &live), GEM_INVALID,
                 "use cpu or cuda");
    assert_fails(gem_live_open(channels, 2, &settings, NULL, add_up, NULL, &live), GEM_INVALID,
                 "65536 is above 65535");
    assert_fails(gem_live_open(channels, 0, &settings, NULL, add_up, NULL, &live), GEM_INVALID,
                 "1 to 256 streams");
    assert_ok(gem_live_open(channels, 1, &settings, NULL, add_up, NULL, &live));
    assert_fails(
        gem_live_push(live, 0, (uint8_t[GEM_NARROW_BYTES]){1}, GEM_NARROW_BYTES, &(size_t){0}),
        GEM_FAILED, "channel 65536");
    gem_live_free(live);
}

static void clocks_and_warnings_can_be_read(void **state) {
    tally t = {0};
    gem_live *live = open_pair(NULL, "histogram.charge_min=1000", &t);
    assert_ok(push_event(live, 1, 70));
    require(gem_live_clock(live, 0) == 0 && gem_live_clock(live, 1) == 70);
    require(!gem_live_clock(live, SIZE_MAX) && !gem_live_warning(live, 0));
    assert_ok(gem_live_finish(live));
    assert_string_equal(
        gem_live_warning(live, 0),
        "1 of 1 clusters (100.0 %) are out_of_range; widen the axes in [histogram]");
    require(!gem_live_warning(live, 1));
    gem_live_free(live);
}

TEST_GROUP(test_push, ORDINARY | GPU) {
    const variant_test on_variants[] = {
        VARIANT_TEST(a_stalled_card_blocks_the_other_until_it_advances),
        VARIANT_TEST(an_endless_pack_holds_slices_back_but_no_bytes),
        VARIANT_TEST(a_pack_can_be_forced_shut),
        VARIANT_TEST(the_window_slides_along),
        VARIANT_TEST(a_buffer_can_be_filled_again_after_each_push),
        VARIANT_TEST(bad_pushes_are_named),
        VARIANT_TEST(disorder_anywhere_is_found),
        VARIANT_TEST(a_spike_in_time_hands_over_no_slices)};
    const struct CMUnitTest tests[] = {cmocka_unit_test(clocks_and_warnings_can_be_read),
                                       scratch_test(a_change_waits_for_the_next_slice),
                                       cmocka_unit_test(opening_refuses_what_cannot_run_live)};
    return run_on_live_variants(__func__, on_variants, GEM_COUNT(on_variants)) +
           run_tests_of(tests);
}
