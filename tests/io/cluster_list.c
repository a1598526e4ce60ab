/* The search for clusters, which `run --clusters` lists, on an input that need not fit in memory.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "core/clusters.h"
#include "core/histogram.h"
#include "kernels/backends.h"
#include "kernels/cpu/list.h"
#include "tests/support/support.h"

/* mincore tells of the system's cache. This tells whether the page counts against this process. */
static bool is_mapped_in(const void *address) {
    uint64_t entry = 0;
    const off_t page = (off_t)((uintptr_t)address / (uintptr_t)sysconf(_SC_PAGESIZE));
    const int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        skip();
    require(pread(pagemap, &entry, sizeof entry, page * (off_t)sizeof entry) == sizeof entry);
    close(pagemap);
    return entry >> 63;
}

static gem_status count_row(void *count, const gem_listed_cluster *row) {
    ++*(size_t *)count;
    return GEM_OK;
}

static gem_status count_rows(void *count, const void *bytes, size_t size, size_t rows) {
    *(size_t *)count += rows;
    return GEM_OK;
}

static void listing_clusters_gives_back_what_it_has_read(void **state) {
    enum { EVENTS = 1600000 };
    uint8_t *records = allocate(EVENTS, GEM_NARROW_BYTES);
    for (size_t i = 0; i < EVENTS; i++)
        gem_record_write(GEM_NARROW, records + i * GEM_NARROW_BYTES,
                         (gem_event){i / 4 * 100, i % 4, 9}, 0);
    write_file("a.bin", records, (size_t)EVENTS * GEM_NARROW_BYTES);
    free(records);
    gem_mapping file;
    assert_ok(gem_map_path("a.bin", &file));
    gem_streams streams = {.count = 1, .span = {{file.bytes, EVENTS, 0}}};
    const gem_settings settings = make_settings(NULL, "%s", "");
    const gem_config config = resolve(&settings);
    gem_rule rule;
    assert_ok(gem_histogram_fit(&config, &streams, &rule));
    gem_options options = gem_options_default();
    options.threads = 2;
    for (int way = 0; way < 4; way++) {
        const bool is_tuned = way / 2, is_large = streams.is_large_mapping = way % 2;
        const gem_input input = {.streams = streams, .rule = rule};
        size_t clusters = 0;
        assert_ok(is_tuned
                      ? gem_cpu_list(&input, &options, &(gem_row_sink){NULL, count_rows, &clusters})
                      : gem_clusters_list(&input, count_row, &clusters));
        assert_int_equal(clusters, EVENTS / 4);
        assert_int_equal(is_mapped_in(file.bytes + file.size / 4), !is_large);
    }
    gem_unmap(&file);
}

/* The list has more rows than a chunk of HDF5. */
static void listing_on_threads_writes_the_files_of_a_baseline(void **state) {
    static const char *const files[][2] = {
        {"cpu.npy", "seq.npy"}, {"cpu.csv", "seq.csv"}, {"cpu.h5", "seq.h5"}};
    assert_runs("gen", "--events", "250000", "-o", "set");
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        assert_runs("run", "set", "--threads", "3", "--clusters", files[i][0]);
        assert_runs("run", "set", "--backend", "seq", "--clusters", files[i][1]);
    }
    run_python("import filecmp, h5py, numpy as np\n"
               "assert all(filecmp.cmp('cpu' + e, 'seq' + e, False) for e in ('.npy', '.csv'))\n"
               "rows = np.load('cpu.npy')\n"
               "assert len(rows) == len(open('cpu.csv').readlines()) - 1 > 65536\n"
               "for name in 'cpu.h5', 'seq.h5':\n"
               "    assert h5py.File(name)['clusters'][:].tobytes() == rows.tobytes()\n");
}

static void listing_under_any_other_name_gives_csv(void **state) {
    write_text("a.bin", "");
    assert_exits(0, "list.txt is written as plain CSV", "run", "a.bin", "--clusters", "list.txt");
    assert_contains(read_text("list.txt"), "time,position,");
    assert_runs("run", "a.bin", "--clusters", "./list");
    assert_null(strstr(complained, "CSV"));
    assert_contains(read_text("list"), "time,position,");
}

TEST_GROUP(test_cluster_list, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(listing_clusters_gives_back_what_it_has_read),
        scratch_test(listing_under_any_other_name_gives_csv),
        scratch_test(listing_on_threads_writes_the_files_of_a_baseline)};
    return run_tests_of(tests);
}
