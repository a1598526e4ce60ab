/* plan --readouts, as a user meets it. */
#include <math.h>

#include "io/json.h"
#include "tests/support/support.h"

#define FROM "--from", project_file("results/h100/local-pads.json")
/* A small camera reaches its limit at a low rate. */
#define SMALL_PADS                                                                                 \
    "[packs]\nmax_gap=4\n[clusters]\nrule=local\nmax_size=12\nmax_span=8\nmax_valley=40\n"         \
    "[readout]\nlayout=square\ncolumns=16\n[detector]\nchannels=256\nchannels_per_card=256\n"      \
    "cloud_width=0.4\nadc_max=8191\n"

static double value_of(const json_t *object, const char *key) {
    const json_t *value = json_object_get(json_object_get(object, key), "value");
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const json_t *point_of(const json_t *readout, size_t index) {
    return json_array_get(json_object_get(readout, "points"), index);
}

static void readouts_are_compared_and_one_is_widened(void **state) {
    write_text("it's small.ini", SMALL_PADS);
    assert_runs("plan", "--readouts=xy,it's small.ini", "--axis", "rate=5e5,3e7", FROM,
                "--card-link", "1GB/s", "--json", "-o", "readouts.svg");
    const json_t *readouts = json_object_get(printed_json(), "readouts");
    const json_t *xy = json_array_get(readouts, 0), *pads = json_array_get(readouts, 1);

    /* Photons come at random, so the share that meets no other falls exponentially. */
    const double slope =
        log(value_of(point_of(xy, 0), "efficiency") / value_of(point_of(xy, 1), "efficiency")) /
        2.95e7;
    require(slope > 4 * 12.5e-9 && slope < 9 * 12.5e-9); /* within 4 ticks, and alike in charge */
    require(value_of(xy, "rate_limit") > 1e6 && value_of(xy, "rate_limit") < 1.7e6);
    require(value_of(point_of(xy, 0), "ghosts") < 0.001 &&
            value_of(point_of(xy, 1), "ghosts") > 0.01);
    require(value_of(point_of(pads, 1), "ghosts") == 0);
    require(fabs(value_of(point_of(xy, 1), "data_rate") / (3e7 * 4.63 * 11) - 1) < 0.02);
    require(value_of(point_of(pads, 1), "efficiency") < 0.9);

    const json_t *advice = json_object_get(printed_json(), "advice");
    const json_t *point = json_object_get(advice, "point");
    const double scale = gem_json_number_at(advice, "scale");
    assert_string_equal(gem_json_string_at(advice, "name"), "it's small.ini");
    require(json_is_true(json_object_get(advice, "holds")) && scale > 1);
    require(strtod(gem_json_string_at(json_object_get(advice, "settings"), "detector.channels"),
                   NULL) == 256 * scale * scale);
    require(value_of(point, "efficiency") >= 0.9 && value_of(point, "servers") >= 1);
    /* It is the fewest cards that give the margin of 2. */
    require(gem_json_number_at(point, "link_headroom") >= 2 &&
            gem_json_number_at(point, "link_headroom") < 4);
    require(file_size("readouts.svg") > 10000);
}

static void readouts_end_with_plain_advice(void **state) {
    assert_runs("plan", "--readouts=row,xyu,xy", "--axis", "rate=2e5", FROM);
    assert_contains(printed, "row holds at least 200 k/s, but makes no image");
    assert_contains(printed, "build 2 planes of 128 strips");
}

static void readouts_widen_u_and_name_losses_that_width_cannot_mend(void **state) {
    assert_runs("plan", "--readouts=xyu", "--axis", "rate=8e6", "--set", "match.u=0.5 -0.5 63.5",
                FROM);
    assert_contains(printed, "build 3 planes of 256 strips");
    assert_contains(printed, "'match.u=0.5 -0.5 127.5000'");
    assert_runs("plan", "--readouts=xy", "--axis", "rate=1e5", "--set", "clusters.max_size=2",
                FROM);
    assert_contains(printed, "With 2 planes of 128 strips it finds");
    assert_contains(printed, "Its largest loss is `size`");
}

static void readouts_refuse_before_any_work(void **state) {
    assert_exits(2, "nothing-like-it", "plan", "--readouts=xy,nothing-like-it");
    assert_exits(2, "1 to 8 profiles", "plan", "--readouts=xy,,pads");
    assert_exits(2, "no --axis but rate", "plan", "--readouts", "--axis", "channels=1,2");
    assert_exits(2, "write --readouts=xy,pads", "plan", "--readouts", "xy,pads");
    assert_exits(2, "rising order", "plan", "--readouts", "--axis", "rate=2e6,1e6");
    assert_exits(2, "readout xy: ", "plan", "--readouts", "--set", "clusters.rule=pack");
}

TEST_GROUP(test_readouts, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(readouts_are_compared_and_one_is_widened),
        scratch_test(readouts_end_with_plain_advice),
        scratch_test(readouts_widen_u_and_name_losses_that_width_cannot_mend),
        scratch_test(readouts_refuse_before_any_work)};
    return run_tests_of(tests);
}
