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
    assert_exits(0, "calibrate --match", "run", "xy", "--set", "match.delays=0 30 0", "-o",
                 "xy.h5");
    require(!strstr(complained, "pile-up"));
    assert_exits(0, "calibrate --match", "plot", "xy.h5", "-o", "xy.svg");
    run_python("assert 'are unmatched' in open('xy.svg').read()");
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

static void a_calibration_names_strips_by_plane(void **state) {
    generate("xy", "source.photon_rate=1e6");
    write_text("through.csv", "channel,gain,mask,remark\n188,1,1,noisy\n");
    write_text("planes.csv", "plane,channel,mask\nY,60,1\n");
    assert_runs("run", "xy", "--calibration", "through.csv", "--json");
    json_t *expected = json_incref(json_object_get(printed_json(), "counters"));
    assert_runs("run", "xy", "--calibration", "planes.csv", "--json");
    assert_string_equal(complained, "");
    require(json_equal(json_object_get(printed_json(), "counters"), expected));
    json_decref(expected);
    assert_exits(0, "the column plane is ignored", "run", "xy", "--calibration", "planes.csv",
                 "--set", "readout.layout=row", "--set", "histogram.group=1");
    write_text("planes.csv", "plane,channel,mask\n1,188,1\n");
    assert_exits(1, "readout.columns is 128", "run", "xy", "--calibration", "planes.csv");
    run_python("open('pads.csv', 'w').write('channel,gain\\n' + ''.join(f'{c},1.01\\n' for c in "
               "range(300)))");
    assert_exits(0, "44 channels beyond this detector's 256", "run", "xy", "--calibration",
                 "pads.csv");
}

static void the_source_may_lie_where_u_covers_it(void **state) {
#define CORNER                                                                                     \
    "gen", "--profile", "xyu", "--events", "1e4", "--set", "match.u=-1 -1 125", "-o", "set"
    assert_exits(2, "source.centre=0.24", CORNER);
    assert_runs(CORNER, "--set", "source.centre=0.24", "--set", "source.width=0.05");
    /* The injected planes are delayed as the matching expects, whichever layer tells that. */
    assert_runs("gen", "--overlay", "set", "--set", "match.delays=0 0 7", "-o", "more");
    assert_contains(read_text("more/dataset.ini"), "plane_delays = 0 0 -7");
}

static void small_mistakes_are_named_and_nothing_is_left(void **state) {
#define IMAGE(setting)                                                                             \
    "gen", "--profile", "xy", "--events", "1e4", "--force", "-o", "set", "--set", setting
    write_text("matrix.txt", "1 2\n3 4\n");
    assert_exits(1, "saved as .npy", IMAGE("source.image=matrix.txt"));
    write_file("picture.png", "\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16);
    assert_exits(1, "saved as .npy", IMAGE("source.image=picture.png"));
    run_python("import numpy; numpy.save('flat.npy', numpy.ones((2, 2)))");
    assert_runs(IMAGE("source.image=flat.npy"));
    const size_t files = count_entries("set");
    write_text("spot.csv", "x,y,intensity\n60,60,1\n");
    assert_runs(IMAGE("source.image=spot.csv"));
    assert_int_equal(count_entries("set"), files);
    gemsxr("calibrate", "set", "-o", "match.ini");
    assert_contains(complained, "give --match");
    assert_runs("bench", "set", "--backend", "seq", "--samples", "1", "-o", "bench.csv");
    assert_contains(read_text("bench.csv"), "\"out_of_range\",\"unmatched\",\"ambiguous\",");
}

TEST_GROUP(test_planes_in_commands, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(only_planes_show_the_counters_of_matching),
                                       scratch_test(wrong_matching_and_pileup_are_told_apart),
                                       scratch_test(too_large_an_image_names_the_group),
                                       cmocka_unit_test(matching_cannot_change_live),
                                       scratch_test(a_calibration_names_strips_by_plane),
                                       scratch_test(the_source_may_lie_where_u_covers_it),
                                       scratch_test(small_mistakes_are_named_and_nothing_is_left)};
    return run_tests_of(tests);
}
