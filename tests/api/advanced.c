/* The second part of the public API: descriptions, slices, progress and single clusters. */
#include <math.h>

#include "tests/support/scene.h"

static void the_library_describes_itself(void **state) {
    assert_string_equal(gem_version(), GEM_VERSION);
    gem_options *options;
    assert_ok(gem_options_new(&options));
    size_t count = 0;
    for (; gem_backend_name(count); count++) {
        assert_ok(gem_options_set(options, "backend", gem_backend_name(count)));
        require(*gem_backend_summary(count));
    }
    require(count >= 7 && !gem_backend_summary(count) && !gem_backend_name(SIZE_MAX));

    /* A back end passes the check just if an analyser opens on it. */
    gem_data *data = scene_data(&(scene){0});
    for (const char **name = (const char *[]){"seq", "cuda", NULL}; *name; name++) {
        gem_analyser *analyser;
        assert_ok(gem_options_set(options, "backend", *name));
        assert_int_equal(gem_options_check(options),
                         gem_analyser_open(data, NULL, options, &analyser));
        require(!analyser || !strcmp(gem_analyser_backend(analyser), *name));
        gem_analyser_free(analyser);
    }
    gem_data_free(data);
    gem_options_free(options);
}

static void assert_setting(const gem_settings *settings, const char *key, const char *expected) {
    char value[GEM_SETTING_BYTES];
    assert_ok(gem_settings_get(settings, key, value, sizeof value));
    assert_string_equal(value, expected);
}

static void settings_read_back(void **state) {
    const gem_settings settings = make_settings("tungsten", "histogram.time_width=1ms");
    gem_settings copy = make_settings(NULL, "packs.max_gap=9");
    char value[GEM_SETTING_BYTES];
    assert_setting(&settings, "histogram.time_width", "80000");
    assert_setting(&copy, "histogram.time_bins", "auto");
    assert_fails(gem_settings_get(&settings, "histogram.time_width", value, 5), GEM_INVALID,
                 "needs 6 bytes");
    assert_fails(gem_settings_get(&settings, "packs.colour", value, 9), GEM_INVALID, "colour");
    size_t k = 0;
    for (; gem_setting_name(k); k++) {
        assert_ok(gem_settings_get(&settings, gem_setting_name(k), value, sizeof value));
        assert_ok(gem_settings_set(&copy, gem_setting_name(k), value));
        assert_setting(&copy, gem_setting_name(k), value);
    }
    assert_int_equal(k, GEM_KEYS);
}

/* Two photons, on channels 5 and 6 and on channel 9. Channel 30 is masked, and fires before and
 * after them, and in the middle of a gap that it would otherwise bridge. */
static gem_data *two_photons(scene *s, gem_settings *settings) {
    static const uint32_t events[][3] = {{1, 30, 50},    {1000, 5, 100}, {1001, 6, 150},
                                         {1004, 30, 50}, {1007, 9, 700}, {9000, 30, 50}};
    scene_add_stream(s, 0);
    for (size_t i = 0; i < GEM_COUNT(events); i++)
        scene_add(s, 0, events[i][0], events[i][1], events[i][2]);
    write_text("gains.csv", "channel,gain,mask\n6,2,0\n30,1,1\n");
    *settings = make_settings(NULL, "dataset.calibration=gains.csv dataset.clock_hz=1000 "
                                    "dataset.counts_per_kev=100 histogram.time_width=4 "
                                    "histogram.subdivisions=2 histogram.charge_bins=15");
    return scene_data(s);
}

static void axes_fit_the_unmasked_events(void **state) {
    static const gem_scale expected[] = {{"time", "s", 1, 0.004, 2},
                                         {"position", "channel", -0.5, 0.5, 20},
                                         {"energy", "keV", 0, 0.4, 15}};
    scene s = {0};
    gem_settings settings;
    gem_data *data = two_photons(&s, &settings);
    gem_analyser *analyser;
    assert_ok(gem_analyser_open(data, &settings, NULL, &analyser));
    for (size_t axis = 0; axis < GEM_COUNT(expected); axis++) {
        const gem_scale *scale = gem_analyser_scale(analyser, axis);
        assert_string_equal(scale->name, expected[axis].name);
        assert_string_equal(scale->unit, expected[axis].unit);
        require(scale->origin == expected[axis].origin && scale->bins == expected[axis].bins);
        require(fabs(scale->bin_width - expected[axis].bin_width) < 1e-12);
    }
    assert_null(gem_analyser_scale(analyser, 3));
    assert_setting(gem_analyser_settings(analyser), "histogram.time_start", "1000");
    assert_setting(gem_analyser_settings(analyser), "histogram.channels", "10");
    assert_int_equal(gem_analyser_last_time(analyser), 1007);
    assert_int_equal(gem_data_digest(data), gem_streams_digest(&s.streams));
    gem_analyser_free(analyser);
    gem_data_free(data);
    scene_free(&s);
}

typedef struct listed {
    size_t count, room;
    gem_listed_cluster of[2];
} listed;

static gem_status list_cluster(void *context, const gem_listed_cluster *cluster) {
    listed *list = context;
    if (list->count == list->room)
        return GEM_WOULD_BLOCK;
    list->of[list->count++] = *cluster;
    return GEM_OK;
}

static void clusters_are_listed_calibrated(void **state) {
    scene s = {0};
    gem_settings settings;
    gem_data *data = two_photons(&s, &settings);
    gem_analyser *analyser;
    listed list = {.room = 2};
    assert_ok(gem_analyser_open(data, &settings, NULL, &analyser));
    assert_ok(gem_analyser_list_clusters(analyser, list_cluster, &list));
    const gem_listed_cluster expected[] = {{1000, 1, 2, 400, 5.75, 5, 2, 0, GEM_ACCEPTED},
                                           {1007, 0, 1, 700, 9, 9, 1, 0, GEM_OUT_OF_RANGE}};
    assert_memory_equal(list.of, expected, sizeof expected);
    assert_fails(gem_analyser_list_clusters(analyser, list_cluster, &(listed){.room = 1}),
                 GEM_WOULD_BLOCK, "handler ended");
    gem_analyser_free(analyser);
    gem_data_free(data);
    scene_free(&s);
}

typedef struct watcher {
    const uint32_t *bins; /* that are expected next */
    uint64_t slices, last_slice, following;
    gem_counters sums;
    double done;
    size_t reports;
} watcher;

static gem_status check_slice(void *context, const gem_slice *slice) {
    watcher *self = context;
    const size_t bins = (size_t)slice->positions * slice->charge_bins;
    require(slice->number == self->slices++);
    require(!self->following || slice->following == self->following - 1);
    self->following = slice->following;
    assert_memory_equal(slice->bins, self->bins,
                        (1 + slice->following) * bins * sizeof *slice->bins);
    self->bins += bins;
    if (slice->counters)
        gem_counters_add(self->sums, slice->counters);
    return slice->number == self->last_slice ? GEM_FAILED : GEM_OK;
}

static gem_status check_bulk(void *context, const gem_slice *slice) {
    watcher *self = context;
    const size_t bins = (1 + slice->following) * slice->positions * slice->charge_bins;
    require(slice->number == self->slices && !slice->counters);
    assert_memory_equal(slice->bins, self->bins, bins * sizeof *slice->bins);
    self->slices += 1 + slice->following;
    self->following += slice->following;
    self->bins += bins;
    return GEM_OK;
}

static void note_progress(void *context, double done) {
    watcher *self = context;
    require(done > self->done && done <= 1);
    self->done = done;
    self->reports++;
}

/* More events than are calibrated at a time, on three cards, of which the last is wholly masked.
 * `calibrated` gets what the calibration should make of them. */
static void make_long_scene(scene *raw, scene *calibrated) {
    FILE *file = fopen("gains.csv", "w");
    require(file);
    fputs("channel,gain,mask\n", file);
    for (int channel = 0; channel < 48; channel++)
        fprintf(file, "%d,%d,%d\n", channel, 1 + channel % 2, channel >= 30);
    require(fclose(file) == 0);
    for (uint32_t s = 0; s < 3; s++) {
        scene_add_stream(raw, 16 * s);
        scene_add_stream(calibrated, 16 * s);
    }
    seed_random(1);
    for (uint64_t i = 0, time = 0; i < 1700000; i++, time += random_below(5)) {
        const uint32_t channel = (uint32_t)random_below(48), charge = (uint32_t)random_below(900);
        scene_add(raw, channel / 16, time, channel, charge);
        if (channel < 30)
            scene_add(calibrated, channel / 16, time, channel, charge * (1 + channel % 2));
    }
}

static void slices_of_calibrated_batches_are_those_of_a_copy(void **state) {
    const gem_options options = variant_options(state);
    scene raw = {0}, calibrated = {0};
    require(enter_scratch(NULL) == 0);
    make_long_scene(&raw, &calibrated);
    const gem_settings settings = make_settings(NULL, "dataset.calibration=gains.csv");
    const outcome expected = analyse(&calibrated.streams, &settings, &options, UINT64_MAX);
    gem_data *data = scene_data(&raw);
    gem_analyser *analyser;
    const gem_result *result;
    watcher seen = {.bins = expected.bins, .last_slice = 1};
    assert_fails(
        gem_analyser_open_sliced(data, &settings, &options, 3, check_slice, &seen, &analyser),
        GEM_INVALID, "flag");
    assert_ok(gem_analyser_open_sliced(data, &settings, &options, GEM_SLICE_COUNTERS, check_slice,
                                       &seen, &analyser));
    assert_fails(gem_analyser_run(analyser, &result), GEM_FAILED, "handler ended");

    seen = (watcher){.bins = expected.bins, .last_slice = UINT64_MAX};
    gem_analyser_watch(analyser, note_progress, &seen);
    assert_ok(gem_analyser_run(analyser, &result));
    require(seen.bins == expected.bins + expected.bin_count && seen.done == 1);
    /* Resident input is calibrated at once and is one batch, so its only report is the last. */
    require(seen.reports > 1 || options.transfer == GEM_RESIDENT);
    assert_memory_equal(seen.sums, expected.counters, sizeof seen.sums);
    for (gem_counter c = 0; gem_counter_name(c); c++)
        assert_int_equal(gem_result_counter(result, c), expected.counters[c]);
    assert_int_equal(gem_result_masked(result), 1700000 - gem_streams_events(&calibrated.streams));
    require(!gem_result_bins(result) && !gem_result_digest(result));
    gem_analyser_free(analyser);

    seen = (watcher){.bins = expected.bins};
    assert_ok(gem_analyser_open_sliced(data, &settings, &options, GEM_SLICES_IN_BULK, check_bulk,
                                       &seen, &analyser));
    assert_ok(gem_analyser_run(analyser, &result));
    require(seen.bins == expected.bins + expected.bin_count && seen.following > 0);
    gem_analyser_free(analyser);
    gem_data_free(data);
    free(expected.bins);
    scene_free(&raw);
    scene_free(&calibrated);
    require(leave_scratch(NULL) == 0);
}

/* Wherever a masked event is out of order, the analysis fails, on opening or in the run. */
static void a_mask_hides_no_disorder(void **state) {
    static const size_t masked[] = {0, 3, 5};
    for (size_t i = 0; i < GEM_COUNT(masked); i++) {
        scene s = {0};
        gem_settings settings;
        gem_data *data = two_photons(&s, &settings);
        gem_analyser *analyser;
        const gem_result *result;
        scene_set_time(&s, 0, masked[i], masked[i] ? 2 : 1002);
        const gem_status opened = gem_analyser_open(data, &settings, NULL, &analyser);
        assert_fails(opened ? opened : gem_analyser_run(analyser, &result), GEM_FAILED,
                     "backwards at event");
        if (analyser)
            assert_fails(gem_analyser_list_clusters(analyser, list_cluster, &(listed){.room = 2}),
                         GEM_FAILED, "backwards at event");
        gem_analyser_free(analyser);
        gem_data_free(data);
        scene_free(&s);
    }
}

static void streams_read_back(void **state) {
    static const uint8_t records[2 * GEM_WIDE_BYTES];
    gem_data *data;
    size_t events;
    uint32_t first_channel;
    int is_wide;
    assert_ok(gem_data_new(&data));
    assert_ok(gem_data_wrap_wide(data, NULL, 0, 0));
    assert_ok(gem_data_wrap_wide(data, records, 2, 300));
    require(gem_data_stream(data, 0, &events, &first_channel, &is_wide) && !events);
    assert_ptr_equal(gem_data_stream(data, 1, &events, &first_channel, &is_wide), records);
    require(events == 2 && first_channel == 300 && is_wide);
    require(!gem_data_stream(data, 2, &events, &first_channel, &is_wide));
    require(!gem_data_stream_photons(data, 1) && !gem_data_stream_photons(data, SIZE_MAX));
    gem_data_free(data);
}

TEST_GROUP(test_advanced_api, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_library_describes_itself),
                                       cmocka_unit_test(settings_read_back),
                                       scratch_test(axes_fit_the_unmasked_events),
                                       scratch_test(clusters_are_listed_calibrated),
                                       scratch_test(a_mask_hides_no_disorder),
                                       cmocka_unit_test(streams_read_back)};
    return run_tests_of(tests);
}

TEST_GROUP(test_sliced_analyser, ORDINARY | GPU) {
    static const variant_test tests[] = {
        VARIANT_TEST(slices_of_calibrated_batches_are_those_of_a_copy)};
    return run_on_live_variants(__func__, tests, GEM_COUNT(tests));
}
