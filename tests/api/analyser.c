/* The public API, as an outside program would use it. */
#include "gemsxr_gen.h"
#include "tests/support/scene.h"

static void analyses_wrapped_records(void **state) {
    /* (time 10, channel 63, charge 100) on one card; (10, 64, 400) and (11, 65, 100) on the next.
     */
    static const uint8_t first[] = {63, 100, 0, 10, 0, 0, 0, 0, 0, 0, 0};
    static const uint8_t second[] = {0, 0x90, 1, 10, 0, 0, 0, 0, 0, 0, 0,
                                     1, 100,  0, 11, 0, 0, 0, 0, 0, 0, 0};
    gem_data *data;
    gem_settings *settings;
    gem_options *options;
    gem_analyser *analyser;
    const gem_result *result;
    assert_ok(gem_data_new(&data));
    assert_ok(gem_data_wrap(data, first, 1, 0));
    assert_ok(gem_data_wrap(data, NULL, 0, 0));
    assert_ok(gem_data_wrap(data, second, 2, 64));
    assert_ok(gem_settings_new(data, &settings));
    assert_ok(gem_settings_set(settings, "histogram.charge_bins", "20"));
    assert_ok(gem_options_new(&options));
    assert_ok(gem_options_set(options, "backend", "seq"));
    assert_ok(gem_analyser_open(data, settings, options, &analyser));
    gem_settings_free(settings);
    gem_options_free(options);

    uint64_t shape[3];
    gem_analyser_shape(analyser, shape);
    assert_memory_equal(shape, ((uint64_t[]){1, 66, 20}), sizeof shape);
    assert_ok(gem_analyser_run(analyser, &result));
    assert_int_equal(gem_result_counter(result, GEM_EVENTS), 3);
    assert_int_equal(gem_result_bins(result)[64 * 20 + 15], 1);
    /* From `xxhsum -H3` of the same 5280 bytes. */
    assert_int_equal(gem_result_digest(result), 0x9fcbc8ebb8ab6d29);
    assert_null(gem_result_warning(result, 0));
    gem_analyser_free(analyser);
    gem_data_free(data);
}

static void refuses_bad_arguments(void **state) {
    gem_options *options;
    assert_ok(gem_options_new(&options));
    assert_fails(gem_options_set(options, "backend", "gpu"), GEM_INVALID, "not one of octave");
    assert_fails(gem_options_set(options, "threads", "0"), GEM_INVALID, "threads");
    assert_fails(gem_options_set(options, "chunk", "0"), GEM_INVALID, "chunk");
    assert_fails(gem_options_set(options, "colour", "red"), GEM_INVALID, "colour");
    gem_options_free(options);

    gem_data *data;
    assert_ok(gem_data_new(&data));
    assert_fails(gem_data_wrap(data, NULL, 1, 0), GEM_INVALID, "NULL");
    assert_fails(gem_data_wrap(data, (uint8_t[11]){1}, 1, 1048575), GEM_FAILED, "channel 1048576");
    for (int s = 0; s < 256; s++)
        assert_ok(gem_data_wrap(data, NULL, 0, 0));
    assert_fails(gem_data_wrap(data, NULL, 0, 0), GEM_FAILED, "more than 256 streams");
    gem_data_free(data);
}

static void warning_names_the_axis(void **state) {
    static const char *const cases[][2] = {
        {"histogram.time_start=400000", "lower histogram.time_start"},
        {"histogram.time_bins=1", "raise histogram.time_bins"},
        {"histogram.first_channel=11", "lower histogram.first_channel"},
        {"histogram.channels=59", "raise histogram.channels"},
        {"histogram.charge_min=110", "lower histogram.charge_min"},
        {"histogram.charge_width=1", "raise histogram.charge_width"},
        {"histogram.charge_min=102", NULL}};
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint32_t i = 0; i < 200000; i++)
        scene_add(&s, 0, 10 * (uint64_t)i, 10 + i % 50, 100 + i % 200);
    gem_data *data = scene_data(&s);
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings = make_settings(NULL, "%s", cases[i][0]);
        gem_analyser *analyser;
        const gem_result *result;
        assert_ok(gem_analyser_open(data, &settings, NULL, &analyser));
        assert_ok(gem_analyser_run(analyser, &result));
        const char *warning = gem_result_warning(result, 0);
        require((warning != NULL) == (cases[i][1] != NULL)); /* the last loses just 1 % */
        if (warning)
            assert_contains(warning, cases[i][1]);
        gem_analyser_free(analyser);
    }
    gem_data_free(data);
    scene_free(&s);
}

static void generates_with_truth(void **state) {
    gem_generator *generator;
    gem_generated_stream stream;
    gem_generated_photon photon;
    assert_ok(gem_generator_open("tiny", &generator));
    assert_false(gem_generator_stream(generator, 0, &stream));
    assert_ok(gem_generator_set(generator, "source.events", "5000"));
    assert_ok(gem_generator_run(generator, GEM_WITH_TRUTH, 2));

    size_t events = 0, from_photons = 0, claimed = 0;
    for (size_t s = 0; gem_generator_stream(generator, s, &stream); s++) {
        events += stream.events;
        for (size_t i = 0; i < stream.events; i++)
            if (stream.photons[i] >= 0) {
                require(gem_generator_photon(generator, (size_t)stream.photons[i], &photon));
                from_photons++;
            }
    }
    for (size_t p = 0; gem_generator_photon(generator, p, &photon); p++)
        claimed += photon.events;
    assert_int_equal(events, 5000);
    require(from_photons > 0);
    assert_int_equal(claimed, from_photons);

    assert_ok(gem_generator_run(generator, 0, 0));
    require(gem_generator_stream(generator, 0, &stream));
    assert_null(stream.photons);
    assert_false(gem_generator_photon(generator, 0, &photon));
    gem_generator_free(generator);
}

static void generator_refuses_bad_arguments(void **state) {
    gem_generator *generator;
    gem_generated_stream stream;
    assert_int_not_equal(gem_generator_open("no-such-profile", &generator), GEM_OK);
    assert_contains(gem_generator_error(), "no-such-profile");
    assert_null(generator);
    gem_generator_free(NULL);

    assert_ok(gem_generator_open("tiny", &generator));
    assert_fails(gem_generator_set(generator, "source.colour", "red"), GEM_INVALID, "colour");
    assert_ok(gem_generator_run(generator, 0, 1));
    assert_fails(gem_generator_run(generator, 2, 1), GEM_INVALID, "flags");
    assert_false(gem_generator_stream(generator, 0, &stream));
    assert_fails(gem_generator_run(generator, 0, 100000), GEM_INVALID, "threads");
    assert_ok(gem_generator_set(generator, "source.events", "1e13"));
    assert_fails(gem_generator_run(generator, 0, 1), GEM_INVALID, "do not fit in memory");
    gem_generator_free(generator);
}

TEST_GROUP(test_api, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(analyses_wrapped_records), cmocka_unit_test(refuses_bad_arguments),
        cmocka_unit_test(warning_names_the_axis), cmocka_unit_test(generates_with_truth),
        cmocka_unit_test(generator_refuses_bad_arguments)};
    return run_tests_of(tests);
}
