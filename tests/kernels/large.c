/* The slow suite: inputs whose offsets, or counts, pass 32 bits. */
#include <unistd.h>

#include "kernels/cuda/device.h"
#include "tests/support/scene.h"

enum { PAIRS = 200000000, PAIRS_A_SLICE = 1000000 }; /* 4.1 GiB */

/* A cluster of two events every 10 ticks, whose charge tells the slice that it belongs in. */
static gem_span long_stream(void) {
    static uint8_t *records;
    if (!records) {
        records = allocate(2 * (size_t)PAIRS, GEM_NARROW_BYTES);
        for (size_t i = 0; i < 2 * (size_t)PAIRS; i++)
            gem_record_write(
                GEM_NARROW, records + i * GEM_NARROW_BYTES,
                (gem_event){i / 2 * 10 + i % 2, i % 2, 1 + 20 * (i / 2 / PAIRS_A_SLICE)}, 0);
    }
    return (gem_span){records, 2 * (size_t)PAIRS, 0};
}

static void check_copies(const gem_options *options, uint32_t copies) {
    gem_streams streams = {.count = copies};
    for (uint32_t s = 0; s < copies; s++) {
        streams.span[s] = long_stream();
        streams.span[s].first_channel = 3 * s;
    }
    const gem_settings settings =
        make_settings(NULL, "histogram.time_width=1e7 histogram.channels=%u", 3 * copies);
    const outcome o = analyse(&streams, &settings, options, UINT64_MAX);
    assert_int_equal(o.counters[GEM_PACKS], PAIRS);
    assert_int_equal(o.counters[GEM_CLUSTERS], (uint64_t)PAIRS * copies);
    for (uint64_t slice = 0; slice < PAIRS / PAIRS_A_SLICE; slice++)
        for (uint32_t s = 0; s < copies; s++)
            assert_int_equal(bin_at(&o, slice, 3 * s + 1, slice), PAIRS_A_SLICE);
    free(o.bins);
}

static void offsets_past_4_gib(void **state) {
    const gem_options options = variant_options(state);
    if (options.backend->times_itself)
        skip(); /* Octave would take ten minutes, and only ever sees one chunk */
    check_copies(&options, 1);
}

/* Streams may share their records, so this takes no more host memory than one does. */
static void input_larger_than_the_gpu(void **state) {
    static const variant pageable = {"cuda", "transfer=pageable", true};
    const gem_options options = variant_options(&(void *){(void *)&pageable});
    gem_device device;
    assert_ok(gem_device_describe(&device));
    check_copies(&options, device.memory / (2 * (size_t)PAIRS * GEM_NARROW_BYTES) + 3);
}

static void files_past_4_gib(void **state) {
    assert_runs("gen", "--size", "4.2GiB", "--set", "detector.channels=64", "-o", "big");
    assert_int_equal(file_size("big/stream-000.bin"), 4509715660 / 11 * 11);
    assert_runs("info", "--verify", "big");
    assert_runs("bench", "big", "--backend", "cpu", "--samples", "1");
}

TEST_GROUP(test_large, SLOW) {
    static const variant_test on_each[] = {VARIANT_TEST(offsets_past_4_gib)};
    const struct CMUnitTest once[] = {cmocka_unit_test(input_larger_than_the_gpu),
                                      scratch_test(files_past_4_gib)};
    return run_on_variants("large", on_each, GEM_COUNT(on_each)) + run_tests_of(once);
}
