/* What the page on a histogram shows, and the text of any figure. */
#include <math.h>

#include "tests/support/support.h"

/* The steps of the count rate, from the second block of the figure's data. */
static size_t drawn_rates(const char *histogram, double rates[16]) {
    assert_runs("plot", histogram, "--profile", "set/dataset.ini", "--keep", "-o", "page.svg");
    char *at = strstr(read_text("page.svg.dat"), "\n\n\n");
    require(at);
    size_t count = 0;
    for (at += 2; strncmp(at, "\n\n\n", 3) != 0; count++) {
        require(count < 16);
        for (int number = 0; number < 4; number++)
            rates[count] = strtod(at, &at);
    }
    return count;
}

static void a_partly_filled_slice_is_no_collapse_in_a_figure(void **state) {
    static const struct {
        const char *duration, *file;
        size_t steps;
    } cases[] = {
        {"25ms", "h.h5", 3}, {"21ms", "h.h5", 2}, {"25ms", "h.npy", 2}, {"2ms", "h.h5", 1}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        double rates[16];
        assert_runs("gen", "--duration", cases[i].duration, "--force", "-o", "set");
        assert_runs("run", "set", "-o", cases[i].file);
        const size_t steps = drawn_rates(cases[i].file, rates);
        assert_int_equal(steps, cases[i].steps);
        for (size_t step = 0; step < steps; step++)
            require(fabs(rates[step] / 1.15e6 - 1) < 0.06);
        require(!strstr(read_text("page.svg"), "without the last slice") == (steps != 2));
    }
}

/* A digit of the font is under 8.5 pixels wide. */
static void a_figures_time_labels_stay_apart(void **state) {
    static const char *const cases[][2] = {{"source.start=0", "histogram.time_start=0"},
                                           {"source.start=1s", "histogram.time_start=1s"},
                                           {"source.start=1e9s", "histogram.time_start=1e9s"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        assert_runs("gen", "--duration", "4.5ms", "--set", "histogram.time_width=100us", "--set",
                    cases[i][0], "--set", cases[i][1], "--force", "-o", "set");
        assert_runs("run", "set", "-o", "h.h5");
        assert_runs("plot", "h.h5", "-o", "page.svg");
        run_python("import re\n"
                   "found = re.findall(r'translate\\(([\\d.]+),([\\d.]+)\\)[^>]*middle\">\\s*'\n"
                   "    r'<text>(?:<tspan[^>]*>)?([\\d.e+-]+)<', open('page.svg').read())\n"
                   "row = sorted((float(x), text) for x, y, text in found\n"
                   "             if y == found[0][1] and float(x) < 500)\n"
                   "assert len({text for _, text in row}) == len(row) >= 2, row\n"
                   "for (x, a), (y, b) in zip(row, row[1:]):\n"
                   "    assert y - x > 8.5 * (len(a) + len(b)) / 2 + 5, row\n");
    }
    assert_contains(read_text("page.svg"), "time (s) after 1000000000 s");
}

static void a_figures_spectrum_may_be_logarithmic(void **state) {
    assert_runs("gen", "--profile", "tiny", "-o", "set");
    assert_runs("run", "set", "-o", "h.h5");
    assert_runs("plot", "h.h5", "-o", "page.svg");
    assert_null(strstr(read_text("page.svg"), ">1<"));
    assert_runs("plot", "h.h5", "--log", "-o", "page.svg");
    assert_string_equal(complained, "");
    assert_contains(read_text("page.svg"), ">1<");
    assert_contains(read_text("page.svg"), ">1000<");
    assert_exits(2, "--log is for a histogram", "plot", "a.csv", "--log", "-o", "page.svg");
}

static void a_figures_ranges_take_units(void **state) {
    assert_runs("gen", "--profile", "tiny", "--duration", "5ms", "--set", "source.start=1200s",
                "--set", "histogram.time_start=1200s", "-o", "set");
    assert_runs("run", "set", "-o", "h.h5");
    assert_runs("plot", "h.h5", "--energy", "2000eV:8keV", "--keep", "-o", "units.svg");
    assert_runs("plot", "h.h5", "--energy", "2:8", "--keep", "-o", "plain.svg");
    assert_runs("plot", "h.h5", "--keep", "-o", "whole.svg");
    run_python("from filecmp import cmp\n"
               "assert cmp('units.svg.dat', 'plain.svg.dat', False)\n"
               "assert not cmp('units.svg.dat', 'whole.svg.dat', False)\n");
    write_file("none.bin", "", 0);
    assert_runs("run", "none.bin", "-o", "counts.h5");
    assert_exits(2, "axis is in ADC counts", "plot", "counts.h5", "--energy", "2keV:", "-o",
                 "page.svg");
    assert_exits(2, "is not a time", "plot", "h.h5", "--time", "2keV:", "-o", "page.svg");
    assert_exits(2, "from 1200 to 1200.005", "plot", "h.h5", "--time", "1ms:2ms", "-o", "page.svg");
    assert_contains(complained, "shows times after 1200 s, so add that");
    assert_runs("plot", "h.h5", "--time", "1200.001:1200002ms", "-o", "page.svg");
}

static void a_figure_tells_of_flagged_slices(void **state) {
    assert_runs("gen", "--profile", "tiny", "--duration", "5ms", "-o", "set");
    assert_runs("run", "set", "-o", "h.h5");
    run_python("import h5py\n"
               "with h5py.File('h.h5', 'r+') as file:\n"
               "    file['slices'][2:4, 'flags'] = 1\n");
    const char *warning = "2 of 5 slices may lack events, the first at 0.002 s";
    assert_exits(0, warning, "plot", "h.h5", "-o", "page.svg");
    assert_contains(read_text("page.svg"), warning);
}

static void any_title_gives_a_valid_svg_figure(void **state) {
    static const char *const titles[][2] = {{"a]]>b &#x1; &#xZ <&> \\U+0001 Łódź", NULL},
                                            {"caf\xE9", "caf\\xE9"},
                                            {"a\xEF\xBF\xBE\xEF\xBF\xBFz", "a\uFFFD\uFFFDz"}};
    assert_runs("gen", "--events", "1000", "-o", "set");
    for (size_t i = 0; i < GEM_COUNT(titles); i++) {
        char setting[128];
        snprintf(setting, sizeof setting, "dataset.title=%s", titles[i][0]);
        assert_runs("run", "set", "--set", setting, "-o", "h.h5");
        assert_runs("plot", "h.h5", "-o", "page.svg");
        write_text("title.txt", titles[i][1] ? titles[i][1] : titles[i][0]);
        run_python("from xml.etree.ElementTree import parse\n"
                   "title = open('title.txt', encoding='utf-8').read()\n"
                   "assert title in parse('page.svg').getroot().itertext(), title\n");
    }
}

/* One cluster on each of 32 x 32 hexagons, and nine more on the one at x = 2, y = 1. */
static void hexagons_are_drawn_as_hexagons(void **state) {
    FILE *hits = fopen("hits.csv", "w");
    require(hits);
    fputs("channel,charge,time\n", hits);
    for (int i = 0; i < 1024 + 9; i++)
        fprintf(hits, "%d,100,%d\n", i < 1024 ? i : 34, 100 * i);
    fclose(hits);
    write_text("pads.ini", "[clusters]\nrule = local\n[readout]\nlayout = hexagonal\ncolumns = 32\n"
                           "[histogram]\ncharge_bins = 4\n");
    assert_runs("import", "hits.csv", "--clock", "40MHz", "-o", "set");
    assert_runs("run", "set", "--profile", "pads.ini", "-o", "h.h5");
    assert_runs("plot", "h.h5", "--keep", "-o", "page.svg");
    assert_string_equal(complained, "");
    assert_contains(read_text("page.svg.gp"), "colour_top = 1.0");
    assert_runs("plot", "h.h5", "--x", "3:4", "-o", "thin.svg");
    assert_string_equal(complained, "");
    assert_runs("run", "set", "--profile", "pads.ini", "--set", "histogram.subdivisions=2", "-o",
                "fine.h5");
    assert_runs("plot", "fine.h5", "--x", "0:3.5", "--y", "0:1.5", "--keep", "-o", "fine.svg");
    assert_string_equal(complained, "");
    run_python("import math, re\n"
               "blocks = lambda name: open(name).read().split('\\n\\n\\n')\n"
               "pads = [[[float(n) for n in row.split()] for row in pad.split('\\n')]\n"
               "        for pad in blocks('page.svg.dat')[2].split('\\n\\n')]\n"
               "assert [pad[0][2] for pad in pads] == [1] * 34 + [10] + [1] * 989\n"
               "assert [sum(row[i] for row in pads[34][:6]) / 6 for i in (0, 1)] == [2.25, 1]\n"
               "svg = open('page.svg').read()\n"
               "assert 'cut off at 1 (the most is 10)' in svg\n"
               "drawn = [[[float(n) for n in corner.split(',')] for corner in points.split()]\n"
               "         for points in re.findall(r\"<polygon[^>]*points = '([^']*)'\", svg)]\n"
               "drawn = [corners for corners in drawn if len(corners) == 7]\n"
               "sides = [math.dist(*pair) for pad in drawn for pair in zip(pad, pad[1:])]\n"
               "assert len(drawn) == 1024 and max(sides) < 1.05 * min(sides), len(drawn)\n"
               "cells, outlines = blocks('fine.svg.dat')[2:4]\n"
               "assert '2.25 1.25 10' in cells and len(outlines.split('\\n\\n')) == 7\n");
}

static void strip_planes_are_drawn_as_an_image_of_photons(void **state) {
    assert_runs("gen", "--profile", "xy", "--events", "5000", "-o", "set");
    assert_runs("run", "set", "-o", "h.h5");
    assert_runs("plot", "h.h5", "--keep", "-o", "page.svg");
    run_python("import h5py, numpy as np\n"
               "cells = open('page.svg.dat').read().split('\\n\\n\\n')[2].split()\n"
               "drawn = np.array(cells, float).reshape(33, 33, 3)[:32, :32, 2].T\n"
               "image = h5py.File('h.h5')['histogram'][:].sum((0, 3))\n"
               "assert image.sum() > 900 and np.array_equal(drawn, image)\n"
               "svg = open('page.svg').read()\n"
               "assert 'y (strip)' in svg and 'photons a second' in svg\n");
}

TEST_GROUP(test_figures, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_partly_filled_slice_is_no_collapse_in_a_figure),
        scratch_test(a_figures_time_labels_stay_apart),
        scratch_test(a_figures_spectrum_may_be_logarithmic),
        scratch_test(a_figures_ranges_take_units),
        scratch_test(a_figure_tells_of_flagged_slices),
        scratch_test(hexagons_are_drawn_as_hexagons),
        scratch_test(strip_planes_are_drawn_as_an_image_of_photons),
        scratch_test(any_title_gives_a_valid_svg_figure)};
    return run_tests_of(tests);
}
