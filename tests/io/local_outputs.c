/* What the commands and the library give under the local rule, on a row and on pads. */
#include <math.h>

#include "gen/in_memory.h"
#include "tests/support/scene.h"

#define LOCAL "--set", "clusters.rule=local"

/* Three clusters on 4 rows of 8 pads; the last one lies in the second slice. */
static void make_pads(void) {
    static const gem_event events[] = {
        {10, 9, 100}, {10, 18, 300}, {10, 7, 100}, {900010, 24, 200}};
    uint8_t records[GEM_COUNT(events)][GEM_NARROW_BYTES];
    for (size_t i = 0; i < GEM_COUNT(events); i++)
        gem_record_write(GEM_NARROW, records[i], events[i], 0);
    write_file("a.bin", records, sizeof records);
    write_text("pads.ini", "[clusters]\nrule = local\n[readout]\nlayout = square\ncolumns = 8\n"
                           "[histogram]\nchannels = 32\nsubdivisions = 4\ngroup = 2\n");
}

static void pads_have_four_axes_in_files(void **state) {
    make_pads();
    assert_runs("info", "a.bin", "--profile", "pads.ini");
    assert_contains(printed, "histogram  2 x 8 x 16 x 200 (");
    assert_runs("run", "a.bin", "--profile", "pads.ini", "-o", "h.npy", "--clusters", "c.csv");
    assert_contains(printed, "2 x 8 x 16 x 200 (time, y, x, charge)");
    assert_string_equal(read_text("c.csv"),
                        "time,position,y,charge,size,span,first_channel,channels,valley,outcome\n"
                        "10,7.0000,0.0000,100,1,0,7,1,0,accepted\n"
                        "10,1.7500,1.7500,400,2,0,9,2,0,accepted\n"
                        "900010,0.0000,3.0000,200,1,0,24,1,0,accepted\n");
    assert_runs("run", "a.bin", "--profile", "pads.ini", "-o", "h.h5", "--json");
    write_text("run.json", printed);
    run_python(
        "import h5py, json, numpy as np\n"
        "file, bins = h5py.File('h.h5'), np.load('h.npy')\n"
        "assert json.load(open('run.json'))['shape'] == list(bins.shape) == [2, 8, 16, 200]\n"
        "assert np.argwhere(bins).tolist() == [[0, 1, 15, 2], [0, 4, 4, 10], [1, 7, 1, 5]]\n"
        "assert np.array_equal(file['histogram'], bins)\n"
        "assert [d[0].name for d in file['histogram'].dims] == ['/time', '/y', '/x', '/charge']\n"
        "assert np.array_equal(file['x'], np.arange(16) / 2 - 0.25)\n"
        "assert np.array_equal(file['y'], file['x'][:8])\n"
        "assert file.attrs['gemsxr_format'] == 2\n");
}

static void pads_are_drawn_as_an_image(void **state) {
    make_pads();
    for (const char *const *name = (const char *[]){"h.npy", "h.h5", NULL}; *name; name++) {
        assert_runs("run", "a.bin", "--profile", "pads.ini", "-o", *name);
        assert_runs("plot", *name, "--profile", "pads.ini", "--energy", ":240", "--y",
                    "1:", "--keep", "-o", "h.svg");
        assert_string_equal(complained, "");
        assert_contains(read_text("h.svg"), "y (pad)");
        /* The ranges leave one of the three clusters, in the spectrum and in the image. */
        run_python("_, spectrum, image = open('h.svg.dat').read().split('\\n\\n\\n')[:3]\n"
                   "lit = lambda rows: [r for r in rows.split('\\n') if not r.endswith(' 0')]\n"
                   "assert lit(spectrum) == ['200 1', '240 1'], spectrum\n"
                   "assert lit(image) == ['0.25 3.25 1'], image\n");
    }
    assert_runs("plot", "h.npy", "-o", "h.svg");
    assert_contains(read_text("h.svg"), "y bin");
    assert_exits(2, "readout.layout", "plot", "h.npy", "--profile", "tiny", "-o", "h.svg");
    assert_exits(2, "range of y (pad)", "plot", "h.h5", "--y", "9:", "-o", "h.svg");
    assert_runs("run", "a.bin", "-o", "row.h5");
    assert_exits(2, "--y is for pads", "plot", "row.h5", "--y", ":1", "-o", "h.svg");
}

static void pads_have_four_scales_in_the_library(void **state) {
    gem_data *data;
    gem_analyser *analyser;
    uint64_t shape[3];
    make_pads();
    const gem_settings settings = make_settings("pads.ini", " ");
    assert_ok(gem_data_open((const char *[]){"a.bin"}, 1, 0, &data));
    assert_ok(gem_analyser_open(data, &settings, NULL, &analyser));
    gem_analyser_shape(analyser, shape);
    assert_memory_equal(shape, ((uint64_t[]){2, 128, 200}), sizeof shape);
    const gem_scale *y = gem_analyser_scale(analyser, 1), *x = gem_analyser_scale(analyser, 2);
    require(*y->name == 'y' && y->bins == 8 && *x->name == 'x' && x->bins == 16);
    require(gem_analyser_scale(analyser, 3)->bins == 200 && !gem_analyser_scale(analyser, 4));
    gem_analyser_free(analyser);
    gem_data_free(data);
}

static void a_row_gets_a_new_format_and_wide_channels_only_if_it_must(void **state) {
    make_pads();
    assert_runs("run", "a.bin", "-o", "pack.h5");
    assert_runs("run", "a.bin", LOCAL, "-o", "local.h5", "--clusters", "low.npy");
    assert_runs("run", "a.bin@65500", LOCAL, "--set", "histogram.charge_bins=1", "--clusters",
                "edge.npy");
    assert_runs("run", "a.bin@65530", LOCAL, "--set", "histogram.charge_bins=1", "--clusters",
                "high.npy");
    run_python("import h5py, numpy as np\n"
               "assert [h5py.File(f + '.h5').attrs['gemsxr_format'] for f in ('pack', 'local')] == "
               "[1, 2]\n"
               "low, edge, high = (np.load(f + '.npy') for f in ('low', 'edge', 'high'))\n"
               "assert low.dtype == edge.dtype and low.dtype['first_channel'] == 'u2'\n"
               "assert 'y' not in low.dtype.names\n"
               "assert high['first_channel'].tolist() == [65537, 65539, 65548, 65554]\n");
}

static double efficiency(void) {
    return json_real_value(json_object_get(printed_json(), "efficiency"));
}

static void the_local_rule_is_scored(void **state) {
    assert_runs("gen", "--profile", "wide", "--set", "source.photon_rate=1e8", "--events", "50000",
                "--truth", "-o", "set");
    assert_runs("score", "set", "--json");
    require(efficiency() < 0.1);
    assert_runs("score", "set", LOCAL, "--json");
    require(efficiency() > 0.88 && efficiency() < 0.92);
    const json_t *losses = json_object_get(printed_json(), "losses");
    require(json_integer_value(json_object_get(losses, "pileup")) > 1000);
    char *own = strdup(printed);
    assert_runs("run", "set", LOCAL, "--clusters", "c.npy");
    assert_runs("score", "set", LOCAL, "--clusters", "c.npy", "--json");
    require(strncmp(printed, own, (size_t)(strstr(own, "\"size\"") - own)) == 0);
    free(own);
}

/* Photons this rare never meet, so both rules find the same clusters. */
static void gains_are_fitted_under_the_local_rule(void **state) {
    assert_runs("gen", "--profile", "fe55", "--set", "detector.gain_spread=0.15", "--set",
                "source.photon_rate=100", "--set", "detector.jitter=0", "--set",
                "detector.channels=16", "--events", "30000", "-o", "set");
    assert_runs("calibrate", "set", "-o", "pack.csv");
    assert_runs("calibrate", "set", LOCAL, "-o", "local.csv");
    char *by_packs = strdup(read_text("pack.csv"));
    assert_string_equal(read_text("local.csv"), by_packs);
    free(by_packs);
}

/* docs/pile-up.md says how the true losses were measured. */
static void local_pileup_warns_only_where_photons_meet(void **state) {
    static const struct {
        const char *profile, *pairs;
        double loss; /* 0 for no warning */
    } cases[] = {
        {"reference", "source.photon_rate=5850000", 0},
        {"reference", "source.photon_rate=23400000", 0.227},
        {"reference", "source.photon_rate=1e8", 0.676},
        {"reference", "source.photon_rate=5e9", 1},
        {"wide", "source.photon_rate=1e8", 0},
        {"pads", "source.photon_rate=1e9", 0.348},
        {"pads", "source.photon_rate=1e11", 1},
        {"reference", "clusters.max_size=2", 0},
        {"reference", "clusters.max_span=1", 0},
        {"reference", "detector.hot_channels=3 detector.hot_rate=4e8", 0},
        {"reference",
         "detector.cloud_width=4 detector.threshold=10 detector.noise=2 "
         "clusters.max_size=40 clusters.max_valley=100",
         0},
        {"pads",
         "detector.cloud_width=2.5 detector.threshold=3 detector.noise=0 source.photon_rate=1e6",
         0}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings = make_settings(
            cases[i].profile, "clusters.rule=local source.events=100000 %s", cases[i].pairs);
        gem_data *data;
        gem_analyser *analyser;
        const gem_result *result;
        double loss = 0;
        assert_ok(gem_generate_data(&settings, 1, &data));
        assert_ok(gem_analyser_open(data, &settings, NULL, &analyser));
        assert_ok(gem_analyser_run(analyser, &result));
        for (size_t w = 0; gem_result_warning(result, w); w++) {
            const char *figure = strstr(gem_result_warning(result, w), "about");
            loss = figure ? strtod(figure + strlen("about"), NULL) / 100 : loss;
        }
        if (fabs(loss - cases[i].loss) > 0.08)
            stop_test("%s %s: %.2f", cases[i].profile, cases[i].pairs, loss);
        gem_analyser_free(analyser);
        gem_data_free(data);
    }
}

TEST_GROUP(test_local_outputs, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(pads_have_four_axes_in_files),
        scratch_test(pads_are_drawn_as_an_image),
        scratch_test(pads_have_four_scales_in_the_library),
        scratch_test(a_row_gets_a_new_format_and_wide_channels_only_if_it_must),
        scratch_test(the_local_rule_is_scored),
        cmocka_unit_test(local_pileup_warns_only_where_photons_meet),
        scratch_test(gains_are_fitted_under_the_local_rule)};
    return run_tests_of(tests);
}
