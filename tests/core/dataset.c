#include <sys/stat.h>
#include <unistd.h>

#include "core/data.h"
#include "tests/support/support.h"

static const uint8_t two_records[] = {5, 1,  0, 10, 0, 0, 0, 0, 0, 0, 0, 6, 1,
                                      0, 11, 0, 0,  0, 0, 0, 0, 0, 9, 9, 9};

#define open_data(flags, data, ...)                                                                \
    gem_data_open((const char *[]){__VA_ARGS__}, GEM_COUNT(((const char *[]){__VA_ARGS__})),       \
                  flags, data)

static void opens_a_hand_written_set(void **state) {
    mkdir("set", 0777);
    write_file("set/a b.bin", two_records, 22);
    write_file("set/empty.bin", "", 0);
    write_text("set/dataset.ini",
               "[dataset]\nformat = 1 # checked\ntitle = shot 57877\n[packs]\nmax_gap = 9\n"
               "[Stream 1]\nFILE = empty.bin\n"
               "[stream 0]\nfile = a b.bin ; a comment\nfirst_channel = 64;card 2\nevents = 2\n");
    for (const char *const *path = (const char *[]){"set", "set/", "set/dataset.ini", NULL}; *path;
         path++) {
        gem_data *data;
        assert_ok(open_data(0, &data, *path));
        assert_int_equal(data->streams.count, 2);
        assert_int_equal(data->streams.span[0].first_channel, 64);
        assert_int_equal(gem_span_time(&data->streams.span[0], 1), 11);
        assert_int_equal(data->streams.span[1].events, 0);
        assert_int_equal(resolve(&data->settings).packs.max_gap, 9);
        assert_null(gem_data_warning(data, 0));
        gem_data_free(data);
    }
}

static void names_what_is_wrong_with_a_set(void **state) {
    static const struct {
        const char *index;
        gem_status status;
        const char *message;
    } cases[] = {
        {"[stream 0]\nfile = gone.bin\n", GEM_FAILED, "gone.bin: No such file"},
        {"[stream 0]\nfile = a.bin\nevents = 1\n", GEM_FAILED,
         "a.bin holds 2 events, but its data set says events = 1"},
        {"[stream 0]\nfile = a.bin\nfirst_channel = 1048570\n", GEM_FAILED,
         "a.bin: event 1 is on channel 1048576"},
        {"[stream 0]\nfile = a.bin\nfirst_channel = 7000000\n", GEM_FAILED,
         "a.bin: first channel 7000000"},
        {"[dataset]\nnew_key = 1\nformat = 3\n", GEM_FAILED, "dataset.ini:3: format 3 is newer"},
        {"[dataset]\nformat = 1\nrecord = wide\n", GEM_INVALID,
         "dataset.ini: record = wide needs format = 2"},
        {"[stream 0]\nfile = pipe\n", GEM_FAILED, "not a regular file"},
        {"[stream 0]\nfiel = a.bin\n", GEM_INVALID,
         "dataset.ini:2: [stream 0] fiel: 'fiel' is not one of file"},
        {"[stream 0]\nevents = 2\n", GEM_INVALID, "[stream 0] names no file"},
        {"[stream 256]\nfile = a.bin\n", GEM_INVALID, "[stream 255]"},
        {"[stream 0]\nfile = a.bin\nxxh3 = 12\n", GEM_INVALID, "16 hex digits"},
        {"[packs]\nmax_gap = 3\n", GEM_INVALID, "lists no [stream N]"}};
    write_file("a.bin", two_records, 22);
    mkfifo("pipe", 0666);
    gem_data *data;
    assert_fails(open_data(0, &data, "."), GEM_FAILED, "./dataset.ini: No such file");
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("dataset.ini", cases[i].index);
        assert_fails(open_data(GEM_ALLOW_TRUNCATED, &data, "."), cases[i].status, cases[i].message);
    }
}

static void a_half_edited_section_gets_a_warning(void **state) {
    gem_data *data;
    write_file("a.bin", two_records, 22);
    write_file("b.bin", two_records, 22);
    write_text("dataset.ini",
               "[stream 0]\nfile = a.bin\n[stream 0]\nfile = b.bin\n[stream 1]\nfile = b.bin\n");
    assert_ok(open_data(0, &data, "dataset.ini"));
    assert_contains(gem_data_warning(data, 0),
                    "dataset.ini:4: [stream 0] had the file a.bin already");
    assert_contains(gem_data_warning(data, 1), "dataset.ini:6: b.bin is listed twice");
    gem_data_free(data);
}

static void truncated_files_need_consent(void **state) {
    gem_data *data;
    write_file("a.bin", two_records, 25);
    assert_fails(open_data(0, &data, "a.bin"), GEM_FAILED,
                 "a.bin holds 2 events and 3 stray bytes");
    write_text("dataset.ini", "[stream 0]\nfile = a.bin\nevents = 5\n");
    assert_ok(open_data(GEM_ALLOW_TRUNCATED, &data, "dataset.ini"));
    assert_int_equal(data->streams.span[0].events, 2);
    assert_contains(gem_data_warning(data, 0), "3 stray bytes, but its data set says events = 5");
    gem_data_free(data);
    write_file("a.bin", two_records, 22);
    assert_fails(open_data(0, &data, "dataset.ini"), GEM_FAILED, "events = 5");
}

static void bare_files_take_a_first_channel(void **state) {
    gem_data *data;
    write_file("a.bin", two_records, 22);
    write_file("odd@7", two_records, 22);
    assert_ok(open_data(0, &data, "a.bin", "odd@7@2"));
    assert_int_equal(data->streams.span[1].first_channel, 2);
    assert_null(gem_data_warning(data, 0));
    gem_data_free(data);
    assert_ok(open_data(0, &data, "a.bin@1", "odd@7"));
    assert_contains(gem_data_warning(data, 0), "a.bin and odd@7 both have events on channel 6");
    assert_contains(gem_data_warning(data, 0), "FILE@FIRST_CHANNEL");
    gem_data_free(data);
    assert_fails(open_data(0, &data, "a.bin@x"), GEM_INVALID, "FILE@FIRST_CHANNEL");
    assert_fails(open_data(0, &data, "a.bin", "."), GEM_INVALID, "alone");
}

/* The files are sparse. */
static void a_mapping_is_large_by_its_bytes(void **state) {
    for (size_t more = 0; more < 2; more++) {
        gem_data *data;
        write_file("a.bin", "", 0);
        require(!truncate("a.bin", (GEM_STRIDE / GEM_NARROW_BYTES + more) * GEM_NARROW_BYTES));
        assert_ok(open_data(0, &data, "a.bin"));
        assert_int_equal(data->streams.is_large_mapping, more);
        gem_data_free(data);
    }
}

TEST_GROUP(test_dataset, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(opens_a_hand_written_set),
                                       scratch_test(names_what_is_wrong_with_a_set),
                                       scratch_test(a_half_edited_section_gets_a_warning),
                                       scratch_test(truncated_files_need_consent),
                                       scratch_test(bare_files_take_a_first_channel),
                                       scratch_test(a_mapping_is_large_by_its_bytes)};
    return run_tests_of(tests);
}
