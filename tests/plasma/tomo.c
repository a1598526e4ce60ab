#include <limits.h>
#include <math.h>

#include "base/file.h"
#include "io/npy.h"
#include "plasma/pixels.h"
#include "tests/support/support.h"

static void tomo_meets_its_accuracy(void **state) {
    run_python_script("tests/plasma/tomo.py", "accuracy");
}

static void tomo_bears_dead_channels_and_flags_a_mismatch(void **state) {
    run_python_script("tests/plasma/tomo.py", "faults");
}

static void tomo_reads_data_and_histograms(void **state) {
    run_python_script("tests/plasma/tomo.py", "files");
}

static void tomo_keeps_what_a_histogram_knows(void **state) {
    run_python_script("tests/plasma/tomo.py", "histograms_keep_their_facts");
}

static void tomo_takes_empty_slices_and_refuses_bad_lines(void **state) {
    run_python_script("tests/plasma/tomo.py", "bad_input");
}

static void tomo_traces_a_line_exactly(void **state) {
    const gem_pixels pixels = {2, 3, 0.5, 0.5, 1};
    const struct {
        gem_sight_line line;
        double lengths[6];
    } cases[] = {{{0, -1, 0.5, 2.25, 0.5, 1}, {1, 1, 0.25}},
                 {{0, 1, 5, 1, -5, 1}, {0, 1, 0, 0, 1}}, /* an edge belongs to one pixel */
                 {{0, 3, 3, -1, -1, 1}, {M_SQRT2, 0, 0, 0, M_SQRT2}},
                 {{0, 0, 0, 4, 3, 1}, {1.25, 1.25 / 3, 0, 0, 2.5 / 3, 2.5 / 3}}};
    for (size_t c = 0; c < GEM_COUNT(cases); c++) {
        double lengths[6] = {0};
        gem_pixels_trace(&pixels, &cases[c].line, lengths);
        for (size_t i = 0; i < 6; i++)
            require(fabs(lengths[i] - cases[c].lengths[i]) < 1e-12);
    }
}

enum { SIDE = 15 };

typedef struct isttok {
    gem_pixels pixels;
    const uint8_t *matrix;
    size_t lines;
} isttok;

/* Their file is in millimetres, with the top row first. */
static gem_status compare_line(void *context, const gem_cell *cells) {
    isttok *self = context;
    double at[5], lengths[SIDE * SIDE] = {0}, theirs[SIDE][SIDE];
    for (size_t i = 0; i < GEM_COUNT(at); i++)
        assert_ok(gem_cell_signed(&cells[i], 1000, &at[i]));
    require(self->lines < 32);
    gem_pixels_trace(
        &self->pixels,
        &(gem_sight_line){0, at[0] / 1000, at[1] / 1000, at[2] / 1000, at[3] / 1000, at[4]},
        lengths);
    memcpy(theirs, self->matrix + self->lines++ * sizeof theirs, sizeof theirs);
    for (size_t i = 0; i < GEM_COUNT(lengths); i++)
        require(fabs(1000 * lengths[i] * at[4] - theirs[SIDE - 1 - i / SIDE][i % SIDE]) < 1e-12);
    return GEM_OK;
}

static void tomo_has_the_real_geometry_matrix_of_isttok(void **state) {
    const char *folder = getenv("GEMSXR_REAL_DATA");
    if (!folder)
        skip();
    const gem_settings settings =
        make_settings(NULL, "plasma.major_radius=0 plasma.minor_radius=0.1 plasma.elongation=1 "
                            "tomography.pixel=0.01333333333333333");
    const gem_config config = resolve(&settings);
    char path[PATH_MAX];
    gem_mapping file;
    gem_npy matrix;
    snprintf(path, sizeof path, "%s/isttok/projections.npy", folder);
    assert_ok(gem_map_path(path, &file));
    assert_ok(gem_npy_parse(file, path, &matrix));
    isttok seen = {.matrix = matrix.data};
    assert_ok(gem_pixels_of(&config, &seen.pixels));
    require(seen.pixels.rows == SIDE && seen.pixels.columns == SIDE);
    snprintf(path, sizeof path, "%s/isttok/cameras.csv", folder);
    assert_ok(gem_table_read(path, &(gem_query){.count = 5,
                                                .names = {"x0", "y0", "x1", "y1", "etendue"},
                                                .handle = compare_line,
                                                .context = &seen}));
    assert_int_equal(seen.lines, 32);
    gem_unmap(&file);
}

TEST_GROUP(test_tomo, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(tomo_meets_its_accuracy),
        scratch_test(tomo_bears_dead_channels_and_flags_a_mismatch),
        scratch_test(tomo_reads_data_and_histograms),
        scratch_test(tomo_keeps_what_a_histogram_knows),
        scratch_test(tomo_takes_empty_slices_and_refuses_bad_lines),
        cmocka_unit_test(tomo_traces_a_line_exactly),
        cmocka_unit_test(tomo_has_the_real_geometry_matrix_of_isttok)};
    return run_tests_of(tests);
}
