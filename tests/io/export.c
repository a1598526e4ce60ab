/* export, as a user meets it, and the way back through import. */
#include "core/record.h"
#include "tests/support/support.h"

#define FIRST "1,10,5\n"
#define SECOND "66,20,7\n"
#define THIRD "3,65535,18446744073709551615\n"
#define HEADER "channel,charge,time\n"

static void make_set(void) {
    write_text("hits.csv", HEADER THIRD SECOND FIRST);
    assert_runs("import", "hits.csv", "--clock", "40MHz", "--set", "packs.max_gap=9", "-o", "set");
}

static void assert_same_file(const char *first, const char *second) {
    const size_t bytes = file_size(first);
    require(bytes > 0 && bytes < GEM_MIB && bytes == file_size(second));
    void *copy = memcpy(allocate(bytes, 1), read_text(first), bytes);
    assert_memory_equal(copy, read_text(second), bytes);
    free(copy);
}

static void export_writes_csv_merged_or_by_stream(void **state) {
    make_set();
    assert_runs("export", "set");
    assert_string_equal(printed, HEADER FIRST SECOND THIRD);
    assert_runs("export", "set", "--by-stream", "-o", "-");
    assert_string_equal(printed, HEADER FIRST THIRD SECOND);
    assert_runs("export", "set", "--columns", "stream,card_channel,charge", "-o", "e.csv");
    assert_string_equal(printed, "");
    assert_string_equal(read_text("e.csv"),
                        "stream,card_channel,charge\n0,1,10\n1,2,20\n0,3,65535\n");

    assert_runs("export", "set", "-o", "out");
    assert_string_equal(read_text("out/stream-000.csv"), HEADER FIRST THIRD);
    assert_string_equal(read_text("out/stream-001.csv"), HEADER SECOND);
    assert_exits(1, "--force", "export", "set", "--columns", "charge", "-o", "out");
    assert_runs("export", "set", "--columns", "charge", "-o", "out", "--force");
    assert_string_equal(read_text("out/stream-001.csv"), "charge\n20\n");
}

static void export_leaves_no_stream_of_another_set(void **state) {
    make_set();
    assert_runs("export", "set", "-o", "out");
    write_text("out/stream-007.csv", HEADER FIRST);
    write_text("out/notes.csv", "kept");
    assert_runs("export", "set", "-o", "out", "--force");
    assert_int_equal(count_entries("out"), 3);
    assert_string_equal(read_text("out/notes.csv"), "kept");

    write_text("out/stream-007.raw", "");
    assert_exits(1, "stream-007.raw exists; --force", "export", "set", "--layout", "charge:u16le",
                 "-o", "out");
    assert_exits(2, "would remove the input", "export", "out/stream-007.raw", "--layout",
                 "charge:u16le", "-o", "out", "--force");
    assert_int_equal(count_entries("out"), 4);
}

static void export_writes_npy(void **state) {
    make_set();
    assert_runs("export", "set", "--columns", "charge,stream", "-o", "e.npy");
    assert_int_equal(file_size("e.npy"), 128 + 9);
    const char *file = read_text("e.npy");
    assert_memory_equal(file, "\x93NUMPY\1\0\x76\0", 10);
    assert_contains(file + 10, "[('charge', '<u2'), ('stream', '<u1')]");
    assert_contains(file + 10, "'shape': (3,)");
    assert_memory_equal(file + 128, "\x0A\0\0\x14\0\1\xFF\xFF\0", 9);
    assert_runs("export", "set", "--columns", "charge,stream", "--by-stream", "-o", "e.npy");
    assert_memory_equal(read_text("e.npy") + 128, "\x0A\0\0\xFF\xFF\0\x14\0\1", 9);
}

static void export_writes_any_layout(void **state) {
    make_set();
    assert_runs("export", "set", "--layout",
                "header:2,stream:u4be,channel:u12be,skip:1,charge:u16le");
    assert_memory_equal(printed, "\0\0\0\1\0\x0A\0\x10\x42\0\x14\0\0\3\0\xFF\xFF", 18);
    assert_runs("export", "set", "--layout", "card_channel:u8,charge:u16le,time:u64le", "-o",
                "out");
    assert_same_file("out/stream-000.raw", "set/stream-000.bin");
    assert_same_file("out/stream-001.raw", "set/stream-001.bin");

    static const char *const too_small[] = {"time:u48be", "time:i64le", "time:f64le",
                                            "charge:i16le"};
    for (size_t i = 0; i < GEM_COUNT(too_small); i++) {
        assert_exits(1, "record 2: its", "export", "set", "--layout", too_small[i], "-o", "e.raw");
        assert_int_equal(count_entries("."), 3);
    }
}

static void export_refuses_what_it_cannot_write(void **state) {
    make_set();
    assert_exits(2, ".csv, .npy or .h5", "export", "set", "-o", "e.txt");
    assert_exits(2, "raw records", "export", "set", "--layout", "time:u64le", "-o", "e.npy");
    assert_exits(2, "'adc' is not one of", "export", "set", "--columns", "adc");
    assert_exits(2, "gen --truth", "export", "set", "--columns", "photon");

    uint8_t records[2][GEM_NARROW_BYTES];
    gem_record_write(GEM_NARROW, records[0], (gem_event){9, 1, 1}, 0);
    gem_record_write(GEM_NARROW, records[1], (gem_event){8, 2, 2}, 0);
    write_file("a.bin", records, sizeof records);
    assert_exits(1, "time goes backwards", "export", "a.bin");
    assert_runs("export", "a.bin", "--by-stream");
    assert_string_equal(printed, HEADER "1,1,9\n2,2,8\n");
}

static void assert_comes_back(const char *file, const char *order, const char *layout) {
    const char *option = layout ? "--layout" : NULL; /* NULL ends the arguments */
    assert_runs("export", "set", order, "-o", file, option, layout);
    assert_runs("import", file, "--force", "-o", "back", option, layout);
    assert_same_file("back/stream-000.bin", "set/stream-000.bin");
    assert_same_file("back/stream-001.bin", "set/stream-001.bin");
}

static void assert_all_formats_come_back(const char *order) {
    assert_comes_back("e.csv", order, NULL);
    assert_comes_back("e.npy", order, NULL);
    assert_comes_back("e.raw", order, "header:3,channel:u7be,time:u64be,charge:u17be,skip:2");
    assert_comes_back("e.h5", order, NULL);
}

static void export_then_import_loses_nothing(void **state) {
    make_set();
    assert_all_formats_come_back("--by-stream");
    assert_same_file("back/dataset.ini", "set/dataset.ini"); /* HDF5 carries the settings */

    assert_runs("gen", "--events", "70000", "--truth", "--threads", "1", "--force", "-o", "set");
    assert_all_formats_come_back("--force");
    assert_contains(read_text("e.csv"), "channel,charge,time,photon\n");
}

static void export_of_no_events_comes_back(void **state) {
    write_text("a.bin", "");
    static const char *const files[] = {"e.csv", "e.npy", "e.h5"};
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        assert_runs("export", "a.bin", "-o", files[i]);
        assert_runs("import", files[i], "--force", "-o", "back");
        assert_string_equal(printed, "back: 0 events in 1 stream\n");
    }
}

TEST_GROUP(test_export, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(export_writes_csv_merged_or_by_stream),
                                       scratch_test(export_leaves_no_stream_of_another_set),
                                       scratch_test(export_writes_npy),
                                       scratch_test(export_writes_any_layout),
                                       scratch_test(export_refuses_what_it_cannot_write),
                                       scratch_test(export_then_import_loses_nothing),
                                       scratch_test(export_of_no_events_comes_back)};
    return run_tests_of(tests);
}
