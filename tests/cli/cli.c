/* gen, run and info, as a user meets them. */
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "core/record.h"
#include "io/json.h"
#include "tests/support/support.h"

static json_int_t printed_counter(const char *name) {
    const json_t *counter = json_object_get(json_object_get(printed_json(), "counters"), name);
    require(json_is_integer(counter));
    return json_integer_value(counter);
}

static void write_times(const char *path, const uint64_t *times, size_t count) {
    uint8_t records[8][GEM_NARROW_BYTES];
    for (size_t i = 0; i < count; i++)
        gem_record_write(GEM_NARROW, records[i], (gem_event){times[i], 5, 100}, 0);
    write_file(path, records, count * GEM_NARROW_BYTES);
}

static void run_prints_and_writes_one_histogram(void **state) {
    assert_runs("gen", "--profile", "tiny", "--events", "10000", "-o", "set");
    assert_runs("run", "set", "--json", "-o", "h.npy");
    assert_string_equal(complained, "");
    assert_int_equal(printed_counter("events"), 10000);
    int time, position, charge;
    const char *backend, *digest;
    require(json_unpack(printed_json(), "{ss ss s[iii]}", "backend", &backend, "digest", &digest,
                        "shape", &time, &position, &charge) == 0);
    assert_string_equal(backend, "cpu");
    const size_t bytes = (size_t)time * 85 * 200 * 4;
    assert_int_equal(file_size("h.npy"), 128 + bytes);
    char expected[17];
    snprintf(expected, sizeof expected, "%016" PRIx64,
             XXH3_64bits(read_text("h.npy") + 128, bytes));
    assert_string_equal(digest, expected);

    assert_runs("run", "set/stream-000.bin", "set/stream-001.bin@64", "--profile",
                "set/dataset.ini", "--backend", "staged", "--chunk", "1", "--threads", "3");
    assert_contains(printed, expected);
}

static void the_manuals_example_agrees_with_run(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_runs("run", "set", "--set", "clusters.max_size=8", "--json");
    char digest[17];
    snprintf(digest, sizeof digest, "%s", gem_json_string_at(printed_json(), "digest"));
    assert_int_equal(finish_program(start_program(built_file("library-example"), ARGUMENTS("set"))),
                     0);
    assert_contains(printed, digest);
}

static void the_manuals_streaming_example_agrees_with_run(void **state) {
    assert_runs("gen", "--events", "200000", "-o", "set");
    assert_runs("run", "set", "--json");
    long long left = printed_counter("accepted"), slices = 0;
    require(!finish_program(start_program(built_file("streaming-example"),
                                          ARGUMENTS("set/stream-000.bin", "set/stream-001.bin"))));
    for (const char *at = printed; (at = strchr(at, ':')); slices++)
        left -= strtoll(++at, NULL, 10);
    require(left == 0 && slices == 6);
}

/* Its 104 MiB take two windows. */
static void run_writes_a_histogram_window_by_window(void **state) {
    assert_runs("gen", "--profile", "tiny", "--set", "histogram.time_width=16us", "-o", "set");
    assert_runs("bench", "set", "--backend", "seq", "--samples", "1", "-o", "whole.json");
    json_t *whole = json_load_file("whole.json", 0, NULL);
    const char *digest =
        gem_json_string_at(json_array_get(json_object_get(whole, "benchmarks"), 0), "digest");
    assert_runs("run", "set", "-o", "h.npy", "--json");
    assert_string_equal(gem_json_string_at(printed_json(), "digest"), digest);
    gem_mapping file;
    assert_ok(gem_map_path("h.npy", &file));
    require(file.size > 100 * GEM_MIB);
    assert_int_equal(XXH3_64bits(file.bytes + 128, file.size - 128), strtoull(digest, NULL, 16));
    gem_unmap(&file);
    json_decref(whole);
}

static void later_settings_win(void **state) {
    assert_runs("gen", "--events", "10", "--set", "histogram.charge_bins=211", "-o", "set");
    write_text("p.ini", "[histogram]\ncharge_bins = 222\n");
    assert_runs("run", "set");
    assert_contains(printed, "x 211");
    assert_runs("run", "set", "--profile", "p.ini");
    assert_contains(printed, "x 222");
    assert_runs("run", "--set", "histogram.charge_bins=9", "--set", "Histogram.Charge_Bins = 233",
                "set", "--profile", "p.ini");
    assert_contains(printed, "x 233");
}

static void gen_stops_where_asked_and_can_be_repeated(void **state) {
    assert_runs("gen", "--size", "1KiB", "-o", "sized");
    assert_int_equal(file_size("sized/stream-000.bin") + file_size("sized/stream-001.bin"),
                     93 * 11);
    assert_runs("gen", "--duration", "20ms", "--seed", "18446744073709551615", "--set",
                "dataset.title=it's #1", "--set", "detector.noise=0.125", "-o", "old");
    assert_runs("info", "old", "--verify", "--json");
    assert_in_range(strtoull(gem_json_string_at(printed_json(), "last_time"), NULL, 10), 1599000,
                    1599999);
    assert_runs("gen", "--profile", "old/dataset.ini", "--threads", "5", "-o", "new");
    char old[4096];
    snprintf(old, sizeof old, "%s", read_text("old/dataset.ini"));
    assert_contains(old, "title = it's #1\n");
    assert_string_equal(read_text("new/dataset.ini"), old); /* checksums included */
    assert_runs("info", "new", "--verify");

    assert_runs("gen", "--events", "0", "-o", "none");
    assert_runs("run", "none", "--json");
    assert_int_equal(printed_counter("clusters"), 0);
}

static void a_data_set_is_replaced_only_by_force(void **state) {
    assert_runs("gen", "--profile", "wide", "--events", "100", "-o", "set");
    write_text("set/notes.txt", "mine");
    assert_exits(1, "--force", "gen", "--events", "50", "-o", "set");
    assert_exits(2, "threshold", "gen", "--events", "50", "--set", "detector.threshold=65535",
                 "--force", "-o", "set");
    assert_int_equal(count_entries("set"), 18);
    assert_runs("info", "set", "--verify");
    assert_runs("gen", "--events", "50", "--force", "-o", "set");
    assert_int_equal(count_entries("set"), 4);
    assert_string_equal(read_text("set/notes.txt"), "mine");
    write_text("set/stream-002.bin", "not in the set");
    assert_runs("gen", "--events", "50", "--force", "-o", "set");
    assert_string_equal(read_text("set/stream-002.bin"), "not in the set");
}

static void verify_finds_a_changed_byte(void **state) {
    assert_runs("gen", "--events", "100", "-o", "set");
    FILE *file = fopen("set/stream-000.bin", "r+");
    require(file && fputc(200, file) == 200 && fclose(file) == 0);
    assert_runs("info", "set");
    assert_exits(1, "set/stream-000.bin has changed", "info", "set", "--verify");
}

static void bad_data_exits_with_1(void **state) {
    const char *message = "a.bin: time goes backwards at event 2, from 30 to 20";
    write_times("a.bin", (uint64_t[]){10, 30, 20, 15}, 4);
    assert_exits(1, message, "run", "a.bin", "-o", "h.npy");
    assert_contains(complained, "gemsxr import");
    assert_exits(1, message, "bench", "a.bin", "--axis", "fraction=0.25");
    assert_exits(1, message, "info", "a.bin", "--verify");
    write_times("a.bin", (uint64_t[]){29, 30, 20}, 3);
    assert_exits(1, message, "info", "a.bin");
    /* The last time alone would ask for a histogram that is refused. */
    write_times("a.bin", (uint64_t[]){10, 30, 20, UINT64_MAX}, 4);
    assert_exits(1, message, "run", "a.bin");
    assert_exits(1, "gone.bin", "run", "gone.bin");
    require(truncate("a.bin", 24) == 0);
    assert_exits(1, "a.bin holds 2 events and 2 stray bytes", "run", "a.bin");
    assert_exits(0, "warning: a.bin holds 2 events", "run", "a.bin", "--allow-truncated", "--json");
    assert_int_equal(printed_counter("events"), 2);
    assert_exits(1, "65535", "run", "a.bin@65531", "--allow-truncated");
    assert_int_equal(count_entries("."), 1);
}

static void an_oversized_histogram_exits_with_2(void **state) {
    write_times("a.bin", (uint64_t[]){0, UINT64_MAX}, 2);
    assert_exits(2, "raise histogram.time_width", "run", "a.bin");
    assert_exits(2, "raise histogram.time_width", "run", "a.bin", "--set",
                 "histogram.time_width=1");
    assert_exits(2, "1000000000 x 6 x 200 bins (4.4 TiB)", "run", "a.bin", "--set",
                 "histogram.time_bins=1e9");
    assert_exits(2, "the disk's free space", "run", "a.bin", "--set", "histogram.time_bins=4e9",
                 "--set", "histogram.charge_bins=65536", "-o", "h.h5");
    /* 2^26 x 2^22 x 2^16 bins are 0 modulo 2^64. */
    assert_exits(2, "does not fit in", "run", "a.bin", "--set", "histogram.time_bins=67108864",
                 "--set", "histogram.channels=65536", "--set", "histogram.subdivisions=64", "--set",
                 "histogram.charge_bins=65536");
    assert_exits(0, "out_of_range; raise histogram.time_bins", "run", "a.bin", "--set",
                 "histogram.time_bins=1");
    assert_exits(0, "out_of_range; raise histogram.time_bins", "bench", "a.bin", "--backend", "seq",
                 "--samples", "1", "--set", "histogram.time_bins=1");
}

/* Bursts of 50 events, 10 ticks apart, between two single events. The list ends with 0. */
static void write_bursts(uint64_t single_before, const uint64_t *bursts, uint64_t single_after) {
    uint8_t records[160][GEM_NARROW_BYTES];
    size_t count = 0;
    gem_record_write(GEM_NARROW, records[count++], (gem_event){single_before, 5, 100}, 0);
    for (; *bursts; bursts++)
        for (uint64_t i = 0; i < 50; i++)
            gem_record_write(GEM_NARROW, records[count++], (gem_event){*bursts + 10 * i, 5, 100},
                             0);
    gem_record_write(GEM_NARROW, records[count++], (gem_event){single_after, 5, 100}, 0);
    write_file("a.bin", records, count * GEM_NARROW_BYTES);
}

static void a_stray_time_is_refused_with_its_remedy(void **state) {
    const uint64_t far = UINT64_C(1) << 42;
    write_bursts(7, (uint64_t[]){100, 900000, 0}, far);
    assert_exits(2, "1 stray event, at tick 4398046511104", "run", "a.bin", "-o", "h.h5");
    assert_contains(complained, "set histogram.time_start=7 and histogram.time_bins=2;");
    assert_int_equal(count_entries("."), 1);
    assert_runs("run", "a.bin", "--set", "histogram.time_bins=2", "--json");
    assert_int_equal(printed_counter("accepted"), 101);
    write_bursts(7, (uint64_t[]){far, 0}, far + 600);
    assert_exits(2, "1 stray event, at tick 7,", "run", "a.bin");
    assert_contains(complained, "time_start=4398046511104 and histogram.time_bins=1;");

    /* Where a long axis is meant, the next check is reached: that of the histogram's size. */
    const char *vast = "histogram.charge_bins=65536", *next_check = "does not fit in the 1 TiB";
    assert_exits(2, next_check, "run", "a.bin", "--set", vast, "--set", "histogram.time_start=0");
    assert_exits(2, next_check, "run", "a.bin", "--set", vast, "--set",
                 "histogram.time_bins=5497559");
    write_bursts(7, (uint64_t[]){100, far, 0}, far + 600);
    assert_exits(2, next_check, "run", "a.bin", "--set", vast);
    write_bursts(7, (uint64_t[]){100, 0}, far >> 12); /* a stray that costs little */
    assert_runs("run", "a.bin");
}

static void wrong_usage_exits_with_2(void **state) {
    write_file("a.bin", "", 0);
    assert_exits(2, "unknown command", "analyse");
    assert_exits(2, "--bakend", "run", "a.bin", "--bakend", "seq");
    assert_exits(2, "DATA", "run");
    assert_exits(2, "not one of", "run", "a.bin", "--backend", "gpu");
    assert_exits(2, "section.key=value", "run", "a.bin", "--set", "packs.max_gap");
    assert_exits(2, "the nearest is packs.max_gap", "run", "a.bin", "--set", "max_gap=2");
    assert_exits(2, ".npy", "run", "a.bin", "-o", "h.txt");
    assert_exits(2, "only one", "gen", "--events", "1", "--size", "1MiB", "-o", "set");
    assert_exits(2, "-o DIR", "gen");
    assert_exits(1, "no/h.npy", "run", "gone.bin", "-o",
                 "no/h.npy"); /* the path is checked first */
    assert_int_equal(count_entries("."), 1);
}

static void what_cannot_run_exits_with_3(void **state) {
    write_file("a.bin", "", 0);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    char *saved = visible ? strdup(visible) : NULL;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_exits(3, "gemsxr: ", "run", "a.bin", "--backend", "cuda");
    assert_exits(3, "gemsxr: ", "bench", "a.bin", "--backend", "seq,cuda");
    assert_exits(3, "none of the back ends can run", "bench", "a.bin", "--sweep", "block");
    assert_exits(0, "cuda is left out: ", "bench", "a.bin", "--samples", "1");
    assert_runs("info");
    assert_contains(printed, "not available: ");
    saved ? setenv("CUDA_VISIBLE_DEVICES", saved, 1) : unsetenv("CUDA_VISIBLE_DEVICES");
    free(saved);
}

/* A limit on file size makes writes fail just as a full disk does. */
static void a_failed_write_leaves_earlier_files(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    write_text("h.npy", "old");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    const char *const *const commands[] = {
        ARGUMENTS("run", "set", "-o", "h.npy"),
        ARGUMENTS("gen", "--events", "1e6", "--force", "-o", "set"),
        ARGUMENTS("gen", "--events", "1e6", "-o", "new")};
    for (size_t i = 0; i < GEM_COUNT(commands); i++) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, usual.rlim_max});
        const pid_t child = start_program(built_file("gemsxr"), commands[i]);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(finish_program(child), 1);
        assert_contains(complained, "File too large");
    }
    assert_exits(1, "do not fit on the disk", "gen", "--size", "900000TB", "-o", "new");
    assert_string_equal(read_text("h.npy"), "old");
    assert_int_equal(count_entries("."), 2);
    assert_int_equal(count_entries("set"), 3);
    assert_runs("info", "set", "--verify");
}

static void an_interrupt_leaves_nothing(void **state) {
    for (const int *signal = (const int[]){SIGINT, SIGTERM, 0}; *signal; signal++) {
        const pid_t child = start_program(built_file("gemsxr"),
                                          ARGUMENTS("gen", "--duration", "100s", "-o", "set"));
        for (int tries = 0; tries < 10000 && (count_entries(".") == 0 || count_entries("set") < 3);
             tries++)
            usleep(1000);
        kill(child, *signal);
        assert_int_equal(finish_program(child), 128 + *signal);
        assert_int_equal(count_entries("."), 0);
    }
}

static void a_stream_file_may_have_any_name(void **state) {
    static const char *const names[] = {"s.csv", "s.gz", "s.npy", "s.h5", "s.tpx3"};
    static const uint8_t record[11] = {1, 0, 2, 0, 3};
    for (size_t i = 0; i < GEM_COUNT(names); i++) {
        write_file(names[i], record, sizeof record);
        assert_runs("info", names[i]);
    }
    write_text("s.csv", "channel,charge,time\n1,2\n");
    assert_exits(1, "`gemsxr import s.csv -o DIR`", "info", "s.csv");
}

static void a_histogram_is_not_taken_for_hits(void **state) {
    assert_runs("gen", "--events", "1000", "-o", "set");
    assert_runs("run", "set", "-o", "h.h5");
    assert_runs("run", "set", "-o", "h.npy");
    assert_exits(1, "h.h5 is a histogram", "trace", "h.h5", "-o", "t.csv");
    assert_exits(1, "h.npy is a histogram", "run", "h.npy");
    assert_runs("export", "set", "-o", "hits.h5");
    assert_runs("export", "set", "-o", "hits.npy");
    assert_exits(1, "`gemsxr import hits.h5 -o DIR`", "trace", "hits.h5", "-o", "t.csv");
    assert_exits(1, "`gemsxr import hits.npy -o DIR`", "run", "hits.npy");
    require(mkfifo("pipe.h5", 0600) == 0);
    assert_exits(1, "pipe.h5 is not a regular file", "run", "pipe.h5");
}

TEST_GROUP(test_cli, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(run_prints_and_writes_one_histogram),
                                       scratch_test(the_manuals_example_agrees_with_run),
                                       scratch_test(the_manuals_streaming_example_agrees_with_run),
                                       scratch_test(run_writes_a_histogram_window_by_window),
                                       scratch_test(later_settings_win),
                                       scratch_test(gen_stops_where_asked_and_can_be_repeated),
                                       scratch_test(a_data_set_is_replaced_only_by_force),
                                       scratch_test(verify_finds_a_changed_byte),
                                       scratch_test(bad_data_exits_with_1),
                                       scratch_test(an_oversized_histogram_exits_with_2),
                                       scratch_test(a_stray_time_is_refused_with_its_remedy),
                                       scratch_test(wrong_usage_exits_with_2),
                                       scratch_test(what_cannot_run_exits_with_3),
                                       scratch_test(a_failed_write_leaves_earlier_files),
                                       scratch_test(an_interrupt_leaves_nothing),
                                       scratch_test(a_stream_file_may_have_any_name),
                                       scratch_test(a_histogram_is_not_taken_for_hits)};
    return run_tests_of(tests);
}
