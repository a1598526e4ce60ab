/* info and calibrate on pads and on strip planes. */
#include <math.h>

#include "core/calibration.h"
#include "tests/support/support.h"

enum { SIDE = 12, PADS = SIDE * SIDE };

/* Generates "set" with its truth, from a profile and the lines of an INI file on top. */
static void generate(const char *profile, const char *events, const char *more) {
    write_text("more.ini", more);
    assert_runs("gen", "--profile", profile, "--profile", "more.ini", "--events", events, "--truth",
                "--force", "-o", "set");
}

#define SMALL_CAMERA "[readout]\ncolumns = 12\n[detector]\nchannels = 144\n"
#define ONE_LINE "[source]\nlines = 5.9\nphoton_rate = 1e5\n"

static void info_maps_dead_and_hot_pads(void **state) {
    /* A whole row is dead, which only the columns show. */
    generate("pads", "6e4",
             SMALL_CAMERA "dead_channels = 29 84-95\nhot_channels = 11 60\nhot_rate = 2e4\n"
                          "[source]\nphoton_rate = 1e5\nbackground = 1\n");
    assert_runs("info", "set");
    assert_contains(printed, "dead       29 84-95\n           at (x, y) = (5, 2) (0, 7) ");
    assert_contains(printed,
                    " and 5 more\nhot        11 60\n           at (x, y) = (11, 0) (0, 5)\n");
    assert_contains(printed, "        7 |DDDDDDDDDDDD|\n        6 |............|\n"
                             "        5 |H...........|\n        4 |............|\n"
                             "        3 |............|\n        2 |.....D......|\n"
                             "        1 |............|\n        0 |...........H|\n");
    assert_runs("info", "set", "--json");
    json_t *places = json_pack("[{si si} {si si}]", "x", 11, "y", 0, "x", 0, "y", 5);
    assert_true(json_equal(json_object_get(printed_json(), "hot_places"), places));
    json_decref(places);
    generate("hexagons", "6e4", SMALL_CAMERA);
    assert_runs("info", "set");
    assert_contains(printed, "dead       none\nhot        none\nsaturated");
}

static void info_names_plane_and_strip(void **state) {
    generate("xyu", "6e4", "[detector]\ndead_channels = 60 190-191 256-383\nhot_channels = 128\n");
    assert_runs("info", "set");
    assert_contains(printed, "dead       60 190-191 256-383\n           on plane X, strip 60\n"
                             "           on plane Y, strips 62-63\n"
                             "           on plane U, strips 0-127\n"
                             "hot        128\n           on plane Y, strip 0\n");
    assert_runs("info", "set", "--json");
    json_t *places = json_pack("[{si si}]", "plane", 1, "strip", 0);
    assert_true(json_equal(json_object_get(printed_json(), "hot_places"), places));
    json_decref(places);
}

/* The gains of gains.csv, and each over the true one. Either is 0 where the gain stayed 1. */
static void read_gains(size_t count, double *gains, double *over_truth) {
    gem_calibration *found, *truth;
    assert_ok(gem_calibration_read("gains.csv", &(gem_config){0}, &found));
    assert_ok(gem_calibration_read("set/true-calibration.csv", &(gem_config){0}, &truth));
    for (size_t c = 0; c < count; c++) {
        gains[c] = found->gain_above_unit[c] ? (double)gem_gain(found, c) / GEM_UNIT_GAIN : 0;
        over_truth[c] = gains[c] * GEM_UNIT_GAIN / gem_gain(truth, c);
    }
    free(found), free(truth);
}

/* The mean of the values that are not 0, and their root mean square about it, over it. */
static double scatter_of(const double *values, size_t count, double *mean) {
    double used = 0, sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        used += values[i] > 0, sum += values[i], squares += values[i] * values[i];
    *mean = sum / used;
    return sqrt(squares / used - *mean * *mean) / *mean;
}

static void calibrate_fits_pads(void **state) {
    static const int dead[] = {26, 32, 76, 80, 122, 128};
    for (const char *const *profile = (const char *[]){"pads", "hexagons", NULL}; *profile;
         profile++) {
        double gains[PADS], over_truth[PADS], mean, beside_dead = 0;
        generate(*profile, "4e5",
                 SMALL_CAMERA "gain_spread = 0.12\ndead_channels = 26 32 76 80 122 128\n" ONE_LINE
                              "background = 1\n");
        assert_exits(0, "6 channel(s) have too few", "calibrate", "set", "-o", "gains.csv");
        assert_null(strstr(printed, "groups"));
        read_gains(PADS, gains, over_truth);
        require(scatter_of(gains, PADS, &mean) > 0.1);
        require(scatter_of(over_truth, PADS, &mean) < 0.017);
        for (const int *pad = dead; pad < dead + GEM_COUNT(dead); pad++)
            beside_dead += over_truth[*pad - 1] + over_truth[*pad + 1] + over_truth[*pad - SIDE] +
                           over_truth[*pad + SIDE];
        require(fabs(beside_dead / 24 / mean - 1) < 0.007);
    }
}

/* Each pad is alone in its clusters. The left half has 60 a pad; the right has 15 a pad, and its
 * response rises by 10 % from each square of 2 x 2 to the one above. */
static void calibrate_groups_pads_where_counts_are_few(void **state) {
    FILE *hits = fopen("hits.csv", "w");
    require(hits);
    fputs("channel,charge,time\n", hits);
    for (int pad = 0, time = 0; pad < 64; pad++)
        for (int i = 0; i < (pad % 8 < 4 ? 60 : 15); i++)
            fprintf(hits, "%d,%d,%d\n", pad,
                    (pad % 8 < 4 ? 1000 + 10 * pad : 1000 + pad / 16 * 100 + pad % 2 * 20 - 10) +
                        (i % 3 - 1) * 50,
                    time += 100);
    fclose(hits);
    assert_runs("import", "hits.csv", "--clock", "40MHz", "-o", "set");
    assert_runs("calibrate", "set", "--set", "clusters.rule=local", "--set",
                "readout.layout=square", "--set", "readout.columns=8", "-o", "gains.csv");
    assert_contains(printed, "64 of 64 channels fitted");
    assert_contains(printed, "32 pads have too few clusters for gains of their own");
    assert_contains(printed, "up to 2 x 2");
    gem_calibration *found;
    assert_ok(gem_calibration_read("gains.csv", &(gem_config){0}, &found));
    for (size_t pad = 0; pad < 64; pad++) {
        const size_t response = pad % 8 < 4 ? 1000 + 10 * pad : 1000 + pad / 16 * 100;
        require(fabs((double)response * gem_gain(found, pad) / gem_gain(found, 0) - 1000) < 0.1);
    }
    free(found);
}

static void calibrate_fits_each_strip_plane(void **state) {
    enum { STRIPS = 32 };
    double gains[2 * STRIPS], over_truth[2 * STRIPS], mean;
    generate("xy", "2e5",
             "[readout]\ncolumns = 32\n[detector]\nchannels = 64\ngain_spread = 0.12\n"
             "threshold = 25\n" ONE_LINE "background = 1\n");
    assert_runs("calibrate", "set", "--line", "5.9", "-o", "gains.csv");
    assert_contains(printed, "64 of 64 channels fitted");
    read_gains(GEM_COUNT(gains), gains, over_truth);
    for (size_t first = 0; first < GEM_COUNT(gains); first += STRIPS)
        require(scatter_of(gains + first, STRIPS, &mean) > 0.08 &&
                scatter_of(over_truth + first, STRIPS, &mean) < 0.015);
    const char *scale = strstr(printed, "counts_per_kev=");
    require(scale && fabs(strtod(strchr(scale, '=') + 1, NULL) / 400 - 1) < 0.04);
    assert_exits(1, "plane U: no channel", "calibrate", "set", "--set", "readout.layout=xyu", "-o",
                 "gains.csv");
}

static void info_tells_a_shadow_from_a_dead_card(void **state) {
    run_python("import numpy\n"
               "f = numpy.zeros((8, 8)); f[1:7, 1:3] = f[6, 1:7] = f[4, 1:5] = 1\n"
               "numpy.save('f.npy', f)\n");
#define LETTER "[source]\nimage = f.npy\n[readout]\ncolumns = 32\n[detector]\nchannels = 1024\n"
    generate("hexagons", "6e5", LETTER);
    assert_runs("info", "set");
    assert_contains(printed, "dead       none\n");
    generate("pads", "2e5", LETTER);
    assert_runs("info", "set");
    assert_contains(printed, "dead       none\n");
    generate("pads", "2e5", LETTER "dead_channels = 256-383\n");
    assert_runs("info", "set");
    assert_contains(printed, "dead       260-267 292-299 324-331 356-363\n"); /* where it is lit */
}

TEST_GROUP(test_detector_in_two_dimensions, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(info_maps_dead_and_hot_pads),
                                       scratch_test(info_names_plane_and_strip),
                                       scratch_test(calibrate_fits_pads),
                                       scratch_test(calibrate_groups_pads_where_counts_are_few),
                                       scratch_test(calibrate_fits_each_strip_plane),
                                       scratch_test(info_tells_a_shadow_from_a_dead_card)};
    return run_tests_of(tests);
}
