/* Inputs that reach a back end through the public API: calibrated data, and real data. */
#include <limits.h>

#include "kernels/backends.h"
#include "tests/support/scene.h"

typedef struct totals {
    uint64_t counters[GEM_COUNTERS], masked, digest;
} totals;

static totals analyse_data(const gem_data *data, const gem_settings *settings,
                           const gem_options *options) {
    gem_analyser *analyser;
    const gem_result *result;
    assert_ok(gem_analyser_open(data, settings, options, &analyser));
    assert_ok(gem_analyser_run(analyser, &result));
    totals t = {.masked = gem_result_masked(result), .digest = gem_result_digest(result)};
    for (gem_counter c = 0; gem_counter_name(c); c++)
        t.counters[c] = gem_result_counter(result, c);
    gem_analyser_free(analyser);
    return t;
}

static void calibration_comes_before_the_rule(void **state) {
    const gem_options options = variant_options(state);
    enum { CHANNELS = 100 };
    uint64_t gains[CHANNELS], masked = 0;
    require(enter_scratch(NULL) == 0);
    seed_random(5);
    FILE *file = fopen("gains.csv", "w");
    require(file);
    fputs("channel,gain,mask\n", file);
    for (int c = 0; c < CHANNELS; c++) {
        gains[c] = random_of(0, 32768, 65536, 40000 + random_below(60000), 200 * UINT64_C(65536));
        fprintf(file, "%d,%.6f,%d\n", c, (double)gains[c] / 65536, c % 9 == 0);
    }
    require(fclose(file) == 0);
    scene raw = {0}, expected = {0};
    for (uint32_t first = 0; first < CHANNELS; first += 64)
        scene_add_stream(&raw, first), scene_add_stream(&expected, first);
    for (uint64_t i = 0, time = 0; i < 3000; i++, time += random_below(7)) {
        const uint64_t c = random_below(CHANNELS), charge = random_below(1000);
        const uint64_t scaled = (charge * gains[c] + 32768) >> 16;
        scene_add(&raw, c / 64, time, c, charge);
        if (c % 9)
            scene_add(&expected, c / 64, time, c, scaled > 65535 ? 65535 : scaled);
        else
            masked++;
    }
    /* A bin for each charge, so that one count of rounding shows. */
    const char *axes = "histogram.channels=100 histogram.time_start=0 histogram.charge_width=1 "
                       "histogram.charge_bins=2000";
    const gem_settings plain = make_settings(NULL, "%s", axes);
    const gem_settings calibrated = make_settings(NULL, "%s dataset.calibration=gains.csv", axes);
    gem_data *raw_data = scene_data(&raw), *expected_data = scene_data(&expected);
    const totals got = analyse_data(raw_data, &calibrated, &options);
    const totals wanted = analyse_data(expected_data, &plain, NULL);
    assert_true(wanted.counters[GEM_ACCEPTED] > 1000 && wanted.counters[GEM_OUT_OF_RANGE] > 100);
    assert_memory_equal(got.counters, wanted.counters, sizeof got.counters);
    assert_int_equal(got.digest, wanted.digest);
    assert_int_equal(got.masked, masked);
    gem_data_free(raw_data), gem_data_free(expected_data);
    scene_free(&raw), scene_free(&expected);
    require(leave_scratch(NULL) == 0);
}

/* Finds the real data's folder and enters a scratch one, or skips the test. */
static void find_real_data(char folder[PATH_MAX]) {
    const char *named = getenv("GEMSXR_REAL_DATA");
    if (!named)
        skip();
    require(named && realpath(named, folder) && enter_scratch(NULL) == 0);
}

/* The table of docs/real-data.md. */
static void real_data_give_the_known_counts(void **state) {
    static const struct {
        const char *file, *where, *clock;
        uint64_t events, packs, clusters, rejected[4];
    } known[] = {{"gem-xyu.csv", "plane=0", "40MHz", 19510, 6494, 6662, {0, 0, 0, 8}},
                 {"gem-xyu.csv", "plane=2", "40MHz", 27359, 6749, 7010, {4, 0, 0, 5}},
                 {"gem-pileup.csv", "plane=0", "22.5ns", 60480, 9119, 11646, {685, 0, 134, 14}}};
    const gem_options options = variant_options(state);
    char folder[PATH_MAX], path[2 * PATH_MAX];
    find_real_data(folder);
    for (size_t i = 0; i < GEM_COUNT(known); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, known[i].file);
        assert_runs("import", path, "--columns", "channel=strip,charge=adc,time=tick", "--where",
                    known[i].where, "--clock", known[i].clock, "-o", "set", "--force");
        gem_data *data;
        assert_ok(gem_data_open((const char *[]){"set"}, 1, 0, &data));
        const totals got = analyse_data(data, NULL, &options);
        assert_int_equal(got.counters[GEM_EVENTS], known[i].events);
        assert_int_equal(got.counters[GEM_PACKS], known[i].packs);
        assert_int_equal(got.counters[GEM_CLUSTERS], known[i].clusters);
        assert_memory_equal(&got.counters[GEM_REJECTED_SIZE], known[i].rejected,
                            sizeof known[i].rejected);
        assert_int_equal(got.digest, analyse_data(data, NULL, NULL).digest);
        gem_data_free(data);
    }
    require(leave_scratch(NULL) == 0);
}

static uint64_t staged_digest(const gem_data *data) {
    gem_options plain = gem_options_default();
    assert_ok(gem_options_set(&plain, "backend", "staged"));
    return analyse_data(data, NULL, &plain).digest;
}

static void real_pixel_hits_give_the_known_counts(void **state) {
    const gem_options options = variant_options(state);
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (!options.backend->runs_local)
        skip();
    find_real_data(folder);
    snprintf(path, sizeof path, "%s/tantalum.tpx3", folder);
    assert_runs("import", path, "-o", "set");
    assert_string_equal(complained, "");
    gem_data *data;
    assert_ok(gem_data_open((const char *[]){"set"}, 1, 0, &data));
    uint64_t charge = 0;
    for (size_t i = 0; i < data->streams.span[0].events; i++)
        charge += gem_span_event(&data->streams.span[0], i).charge;
    assert_int_equal(charge, 10176762);
    assert_int_equal(gem_streams_earliest(&data->streams), 500092);
    assert_int_equal(gem_streams_latest(&data->streams), 3193431512);
    const totals got = analyse_data(data, NULL, &options);
    assert_int_equal(got.counters[GEM_EVENTS], 505721);
    assert_int_equal(got.counters[GEM_CLUSTERS], 107850);
    assert_int_equal(got.counters[GEM_REJECTED_SIZE], 4);
    assert_int_equal(got.counters[GEM_ACCEPTED], 107846);
    assert_int_equal(got.digest, staged_digest(data));
    gem_data_free(data);
    require(leave_scratch(NULL) == 0);
}

static void real_strip_planes_give_the_known_counts(void **state) {
    static const struct {
        const char *where;
        uint64_t events, clusters, accepted, unmatched, ambiguous;
    } known[] = {{"plane<3", 66859, 19901, 6366, 793, 10},
                 {"plane<2", 39500, 13090, 6385, 161, 159}};
    const gem_options options = variant_options(state);
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (!options.backend->runs_planes)
        skip();
    find_real_data(folder);
    snprintf(path, sizeof path, "%s/gem-xyu.csv", folder);
    write_text("vmm.ini",
               "[readout]\ncolumns = 512\n"
               "[clusters]\nchannel_gap = 2\nmax_size = 12\nmax_span = 8\nmax_valley = 65535\n"
               "[match]\ndelays = 0 0 7\nu = -1 -1 509.5\n"
               "[histogram]\ngroup = 4\ncharge_width = 400\ncharge_bins = 40\ntime_width = 1s\n");
    for (size_t i = 0; i < GEM_COUNT(known); i++) {
        assert_runs("import", path, "--columns", "plane,channel=strip,charge=adc,time=tick",
                    "--where", known[i].where, "--clock", "40MHz", "--profile", "vmm.ini", "-o",
                    "set", "--force");
        assert_string_equal(complained, "");
        gem_data *data;
        assert_ok(gem_data_open((const char *[]){"set"}, 1, 0, &data));
        const totals got = analyse_data(data, NULL, &options);
        assert_int_equal(got.counters[GEM_EVENTS], known[i].events);
        assert_int_equal(got.counters[GEM_CLUSTERS], known[i].clusters);
        assert_int_equal(got.counters[GEM_ACCEPTED], known[i].accepted);
        assert_int_equal(got.counters[GEM_UNMATCHED], known[i].unmatched);
        assert_int_equal(got.counters[GEM_AMBIGUOUS], known[i].ambiguous);
        assert_int_equal(got.digest, staged_digest(data));
        gem_data_free(data);
    }
    require(leave_scratch(NULL) == 0);
}

TEST_GROUP(test_inputs, ORDINARY | GPU) {
    const variant_test tests[] = {VARIANT_TEST(calibration_comes_before_the_rule),
                                  VARIANT_TEST(real_data_give_the_known_counts),
                                  VARIANT_TEST(real_pixel_hits_give_the_known_counts),
                                  VARIANT_TEST(real_strip_planes_give_the_known_counts)};
    return run_on_variants(__func__, tests, GEM_COUNT(tests));
}
