/* calibrate --match. */
#include <limits.h>
#include <math.h>

#include "tests/support/support.h"

/* What match.ini sets, as matching takes it. */
static gem_matching found_matching(void) {
    const gem_settings settings =
        make_settings("match.ini", "clusters.rule=local readout.layout=xyu readout.columns=512");
    const gem_config config = resolve(&settings);
    return gem_config_rule(&config).matching;
}

static double u_at(const gem_matching *matching, double x, double y) {
    return (matching->u[0] * x + matching->u[1] * y + matching->u[2]) / GEM_U_SCALE;
}

static double printed_counter(const char *name) {
    return json_number_value(json_object_get(json_object_get(printed_json(), "counters"), name));
}

static void match_is_found_from_the_data_alone(void **state) {
    static const struct {
        const char *profile, *more;
        int32_t delays[GEM_MOST_PLANES];
        double a, b, c;
    } cases[] = {{"xy", "[detector]\nplane_delays = 5 0\n", {0, 5, 0}, 0, 0, 0},
                 {"xyu", "[detector]\nplane_delays = 0 3 -7\n", {0, -3, 7}, 0.5, 0.5, 0},
                 {"xyu",
                  "[detector]\nplane_delays = 0 9000 -700\n[match]\nu = -1 -1 190.5\n",
                  {0, -9000, 700},
                  -1,
                  -1,
                  190.5},
                 /* Two clusters in three are noise. */
                 {"xyu",
                  "[detector]\nnoise_rate = 3e4\n[match]\nu = 0.5 -0.866 87\n",
                  {0},
                  0.5,
                  -0.866,
                  87}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        write_text("more.ini", cases[i].more);
        assert_runs("gen", "--profile", cases[i].profile, "--profile", "more.ini", "--events",
                    "12000", "--force", "-o", "set");
        assert_runs("calibrate", "set", "--match", "--set", "match.u=3 3 3", "--set",
                    "match.delays=9 99 999", "-o", "match.ini");
        assert_int_equal(*complained != '\0', i == 3);
        const gem_matching found = found_matching();
        assert_memory_equal(found.delays, cases[i].delays, sizeof found.delays);
        for (int corner = 0; corner < 4 && cases[i].a != 0; corner++) {
            const double x = corner & 1 ? 127 : 0, y = corner & 2 ? 127 : 0;
            require(fabs(u_at(&found, x, y) - cases[i].a * x - cases[i].b * y - cases[i].c) < 0.1);
        }
        assert_runs("run", "set", "--profile", "match.ini", "--json");
        require(printed_counter("accepted") > 800);
    }
}

/* The profile's limits keep 99 % of the photons that come alone. */
static void match_takes_no_pile_up_for_charges_that_differ(void **state) {
    assert_runs("gen", "--profile", "xy", "--set", "source.photon_rate=2e7", "--events", "1e5",
                "-o", "set");
    assert_runs("calibrate", "set", "--match", "-o", "match.ini");
    const char *const label = "match.max_ratio=160 keeps ", *kept = strstr(printed, label);
    require(kept && strtod(kept + strlen(label), NULL) > 97);
}

typedef enum flaw { NO_FLAW, OWN_TIMES, ECHO, OWN_STRIPS, ONE_LINE, FAINT_Y } flaw;

/* Imports 400 photons with u = x + y, on planes of 64 strips. */
static void make_planes(flaw flaw) {
    FILE *hits = fopen("hits.csv", "w");
    require(hits);
    fputs("channel,charge,time\n", hits);
    seed_random(1);
    for (int photon = 0, time = 0; photon < 400; photon++) {
        const int x = (int)random_below(32), y = flaw == ONE_LINE ? x : (int)random_below(32);
        time += 100 + (int)random_below(4000);
        fprintf(hits, "%d,300,%d\n%d,%d,%d\n%d,300,%d\n", x, time, 64 + y,
                flaw == FAINT_Y ? 100 : 300,
                flaw == OWN_TIMES ? (int)random_below(800000)
                                  : time + (flaw == ECHO ? photon % 2 * 40 : 0),
                128 + (flaw == OWN_STRIPS ? (int)random_below(64) : x + y), time);
    }
    fclose(hits);
    assert_runs("import", "hits.csv", "--clock", "40MHz", "--force", "-o", "set");
    write_text("planes.ini", "[clusters]\nrule = local\n[readout]\nlayout = xyu\ncolumns = 64\n");
}

#define FIND_MATCH "calibrate", "set", "--profile", "planes.ini", "--match", "-o", "match.ini"

static void match_says_when_there_is_no_clear_answer(void **state) {
    static const char *const messages[] = {[OWN_TIMES] =
                                               "plane Y has no clear delay after X: at no",
                                           [ECHO] = "both 0 and 40 ticks later",
                                           [OWN_STRIPS] = "u does not follow from x and y",
                                           [ONE_LINE] = "in a spot or along a line"};
    for (flaw flaw = OWN_TIMES; flaw <= ONE_LINE; flaw++) {
        make_planes(flaw);
        assert_exits(1, messages[flaw], FIND_MATCH);
        assert_int_equal(count_entries("."), 3);
    }
    make_planes(FAINT_Y);
    assert_exits(0, "loses 100 % of the photons; try --set match.max_ratio=300", FIND_MATCH);
    assert_string_equal(read_text("match.ini"),
                        "[match]\ndelays = 0 0 0\nu = 1.0000 1.0000 0.000\n");
    assert_exits(1, "only 0 clusters on plane U", FIND_MATCH, "--set", "readout.columns=96");
    assert_exits(2, "readout.layout", FIND_MATCH, "--set", "readout.layout=square");
    assert_exits(2, "--line", FIND_MATCH, "--line", "5.9");
    assert_exits(2, "MATCH.ini", FIND_MATCH, "-o", "gains.csv");
}

/* There x + y + u is 509.5 on average, and the lit strips of X and Y are about 130 to 250. */
static void match_is_found_in_the_real_data(void **state) {
    const char *named = getenv("GEMSXR_REAL_DATA");
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (!named) {
        skip();
        return;
    }
    require(realpath(named, folder) && enter_scratch(NULL) == 0);
    snprintf(path, sizeof path, "%s/gem-xyu.csv", folder);
    write_text("planes.ini", "[clusters]\nrule = local\nchannel_gap = 2\nmax_size = 12\n"
                             "max_span = 8\nmax_valley = 65535\n[readout]\nlayout = xyu\n"
                             "columns = 512\n[histogram]\ngroup = 64\ncharge_width = 1000\n");
    assert_runs("import", path, "--columns", "plane=plane,channel=strip,charge=adc,time=tick",
                "--clock", "40MHz", "--profile", "planes.ini", "-o", "set");
    assert_runs(FIND_MATCH);
    assert_string_equal(complained, "");
    const gem_matching found = found_matching();
    assert_memory_equal(found.delays, ((int32_t[]){0, 0, 7}), sizeof found.delays);
    require(fabs(u_at(&found, 192, 192) + 2 * 192 - 509.5) < 0.1);
    require(abs(found.u[0] + GEM_U_SCALE) < 40 && abs(found.u[1] + GEM_U_SCALE) < 40);
    assert_runs("run", "set", "--profile", "match.ini", "--json");
    require(fabs(printed_counter("accepted") - 6366) < 10);
    require(leave_scratch(NULL) == 0);
}

TEST_GROUP(test_match_fit, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(match_is_found_from_the_data_alone),
                                       scratch_test(match_takes_no_pile_up_for_charges_that_differ),
                                       scratch_test(match_says_when_there_is_no_clear_answer),
                                       cmocka_unit_test(match_is_found_in_the_real_data)};
    return run_tests_of(tests);
}
