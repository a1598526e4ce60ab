/* Two dimensions: many channels, columns of x and y or of planes, and Timepix3 files. */
#include "core/data.h"
#include "tests/io/importing.h"

#define LOCAL "--set", "clusters.rule=local"
#define TIMEPIX(...) "import", "--force", "-o", "set", __VA_ARGS__
#define PERIOD (UINT64_C(1) << 34)

static void assert_streams(size_t count, gem_record record) {
    gem_data *data;
    assert_ok(gem_data_open((const char *[]){"set"}, 1, 0, &data));
    assert_int_equal(data->streams.count, count);
    assert_int_equal(data->streams.span[0].record, record);
    gem_data_free(data);
}

static void import_widens_the_cards_only_when_it_must(void **state) {
    write_text("h.csv", HEADER "65535,7,2\n300,8,1\n0,9,3\n");
    assert_imports("300,8,1\n65535,7,2\n0,9,3\n", "h.csv");
    assert_streams(3, GEM_NARROW);
    assert_contains(read_text("set/dataset.ini"), "format = 1");
    assert_imports("300,8,1\n65535,7,2\n0,9,3\n", "h.csv", "--set",
                   "detector.channels_per_card=512");
    assert_streams(2, GEM_WIDE);

    const char *rows = "65536,8,1\n1048575,65535,2\n0,9,3\n";
    write_text("h.csv", HEADER "1048575,65535,2\n65536,8,1\n0,9,3\n");
    assert_refuses("--set clusters.rule=local", "h.csv");
    assert_refuses("comes to 1048576, above 1048575", "h.csv@1", LOCAL);
    assert_imports(rows, "h.csv", LOCAL);
    assert_streams(3, GEM_WIDE);
    assert_imports(rows, "set");
    assert_imports("65535,65535,2\n", "set/stream-002.bin", "--set", "dataset.record=wide");
}

static void import_takes_x_and_y(void **state) {
#define XY "h.csv", "--columns", "x=col,y=row"
    write_text("h.csv", "row,col,charge,time\n2,9,50,7\n0,3,60,5\n");
    assert_imports("3,60,5\n29,50,7\n", XY, "--set", "readout.columns=10");
    assert_contains(read_text("set/dataset.ini"), "layout = square");
    assert_refuses("h.csv:2: col: '9' is out of range", XY, "--set", "readout.columns=9");
    assert_exits(2, "readout.columns", IMPORT(XY));
    assert_exits(2, "need pads", IMPORT(XY, "--set", "readout.layout=row"));
    assert_exits(2, "both x and y", IMPORT("h.csv", "--columns", "x=col"));
    assert_exits(2, "both x and y", IMPORT(XY, "--columns", "channel=col"));
    assert_exits(2, "both x and y", IMPORT(XY, "--columns", "plane=row"));
    assert_exits(2, "need pads", IMPORT(XY, "--profile", "xy"));
}

#define PLANES "h.csv", "--columns", "plane=side,channel=strip", "--set", "readout.columns=8"
#define PLANES_HEADER "side,strip,charge,time\n"

static void import_takes_planes(void **state) {
    write_text("h.csv", PLANES_HEADER "u,7,50,7\n0,3,60,5\n1,0,70,6\nY,2,80,8\n");
    assert_imports_quietly("3,60,5\n8,70,6\n23,50,7\n10,80,8\n", PLANES);
    assert_contains(read_text("set/dataset.ini"), "layout = xyu\n");
    assert_imports_quietly("3,60,5\n8,70,6\n10,80,8\n", PLANES, "--where", "side!=U");
    assert_contains(read_text("set/dataset.ini"), "layout = xy\n");
    assert_warns("plane 2 (U) has no hits", PLANES, "--where", "side!=U", "--set",
                 "readout.layout=xyu");
    assert_contains(read_text("set/dataset.ini"), "layout = xyu\n");
    assert_refuses("are 0 and 1, or X and Y", PLANES, "--set", "readout.layout=xy");
    assert_refuses("h.csv:2: strip: '7' is out of range (0 to 6); readout.columns is 7", PLANES,
                   "--set", "readout.columns=7");
    assert_exits(2, "needs strip planes", IMPORT(PLANES, "--set", "readout.layout=square"));
    assert_exits(2, "need readout.columns", IMPORT("h.csv", "--columns", "plane=side"));

    write_text("h.csv", PLANES_HEADER "1,3,60,5\n2,0,70,6\n3,0,70,6\n");
    assert_refuses("h.csv:4: side: '3' is out of range", PLANES);
    assert_warns("plane 0 (X) has no hits", PLANES, "--where", "side<3");
}

/* Only HDF5 carries the settings, so the other formats name them. */
static void assert_places_come_back(const char *columns, const char *layout, const char *named) {
    static const char *const files[] = {"e.csv", "e.npy", "e.h5", "e.raw"};
    assert_runs("export", "first");
    char *rows = strdup(printed + strlen(HEADER));
    require(rows);
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        const bool is_hdf5 = i == 2, is_raw = i == 3;
        assert_runs("export", "first", "-o", files[i], is_raw ? "--layout" : "--columns",
                    is_raw ? layout : columns);
        assert_imports_quietly(rows, files[i], "--columns", named,
                               is_hdf5 ? NULL : "--profile=first/dataset.ini",
                               is_raw ? "--layout" : NULL, layout);
        char *settings = strdup(read_text("first/dataset.ini"));
        require(settings);
        assert_string_equal(read_text("set/dataset.ini"), settings);
        free(settings);
    }
    free(rows);
}

static void export_writes_places_that_import_reads(void **state) {
#define FIRST(layout)                                                                              \
    "import", "h.csv", "-o", "first", "--force", "--clock", "1GHz", LOCAL, "--set",                \
        "readout.columns=10", "--set", layout
    write_text("h.csv", HEADER "3,60,5\n29,50,7\n10,40,8\n");
    assert_runs(FIRST("readout.layout=hexagonal"));
    assert_places_come_back("x,y,charge,time", "y:u4be,x:u4be,charge:u8,time:u8", "x,y");
    assert_string_equal(read_text("e.csv"), "x,y,charge,time\n3,0,60,5\n9,2,50,7\n0,1,40,8\n");
    assert_exits(2, "only strip planes", "export", "first", "--columns", "plane");

    assert_runs(FIRST("readout.layout=xyu"));
    /* The settings have planes, so that column need not be named. */
    assert_places_come_back("plane,channel,charge,time", "plane:u8,channel:u8,charge:u8,time:u8",
                            "time");
    assert_string_equal(read_text("e.csv"),
                        "plane,channel,charge,time\n0,3,60,5\n2,9,50,7\n1,0,40,8\n");
    assert_imports_quietly("3,60,5\n29,50,7\n10,40,8\n", "first");
    assert_exits(2, "only pads", "export", "first", "--columns", "x");
}

static void large_cards_make_bare_streams_wide(void **state) {
    enum { EVENTS = GEM_NARROW_BYTES }; /* so that the length suits either record */
    uint8_t wide[EVENTS][GEM_WIDE_BYTES], narrow[EVENTS + 1][GEM_NARROW_BYTES];
    for (uint32_t i = 0; i < EVENTS; i++)
        gem_record_write(GEM_WIDE, wide[i], (gem_event){i, 300, 7}, 0);
    write_file("w.bin", wide, sizeof wide);
    assert_runs("export", "w.bin", "--profile", "pads");
    assert_contains(printed, HEADER "300,7,0\n300,7,1\n");
    char *rows = strdup(printed + strlen(HEADER));
    assert_imports_quietly(rows, "w.bin", "--profile", "pads");
    free(rows);

    for (uint32_t i = 0; i <= EVENTS; i++)
        gem_record_write(GEM_NARROW, narrow[i], (gem_event){i, 3, 7}, 0);
    write_file("n.bin", narrow, sizeof narrow);
    assert_warns("was read as channel:u16le", "n.bin", "--profile", "pads");
}

static uint64_t chunk(uint64_t chip, uint64_t words) {
    return 0x33585054 | chip << 32 | 8 * words << 48;
}

static uint64_t hit(uint64_t x, uint64_t y, uint64_t charge, uint64_t time) {
    const uint64_t address = x / 2 << 9 | y / 4 << 3 | x % 2 << 2 | y % 4;
    const uint64_t fine = -time % 16, clock = (time + fine) % PERIOD / 16;
    return UINT64_C(0xB) << 60 | address << 44 | clock % 16384 << 30 | charge << 20 | fine << 16 |
           clock >> 14;
}

#define write_words(path, ...)                                                                     \
    write_file(path, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void import_reads_timepix_chips(void **state) {
    const uint64_t trigger = UINT64_C(0x6F) << 56;
    write_words("a.tpx3", chunk(0, 3), hit(255, 254, 1023, 1000001), trigger, hit(3, 6, 5, 999),
                chunk(1, 0), chunk(2, 2), trigger, hit(0, 1, 9, 16000));
    assert_runs(TIMEPIX("a.tpx3"));
    assert_contains(printed, "3 events in 2 streams; 2 words were not hits");
    expect_quiet_rows(0, "1539,5,999\n131328,9,16000\n65279,1023,1000001\n");
    assert_contains(read_text("set/dataset.ini"), "clock_hz = 640000000");
    assert_runs("run", "set");
    assert_exits(1, "`gemsxr import a.tpx3 -o DIR`", "run", "a.tpx3", "--allow-truncated");
    assert_exits(2, "not strip planes", TIMEPIX("a.tpx3", "--set", "readout.layout=xy"));
    /* An option that changes nothing takes the hits the long way, as rows of a table. */
    expect_quiet_rows(gemsxr(TIMEPIX("a.tpx3", "--where", "y<256")),
                      "1539,5,999\n131328,9,16000\n65279,1023,1000001\n");
    expect_quiet_rows(gemsxr(TIMEPIX("a.tpx3", "--time-offset", "25ns")),
                      "1539,5,1015\n131328,9,16016\n65279,1023,1000017\n");
    expect_rows(gemsxr(TIMEPIX("a.tpx3", "--where", "x<100", "--where", "card=0")), "1539,5,999\n");
    write_text("c.csv", "card,channel,strip\n0,1539,1\n0,65279,none\n2,256,2\n");
    expect_rows(gemsxr(TIMEPIX("a.tpx3", "--cabling", "c.csv")), "1,5,999\n2,9,16000\n");
    assert_exits(1, "no column 'tot'", TIMEPIX("a.tpx3", "--where", "tot>1"));
    assert_exits(2, "ticks of 1.5625 ns", TIMEPIX("a.tpx3", "--clock", "40MHz"));
    assert_exits(2, "needs --cabling", TIMEPIX("a.tpx3", "--set", "readout.columns=512"));
    assert_exits(2, "needs no", TIMEPIX("a.tpx3", "--time-bits", "34"));

    /* A hit whose low bytes spell the mark of a chunk is still a hit. */
    write_words("a.tpx3", chunk(0, 1), UINT64_C(0xB) << 60 | chunk(0, 0));
    expect_quiet_rows(gemsxr(TIMEPIX("a.tpx3")), "0,821,5390729208\n");
    write_words("a.tpx3", chunk(16, 1), hit(0, 0, 1, 1));
    assert_exits(1, "at byte 8: its channel comes to 1048576", TIMEPIX("a.tpx3"));
}

static void import_unwraps_timepix_time(void **state) {
    write_words("a.tpx3", chunk(0, 1), hit(0, 0, 1, PERIOD - 100), chunk(1, 2),
                hit(0, 0, 2, PERIOD + 5), hit(0, 0, 3, PERIOD - 3));
    write_words("b.tpx3", chunk(0, 2), hit(0, 0, 4, PERIOD * 3 / 2), hit(0, 0, 5, 2 * PERIOD + 1));
    expect_quiet_rows(gemsxr(TIMEPIX("a.tpx3", "b.tpx3")),
                      "0,1,17179869084\n65536,3,17179869181\n65536,2,17179869189\n"
                      "0,4,25769803776\n0,5,34359738369\n");
    /* Another first channel is another camera, with a clock of its own. */
    write_words("c.tpx3", chunk(0, 1), hit(0, 0, 6, 50));
    expect_quiet_rows(gemsxr(TIMEPIX("b.tpx3", "c.tpx3@65536")),
                      "65536,6,50\n0,4,8589934592\n0,5,17179869185\n");
    write_words("d.tpx3", chunk(0, 2), hit(0, 0, 1, 50), hit(0, 0, 2, PERIOD - 2));
    expect_quiet_rows(gemsxr(TIMEPIX("d.tpx3")), "0,2,17179869182\n0,1,17179869234\n");
    assert_exits(1, "in their order", TIMEPIX("c.tpx3", "d.tpx3"));
}

static void import_keeps_the_whole_hits_of_a_damaged_timepix_file(void **state) {
    const uint64_t words[] = {chunk(0, 2), hit(1, 0, 1, 10), hit(2, 0, 2, 20)};
    for (size_t bytes = 16; bytes < sizeof words; bytes += 3) {
        write_file("a.tpx3", words, bytes);
        assert_exits(0, "was cut short", TIMEPIX("a.tpx3"));
        expect_rows(0, "1,1,10\n");
    }
    write_words("a.tpx3", chunk(0, 1), words[1], 0, words[1], chunk(0, 1), words[2]);
    assert_exits(0, "2 words lie in no chunk", TIMEPIX("a.tpx3"));
    expect_rows(0, "1,1,10\n2,2,20\n");
    write_file("a.dat", words, sizeof words);
    assert_refuses("a file named .tpx3", "a.dat");
    write_text("a.tpx3", HEADER);
    assert_exits(1, "not a Timepix3 file", TIMEPIX("a.tpx3"));
}

static void import_warns_of_merged_planes_and_rows(void **state) {
    write_text("h.csv", "plane,x,y,charge,time\nX,3,0,60,5\nY,3,0,70,6\nY,3,1,80,7\n");
    assert_warns("give --columns x,y", "h.csv", "--columns", "channel=x");
    assert_warns("column plane is not used", "h.csv", "--columns", "x,y", "--set",
                 "readout.columns=8");
    write_text("h.csv", "plane," HEADER "0,3,60,5\n1,4,70,6\n1,3,80,7\n");
    assert_warns("merged on channel 3; for strip planes add plane to --columns", "h.csv");
    assert_imports_quietly("3,60,5\n4,70,6\n", "h.csv", "--where", "time<7");
    /* A column that is only watched never has a table refused. */
    write_text("h.csv", "plane,plane," HEADER "a,b,3,60,5\n");
    assert_imports_quietly("3,60,5\n", "h.csv");
    run_python("import h5py, numpy\n"
               "rows = numpy.array([(b'top', 3, 60, 5)], [('plane', 'S3'), ('channel', 'u2'), "
               "('charge', 'u2'), ('time', 'u8')])\n"
               "with h5py.File('rows.h5', 'w') as file: file['events'] = rows\n"
               "with h5py.File('columns.h5', 'w') as file:\n"
               "    for name in 'channel', 'charge', 'time': file['events/' + name] = rows[name]\n"
               "    file['events/plane'] = [0, 1]\n");
    assert_imports_quietly("3,60,5\n", "rows.h5");
    assert_imports_quietly("3,60,5\n", "columns.h5");
}

TEST_GROUP(test_import_pads, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(import_widens_the_cards_only_when_it_must),
        scratch_test(import_takes_x_and_y),
        scratch_test(import_takes_planes),
        scratch_test(export_writes_places_that_import_reads),
        scratch_test(large_cards_make_bare_streams_wide),
        scratch_test(import_reads_timepix_chips),
        scratch_test(import_unwraps_timepix_time),
        scratch_test(import_keeps_the_whole_hits_of_a_damaged_timepix_file),
        scratch_test(import_warns_of_merged_planes_and_rows)};
    return run_tests_of(tests);
}
