/* Wide records and many channels, from the files to the commands. */
#include <sys/stat.h>

#include "core/data.h"
#include "io/dataset_writer.h"
#include "tests/support/support.h"

/* Two clusters on a card: one across channels 255 and 256, and one on its last channel. */
static const gem_event events[] = {{10, 255, 100}, {10, 256, 300}, {50, 65535, 80}};

static void write_records(FILE *file, gem_record record, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint8_t bytes[GEM_MOST_RECORD_BYTES];
        gem_record_write(record, bytes, events[i], 0);
        fwrite(bytes, gem_record_bytes(record), 1, file);
    }
}

static void write_set(const char *pairs, uint32_t first_channel, size_t count) {
    const gem_settings settings = make_settings(NULL, "%s", pairs);
    const gem_config config = resolve(&settings);
    gem_dataset_writer writer;
    FILE *file;
    assert_ok(gem_dataset_writer_open(&writer, "set", &config, true));
    assert_ok(gem_dataset_writer_add_stream(&writer, first_channel, &file));
    write_records(file, writer.record, count);
    assert_ok(gem_dataset_writer_take_stock(&writer, 0));
    assert_ok(gem_dataset_writer_commit(&writer, &config, false));
    gem_dataset_writer_close(&writer);
}

static json_int_t printed_counter(const char *name) {
    return json_integer_value(json_object_get(json_object_get(printed_json(), "counters"), name));
}

static void a_set_has_the_oldest_format_that_holds_it(void **state) {
    write_set("detector.channels_per_card=256 dataset.record=narrow clusters.rule=pack", 0, 1);
    assert_contains(read_text("set/dataset.ini"), "format = 1\n");
    assert_null(strstr(read_text("set/dataset.ini"), "record"));
    write_set("clusters.rule=local", 0, 1);
    assert_contains(read_text("set/dataset.ini"), "format = 2\n");
    assert_int_equal(file_size("set/stream-000.bin"), 11);
    write_set("detector.channels_per_card=257", 0, 1);
    assert_contains(read_text("set/dataset.ini"), "format = 2\n");
    assert_contains(read_text("set/dataset.ini"), "record = wide\n");
    assert_int_equal(file_size("set/stream-000.bin"), 12);
}

static void wide_records_are_read_from_sets_and_bare_files(void **state) {
    write_set("dataset.record=wide histogram.charge_bins=16", 0, 3);
    assert_runs("run", "set", "--json");
    assert_int_equal(printed_counter("accepted"), 2);
    assert_exits(2, "these data have wide records", "run", "set", "--set", "dataset.record=narrow");
    assert_runs("run", "set/stream-000.bin", "--json", "--set", "dataset.record=wide", "--set",
                "histogram.charge_bins=16");
    assert_int_equal(printed_counter("accepted"), 2);
    assert_exits(1, "set dataset.record=wide", "run", "set/stream-000.bin");
    write_set("", 0, 1);
    assert_exits(2, "these data have narrow records", "run", "set", "--set", "dataset.record=wide");
}

static void the_pack_rule_ends_at_channel_65535(void **state) {
    write_set("dataset.record=wide histogram.charge_bins=16", 1, 2);
    assert_runs("run", "set");
    write_set("dataset.record=wide histogram.charge_bins=16", 1, 3);
    assert_exits(1, "channel 65536, above 65535, where the pack rule ends; clusters.rule=local",
                 "run", "set");
}

static void wrapped_streams_share_one_record(void **state) {
    uint8_t bytes[GEM_WIDE_BYTES];
    gem_record_write(GEM_WIDE, bytes, events[2], 0);
    gem_data *data;
    assert_ok(gem_data_new(&data));
    assert_ok(gem_data_wrap_wide(data, bytes, 1, 983040));
    assert_int_equal(gem_span_event(&data->streams.span[0], 0).channel, 1048575);
    assert_int_equal(resolve(&data->settings).dataset.record, GEM_WIDE);
    assert_fails(gem_data_wrap_wide(data, bytes, 1, 983041), GEM_FAILED, "above 1048575");
    assert_fails(gem_data_wrap(data, bytes, 1, 0), GEM_INVALID, "cannot join");
    gem_data_free(data);
}

TEST_GROUP(test_wide, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(a_set_has_the_oldest_format_that_holds_it),
                                       scratch_test(wide_records_are_read_from_sets_and_bare_files),
                                       scratch_test(the_pack_rule_ends_at_channel_65535),
                                       cmocka_unit_test(wrapped_streams_share_one_record)};
    return run_tests_of(tests);
}
