/* Traces against the generator, and the command that writes them. */
#include <math.h>

#include "gen/in_memory.h"
#include "plasma/traces.h"
#include "tests/support/scene.h"

typedef struct traced {
    size_t rows;
    gem_trace_row row[64];
} traced;

static char warnings[4096];

static void note_warning(const char *text) {
    const size_t used = strlen(warnings);
    snprintf(warnings + used, sizeof warnings - used, "%s\n", text);
}

static gem_status keep_row(void *context, const gem_trace_row *row) {
    traced *kept = context;
    require(kept->rows < GEM_COUNT(kept->row));
    kept->row[kept->rows++] = *row;
    return GEM_OK;
}

static traced trace_data(const gem_data *data, const gem_settings *settings,
                         gem_trace_request request) {
    traced kept = {0};
    gem_traces *traces;
    request.handle = keep_row;
    request.context = &kept;
    request.warn = note_warning;
    warnings[0] = '\0';
    assert_ok(gem_traces_open(data, settings, NULL, &request, &traces));
    assert_ok(gem_traces_run(traces));
    gem_traces_close(traces);
    return kept;
}

static traced trace_core(const char *rule, double photon_rate, const char *pairs) {
    const gem_settings settings = make_settings(
        "reference",
        "source.events=200000 histogram.time_width=100s clusters.rule=%s source.photon_rate=%g %s",
        rule, photon_rate, pairs);
    gem_data *data;
    gem_truth truth = {0};
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    const traced kept = trace_data(
        data, &settings, (gem_trace_request){.ranges = 1, .range = {{36, 48}}, .truth = &truth});
    gem_truth_close(&truth);
    gem_data_free(data);
    return kept;
}

/* The counts that a photon gives when it meets no other. */
static double yield_of(const char *rule, const char *pairs) {
    const gem_trace_row quiet = trace_core(rule, 1e4, pairs).row[0];
    return quiet.rate / quiet.true_rate;
}

static void trace_is_true_while_half_survive_and_saturated_beyond(void **state) {
    static const struct {
        const char *rule;
        double rates[6];
    } cases[] = {{"pack", {1e6, 6e6, 1.2e7, 1.8e7, 2.2e7, 1e9}},
                 {"local", {1e6, 1e7, 2.5e7, 3.7e7, 5e7, 1e9}}};
    for (size_t c = 0; c < GEM_COUNT(cases); c++) {
        const double yield = yield_of(cases[c].rule, "");
        for (size_t i = 0; i < GEM_COUNT(cases[c].rates); i++) {
            const gem_trace_row row = trace_core(cases[c].rule, cases[c].rates[i], "").row[0];
            const double survival = row.rate / (yield * row.true_rate);
            const double error = row.corrected_rate / (yield * row.true_rate) - 1;
            require(!strstr(warnings, "of the photons")); /* the rows replace that estimate */
            require((survival > 0.5) == (i < 4) && (i != 3 || survival < 0.56));
            if (row.is_saturated != (survival < 0.5) || (survival > 0.5 && fabs(error) > 0.02))
                stop_test("%s at %g: %.3f survive, the error is %.3f, and saturated is %d",
                          cases[c].rule, cases[c].rates[i], survival, error, row.is_saturated);
        }
    }
}

/* Pile-up takes a third or more off the swing of the counts. */
static void trace_keeps_the_sign_and_depth_of_sawteeth(void **state) {
    static const char *const rules[] = {"pack", "local"};
    static const double rates[] = {1.4e7, 2.8e7};
    for (size_t c = 0; c < GEM_COUNT(rules); c++) {
        const traced kept = trace_core(rules[c], rates[c],
                                       "source.events=1000000 source.sawtooth_period=2ms "
                                       "source.sawtooth_depth=0.4 histogram.time_width=1ms");
        gem_trace_row halves[2] = {0};
        for (size_t i = 0; i < (kept.rows - 1) / 2 * 2; i++) {
            require(!kept.row[i].is_saturated);
            require(i % 2 == 0 || kept.row[i].corrected_rate > kept.row[i - 1].corrected_rate);
            halves[i % 2].rate += kept.row[i].rate;
            halves[i % 2].corrected_rate += kept.row[i].corrected_rate;
            halves[i % 2].true_rate += kept.row[i].true_rate;
        }
        const double swing = halves[1].true_rate / halves[0].true_rate - 1;
        require(swing > 0.3 && halves[1].rate / halves[0].rate - 1 < 0.7 * swing);
        require(fabs(halves[1].corrected_rate / halves[0].corrected_rate - 1 - swing) < 0.03);
    }
}

static void trace_corrects_nothing_at_a_low_rate(void **state) {
    static const char *const cases[] = {"",
                                        "clusters.max_size=3",
                                        "clusters.max_span=1",
                                        "detector.noise_rate=1000",
                                        "detector.noise_rate=1000 clusters.min_size=2",
                                        "detector.spark_rate=500",
                                        "detector.dead_time=40",
                                        "histogram.charge_bins=30"};
    for (size_t i = 0; i < 2 * GEM_COUNT(cases); i++) {
        const gem_trace_row row = trace_core(i % 2 ? "local" : "pack", 2e4, cases[i / 2]).row[0];
        if (row.is_saturated || !row.counts || row.corrected_rate > 1.005 * row.rate)
            stop_test("%s: %g for %g", cases[i / 2], row.corrected_rate, row.rate);
    }
}

static void trace_marks_what_it_cannot_correct(void **state) {
    static const char *const cases[][2] = {
        {"detector.dead_time=40", "dead time"},
        {"detector.dead_time=4", "dead time"},
        {"detector.hot_channels=42 detector.hot_rate=5e6", "channel 42 is hot"},
        {"detector.noise_rate=3e5", "noise hits abound"},
        {"clusters.allow_repeats=true", "allow_repeats"},
        {"clusters.max_size=3", "the cuts reject"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        require(trace_core("local", 2.5e7, cases[i][0]).row[0].is_saturated);
        assert_contains(warnings, cases[i][1]);
    }
}

static traced trace_scene(scene *s, const char *pairs, gem_trace_request request) {
    const gem_settings settings =
        make_settings(NULL, "dataset.clock_hz=1000 histogram.time_start=0 %s", pairs);
    gem_data *data = scene_data(s);
    const traced kept = trace_data(data, &settings, request);
    gem_data_free(data);
    scene_free(s);
    return kept;
}

static void trace_does_not_trust_echoes(void **state) {
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint64_t i = 0; i < 1000; i++) {
        scene_add(&s, 0, 1000 * i, 5, 100);
        if (i % 8 == 0)
            scene_add(&s, 0, 1000 * i + 2, 5, 50);
    }
    require(
        trace_scene(&s, "histogram.time_width=1e6", (gem_trace_request){0}).row[0].is_saturated);
    assert_contains(warnings, "fire twice");
}

static void trace_marks_every_slice_of_an_endless_cluster(void **state) {
    scene s = {0};
    scene_add_stream(&s, 0);
    for (uint64_t tick = 0; tick < 3000; tick++)
        scene_add(&s, 0, tick, 5 + tick % 2, 100);
    const traced kept = trace_scene(&s, "histogram.time_width=1000 histogram.channels=20",
                                    (gem_trace_request){.ranges = 2, .range = {{6, 9}, {10, 19}}});
    assert_int_equal(kept.rows, 6);
    for (size_t i = 0; i < kept.rows; i++)
        require(kept.row[i].is_saturated == (i % 2 == 0));
}

static void trace_follows_the_axes_and_the_mask(void **state) {
    static const uint32_t events[][3] = {{10, 11, 100}, {20, 12, 100},  {30, 13, 500},
                                         {40, 14, 100}, {50, 15, 100},  {51, 15, 100},
                                         {60, 16, 100}, {2249, 12, 500}};
    scene s = {0};
    scene_add_stream(&s, 0);
    for (size_t i = 0; i < GEM_COUNT(events); i++)
        scene_add(&s, 0, events[i][0], events[i][1], events[i][2]);
    write_text("mask.csv", "channel,gain,mask\n15,1,1\n");
    const traced kept = trace_scene(
        &s,
        "histogram.time_width=1000 histogram.first_channel=10 histogram.subdivisions=4 "
        "dataset.calibration=mask.csv",
        (gem_trace_request){.ranges = 1, .range = {{12, 15}}, .bands = {3, {0, 200, 800}}});
    static const double counts[] = {2, 1, 0, 0, 0, 1}, rates[] = {2, 1, 0, 0, 0, 4};
    assert_int_equal(kept.rows, GEM_COUNT(counts));
    for (size_t i = 0; i < kept.rows; i++) {
        const gem_trace_row *row = &kept.row[i];
        require((double)row->counts == counts[i] && row->rate == rates[i]);
        require(row->corrected_rate == row->rate && !row->is_saturated);
        require(row->time == floor((double)i / 2) + 0.5 && row->band_to == (i % 2 ? 800 : 200));
    }
    assert_contains(warnings, "ADC counts");
}

static void trace_writes_a_table_or_a_figure(void **state) {
    assert_runs("gen", "--events", "20000", "--truth", "-o", "set");
    assert_runs("trace", "set", "--positions", "0:41", "--positions", "42:84", "--bands", "2,4,9",
                "--json", "-o", "t.csv");
    assert_int_equal(json_integer_value(json_object_get(printed_json(), "ranges")), 2);
    assert_contains(read_text("t.csv"), "time,duration,first_channel,last_channel,band_from,"
                                        "band_to,counts,rate,corrected_rate,saturated\n0.005,");
    assert_contains(read_text("t.csv"), ",42,84,4,9,");
    assert_runs("trace", "set", "--truth", "-o", "t.svg");
    assert_contains(read_text("t.svg"), "<svg");
}

static void trace_refuses_what_it_cannot_do(void **state) {
    assert_runs("gen", "--events", "1000", "-o", "set");
    assert_runs("gen", "--events", "1000", "--profile", "xy", "-o", "planes");
    assert_exits(2, "-o are needed", "trace", "set");
    assert_exits(2, ".csv", "trace", "set", "-o", "t.txt");
    assert_exits(2, "FROM:TO", "trace", "set", "--positions", "5", "-o", "t.csv");
    assert_exits(2, "0:84", "trace", "set", "--positions", "80:85", "-o", "t.csv");
    assert_exits(2, "9:3", "trace", "set", "--positions", "9:3", "-o", "t.csv");
    assert_exits(2, "holds no bin", "trace", "set", "--bands", "30,40", "-o", "t.csv");
    assert_exits(2, "4 bands", "trace", "set", "--bands", "1,2,3,4,5,6", "-o", "t.svg");
    assert_exits(2, "readout.layout", "trace", "planes", "-o", "t.csv");
    assert_int_equal(count_entries("."), 2);
}

TEST_GROUP(test_trace, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trace_is_true_while_half_survive_and_saturated_beyond),
        cmocka_unit_test(trace_keeps_the_sign_and_depth_of_sawteeth),
        cmocka_unit_test(trace_corrects_nothing_at_a_low_rate),
        cmocka_unit_test(trace_marks_what_it_cannot_correct),
        cmocka_unit_test(trace_does_not_trust_echoes),
        cmocka_unit_test(trace_marks_every_slice_of_an_endless_cluster),
        scratch_test(trace_follows_the_axes_and_the_mask),
        scratch_test(trace_writes_a_table_or_a_figure),
        scratch_test(trace_refuses_what_it_cannot_do)};
    return run_tests_of(tests);
}
