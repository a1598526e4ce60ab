#include "tests/support/support.h"

static gem_config load(const char *text) {
    gem_settings settings = make_settings(NULL, " ");
    write_text("p.ini", text);
    assert_ok(gem_settings_load(&settings, "p.ini"));
    return resolve(&settings);
}

static void reads_files_as_people_type_them(void **state) {
    const gem_config config =
        load("\xEF\xBB\xBF; a comment\r\n[ Packs ]\r\n  MAX_GAP = 9\r\n\tmax_gap=5 ; later\r\n"
             "\r\n[clusters]\n    allow_repeats = Yes\n    max_size: 8.0 # events\n"
             "[stream 7]\nanything = goes\n"
             "[dataset]\ntitle = shot #57877;b\n[histogram]\ntime_width = 2.5 ms");
    assert_int_equal(config.packs.max_gap, 5);
    assert_true(config.clusters.allow_repeats);
    assert_int_equal(config.clusters.max_size, 8);
    assert_string_equal(config.dataset.title, "shot #57877;b");
    assert_int_equal(config.histogram.time_width, 200000);
}

static void long_comments_stay_comments(void **state) {
    for (int length = 180; length < 220; length++) {
        char text[1024];
        snprintf(text, sizeof text, "[packs]\n;%*smax_gap = 9\nmax_gap = 4 ;%*smax_gap = 9\n",
                 length, "", length, "");
        assert_int_equal(load(text).packs.max_gap, 4);
    }
}

static void errors_name_file_line_and_cause(void **state) {
    static const char *const cases[][2] = {
        {"[packs]\n\nmax_gab = 3\n",
         "p.ini:3: unknown key 'packs.max_gab'; the nearest is packs.max_gap"},
        {"[clusters]\nmax_gap = 3\n", "the nearest is packs.max_gap"},
        {"max_size = 3\n", "p.ini:1: unknown key 'max_size'; the nearest is clusters.max_size"},
        {"[clusters]\nmax_size = 1025\n",
         "p.ini:2: clusters.max_size: '1025' is out of range (1 to 1024)"},
        {"[packs]\nmax_gap =\n", "p.ini:2: packs.max_gap: '' is not a number"},
        {"[detector]\nnoise = 1,5\n", "p.ini:2: detector.noise: '1,5' is not a number"},
        {"[detector]\nnoise = 0.1e-300\n", "'0.1e-300' has more than 300 decimals"},
        {"[source]\nenergy_min = 1e-299eV\n", "'1e-299eV' has more than 300 decimals"},
        {"[clusters]\nallow_repeats = maybe\n", "p.ini:2: clusters.allow_repeats"},
        {"[packs]\nmax_gap = 7\nnonsense\n", "p.ini:3: expected [section] or key = value"},
        {"; comment\r[packs]\rmax_gap = 7\r", "p.ini:1: lines must end in LF or CRLF"},
        {"[streaming]\nrate = 1\n", "p.ini:2: unknown key"},
        {"[packs\n", "p.ini:1: expected"}};
    gem_settings settings = make_settings(NULL, " ");
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("p.ini", cases[i][0]);
        assert_fails(gem_settings_load(&settings, "p.ini"), GEM_INVALID, cases[i][1]);
    }
    write_file("p.ini", "\xFF\xFE[\0p\0", 6);
    assert_fails(gem_settings_load(&settings, "p.ini"), GEM_INVALID, "not UTF-8");
    assert_fails(gem_settings_load(&settings, "refrence"), GEM_INVALID, "reference");
    assert_int_equal(resolve(&settings).packs.max_gap, 3); /* no failure changed anything */
}

static void durations_follow_the_last_clock(void **state) {
    gem_settings settings = make_settings("reference", "dataset.clock_hz=4e7");
    gem_config config = resolve(&settings);
    assert_int_equal(config.histogram.time_width, 400000);
    assert_ok(gem_settings_set(&settings, "dataset.clock_hz", "44444444.4"));
    assert_int_equal(resolve(&settings).histogram.time_width, 444444);
    assert_ok(gem_settings_set(&settings, "dataset.clock_hz", "10"));
    assert_fails(gem_settings_resolve(&settings, &config), GEM_INVALID, "reference:");
    assert_contains(gem_error_message(), "histogram.time_width: '10ms' would be rounded to 0");
}

static void units_go_to_the_nearest_tick_or_count(void **state) {
    const gem_config config =
        load("[histogram]\ntime_width = 1ms\ncharge_width = 0.1 keV\ncharge_min = 1500eV\n"
             "[packs]\nmax_gap = 45ns\n[clusters]\nmax_span = 110ns\nmax_valley = 7 counts\n"
             "[dataset]\nclock_hz = 22.5ns\ncounts_per_kev = 397\n[source]\ntemperature = 800eV\n");
    assert_int_equal(config.histogram.time_width, 44444);
    assert_int_equal(config.histogram.charge_width, 40);
    assert_int_equal(config.histogram.charge_min, 596); /* a half goes up */
    assert_int_equal(config.packs.max_gap, 2);
    assert_int_equal(config.clusters.max_span, 5);
    assert_int_equal(config.clusters.max_valley, 7);
    assert_string_equal(gem_format_decimal(config.source.temperature).text, "0.8");
    require(load("[dataset]\nclock_hz = 1GHz\n[histogram]\ntime_start = 18446744073.709551615s")
                .histogram.time_start.value == UINT64_MAX);

    static const char *const cases[][2] = {
        {"histogram.charge_width=0.1keV", "needs dataset.counts_per_kev"},
        {"histogram.charge_width=1eV dataset.counts_per_kev=400", "rounded to 0 counts"},
        {"detector.adc_max=200keV dataset.counts_per_kev=400", "out of range"},
        {"histogram.time_start=1e12s", "out of range"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings = make_settings(NULL, "%s", cases[i][0]);
        gem_config unused;
        assert_fails(gem_settings_resolve(&settings, &unused), GEM_INVALID, cases[i][1]);
    }
    gem_settings settings = make_settings(NULL, " ");
    assert_fails(gem_settings_set(&settings, "histogram.charge_width", "0.1"), GEM_INVALID,
                 "whole");
    assert_fails(gem_settings_set(&settings, "histogram.charge_width", "1ms"), GEM_INVALID, "keV");
}

static void a_rounded_value_is_told_once(void **state) {
    assert_exits(0, "--duration: '1ms' is rounded to 44444 ticks", "gen", "--set",
                 "dataset.clock_hz=22.5ns", "--duration", "1ms", "--truth", "-o", "set");
    assert_runs("score", "set", "--set", "histogram.charge_width=0.101keV", "--axis",
                "packs.max_gap=45ns,90ns");
    assert_string_equal(complained, "gemsxr: warning: histogram.charge_width: '0.101keV' is "
                                    "rounded to 40 counts, which is 0.1 keV\n");
}

static void keys_are_checked_together(void **state) {
    gem_settings settings = make_settings(NULL, "clusters.min_size=7");
    gem_config config;
    assert_fails(gem_settings_resolve(&settings, &config), GEM_INVALID, "above clusters.max_size");
    assert_fails(gem_settings_set(&settings, "dataset.title", "a ; b"), GEM_INVALID, "comment");
    assert_fails(gem_settings_set(&settings, "dataset.title", "a\n[packs]"), GEM_INVALID,
                 "one line");
}

static gem_matching matching_from(const char *changes) {
    gem_settings settings = make_settings(NULL, "clusters.rule=local readout.layout=xyu "
                                                "readout.columns=8");
    const char *equals = strchr(changes, '=');
    char key[32];
    snprintf(key, sizeof key, "%.*s", (int)(equals - changes), changes);
    assert_ok(gem_settings_set(&settings, key, equals + 1));
    gem_config config;
    assert_ok(gem_settings_resolve(&settings, &config));
    return gem_config_rule(&config).matching;
}

static void the_matching_is_read_exactly(void **state) {
    assert_memory_equal(matching_from("match.delays=+1, \u22122 7").delays, ((int32_t[]){1, -2, 7}),
                        12);
    assert_memory_equal(matching_from("match.delays=0 3").delays, ((int32_t[]){0, 3, 0}), 12);
    assert_memory_equal(matching_from("match.u=-1 0.5 509.5").u,
                        ((int32_t[]){-4096, 2048, 2086912}), 12);
    /* Half a 4096th, and a little more. */
    assert_memory_equal(matching_from("match.u=0.0001220703125 -0.0001220703125 -0.000122071").u,
                        ((int32_t[]){1, 0, -1}), 12);
    assert_int_equal(matching_from("match.tolerance=0.3").tolerance, 1229);
    gem_settings settings = make_settings(NULL, "%s", "");
    assert_fails(gem_settings_set(&settings, "match.delays", "7"), GEM_INVALID, "each plane");
    assert_fails(gem_settings_set(&settings, "match.delays", "0 0 0 1"), GEM_INVALID, "each plane");
    assert_fails(gem_settings_set(&settings, "match.delays", "0 0.5"), GEM_INVALID, "whole");
    assert_fails(gem_settings_set(&settings, "match.u", "-1 -1 509,5"), GEM_INVALID, "points");
    assert_fails(gem_settings_set(&settings, "match.u", "1 1 1e6"), GEM_INVALID, "262144");
}

static void every_limit_survives_writing_back(void **state) {
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++)
        for (int end = 0; end < 2 && *key->max; end++) {
            gem_config config;
            gem_decimal written, limit;
            char text[GEM_PATH_BYTES];
            assert_ok(gem_key_parse(key, end ? key->max : key->min, NULL, &config));
            gem_key_format(key, &config, text);
            const bool is_negative = !end && *key->min == '-';
            assert_int_equal(*text == '-', is_negative);
            assert_ok(gem_parse_decimal(text + is_negative, &written));
            assert_ok(gem_parse_decimal(end ? key->max : key->min + is_negative, &limit));
            assert_string_equal(gem_format_decimal(written).text, gem_format_decimal(limit).text);
        }
}

TEST_GROUP(test_settings, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(reads_files_as_people_type_them),
                                       scratch_test(long_comments_stay_comments),
                                       scratch_test(errors_name_file_line_and_cause),
                                       cmocka_unit_test(durations_follow_the_last_clock),
                                       scratch_test(units_go_to_the_nearest_tick_or_count),
                                       scratch_test(a_rounded_value_is_told_once),
                                       cmocka_unit_test(keys_are_checked_together),
                                       cmocka_unit_test(the_matching_is_read_exactly),
                                       cmocka_unit_test(every_limit_survives_writing_back)};
    return run_tests_of(tests);
}
