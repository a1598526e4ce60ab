/* A source that the user gives as an image or a table. Seeds are fixed. */
#include "gen/image.h"
#include "gen/in_memory.h"
#include "io/npy.h"
#include "tests/gen/near.h"

static void write_image(const char *path, size_t axes, const uint64_t *shape,
                        const double *pixels) {
    const gem_layout item = {.count = 1, .fields = {{.kind = GEM_FLOAT, .bits = 64}}};
    size_t count = 1;
    for (size_t axis = 0; axis < axes; axis++)
        count *= shape[axis];
    FILE *file = fopen(path, "w");
    require(file);
    gem_npy_write_header(file, &item, axes, shape);
    assert_int_equal(fwrite(pixels, sizeof *pixels, count, file), count);
    fclose(file);
}

/* The detector has 3 x 2 cells, or 3 x 3 on strip planes. */
static void assert_photons_land(const char *profile, const char *pairs, const double shares[9]) {
    const gem_settings settings =
        make_settings(profile, "readout.columns=3 source.events=3e4 %s", pairs);
    const gem_config config = resolve(&settings);
    const gem_grid grid = gem_grid_of(&config);
    gem_data *data;
    gem_truth truth = {0};
    double counts[9] = {0};
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    for (size_t p = 0; p < truth.count; p++) {
        const gem_true_photon photon = gem_truth_photon(&truth, p);
        gem_photon landed;
        require(gem_photon_land(&grid, (gem_spot){photon.position, photon.y}, &landed));
        counts[landed.strip]++;
    }
    for (size_t cell = 0; cell < GEM_COUNT(counts); cell++)
        assert_count(counts[cell], shares[cell] * (double)truth.count);
    gem_truth_close(&truth);
    gem_data_free(data);
}

static void image_gives_each_cell_its_share_on_every_layout(void **state) {
    const double pixels[9] = {.1, 0, .2, .3, .15, .25};
    write_image("i.npy", 2, (uint64_t[]){2, 3}, pixels);
    write_text("i.csv", "Y;X;Intensity\n0;0;2\n1;2;5\n1;1;3\n1;0;6\n0;2;3\n0;2;1\n");
    static const char *const sources[] = {"source.image=i.npy detector.channels=6",
                                          "source.image=i.csv detector.channels=6"};
    for (size_t i = 0; i < GEM_COUNT(sources); i++) {
        assert_photons_land("pads", sources[i], pixels);
        assert_photons_land("hexagons", sources[i], pixels);
    }
    assert_photons_land("xy", sources[1], pixels);
    assert_photons_land("xyu", "source.image=i.npy detector.channels=9",
                        (double[]){.2 / 3, 0, .4 / 3, .4 / 3, .05, .15, .2, .1, .5 / 3});
    assert_photons_land("reference", "source.image=i.npy detector.channels=3",
                        (double[9]){.4, .15, .45});
    assert_photons_land("reference", "source.image=i.csv detector.channels=3",
                        (double[9]){.4, .15, .45});
}

static void image_is_stretched_by_area_from_any_numpy_array(void **state) {
    run_python("import numpy as np\n"
               "a = np.array([[8, 0, 4], [0, 2, 0], [0, 0, 6]])\n"
               "np.save('0.npy', a.astype('u1'))\n"
               "np.save('1.npy', np.asfortranarray(a.astype('>f4')) * 1e-30)\n"
               "np.save('2.npy', np.kron(a, np.ones((5, 7), 'i2')))\n"
               "np.save('3.npy', np.array([(0, 0, 8.5), (1, 0, 4.5), (0, 1, .5), (1, 1, 6.5)],\n"
               "    dtype=[('x', 'i4'), ('y', 'f8'), ('intensity', 'f4')]))\n");
    static const char *const paths[] = {"0.npy", "1.npy", "2.npy", "3.npy"};
    const double expected[] = {8.5, 4.5, 0.5, 6.5};
    for (size_t i = 0; i < GEM_COUNT(paths); i++) {
        double weights[4] = {0};
        assert_ok(gem_source_image_read(paths[i], (gem_grid){GEM_SQUARE, 2, 2, 4}, weights));
        for (size_t cell = 0; cell < GEM_COUNT(weights); cell++)
            assert_near(weights[cell], expected[cell] / 8.5, 1e-6);
    }
}

static void image_is_kept_in_the_data_set(void **state) {
    write_image("i.npy", 1, (uint64_t[]){2}, (double[]){1, 3});
    assert_runs("gen", "--set", "source.image=i.npy", "--events", "1000", "-o", "set");
    assert_int_equal(remove("i.npy"), 0);
    assert_runs("gen", "--profile", "set/dataset.ini", "-o", "again");
    char *index = strdup(read_text("set/dataset.ini"));
    require(index);
    assert_string_equal(read_text("again/dataset.ini"), index);
    assert_contains(index, "image = source.image.npy");
    assert_contains(index, "format = 2");
    free(index);
}

static void assert_refused(const char *setting, const char *message) {
    assert_exits(1, message, "gen", "--profile", "pads", "--set", "detector.channels=200", "--set",
                 setting, "-o", "no");
    assert_contains(complained, "source.image");
}

static void image_that_makes_no_sense_is_refused(void **state) {
    static const struct {
        size_t axes;
        uint64_t shape[3];
        double pixels[2];
        const char *message;
    } images[] = {{2, {2, 1}, {1, -1}, "-1 at x = 0, y = 1"},
                  {2, {1, 2}, {1, NAN}, "nan at x = 1, y = 0"},
                  {2, {1, 2}, {0, 0}, "no intensity above 0"},
                  {2, {1ull << 60, 0}, {0}, "no intensity above 0"},
                  {3, {1, 1, 2}, {1, 1}, "has 3 axes"},
                  {1, {2}, {1, 1}, "an image needs two"}};
    static const char *const tables[][2] = {{"x,y,intensity\n128,0,1\n", "127"},
                                            {"x,y,intensity\n72,1,1\n", "ends before x = 72"},
                                            {"x,y,intensity\n1,1,-1\n", "intensity"},
                                            {"x,intensity\n1,1\n", "'y'"}};
    for (size_t i = 0; i < GEM_COUNT(images); i++) {
        write_image("i.npy", images[i].axes, images[i].shape, images[i].pixels);
        assert_refused("source.image=i.npy", images[i].message);
    }
    for (size_t i = 0; i < GEM_COUNT(tables); i++) {
        write_text("i.csv", tables[i][0]);
        assert_refused("source.image=i.csv", tables[i][1]);
    }
    assert_int_equal(count_entries("."), 2);
}

TEST_GROUP(test_source_image, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(image_gives_each_cell_its_share_on_every_layout),
        scratch_test(image_is_stretched_by_area_from_any_numpy_array),
        scratch_test(image_is_kept_in_the_data_set),
        scratch_test(image_that_makes_no_sense_is_refused)};
    return run_tests_of(tests);
}
