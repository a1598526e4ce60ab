#include <sys/stat.h>
#include <unistd.h>

#include "io/histogram_writer.h"
#include "io/json.h"
#include "io/output.h"
#include "tests/support/support.h"

static void output_appears_only_when_committed(void **state) {
    gem_output *output;
    write_text("real", "old");
    require(symlink("real", "link") == 0 && chmod("real", 0640) == 0);
    for (int commit = 0; commit < 2; commit++) {
        assert_ok(gem_output_open("link", &output));
        fputs("new", gem_output_file(output));
        fflush(gem_output_file(output));
        assert_string_equal(read_text("link"), "old");
        if (commit)
            assert_ok(gem_output_commit(&output, 1));
        gem_output_close(output);
        assert_int_equal(count_entries("."), 2);
    }
    struct stat status;
    require(stat("link", &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0640);
    assert_string_equal(read_text("link"), "new");
    assert_string_equal(read_text("real"), "old"); /* it may be somebody's raw data */
    assert_fails(gem_output_open("no/such", &output), GEM_FAILED, "no/such: No such file");
    assert_fails(gem_output_open(".", &output), GEM_FAILED, "not a regular file");
}

static gem_status read_header(const char *path, uint64_t shape[3]) {
    gem_histogram_file file;
    const gem_status status = gem_histogram_file_open(&file, path, NULL);
    memcpy(shape, file.shape, sizeof file.shape);
    gem_histogram_file_close(&file);
    return status;
}

static void npy_is_what_numpy_writes(void **state) {
    const uint32_t bins[6] = {1, 2, 3, 4, 5, UINT32_MAX};
    gem_histogram_writer writer = {0};
    const gem_rule open_ended = {.axes.channels = 2, .axes.subdivisions = 1, .axes.charge_bins = 3};
    assert_ok(gem_histogram_writer_open(&writer, "h.npy"));
    assert_ok(gem_histogram_writer_begin(&writer, &(gem_config){0}, &open_ended));
    assert_ok(gem_histogram_writer_take(&writer, 0, 1, bins));
    assert_ok(gem_histogram_writer_finish(&writer, &(gem_run_facts){0}));
    assert_ok(gem_output_commit(&writer.output, 1));
    gem_histogram_writer_close(&writer);
    char expected[128 + sizeof bins];
    memcpy(expected, "\x93NUMPY\x01\x00\x76", 10);
    snprintf(expected + 10, 119, "%-117s\n",
             "{'descr': '<u4', 'fortran_order': False, 'shape': (1, 2, 3), }");
    memcpy(expected + 128, bins, sizeof bins);
    assert_int_equal(file_size("h.npy"), sizeof expected);
    assert_memory_equal(read_text("h.npy"), expected, sizeof expected);

    uint64_t shape[3];
    assert_ok(read_header("h.npy", shape));
    assert_memory_equal(shape, ((uint64_t[]){1, 2, 3}), sizeof shape);
    write_file("h.npy", expected, sizeof expected - 1);
    assert_fails(read_header("h.npy", shape), GEM_FAILED, "shorter");
    expected[22] = 'f';
    write_file("h.npy", expected, sizeof expected);
    assert_fails(read_header("h.npy", shape), GEM_FAILED, "uint32");
    write_text("h.npy", "text");
    assert_fails(read_header("h.npy", shape), GEM_FAILED, "not a .npy file");
}

/* Takes of any length, with gaps, on axes that divide a chunk anywhere; HDF5's own filters read
 * them. */
static void hdf5_holds_whatever_was_taken(void **state) {
    static const char *const shapes[] = {
        "histogram.channels=85 histogram.time_bins=40",
        "histogram.channels=1 histogram.charge_bins=1 histogram.time_bins=1",
        "histogram.channels=1500 histogram.time_bins=3",
        "clusters.rule=local readout.layout=square readout.columns=40 histogram.channels=1400 "
        "histogram.time_bins=3",
        "clusters.rule=local readout.layout=square readout.columns=1400 histogram.channels=2800 "
        "histogram.time_bins=2"};
    for (uint64_t seed = 0; seed < 2 * GEM_COUNT(shapes); seed++) {
        seed_random(seed);
        const gem_config config =
            resolve((gem_settings[]){make_settings(NULL, "%s", shapes[seed / 2])});
        gem_rule rule = gem_config_rule(&config);
        assert_ok(gem_rule_fit_image(&rule));
        const size_t slice_bins = gem_axes_slice_bins(&rule.axes), slices = rule.axes.time_bins;
        uint32_t *bins = allocate(slices * slice_bins, sizeof *bins),
                 *read = allocate(slice_bins, sizeof *bins);
        gem_histogram_writer writer = {.threads = 1 + 2 * (seed % 2)};
        assert_ok(gem_histogram_writer_open(&writer, "h.h5"));
        assert_ok(gem_histogram_writer_begin(&writer, &config, &rule));
        for (size_t first = 0, count; first < slices; first += count + (random_below(4) == 0)) {
            count = seed % 2 ? slices : 1 + random_below(slices - first);
            const uint64_t limit =
                seed % 2 ? UINT64_C(1) << (32 - seed / 2 * 8 % 32) : random_of(1, 3, 300);
            for (size_t i = first * slice_bins; i < (first + count) * slice_bins;
                 i += seed % 2 ? 1 : 1 + random_below(9))
                bins[i] = random_below(limit);
            assert_ok(gem_histogram_writer_take(&writer, first, count, bins + first * slice_bins));
        }
        assert_ok(gem_histogram_writer_finish(&writer, &(gem_run_facts){.backend = "seq"}));
        assert_ok(gem_output_commit(&writer.output, 1));
        gem_histogram_writer_close(&writer);
        gem_histogram_file file;
        gem_settings settings = make_settings(NULL, "%s", "");
        assert_ok(gem_histogram_file_open(&file, "h.h5", &settings));
        const size_t row_bins = slice_bins / file.y_bins;
        for (size_t row = 0; row < slices * file.y_bins; row++) {
            assert_ok(gem_histogram_file_read(&file, row / file.y_bins, row % file.y_bins, 0,
                                              file.shape[GEM_POSITION], read));
            require(!memcmp(read, bins + row * row_bins, row_bins * sizeof *bins));
        }
        gem_histogram_file_close(&file);
        free(bins);
        free(read);
    }
}

static void any_bytes_become_json(void **state) {
    json_t *valid = gem_json_text("Łódź"), *invalid = gem_json_text("caf\xE9");
    assert_string_equal(json_string_value(valid), "Łódź");
    assert_string_equal(json_string_value(invalid), "caf\\xE9");
    json_decref(valid);
    json_decref(invalid);
}

TEST_GROUP(test_io, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(output_appears_only_when_committed), scratch_test(npy_is_what_numpy_writes),
        scratch_test(hdf5_holds_whatever_was_taken), cmocka_unit_test(any_bytes_become_json)};
    return run_tests_of(tests);
}
