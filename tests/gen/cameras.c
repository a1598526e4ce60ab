/* The generator with lines of sight, against the formulas of docs/generator.md. Seeds are fixed. */
#include "gen/emissivity_table.h"
#include "gen/in_memory.h"
#include "plasma/emissivity.h"
#include "tests/gen/near.h"

enum { CHANNELS = 192 };

/* Every photon of the plasma has 6 keV, passes the window and makes about one event. */
#define PLAIN                                                                                      \
    "source.lines=6 detector.window=0 detector.cloud_width=0.01 source.photon_rate=1e6 "           \
    "source.sawtooth_period=0 source.influx_rate=0 source.events=2e5 "

/* A round plasma with a radius of 1 m about R = 3 m, Z = -1 m. */
#define ROUND                                                                                      \
    "detector.sight=lines.csv plasma.major_radius=3 plasma.height=-1 plasma.minor_radius=1 "       \
    "plasma.elongation=1 "

/* Channels 0, 2 and 4 pass the axis at 0, 0.3 and 0.6 m, and channel 5 misses the plasma. */
static void write_chords(void) {
    write_text("lines.csv", "channel,r0,z0,r1,z1,etendue\n0,0,-1,9,-1,1e-9\n2,3.3,5,3.3,-5,2e-9\n"
                            "4,9,-1.6,0,-1.6,4e-9\n5,0,1,9,1,1e-9\n");
}

typedef bool photon_test(gem_true_photon photon);

static bool is_any(gem_true_photon photon) {
    return photon.energy > 0;
}

/* Counts the photons that pass the test on each channel, and returns their sum. */
static double count_photons(const char *pairs, photon_test *passes, double counts[CHANNELS]) {
    const gem_settings settings = make_settings("two-cameras", PLAIN "%s", pairs);
    gem_data *data;
    gem_truth truth = {0};
    double sum = 0;
    memset(counts, 0, CHANNELS * sizeof *counts);
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    for (size_t p = 0; p < truth.count; p++) {
        const gem_true_photon photon = gem_truth_photon(&truth, p);
        counts[(size_t)floor(photon.position + 0.5)] += passes(photon);
        sum += passes(photon);
    }
    gem_truth_close(&truth);
    gem_data_free(data);
    return sum;
}

/* A weight of 0 allows no photon, and a small one a few. */
static void assert_shares(const char *pairs, photon_test *passes, const double weights[CHANNELS]) {
    double counts[CHANNELS], whole = 0;
    const double photons = count_photons(pairs, passes, counts);
    assert_true(photons > 5e4);
    for (size_t i = 0; i < CHANNELS; i++)
        whole += weights[i];
    for (size_t i = 0; i < CHANNELS; i++) {
        const double expected = photons * weights[i] / whole;
        assert_near(counts[i], expected, 5 * sqrt(expected) + (expected > 0));
    }
}

/* Written apart from plasma/emissivity.c, for the default plasma. */
static double formula(gem_emissivity_shape shape, double r, double z) {
    const double x = (r - 2.5) / 0.45, rho = hypot(x, z / 0.63);
    const double ring = exp(-pow(rho - 0.45, 2) / 0.08);
    const double shapes[] = {exp(-rho * rho / 0.25), ring, ring * (1 + 0.7 * x)};
    return fmax(1 - rho * rho, 0) * shapes[shape];
}

static void cameras_count_the_integral_of_each_shape(void **state) {
    enum { STEPS = 3000 };
    static const char *const shapes[] = {"source.emissivity=peaked", "source.emissivity=hollow",
                                         "source.emissivity=crescent"};
    const gem_settings settings = make_settings("two-cameras", "%s", "");
    const gem_config config = resolve(&settings);
    gem_sight sight;
    assert_ok(gem_sight_read(NULL, &config, &sight));
    assert_int_equal(sight.count, CHANNELS);
    for (gem_emissivity_shape shape = 0; shape < GEM_COUNT(shapes); shape++) {
        double weights[CHANNELS] = {0};
        for (const gem_sight_line *line = sight.of; line < sight.of + sight.count; line++) {
            const double dr = (line->r1 - line->r0) / STEPS, dz = (line->z1 - line->z0) / STEPS;
            for (int i = 0; i < STEPS; i++)
                weights[line->channel] += line->etendue * hypot(dr, dz) *
                                          formula(shape, line->r0 + i * dr, line->z0 + i * dz);
        }
        assert_shares(shapes[shape], is_any, weights);
        assert_near(gem_emissivity_at(shape, (gem_plasma_point){-0.4, 0.5}),
                    formula(shape, 2.32, 0.315), 1e-12);
        assert_true(gem_emissivity_at(shape, (gem_plasma_point){0.8, -0.7}) == 0);
    }
}

static bool is_of_influx(gem_true_photon photon) {
    return photon.energy < 3;
}

static void influx_is_a_gaussian_about_the_axis(void **state) {
    write_chords();
    /* The chord at b cuts exp(-b^2 / 2w^2) erf(sqrt((1 - b^2) / 2w^2)) from it; 2w^2 is 0.5. */
    const double weights[CHANNELS] = {[0] = erf(sqrt(2)),
                                      [2] = 2 * exp(-0.18) * erf(sqrt(1.82)),
                                      [4] = 4 * exp(-0.72) * erf(sqrt(1.28))};
#define INFLUX ROUND "source.influx_rate=1e6 source.influx_start=0 source.influx_rise=0 "
    assert_shares(INFLUX "source.influx_width=0.5", is_of_influx, weights);
    assert_shares(INFLUX "source.influx_width=0.0001", is_of_influx, (double[CHANNELS]){1});
}

static bool is_in_the_upper_half(gem_true_photon photon) {
    return photon.time % 8000 >= 4000;
}

static void sawteeth_invert_outside_the_core(void **state) {
    write_chords();
    write_text("flat.csv", "r,z,emissivity\n0,-9,1\n9,-9,1\n0,9,1\n9,9,1\n");
    static const char pairs[] =
        ROUND "source.emissivity_table=flat.csv source.sawtooth_period=8000 "
              "source.sawtooth_depth=1 source.sawtooth_crash=0 source.sawtooth_radius=0.3 "
              "source.events=6e5";
    double all[CHANNELS], upper[CHANNELS];
    count_photons(pairs, is_any, all);
    count_photons(pairs, is_in_the_upper_half, upper);
    for (size_t u = 0; u < 3; u++) {
        /* The mean of (1 - u^2) exp(-u^2) along the chord. The upper half's mean swing is 1/2. */
        const double square = (double)(u * u);
        const double share =
            0.3 * sqrt(M_PI) * (0.5 - square) * exp(-square) / (2 * sqrt(1 - 0.09 * square));
        assert_near(upper[2 * u] / all[2 * u], 0.5 + share / 4, 2.5 / sqrt(all[2 * u]));
    }
    assert_true(upper[0] > 0.52 * all[0] && upper[2] < 0.495 * all[2]);
}

/* The table is 10 (r - 2) + 20 (z + 2) up to r = 3.5, in no order, as a spreadsheet saves it. */
static void write_slope(void) {
    write_text("slope.csv", "\xEF\xBB\xBFZ;Emissivity;R\r\n0;55;3,5\r\n-2;0;2\r\n0;40;2\r\n"
                            "-2;3;2,3\r\n-2;15;3,5\r\n0;43;2,3000000000000003\r\n");
}

static void table_is_interpolated_and_ends_with_the_plasma(void **state) {
    write_chords();
    write_slope();
    gem_emissivity_table table = {0};
    assert_ok(gem_emissivity_table_read("slope.csv", &table));
    assert_near(gem_emissivity_table_at(&table, 2.6, -0.5), 36, 1e-12);
    assert_true(gem_emissivity_table_at(&table, 2.6, 0.01) == 0);
    gem_emissivity_table_release(&table);
    /* Etendue, times length, times the value at the middle of what is lit. */
    const double weights[CHANNELS] = {
        [0] = 1.5 * 27.5, [2] = 2 * 2 * sqrt(0.91) * 33, [4] = 4 * 1.3 * 16.5};
    assert_shares(ROUND "source.emissivity_table=slope.csv", is_any, weights);
}

static void assert_same_text(const char *path, const char *other) {
    char *text = strdup(read_text(path));
    require(text);
    assert_string_equal(read_text(other), text);
    free(text);
}

static void data_set_has_its_lines_and_repeats(void **state) {
    assert_runs("gen", "--profile", "two-cameras", "--events", "1e5", "--threads", "2", "-o", "a");
    assert_contains(read_text("a/dataset.ini"), "xxh3 = a5c83631e47dd428");
    assert_runs("gen", "--profile", "a/dataset.ini", "--threads", "1", "-o", "b");
    assert_same_text("a/dataset.ini", "b/dataset.ini");

    assert_runs("gen", "--profile", "a/dataset.ini", "--set", "detector.sight=a/lines.csv", "-o",
                "c");
    assert_contains(read_text("c/dataset.ini"), "xxh3 = a5c83631e47dd428");
    assert_same_text("a/lines.csv", "c/lines.csv");

    write_slope();
    assert_runs("gen", "--profile", "c/dataset.ini", "--set", "source.emissivity_table=slope.csv",
                "--force", "-o", "c");
    assert_int_equal(remove("slope.csv"), 0);
    assert_runs("gen", "--profile", "c/dataset.ini", "--force", "-o", "b");
    assert_same_text("c/dataset.ini", "b/dataset.ini");

    static const char *const sets[] = {"a", "b"};
    for (size_t i = 0; i < GEM_COUNT(sets); i++) {
        assert_runs("gen", "--events", "10", "--force", "-o", sets[i]);
        assert_int_equal(count_entries(sets[i]), 3);
    }
}

static void assert_refused(int status, const char *setting, const char *message) {
    assert_exits(status, message, "gen", "--profile", "two-cameras", "--events", "10", "--set",
                 "readout.columns=16", "--set", setting, "-o", "no");
}

static void source_that_makes_no_sense_is_refused(void **state) {
    static const char *const tables[][2] = {
        {"r,z,emissivity\n", "t.csv"},
        {"r,z,emissivity\n2,0,1\n3,0,1\n", "two of z"},
        {"r,z\n2,0\n", "'emissivity'"},
        {"r,z,emissivity\n2,0,1\n3,0,1\n2,1,-1\n3,1,1\n", "t.csv:4"},
        {"r,z,emissivity\n2,0,1\n3,0,1\n2,1,1\n3,0,1\n", "t.csv:5: r = 3, z = 0 has a row already"},
        {"r,z,emissivity\n2,0,1\n3,0,1\n2,1,1\n", "no row for r = 3, z = 1"},
        {"r,z,emissivity\n1,1,1\n2,2,1\n3,3,1\n", "is no grid"},
        {"r,z,emissivity\n200,0,1\n300,0,1\n200,9,1\n300,9,1\n", "in metres?"}};
    for (size_t i = 0; i < GEM_COUNT(tables); i++) {
        write_text("t.csv", tables[i][0]);
        assert_refused(1, "source.emissivity_table=t.csv", tables[i][1]);
    }
    assert_refused(2, "source.image=t.csv", "source.image does not go with lines of sight");
    assert_refused(2, "readout.layout=square", "only with readout.layout=row");
    assert_refused(2, "detector.channels=191", "channel 191 has a line of sight");
    assert_refused(2, "source.emissivity=flat", "peaked hollow crescent");
    assert_refused(1, "plasma.height=50", "crosses the plasma");
    assert_exits(2, "needs lines of sight", "gen", "--set", "source.emissivity=hollow", "-o", "no");
    write_text("t.csv", "channel,r0,z0,r1,z1,etendue\n0,0,0.5,9,0.5,1\n");
    assert_exits(2, "raise source.influx_width", "gen", "--profile", "two-cameras", "--set",
                 "detector.sight=t.csv", "--set", "source.influx_width=0.01", "-o", "no");
    assert_int_equal(count_entries("."), 1);
}

TEST_GROUP(test_cameras, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(cameras_count_the_integral_of_each_shape),
                                       scratch_test(influx_is_a_gaussian_about_the_axis),
                                       scratch_test(sawteeth_invert_outside_the_core),
                                       scratch_test(table_is_interpolated_and_ends_with_the_plasma),
                                       scratch_test(data_set_has_its_lines_and_repeats),
                                       scratch_test(source_that_makes_no_sense_is_refused)};
    return run_tests_of(tests);
}
