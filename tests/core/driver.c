/* The driver's own duties, seen through a back end that does what the test says. */
#include "base/error.h"
#include "tests/support/scene.h"

static const gem_rule rule = {.linking.max_gap = 3,
                              .readout.channel_gap = 1,
                              .cuts.min_size = 1,
                              .cuts.max_size = 6,
                              .axes.channels = 2,
                              .axes.subdivisions = 1,
                              .axes.charge_width = 9,
                              .axes.charge_bins = 1,
                              .axes.time_bins = 100,
                              .axes.time_width = 1000};

static struct {
    gem_job *job;
    uint64_t claimed; /* accepted, by the batch that clears the first bin */
    uint32_t bins[2];
    size_t batches, events, largest, fetches;
} spy;

static gem_status spy_open(gem_job *job, void **state) {
    *state = spy.job = job;
    return GEM_OK;
}

static gem_status spy_add(void *state, const gem_batch *batch, uint64_t *counters) {
    memset(spy.job->window + batch->clear_begin, 0, (batch->clear_end - batch->clear_begin) * 4);
    if (batch->clear_begin == 0 && batch->clear_end > 0) {
        memcpy(spy.job->window, spy.bins, sizeof spy.bins);
        counters[GEM_ACCEPTED] += spy.claimed;
    }
    const size_t events = gem_streams_events(&batch->streams);
    spy.batches += events > 0;
    spy.events += events;
    spy.largest = GEM_MAX(spy.largest, events);
    return GEM_OK;
}

static gem_status spy_fetch(void *state, size_t begin, size_t end) {
    spy.fetches++;
    return GEM_OK;
}

static gem_status spy_wait(void *state, uint64_t *counters) {
    return GEM_OK;
}

static void spy_close(void *state) {}

static const gem_backend spying = {
    .open = spy_open, .add = spy_add, .fetch = spy_fetch, .wait = spy_wait, .close = spy_close};

static gem_status drive(const scene *s, uint64_t window_slices, const gem_sink *sink) {
    gem_driver *driver;
    uint64_t counters[GEM_COUNTERS];
    const gem_options options = {.backend = &spying, .chunk = 11000};
    assert_ok(gem_driver_open(&s->streams, &rule, &options, window_slices, NULL, &driver));
    const gem_status status = gem_driver_run(driver, sink, counters);
    gem_driver_close(driver);
    return status;
}

static void a_wrapped_bin_fails_the_run(void **state) {
    const scene s = {0};
    memset(&spy, 0, sizeof spy);
    spy.claimed = UINT64_C(1) << 32;
    spy.bins[0] = UINT32_MAX, spy.bins[1] = 1;
    assert_ok(drive(&s, UINT64_MAX, NULL));
    spy.bins[0] = spy.bins[1] = 0;
    assert_fails(drive(&s, UINT64_MAX, NULL), GEM_FAILED, "a bin passed 4294967295");
}

static void batches_are_whole_packs_within_the_chunk(void **state) {
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint64_t i = 0; i < 30000; i++)
        scene_add(&s, 0, i / 3 * 10 + i % 3, 0, 1);
    memset(&spy, 0, sizeof spy);
    assert_ok(drive(&s, UINT64_MAX, NULL));
    assert_int_equal(spy.events, 30000);
    assert_int_equal(spy.largest, 999);
    assert_int_equal(spy.batches, 31);
    assert_int_equal(spy.fetches, 31); /* each batch finishes slices, and they leave at once */
    scene_free(&s);
}

static gem_status refuse_third(void *calls, uint64_t first, uint64_t slices, const uint32_t *bins) {
    return ++*(int *)calls == 3 ? gem_fail(GEM_FAILED, "the sink is full") : GEM_OK;
}

static void a_failing_sink_stops_the_run(void **state) {
    const scene s = {0};
    int calls = 0;
    memset(&spy, 0, sizeof spy);
    assert_fails(drive(&s, 10, &(gem_sink){refuse_third, &calls, NULL}), GEM_FAILED,
                 "the sink is full");
    assert_int_equal(calls, 3);
}

TEST_GROUP(test_driver, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_wrapped_bin_fails_the_run),
                                       cmocka_unit_test(batches_are_whole_packs_within_the_chunk),
                                       cmocka_unit_test(a_failing_sink_stops_the_run)};
    return run_tests_of(tests);
}
