/* Wide records and many channels, from the files to the commands. */
#include "bench/summary.h"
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

#define LAST_CARD "clusters.rule=local dataset.record=wide histogram.charge_bins=16"

static void a_calibration_reaches_the_last_channel(void **state) {
    write_set(LAST_CARD " histogram.first_channel=983040", 983040, 3);
    write_text("gains.csv", "channel,gain,mask\n983296,2,0\n1048575,1,1\n");
    assert_runs("run", "set", "--json", "--calibration", "gains.csv");
    assert_int_equal(printed_counter("masked"), 1);
    assert_int_equal(printed_counter("out_of_range"), 1);
    write_text("gains.csv", "channel,mask\n1048576,1\n");
    assert_exits(1, "1048575", "run", "set", "--calibration", "gains.csv");
}

static void info_and_export_show_high_channels(void **state) {
    write_set(LAST_CARD, 983040, 3);
    assert_runs("info", "set", "--verify");
    assert_contains(printed, "3 (36 B, in wide records)");
    assert_runs("export", "set", "--columns", "channel,card_channel");
    assert_string_equal(printed, "channel,card_channel\n983295,255\n983296,256\n1048575,65535\n");
    assert_runs("export", "set", "-o", "high.npy");
    assert_runs("export", "set", "-o", "high.h5");
    assert_exits(1, "does not fit", "export", "set", "--layout", "channel:u16le", "-o", "high.raw");
    write_set(LAST_CARD, 1, 2);
    assert_runs("export", "set", "-o", "low.npy");
    run_python("import numpy as np, h5py\n"
               "high, low = np.load('high.npy')['channel'], np.load('low.npy')['channel']\n"
               "assert high.dtype == '<u4' and high[2] == 1048575 and low.dtype == '<u2'\n"
               "assert h5py.File('high.h5')['events']['channel'][2] == 1048575");
}

static void results_count_the_bytes_of_wide_records(void **state) {
    write_set(LAST_CARD, 0, 2);
    assert_runs("bench", "set", "--backend", "cpu", "--samples", "1", "--axis", "threads=1", "-o",
                "result.json");
    gem_summary summary;
    assert_ok(gem_summary_read("result.json", &summary));
    assert_true(summary.entries[0].bytes == 24);
    assert_true(gem_json_number_at(summary.context, "format") == 2);
    gem_summary_release(&summary);
}

static gem_status take_nothing(void *context, const gem_slice *slice) {
    return GEM_OK;
}

static void a_live_analysis_keeps_its_rule_and_readout(void **state) {
    static const char pads[] =
        "detector.channels=64 clusters.rule=local readout.layout=square readout.columns=8";
    static const char *const changes[][2] = {
        {"readout.columns=4", "readout.columns cannot change"},
        {"readout.layout=row", "readout.layout cannot change"},
        {"readout.layout=row clusters.rule=pack", "clusters.rule cannot change"}};
    gem_settings settings = make_settings(NULL, "%s", pads);
    gem_live *live;
    uint64_t slice = 1, version;
    assert_ok(gem_live_open((uint32_t[]){0}, 1, &settings, NULL, take_nothing, NULL, &live));
    for (size_t i = 0; i < GEM_COUNT(changes); i++) {
        settings = make_settings(NULL, "%s %s", pads, changes[i][0]);
        assert_fails(gem_live_change(live, &settings, &slice, &version), GEM_INVALID,
                     changes[i][1]);
    }
    settings = make_settings(NULL, "%s clusters.max_size=9", pads);
    assert_ok(gem_live_change(live, &settings, &slice, &version));
    assert_int_equal(version, 1);
    gem_live_free(live);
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
                                       scratch_test(a_calibration_reaches_the_last_channel),
                                       scratch_test(info_and_export_show_high_channels),
                                       scratch_test(results_count_the_bytes_of_wide_records),
                                       cmocka_unit_test(a_live_analysis_keeps_its_rule_and_readout),
                                       cmocka_unit_test(wrapped_streams_share_one_record)};
    return run_tests_of(tests);
}
