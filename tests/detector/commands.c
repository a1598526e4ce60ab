/* The commands that look at a detector: calibrate, info, and plot of histograms and clusters. */
#include <limits.h>
#include <math.h>

#include "tests/support/support.h"

enum { CHANNELS = 85 };

static void read_gains(const char *path, double gains[CHANNELS], bool masks[CHANNELS]) {
    const char *line = read_text(path);
    for (long channel = 0; channel < CHANNELS; channel++) {
        char *end;
        require((line = strchr(line, '\n')) && strtol(++line, &end, 10) == channel);
        gains[channel] = strtod(end + 1, &end);
        masks[channel] = end[1] == '1';
    }
}

static json_int_t printed_counter(const char *name) {
    return json_integer_value(json_object_get(json_object_get(printed_json(), "counters"), name));
}

static void calibrate_recovers_the_gains(void **state) {
    double found[CHANNELS], truth[CHANNELS], widest = 0;
    bool masks[CHANNELS];
    assert_runs("gen", "--profile", "fe55", "--set", "detector.gain_spread=0.15", "--events",
                "600000", "--truth", "-o", "set");
    assert_runs("calibrate", "set", "-o", "gains.csv");
    read_gains("set/true-calibration.csv", truth, masks);
    read_gains("gains.csv", found, masks);
    for (int channel = 0; channel < CHANNELS; channel++) {
        if (fabs(found[channel] / truth[channel] - 1) > 0.02 || masks[channel])
            stop_test("channel %d: %f for %f", channel, found[channel], truth[channel]);
        widest = fmax(widest, fabs(truth[channel] - 1));
    }
    assert_true(widest > 0.3);
}

static void calibrate_masks_hot_channels(void **state) {
    double gains[CHANNELS];
    bool masks[CHANNELS];
    assert_runs("gen", "--profile", "fe55", "--set", "detector.hot_channels=30", "--set",
                "detector.hot_rate=50000", "--events", "100000", "-o", "set");
    assert_runs("calibrate", "set", "-o", "gains.csv");
    read_gains("gains.csv", gains, masks);
    for (int channel = 0; channel < CHANNELS; channel++)
        assert_int_equal(masks[channel], channel == 30);
    assert_runs("run", "set", "--calibration", "gains.csv", "--json");
    const json_int_t masked = printed_counter("masked");
    assert_true(masked > 10000);
    assert_int_equal(printed_counter("events") + masked, 100000);
    assert_runs("gen", "--profile", "fe55", "--events", "500", "-o", "short");
    assert_exits(1, "take a longer run", "calibrate", "short", "-o", "gains.csv");
}

/* The worst error of a gain, apart from their common scale. Channels with no events keep 1. */
static double worst_gain(int unfitted) {
    double found[CHANNELS], truth[CHANNELS], sum = 0, worst = 0;
    bool masks[CHANNELS];
    read_gains("set/true-calibration.csv", truth, masks);
    read_gains("gains.csv", found, masks);
    int fitted = 0;
    for (int channel = 0; channel < CHANNELS; channel++)
        if (found[channel] != 1) {
            sum += found[channel] / truth[channel];
            fitted++;
        }
    assert_int_equal(fitted, CHANNELS - unfitted);
    for (int channel = 0; channel < CHANNELS; channel++)
        if (found[channel] != 1)
            worst = fmax(worst, fabs(found[channel] / truth[channel] / (sum / fitted) - 1));
    return worst;
}

/* A strip alone, two together, two around a live one, one at an end, one beside an end, and a
 * masked one. Under the wide cloud, the weakest channels never lead until they are calibrated. */
static void calibrate_is_right_beside_dead_and_masked_strips(void **state) {
    static const char *const cases[][2] = {{"detector.seed=2", "detector.cloud_width=0.58"},
                                           {"detector.seed=3", "detector.cloud_width=0.58"},
                                           {"detector.seed=1", "detector.cloud_width=1"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        assert_runs("gen", "--profile", "fe55", "--set", "detector.gain_spread=0.15", "--set",
                    "detector.dead_channels=0 20-21 40 60 62 83", "--set",
                    "detector.hot_channels=30", "--set", "detector.hot_rate=20000", "--set",
                    cases[i][0], "--set", cases[i][1], "--events", "1e6", "--truth", "--force",
                    "-o", "set");
        assert_exits(0, "7 channel(s) have too few", "calibrate", "set", "-o", "gains.csv");
        const double worst = worst_gain(8);
        if (worst > 0.015)
            stop_test("case %zu: a gain is %.1f %% off", i, 100 * worst);
    }
}

static void calibrate_refuses_a_run_with_no_line(void **state) {
    static const char *const cases[][4] = {
        {"reference", "source.seed=1", "detector.noise_rate=0", "no dominant line"},
        {"sawtooth", "source.seed=1", "detector.noise_rate=0", "no dominant line"},
        {"fe55", "source.lines=5.9 8", "detector.noise_rate=0", "no dominant line"},
        {"fe55", "source.photon_rate=1", "detector.noise_rate=1000", "as those of noise do"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        assert_runs("gen", "--profile", cases[i][0], "--set", cases[i][1], "--set", cases[i][2],
                    "--events", "1e5", "--force", "-o", "set");
        assert_exits(1, cases[i][3], "calibrate", "set", "-o", "gains.csv");
        assert_int_equal(count_entries("."), 1);
    }
}

static void calibrate_finds_the_counts_a_kev(void **state) {
    assert_runs("gen", "--profile", "fe55", "--set", "source.lines=8", "--set",
                "dataset.counts_per_kev=250", "--set", "detector.threshold=20", "--set",
                "detector.gain_spread=0.15", "--events", "1e5", "-o", "set");
    assert_runs("calibrate", "set", "--set", "dataset.counts_per_kev=1", "--line", "8keV", "-o",
                "gains.csv");
    const char *found = strstr(printed, "dataset.counts_per_kev=");
    require(found && fabs(strtod(strchr(found, '=') + 1, NULL) / 250 - 1) < 0.01);
    assert_exits(2, "--line", "calibrate", "set", "--line", "0", "-o", "gains.csv");
    assert_exits(2, "not a number", "calibrate", "set", "--line", "iron", "-o", "gains.csv");
}

/* These runs are short, so few channels are fitted; but each has a line, and no gain is wild. */
static void calibrate_takes_the_real_data(void **state) {
    static const char *const cases[][2] = {
        {"gem-xyu.csv", "plane=0"}, {"gem-xyu.csv", "plane=2"}, {"gem-pileup.csv", "plane=0"}};
    const char *named = getenv("GEMSXR_REAL_DATA");
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (!named) {
        skip();
        return;
    }
    require(realpath(named, folder) && enter_scratch(NULL) == 0);
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, cases[i][0]);
        assert_runs("import", path, "--columns", "channel=strip,charge=adc,time=tick", "--where",
                    cases[i][1], "--clock", "40MHz", "-o", "set", "--force");
        assert_runs("calibrate", "set", "-o", "gains.csv");
        const char *spread = strstr(printed, "spread by ");
        require(spread && strtod(spread + strlen("spread by "), NULL) < 10);
    }
    require(leave_scratch(NULL) == 0);
}

static double printed_number(const char *key) {
    return json_number_value(json_object_get(printed_json(), key));
}

static void info_tells_the_share_of_saturated_events(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_exits(0, "above 5.1 keV is distorted", "info", "set");
    assert_contains(printed, "% of the events, at a charge of 2047\n");
    assert_runs("gen", "--profile", "fe55", "--events", "1e5", "-o", "roomy");
    assert_runs("info", "roomy");
    assert_contains(printed, "saturated  none\n");
    assert_string_equal(complained, "");

    /* An ADC that nothing describes, which counts in steps; and one corrupt charge above its top.
     */
    FILE *hits = fopen("hits.csv", "w");
    require(hits);
    fputs("channel,charge,time\n1,60000,0\n", hits);
    for (int i = 1; i < 1000; i++)
        fprintf(hits, "1,%d,%d\n", i < 100 ? 1008 : i % 63 * 16, i);
    fclose(hits);
    assert_runs("import", "hits.csv", "--clock", "40MHz", "-o", "imported");
    assert_exits(0, "10.00 % of the events are at the ADC's top", "info", "imported", "--json");
    require(printed_number("saturation_charge") == 1008);
    require(printed_number("saturated_events") == 100 && printed_number("saturated_share") == 0.1);
}

static void a_bad_calibration_is_named(void **state) {
    static const char *const cases[][2] = {
        {"channel,gain\n3,1\n3,2\n", "3 is listed twice"},
        {"channel,gain\n3,65536\n", "a gain is a factor"},
        {"channel,gain\n3,-1\n", "a gain is a factor"},
        {"channel,gain\n1048576,1\n", "1048576"},
        {"channel\n3\n", "neither a column"},
        {"channel,factor,mask\n3,2,0\n", "'factor' but none 'gain'"},
        {"channel,gain,masked\n3,1,1\n", "'masked' but none 'mask'"}};
    assert_runs("gen", "--profile", "tiny", "--events", "100", "-o", "set");
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("gains.csv", cases[i][0]);
        assert_exits(1, cases[i][1], "run", "set", "--calibration", "gains.csv");
        assert_contains(complained, "gains.csv");
    }
}

static void info_names_dead_and_hot_channels(void **state) {
    assert_runs("gen", "--profile", "faulty", "--events", "200000", "-o", "faulty");
    assert_runs("info", "faulty");
    assert_contains(printed, "dead       17 50-51\nhot        30\n");
    assert_runs("gen", "--events", "200000", "-o", "sound");
    assert_runs("info", "sound");
    assert_contains(printed, "dead       none\nhot        none\n");
}

static void info_describes_data_too_long_for_a_histogram(void **state) {
    write_text("hits.csv", "channel,charge,time\n1,1,0\n1,1,18000000000000000000\n");
    assert_runs("import", "hits.csv", "--clock", "40MHz", "-o", "set");
    assert_exits(0, "histogram.time_width", "info", "set", "--json");
    assert_true(json_is_null(json_object_get(printed_json(), "shape")));
    assert_int_equal(json_integer_value(json_object_get(printed_json(), "events")), 2);
}

/* The drawn numbers, as --keep leaves them. */
static char *drawn(const char *histogram, const char *option, const char *range) {
    assert_runs("plot", histogram, option, range, "--keep", "-o", "page.svg");
    return strdup(read_text("page.svg.dat"));
}

static void a_range_selects(void **state) {
    /* Selecting in the figure must equal making a histogram of that range alone. */
    static const char *const cases[][3] = {{"--time", ":0.02", "histogram.time_bins=2"},
                                           {"--position", ":40", "histogram.channels=41"},
                                           {"--energy", ":5", "histogram.charge_bins=50"}};
    assert_runs("gen", "--events", "150000", "-o", "set");
    assert_runs("run", "set", "-o", "whole.h5");
    char *whole = drawn("whole.h5", "--time", "0:");
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        assert_runs("run", "set", "--set", cases[i][2], "-o", "part.h5");
        char *selected = drawn("whole.h5", cases[i][0], cases[i][1]);
        char *part = drawn("part.h5", "--time", "0:");
        assert_true(strcmp(selected, part) == 0);
        assert_true(strcmp(selected, whole) != 0);
        free(selected), free(part);
    }
    free(whole);
    assert_exits(2, "time", "plot", "whole.h5", "--time", "5:6", "-o", "page.svg");
}

static void cluster_lists_are_drawn_side_by_side(void **state) {
    assert_runs("gen", "--profile", "fe55", "--events", "5000", "-o", "set");
    assert_runs("run", "set", "--clusters", "first.csv");
    write_text("second.csv", "size,charge\n1,100\n2,100\n2,100\n2,100\n");
    assert_runs("plot", "first.csv", "second.csv", "--keep", "-o", "both.svg");
    assert_contains(read_text("both.svg"), "second.csv");
    assert_contains(read_text("both.svg.dat"), "1 25\n2 75\n");
}

TEST_GROUP(test_cli_detector, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(calibrate_recovers_the_gains),
        scratch_test(calibrate_masks_hot_channels),
        scratch_test(calibrate_is_right_beside_dead_and_masked_strips),
        scratch_test(calibrate_refuses_a_run_with_no_line),
        scratch_test(calibrate_finds_the_counts_a_kev),
        cmocka_unit_test(calibrate_takes_the_real_data),
        scratch_test(info_tells_the_share_of_saturated_events),
        scratch_test(a_bad_calibration_is_named),
        scratch_test(info_names_dead_and_hot_channels),
        scratch_test(info_describes_data_too_long_for_a_histogram),
        scratch_test(a_range_selects),
        scratch_test(cluster_lists_are_drawn_side_by_side)};
    return run_tests_of(tests);
}
