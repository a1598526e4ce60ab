/* Strip planes, as a user meets them. */
#include "io/json.h"
#include "tests/support/support.h"

static void generate(const char *profile, const char *rate) {
    assert_runs("gen", "--profile", profile, "--events", "1e5", "--set", rate, "-o", profile);
}

static void only_planes_show_the_counters_of_matching(void **state) {
    generate("xyu", "source.photon_rate=1e6");
    assert_runs("run", "xyu", "--json", "-o", "xyu.h5");
    assert_string_equal(complained, "");
    require(gem_json_number_at(json_object_get(printed_json(), "counters"), "unmatched") > 0);
    assert_runs("run", "xyu", "--set", "readout.layout=row", "--set", "histogram.group=1", "-o",
                "row.h5");
    require(!strstr(printed, "unmatched"));
    run_python("import h5py\n"
               "planes, row = h5py.File('xyu.h5'), h5py.File('row.h5')\n"
               "for name in 'accepted', 'unmatched', 'ambiguous', 'clusters':\n"
               "    assert planes['slices'][name].sum() == planes['counters'].attrs[name] > 0\n"
               "assert row['slices'].dtype.itemsize == 96\n"
               "assert 'unmatched' not in row['counters'].attrs\n");
}

static void wrong_matching_and_pileup_are_told_apart(void **state) {
    generate("xy", "source.photon_rate=1e6");
    assert_exits(0, "calibrate --match", "run", "xy", "--set", "match.delays=0 30 0");
    require(!strstr(complained, "pile-up"));
    generate("xyu", "source.photon_rate=1e8");
    assert_exits(0, "pile-up lost about 8", "run", "xyu"); /* `score` finds 13 % */
    require(!strstr(complained, "unmatched"));
}

static void too_large_an_image_names_the_group(void **state) {
    generate("xy", "source.photon_rate=1e6");
    assert_exits(2, "raise histogram.group", "run", "xy", "--set", "readout.columns=65536", "--set",
                 "histogram.charge_bins=65536");
}

static gem_status ignore_slice(void *context, const gem_slice *slice) {
    return GEM_OK;
}

static void matching_cannot_change_live(void **state) {
    gem_settings settings = make_settings("xy", "histogram.channels=256");
    gem_live *live;
    uint64_t slice, version;
    assert_ok(gem_live_open((uint32_t[]){0}, 1, &settings, NULL, ignore_slice, NULL, &live));
    assert_ok(gem_settings_set(&settings, "clusters.max_size", "9"));
    assert_ok(gem_live_change(live, &settings, &slice, &version));
    assert_ok(gem_settings_set(&settings, "match.max_gap", "9"));
    assert_fails(gem_live_change(live, &settings, &slice, &version), GEM_INVALID,
                 "[match] cannot change");
    gem_live_free(live);
}

TEST_GROUP(test_planes_in_commands, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(only_planes_show_the_counters_of_matching),
                                       scratch_test(wrong_matching_and_pileup_are_told_apart),
                                       scratch_test(too_large_an_image_names_the_group),
                                       cmocka_unit_test(matching_cannot_change_live)};
    return run_tests_of(tests);
}
