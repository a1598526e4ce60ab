/* The search for clusters, which `run --clusters` lists, on an input that need not fit in memory.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "core/clusters.h"
#include "core/histogram.h"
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

static void listing_clusters_gives_back_what_it_has_read(void **state) {
    enum { EVENTS = 1500000 };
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
    for (int is_large = 0; is_large < 2; is_large++) {
        size_t clusters = 0;
        streams.is_large_mapping = is_large;
        assert_ok(gem_clusters_list(&(gem_input){.streams = streams, .rule = rule}, count_row,
                                    &clusters));
        assert_int_equal(clusters, EVENTS / 4);
        assert_int_equal(is_mapped_in(file.bytes + file.size / 4), !is_large);
    }
    gem_unmap(&file);
}

TEST_GROUP(test_cluster_list, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(listing_clusters_gives_back_what_it_has_read)};
    return run_tests_of(tests);
}
