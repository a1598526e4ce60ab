/* import, as a user meets it. What it made is read back with export. */
#include "core/record.h"
#include "tests/io/importing.h"

static void import_reads_csv_as_people_save_it(void **state) {
    static const char *const files[] = {
        "channel,charge,time\n3,1200,50\n70,45,12\n",
        "TIME,note,Channel,Charge\n50,\"a, \"\"b\"\"\nc\",3,1200\n12,,70,45",
        "channel;charge;time\r\n3;1200,0;50\r\n;;\r\n\r\n70;45;12\r\n",
        "channel\tcharge\ttime\r3\t1200.0\t50\r70\t45\t1.2e1\r",
        "\xEF\xBB\xBF\"channel\", \"charge\", \"time\"\n\"3\", \"1200\" , 50 \n 70,45,12,\n",
        "Shot 7, plane 0\n\nchannel,charge,time\n# a remark\n3,1200,50\n70,45,12\n",
        "The channel and charge and time of hits\nchannel,charge,time\n3,1200,50\n70,45,12\n",
        "Hits by channel charge time\nShot 7\n\nchannel charge time\n  3 1200   50\n70 45 12\n",
        "# channel charge time\n# from numpy\n3.000e+00 1.200e+03 5.000e+01\n70 45 12\n",
        "channel,charge,time\n3,1200,50\n\xEF\xBB\xBF\x63hannel,charge,time\n70,45,12\n"};
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        write_text("h.csv", files[i]);
        assert_imports("70,45,12\n3,1200,50\n", "h.csv");
    }
}

static void import_names_the_line_of_a_bad_value(void **state) {
    static const char *const cases[][2] = {
        {"65536,1,1", "h.csv:4: its channel comes to 65536, above 65535"},
        {"1,65536,1", "h.csv:4: charge: '65536' is out of range"},
        {"1,-1,1", "h.csv:4: charge: '-1' is negative"},
        {"1,1.5,1", "h.csv:4: charge: '1.5' is not a whole number"},
        {"1,1,18446744073709551616", "h.csv:4: time: '18446744073709551616' has more digits"},
        {"1,1,3.75122E+09", "h.csv:4: time: '3.75122E+09' has been rounded"},
        {"1,\"1,000\",1", "h.csv:4: charge: '1,000' may have decimals or thousands"},
        {"#DIV/0!,1,1", "h.csv:4: channel: '#DIV/0!' is not a number"},
        {"#N/A,1,1", "h.csv:4: channel: '#N/A' is not a number"},
        {"####,1,1", "h.csv:4: channel: '####' is not a number"},
        {"1,,1", "h.csv:4: charge is empty"},
        {"1,1", "h.csv:4: the row ends before its time"},
        {"1,\"1,1", "h.csv:4: a quote is not closed"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, HEADER "1,1,1\n\n%s\n2,2,2\n", cases[i][0]);
        write_text("h.csv", text);
        assert_refuses(cases[i][1], "h.csv");
        assert_int_equal(count_entries("."), 1);
    }
}

static void import_says_what_is_wrong_with_a_table(void **state) {
    static const char *const cases[][2] = {
        {"", "h.csv is empty"},
        {"Shot 7\nstrip;charge;time\n", "no column 'channel'; its header, at line 2, seems to be"},
        {"channel,time,charge,Time\n", "h.csv:1: two columns are named 'time'"},
        {"channel charge time\n1 2\n", "h.csv:2: 2 fields, under a header of 3"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("h.csv", cases[i][0]);
        assert_refuses(cases[i][1], "h.csv");
    }
    write_file("h.csv", "\xFF\xFEt\0i\0", 6);
    assert_refuses("UTF-16", "h.csv");
    write_text("h.csv", HEADER "1,1,200,5\n");
    assert_exits(0, "h.csv:2: more fields than the header names", IMPORT("h.csv"));
    write_text("h.csv", HEADER);
    assert_imports("", "h.csv");
}

static void import_keeps_64_bit_times(void **state) {
    write_text("h.csv", HEADER "65535,65535,18446744073709551615\n0,0,9007199254740993.0\n");
    assert_imports("0,0,9007199254740993\n65535,65535,18446744073709551615\n", "h.csv");
    assert_imports("0,0,3002399751580331\n65535,65535,6148914691236517205\n", "h.csv",
                   "--time-scale", "1/3");
    assert_refuses("h.csv:2: time passes 2^64 - 1", "h.csv", "--time-offset", "1");
    assert_refuses("h.csv:2: time passes 2^64 - 1", "h.csv", "--time-scale", "2");
}

static void import_reads_compass(void **state) {
    write_text("ch0.csv", "BOARD;CHANNEL;TIMETAG;ENERGY;ENERGYSHORT;FLAGS\r\n"
                          "0;0;97876200000006;798;135;0x4000;1;2745;2742\r\n");
    write_text("ch1.csv", "BOARD;CHANNEL;TIMETAG;ENERGY;ENERGYSHORT;FLAGS\r\n"
                          "0;1;97876199999999;9;1;0x4000\r\n");
    assert_runs(IMPORT("ch0.csv", "ch1.csv", "--columns", "charge=energy, time=timetag",
                       "--time-scale", "1ps"));
    assert_string_equal(complained, "");
    expect_rows(0, "1,9,97876199999\n0,798,97876200000\n");
}

static void import_picks_rows(void **state) {
    write_text("h.csv", "plane,kind,strip,adc,tick\n0,x,1,10,5\n1,x,2,-20,6\n0.0,U,3,30,4\n");
#define NAMED "h.csv", "--columns", "channel=strip,charge=adc,time=tick"
    assert_runs(IMPORT(NAMED, "--where", "plane=0"));
    assert_string_equal(printed, "set: 2 events in 1 stream; --where left out 1\n");
    expect_rows(0, "3,30,4\n1,10,5\n");
    assert_imports("3,30,4\n", NAMED, "--where", "plane=0", "--where", "Kind=u");
    assert_refuses("--where matches none of the 3 rows", NAMED, "--where", "plane=2");
    assert_refuses("no column 'side'", NAMED, "--where", "side=2");
}

static void write_npy(const char *type, const char *rest, const void *data, size_t bytes) {
    char file[256] = "\x93NUMPY\1\0\x76\0";
    char header[128];
    snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': %s}", type, rest);
    snprintf(file + 10, sizeof file - 10, "%-117s\n", header);
    memcpy(file + 128, data, bytes);
    write_file("h.npy", file, 128 + bytes);
}

static void import_reads_npy(void **state) {
    const int64_t numbers[] = {1, 2, 30, 4, 5, 6};
    write_npy("'<i8'", "False, 'shape': (2, 3)", numbers, sizeof numbers);
    assert_imports("4,5,6\n1,2,30\n", "h.npy");
    assert_imports("30,2,1\n6,5,4\n", "h.npy", "--columns", "channel=2,time=0");
    write_npy("'<i8'", "True, 'shape': (2, 3)", numbers, sizeof numbers);
    assert_imports("1,30,5\n2,4,6\n", "h.npy");
    write_npy("'<i8'", "False, 'shape': (3, 3)", numbers, sizeof numbers);
    assert_refuses("h.npy is shorter than its header says", "h.npy");
    write_npy("'<i8'", "False, 'shape': (6,)", numbers, sizeof numbers);
    assert_refuses("h.npy is no table", "h.npy");
    write_npy("[('Time', '>u2'), ('', '|V1'), ('charge', '|i1'), ('channel', '|u1')]",
              "False, 'shape': (2,)", "\1\2x\3\4\0\0x\xFF\0", 10);
    assert_imports("4,3,258\n", "h.npy", "--where", "channel=4");
    assert_refuses("h.npy: record 1: charge: '-1' is negative", "h.npy");

    /* The double nearest to 1e-6 is a little less. */
    write_npy("'<f8'", "False, 'shape': (1, 3)", (double[]){1, 2, 1e-6}, 24);
    assert_imports("1,2,1000\n", "h.npy", "--time-scale", "1s");
    assert_refuses("record 0: time: '1e-06' is not a whole number", "h.npy");
    write_npy("'<f8'", "False, 'shape': (1, 3)", (double[]){1, 2, 0x1p60}, 24);
    assert_refuses("record 0: time: a float cannot hold", "h.npy");
}

static void import_reads_raw_records(void **state) {
    write_file("h.raw", "HEAD\1\0\0\0\0\2\x10\x27\1\2x\0\0\0\0\0\7\1\0\0\3x", 26);
    assert_imports("3,1,7\n258,10000,1099511627778\n", "h.raw", "--layout",
                   "header:4,time:u48be,charge:u16le,channel:u16be,skip:1");
    assert_refuses("2 records of 11 bytes, and 4 stray bytes", "h.raw", "--layout",
                   "time:u48be,charge:u16le,channel:u16be,skip:1");
    assert_refuses("h.raw: record 0: charge: 1212498244 is out of range", "h.raw", "--layout",
                   "charge:u32be,time:u8,channel:u8,skip:20");
    assert_refuses("no field 'time'; its fields are charge, channel", "h.raw", "--layout",
                   "charge:u8,channel:u8");

    write_file("h.raw", "\x12\x34\x56\x78", 4);
    assert_imports("2,837,1656\n", "h.raw", "--where", "kind=1", "--layout",
                   "kind:u4be,channel:u4be,charge:u12be,time:u12be");
    assert_imports("1,1588,1925\n", "h.raw", "--layout",
                   "skip:u4le,channel:u4le,charge:u12le,time:u12le");

    static const char *const layouts[][2] = {{"time:u16", "needs its order"},
                                             {"time:u65le", "is not a type"},
                                             {"time:u12le", "whole bytes; this has 12 bits"},
                                             {"time:u4le,charge:u4be", "shares a byte"},
                                             {"time:u8,Time:u8", "two fields are named"}};
    for (size_t i = 0; i < GEM_COUNT(layouts); i++)
        assert_exits(2, layouts[i][1], IMPORT("h.raw", "--layout", layouts[i][0]));
}

static void import_deals_channels_to_cards(void **state) {
    write_text("a.csv", HEADER "1,10,5\n");
    write_text("b.csv", HEADER "1,20,4\n");
    assert_imports("201,20,4\n1,10,5\n", "a.csv", "b.csv@200");
    assert_runs("export", "set", "--columns", "stream,card_channel");
    assert_string_equal(printed, "stream,card_channel\n1,9\n0,1\n");
    assert_runs(IMPORT("a.csv", "b.csv@200", "--set", "detector.channels_per_card=256"));
    assert_int_equal(count_entries("set"), 2);
    assert_refuses("b.csv:2: its channel comes to 65536", "b.csv@65535");
    assert_exits(1, "--force", "import", "a.csv", "-o", "set");
}

static void import_follows_a_cabling_table(void **state) {
    write_text("h.csv", "board,channel,charge,time\n0,1,10,5\n1,1,20,6\n1,2,30,7\n");
#define BOARDS "h.csv", "--columns", "card=board"
    assert_exits(0, "cards 0 and 1 both have hits on channel 1", IMPORT(BOARDS));
    write_text("c.csv", BOM "Which card and channel a strip has\r\nStrip;Card;Channel\r\n"
                            "\"100\";0;1\r\n\r\n7,0; 1 ;1\r\nnone;1;2");
    assert_runs(IMPORT(BOARDS, "--cabling", "c.csv"));
    assert_contains(printed, "1 were on no strip");
    expect_rows(0, "100,10,5\n7,20,6\n");

    /* Without a column, a card is a file, or a stream. */
    write_text("a.csv", HEADER "1,10,5\n");
    assert_imports("7,10,5\n100,10,5\n", "a.csv", "a.csv", "--cabling", "c.csv");
    assert_runs(IMPORT("a.csv", "a.csv@64"));
    assert_imports("7,10,5\n100,10,5\n", "set", "--cabling", "c.csv");

    write_text("c.csv", "card,channel,strip\n0,1,5\n");
    assert_refuses("h.csv:3: the cabling table lacks card 1, channel 1", BOARDS, "--cabling",
                   "c.csv");
    write_text("c.csv", "card,channel,strip\n0,1,5\n0,1,6\n");
    assert_refuses("c.csv lists card 0, channel 1 twice", BOARDS, "--cabling", "c.csv");
    write_text("c.csv", "card,channel,strip\n0,1,1048576\n");
    assert_refuses("c.csv:2: strip: '1048576' is out of range", BOARDS, "--cabling", "c.csv");
}

static void import_warns_without_a_clock(void **state) {
    write_text("h.csv", HEADER "1,10,5\n");
    assert_exits(0, "warning: no --clock", "import", "h.csv", "-o", "a");
    assert_runs("import", "h.csv", "--clock", "25ns", "-o", "b");
    assert_string_equal(complained, "");
    assert_contains(read_text("b/dataset.ini"), "clock_hz = 40000000\n");
    assert_runs("import", "b", "-o", "c");
    assert_string_equal(complained, "");
    assert_contains(read_text("c/dataset.ini"), "clock_hz = 40000000\n");
}

static void import_takes_profiles_as_people_save_them(void **state) {
    write_text("h.csv", HEADER "1,10,5\n");
    write_text("p.ini",
               BOM "[Dataset]\r\n\r\n\tClock_Hz = \"125.0\"\r\n[packs]\r\nmax_gap =\xC2\xA0'7'");
    assert_runs("import", "h.csv", "--profile", "p.ini", "-o", "set");
    assert_string_equal(complained, "");
    assert_contains(read_text("set/dataset.ini"), "clock_hz = 125\n");
    assert_contains(read_text("set/dataset.ini"), "max_gap = 7\n");
}

static void import_reads_calibrations_as_people_save_them(void **state) {
    write_text("h.csv", HEADER "1,10,5\n2,10,5\n");
    assert_runs(IMPORT("h.csv"));
    write_text("c.csv", "Gain of each channel\nChannel;Gain;Mask\n1;1,25;0\n2;;1\n");
    assert_runs("run", "set", "--threads", "1", "--calibration", "c.csv", "--json");
    assert_contains(printed, "\"masked\": 1");
    write_text("c.csv", "channel,gain\n1,1,25\n");
    assert_exits(1, "c.csv:2: more fields than the header names", "run", "set", "--calibration",
                 "c.csv");
}

static void import_unwraps_counters(void **state) {
    /* 254 comes late, from before the counter rolled over. */
    write_text("h.csv", HEADER "1,1,250\n1,2,3\n1,3,254\n1,4,180\n1,5,10\n");
    assert_imports("1,1,250\n1,3,254\n1,2,259\n1,4,436\n1,5,522\n", "h.csv", "--time-bits", "8");
    assert_refuses("h.csv:2: time: '250' is out of range (0 to 127)", "h.csv", "--time-bits", "7");
    write_text("h.csv", "card," HEADER "0,1,1,250\n0,1,2,3\n1,2,3,100\n");
    assert_imports("2,3,100\n1,1,250\n1,2,259\n", "h.csv", "--time-bits", "8");
    assert_imports("2,3,201\n1,1,501\n1,2,519\n", "h.csv", "--time-bits", "8", "--time-scale", "2",
                   "--time-offset", "1");
}

static void import_aligns_clocks(void **state) {
    write_text("a.csv", HEADER "1,1,103\n");
    write_text("b.csv", HEADER "2,2,200\n");
    assert_imports("1,1,25\n2,2,50\n", "a.csv", "b.csv", "--time-scale", "0.25");
    assert_imports("2,2,50\n1,1,103\n", "a.csv", "b.csv", "--time-offset", "b.csv=-150");
    assert_imports("2,2,199\n1,1,1103\n", "a.csv", "b.csv", "--time-offset", "1us,-1");
    assert_refuses("a.csv:2: time comes to less than 0", "a.csv", "--time-offset", "-104");
    assert_warns("--time-offset: '2.6ns' is rounded to 3 ticks", "a.csv", "--time-offset",
                 "-2.6ns");
    expect_rows(0, "1,1,100\n");
    assert_exits(2, "'c.csv=1' names none", IMPORT("a.csv", "--time-offset", "c.csv=1"));
    assert_exits(2, "2 offsets do not suit", IMPORT("a.csv", "--time-offset", "1,2"));
    assert_exits(2, "--time-scale", IMPORT("a.csv", "--time-scale", "0"));
    write_text("a.csv", HEADER "1,1,12.75\n");
    assert_imports("1,1,12750\n", "a.csv", "--time-scale", "1us");
    assert_imports("1,1,12\n", "a.csv", "--time-scale", "1ns");
}

static int by_time_then_charge(const void *left, const void *right) {
    const gem_event a = gem_record_read(GEM_NARROW, left, 0),
                    b = gem_record_read(GEM_NARROW, right, 0);
    return a.time != b.time ? (a.time > b.time) - (a.time < b.time) : (int)a.charge - (int)b.charge;
}

/* Charges count up, so that they show whether equal times keep their order. */
/* The times rise by `step` from one event to the next, but for their random part. */
static void assert_repairs_stream(uint64_t step, uint64_t jumps) {
    enum { EVENTS = 10000 };
    static uint8_t records[EVENTS][GEM_NARROW_BYTES];
    seed_random(1);
    for (uint32_t i = 0; i < EVENTS; i++)
        gem_record_write(
            GEM_NARROW, records[i],
            (gem_event){i * step + (random_below(jumps) << 58 | random_below(40)), i % 64, i}, 0);
    write_file("a.bin", records, sizeof records);
    write_text("dataset.ini", "[stream 0]\nfile = a.bin\nfirst_channel = 64\n");
    qsort(records, EVENTS, GEM_NARROW_BYTES, by_time_then_charge);
    assert_exits(1, "gemsxr import", "info", "a.bin", "--verify");
    static const char *const cases[][2] = {{"a.bin@64", "1MiB"}, {"a.bin@64", "40KiB"}, {".", "1"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        assert_runs(IMPORT(cases[i][0], "--memory", cases[i][1]));
        assert_int_equal(count_entries("set"), 2);
        assert_int_equal(file_size("set/stream-000.bin"), sizeof records);
        assert_memory_equal(read_text("set/stream-000.bin"), records, sizeof records);
        assert_contains(read_text("set/dataset.ini"), "first_channel = 64\nevents = 10000\n");
        assert_runs("info", "set", "--verify", "--set", "histogram.time_bins=1");
    }
}

static void import_repairs_a_stream_beyond_memory(void **state) {
    assert_repairs_stream(0, 64);
    assert_repairs_stream(1, 1); /* nearly in order, which is sorted another way */
}

TEST_GROUP(test_import, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(import_reads_csv_as_people_save_it),
                                       scratch_test(import_names_the_line_of_a_bad_value),
                                       scratch_test(import_says_what_is_wrong_with_a_table),
                                       scratch_test(import_keeps_64_bit_times),
                                       scratch_test(import_reads_compass),
                                       scratch_test(import_picks_rows),
                                       scratch_test(import_reads_npy),
                                       scratch_test(import_reads_raw_records),
                                       scratch_test(import_deals_channels_to_cards),
                                       scratch_test(import_follows_a_cabling_table),
                                       scratch_test(import_warns_without_a_clock),
                                       scratch_test(import_takes_profiles_as_people_save_them),
                                       scratch_test(import_reads_calibrations_as_people_save_them),
                                       scratch_test(import_unwraps_counters),
                                       scratch_test(import_aligns_clocks),
                                       scratch_test(import_repairs_a_stream_beyond_memory)};
    return run_tests_of(tests);
}
