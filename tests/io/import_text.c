/* import, on text files that are easily misread. */
#include <unistd.h>
#include <zlib.h>

#include "tests/io/importing.h"

#define EARLY "5,100,1000\n6,20,1010\n"
#define LATE "7,300,1020\n8,400,1030\n"

static void import_reads_files_that_were_joined_or_split(void **state) {
    static const char *const files[] = {HEADER "5,100,1000\n6,20,1010" HEADER LATE,
                                        HEADER "5,100,1000\n6,20,1010" BOM HEADER LATE,
                                        "# channel charge time\n5 100 1000\n6 20 1010# channel "
                                        "charge time\n7 300 1020\n8 400 1030"};
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        write_text("h.csv", files[i]);
        assert_imports_quietly(EARLY LATE, "h.csv");
    }
    write_text("h.csv", "plane," HEADER "0,1,2,3\nplane,time,charge,channel\n0,3,2,1\n");
    assert_refuses("h.csv:3: the header comes again", "h.csv", "--where", "plane=0");

    write_text("a.csv", "time;channel;charge\n1000;5;100\n1010;6;20\n");
    write_text("b.csv", "1020;7;300\n1030;8;400\n");
    write_text("c.csv", "Shot 7\n" HEADER LATE);
    assert_imports_quietly(EARLY LATE, "a.csv", "b.csv");
    assert_imports_quietly(EARLY LATE, "a.csv", "c.csv");
    assert_refuses("put the columns' names above it", "b.csv", "a.csv");
    write_text("b.csv", "2024;12;31\ntime;channel;charge\n");
    assert_warns("b.csv:2: the header comes only here", "a.csv", "b.csv");
}

static void import_reads_the_row_names_of_r(void **state) {
    static const char *const files[] = {
        "\"channel\";\"charge\";\"time\"\n\"1\";5;100;1000\n\"2\";6;20;1010\n",
        "\"channel\" \"charge\" \"time\"\n\"7\" 5 100 1000\n\"9\" 6 20 1010\n",
        "\"\",\"channel\",\"charge\",\"time\"\n\"1\",5,100,1000\n\"2\",6,20,1010\n",
        "\"channel\";\"charge\";\"time\"\n\"5\";\"100\";\"1000\";\n\"6\";\"20\";\"1010\";\n"};
    for (size_t i = 0; i < GEM_COUNT(files); i++) {
        write_text("h.csv", files[i]);
        assert_imports_quietly(EARLY, "h.csv");
    }
    write_text("h.csv", "channel;charge;time\n1;5;100;1000\n");
    assert_warns("has a column no name?", "h.csv");
}

static void import_warns_of_comments_that_look_like_rows(void **state) {
    static const char *const cases[][2] = {
        {"run," HEADER "#1,3,100,10\n#1,4,100,20\n2,5,100,30\n", "h.csv:2: 2 line(s) look like"},
        {"# run," HEADER "#1,3,100,10\n2,5,100,30\n#3,4,100,40", "h.csv:2: 2 line(s) look like"},
        {"channel charge time\n5 100 30\n#6 100 40\n", "h.csv:3: 1 line(s) look like"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("h.csv", cases[i][0]);
        assert_warns(cases[i][1], "h.csv");
        expect_rows(0, "5,100,30\n");
    }
    write_text("more.csv", "#7 100 50\n8 100 60\n");
    assert_warns("more.csv:1: 1 line(s) look like", "h.csv", "more.csv");

    write_text("h.csv", "#1,2,3,4\nrun," HEADER "# gain 2, 3\n\"#1\",5,100,1000\n# a,b,c,d\n"
                        "2,6,20,1010\n");
    assert_imports_quietly(EARLY, "h.csv");
    write_text("h.csv", "channel charge time\n5 100 1000\n# 10 20 30 40 follow\n6 20 1010\n");
    assert_imports_quietly(EARLY, "h.csv");
}

static void import_reads_rows_with_another_delimiter_than_the_header(void **state) {
    run_python("import numpy as np\n"
               "a = [[5, 100, 1000], [6, 20, 1010]]\n"
               "np.savetxt('a.txt', a, header='channel, charge, time')\n"
               "np.savetxt('b.txt', a, header='channel charge time', delimiter=',')\n"
               "np.savetxt('c.txt', a, '%d', '\\t', header='channel,charge,time', comments='')\n");
    assert_imports_quietly(EARLY, "a.txt");
    assert_imports_quietly(EARLY, "b.txt");
    assert_imports_quietly(EARLY, "c.txt");
}

static void import_doubts_rows_that_are_no_hits(void **state) {
    static const char *const cases[][2] = {
        {HEADER EARLY LATE "26,820,4060\n", "row of totals"},
        {HEADER EARLY LATE "26,65535,4060\n", "row of totals"},
        {HEADER EARLY LATE "9,500,104",
         "h.csv:6: the last row has no line end, and its time '104'"},
        {HEADER EARLY "0,0,0\n0,0,0\n", "2 rows are all zeros"},
        {"note," HEADER "\"a,1,2,3\nb,1,2,4\nc\",1,2,5\n",
         "h.csv:2: a quoted field runs on to line 4"},
        {"channel,charge,time,note\n1,2,3,\"a\n1,2,4,b\"", "runs on to line 3"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("h.csv", cases[i][0]);
        assert_warns(cases[i][1], "h.csv");
    }
    write_text("h.csv", HEADER "0,0,0\n" EARLY LATE "26,5,1040");
    assert_imports_quietly("0,0,0\n" EARLY LATE "26,5,1040\n", "h.csv");
    write_text("h.csv", "channel,charge,time,note\n1,2,3,\"one, two, three,\nand four\"\n");
    assert_imports_quietly("1,2,3\n", "h.csv");
    write_text("h.csv", HEADER EARLY "7,30");
    assert_refuses("is the file cut short?", "h.csv");
}

static void import_refuses_an_endless_row(void **state) {
    enum { BYTES = 17 << 20 };
    char *text = memset(allocate(BYTES + 1, 1), '9', BYTES);
    memcpy(text, HEADER "1,2,\"", sizeof HEADER + 4);
    write_text("line.csv", text);
    for (size_t i = 1000; i < BYTES; i += 1000)
        text[i] = '\n';
    write_text("quote.csv", text);
    free(text);
    assert_refuses("line.csv:2: the row is longer than 16 MiB", "line.csv");
    assert_refuses("quote.csv:2: the row is longer than 16 MiB; is a quote", "quote.csv");
}

/* A file is read in blocks of BUFSIZ bytes, and one may end between a CR and its LF. */
static void import_counts_lines_wherever_a_block_ends(void **state) {
    char text[BUFSIZ + 64];
    for (int blanks = BUFSIZ - 33; blanks < BUFSIZ - 27; blanks++) {
        snprintf(text, sizeof text, "channel,charge,time\r\n%*s5,100,1000\r\n6,20,x\r\n", blanks,
                 "");
        write_text("h.csv", text);
        assert_refuses("h.csv:3: time: 'x'", "h.csv");
    }
}

static void import_takes_times_of_up_to_38_decimals(void **state) {
    write_text("h.csv", HEADER "5,100,1e-38\n6,20,0.0e-50\n7,30,2.50\n8,40,3.0\n");
    assert_imports("5,100,0\n6,20,0\n7,30,2\n8,40,3\n", "h.csv", "--time-scale", "1");
    write_text("h.csv", HEADER "5,100,1e-39\n");
    assert_refuses("h.csv:2: time has too many decimals", "h.csv", "--time-scale", "1");
    write_text("h.csv", HEADER "5,100,2e19\n");
    assert_refuses("time: 20000000000000000000 is out of range", "h.csv", "--time-scale", "1");
}

static void import_reads_gzip(void **state) {
    gzFile file = gzopen("h.csv.gz", "w");
    require(file && gzputs(file, HEADER EARLY LATE) > 0 && gzclose(file) == Z_OK);
    assert_imports_quietly(EARLY LATE, "h.csv.gz");
    require(truncate("h.csv.gz", (off_t)file_size("h.csv.gz") - 8) == 0);
    assert_refuses("cannot read h.csv.gz as gzip: unexpected end of file", "h.csv.gz");
}

static void import_names_other_formats(void **state) {
    static const char cases[][2][32] = {{"PAR1\x15\4", "h.dat is a Parquet file"},
                                        {"root\0\0\xF4", "h.dat is a ROOT file"},
                                        {"MATLAB 5.0 MAT-file", "h.dat is a MAT file"},
                                        {"PK\3\4\x14", "unzip an .npz file"},
                                        {"\x89HDF\r\n\x1A\n", "named .h5"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_file("h.dat", cases[i][0], sizeof cases[i][0]);
        assert_refuses(cases[i][1], "h.dat");
    }
}

static void import_picks_rows_by_value_and_bound(void **state) {
#define A "1,1,1\n"
#define B "2,2,2\n"
#define C "3,3,9007199254740993\n"
#define D "4,4,9007199254740994\n"
    write_text("h.csv", "x,good,kind," HEADER "-2.5,True,a," A "0x4000,False,b," B "1e-3,True,b," C
                        ",0,c," D);
    static const char *const cases[][2] = {
        {"x=16384", B},      {"x == 0X4000", B}, {"x=-2.50", A},
        {"x>=0.001", B C},   {"x>0.001", B},     {"x<-2", A},
        {"x <= 1e-3", A C},  {"x>-3", A B C},    {"x<1e300", A B C},
        {"x!=16384", A C D}, {"x=", D},          {"good=1", A C},
        {"good=false", B D}, {"kind!=B", A D},   {"time>9007199254740993", D}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++)
        assert_imports(cases[i][1], "h.csv", "--where", cases[i][0]);
    assert_refuses("h.csv:2: kind: 'a' is not a number", "h.csv", "--where", "kind>1");
    assert_exits(2, "'b' is not a number", IMPORT("h.csv", "--where", "kind>b"));
    assert_exits(2, "in quotes", IMPORT("h.csv", "--where", "charge"));
    write_text("h.csv", HEADER "1,-3,1\n0x2,0x2,0x2\n");
    assert_imports_quietly(B, "h.csv", "--where", "charge>=1");
    write_text("h.csv", HEADER "#DIV/0!,NaN,1\n" B);
    assert_warns("whose channel is not a number, such as '#DIV/0!'", "h.csv", "--where",
                 "channel=2");
    assert_warns("whose charge is not a number, such as 'NaN'", "h.csv", "--where", "charge>0");
    expect_rows(0, B);
}

static void import_unwraps_any_period(void **state) {
    write_text("h.csv", HEADER "1,1,9990\n1,2,3\n1,3,9995\n1,4,7000\n1,5,10\n");
    assert_imports_quietly("1,1,9990\n1,3,9995\n1,2,10003\n1,4,17000\n1,5,20010\n", "h.csv",
                           "--time-period", "10000");
    assert_refuses("'9995' is out of range (0 to 9994)", "h.csv", "--time-period", "9995");
    assert_exits(2, "not both", IMPORT("h.csv", "--time-period", "10000", "--time-bits", "14"));
    assert_exits(2, "--global-counter needs", IMPORT("h.csv", "--global-counter"));
}

static void import_doubts_where_a_counter_begins(void **state) {
#define ROLLING "--time-bits", "8"
    write_text("h.csv", "card," HEADER "0,1,1,250\n1,2,2,3\n");
    assert_warns("between the first hit of card 1", "h.csv", ROLLING);
    assert_imports_quietly("1,1,250\n2,2,259\n", "h.csv", ROLLING, "--global-counter");
    write_text("h.csv", "card," HEADER "0,1,1,250\n1,2,2,240\n1,2,3,3\n0,1,4,4\n");
    assert_imports_quietly("2,2,240\n1,1,250\n2,3,259\n1,4,260\n", "h.csv", ROLLING);

    write_text("a.csv", HEADER "1,1,250\n1,2,3\n");
    write_text("b.csv", HEADER "1,3,100\n");
    const char *continued = "1,1,250\n1,2,259\n1,3,356\n";
    assert_warns("a.csv and b.csv seem to be of one card", "a.csv", "b.csv", ROLLING);
    assert_imports_quietly(continued, "a.csv", "b.csv", ROLLING, "--global-counter");
    assert_imports_quietly(continued, "a.csv", "b.csv", ROLLING, "--time-offset", "0,256");
    assert_imports_quietly("65,3,100\n1,1,250\n1,2,259\n", "a.csv", "b.csv@64", ROLLING);
    write_text("a.csv", "card," HEADER "7,1,1,250\n");
    write_text("b.csv", "card," HEADER "7,2,2,3\n");
    assert_warns("seem to be of one card", "a.csv", "b.csv", ROLLING);
}

static void import_loses_no_tick_to_rounding(void **state) {
    static const struct {
        const char *clock, *format;
        double period;
    } cases[] = {{"80MHz", "1,1,%.17g\n", 12.5e-9},
                 {"80MHz", "1,1,%.18e\n", 12.5e-9},
                 {"60MHz", "1,1,%.15g\n", 1 / 60e6},
                 {"22.5ns", "1,1,%.17g\n", 22.5e-9}};
    seed_random(3);
    for (size_t c = 0; c < GEM_COUNT(cases); c++) {
        char text[16384] = HEADER, rows[16384] = "";
        unsigned long long tick = 1;
        for (int i = 0; i < 300; i++, tick += 1 + random_below(tick / 6 + 1))
            if (tick < 1e13) {
                sprintf(text + strlen(text), cases[c].format, (double)tick * cases[c].period);
                sprintf(rows + strlen(rows), "1,1,%llu\n", tick);
            }
        write_text("h.csv", text);
        assert_imports(rows, "h.csv", "--clock", cases[c].clock, "--time-scale", "1s");
    }
    write_text("h.csv", HEADER "1,1,44999\n1,1,45000\n");
    assert_imports("1,1,1\n1,1,2\n", "h.csv", "--clock", "22.5ns", "--time-scale", "1ps");
    write_text("h.csv", HEADER "1,1,1700000000.000000012\n");
    assert_imports("1,1,136000000000000000\n", "h.csv", "--clock", "80MHz", "--time-scale", "1s");
}

static void import_keeps_a_truth_from_being_lost(void **state) {
    assert_runs("gen", "--events", "1000", "--truth", "-o", "set");
    const size_t files = count_entries("set");
    assert_refuses("set has a truth, which would be lost", "./set/");
    assert_refuses("set has a truth, which would be lost", "set/stream-000.bin");
    assert_int_equal(count_entries("set"), files);
    assert_runs("score", "set");
    write_text("h.csv", HEADER EARLY);
    assert_imports(EARLY, "h.csv");
}

TEST_GROUP(test_import_text, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(import_reads_files_that_were_joined_or_split),
        scratch_test(import_reads_the_row_names_of_r),
        scratch_test(import_warns_of_comments_that_look_like_rows),
        scratch_test(import_reads_rows_with_another_delimiter_than_the_header),
        scratch_test(import_doubts_rows_that_are_no_hits),
        scratch_test(import_refuses_an_endless_row),
        scratch_test(import_counts_lines_wherever_a_block_ends),
        scratch_test(import_takes_times_of_up_to_38_decimals),
        scratch_test(import_reads_gzip),
        scratch_test(import_names_other_formats),
        scratch_test(import_picks_rows_by_value_and_bound),
        scratch_test(import_unwraps_any_period),
        scratch_test(import_doubts_where_a_counter_begins),
        scratch_test(import_loses_no_tick_to_rounding),
        scratch_test(import_keeps_a_truth_from_being_lost)};
    return run_tests_of(tests);
}
