/* plan, as a user meets it. */
#include <limits.h>
#include <math.h>
#include <unistd.h>

#include "io/json.h"
#include "tests/support/support.h"

/* A thick window leaves few photons to follow, which keeps a test short. */
#define QUICKLY "--set", "detector.window=2000"

/* A scratch folder in which `h100` and `epyc` lead to the committed results. */
static int enter_with_results(void **state) {
    char folder[PATH_MAX];
    char other[PATH_MAX];
    return !realpath("results/h100", folder) || !realpath("results/epyc", other) ||
           enter_scratch(state) || symlink(folder, "h100") || symlink(other, "epyc");
}
#define results_test(test) cmocka_unit_test_setup_teardown(test, enter_with_results, leave_scratch)

static const json_t *design_of(const json_t *plan, size_t index) {
    return json_array_get(json_object_get(plan, "designs"), index);
}

static double value_of(const json_t *section, const char *key) {
    const json_t *value = json_object_get(json_object_get(section, key), "value");
    require(json_is_number(value));
    return json_number_value(value);
}

static bool is_extrapolated(const json_t *section, const char *key) {
    return json_is_true(json_object_get(json_object_get(section, key), "extrapolated"));
}

static void assert_marked(const json_t *section) {
    const char *key;
    json_t *member;
    require(json_object_size(section) > 0);
    json_object_foreach((json_t *)section, key, member) {
        assert_false(json_is_number(member));
        if (json_is_object(member))
            assert_true(*gem_json_string_at(member, "basis") &&
                        *gem_json_string_at(member, "unit"));
    }
}

static void plan_answers_for_another_host(void **state) {
    assert_runs("plan", "--from", "h100/timings.json", "--set", "detector.channels=1024", "--set",
                "source.photon_rate=11705000", "--pulse", "10s", "--card-link", "8Gbit/s",
                "--json");
    const json_t *plan = printed_json(), *input = json_object_get(plan, "input");
    const json_t *histogram = json_object_get(plan, "histogram");
    const double events = gem_json_number_at(plan, "events_per_second");
    assert_true(fabs(events / (10 * 54393812 / 13.91) - 1) < 0.02); /* ten times `reference` */
    assert_true(fabs(value_of(input, "storage_per_pulse") / (events * 110) - 1) < 1e-9);
    assert_true(value_of(histogram, "histogram_bytes") == 1000.0 * 1024 * 200 * 4);
    assert_true(fabs(value_of(histogram, "reduction_ratio") * 81.92e6 / (events * 11) - 1) < 1e-9);
    assert_int_equal(json_array_size(json_object_get(plan, "cards")), 16);
    assert_true(value_of(input, "busiest_bytes_per_second") > 1.5 * events * 11 / 16);
    assert_true(value_of(json_object_get(plan, "assumptions"), "card_link") == 1e9);
    assert_false(is_extrapolated(input, "events_per_second"));
    static const char *const sections[] = {"assumptions", "host", "input", "histogram", "losses"};
    for (size_t i = 0; i < GEM_COUNT(sections); i++)
        assert_marked(json_object_get(plan, sections[i]));
    for (size_t d = 0; d < 3; d++) {
        assert_marked(design_of(plan, d));
        assert_true(is_extrapolated(design_of(plan, d), "throughput"));
        assert_string_equal(gem_json_string_at(design_of(plan, d), "servers_set_by"), "slots");
    }
}

static void plan_measures_here_without_a_result(void **state) {
    assert_runs("plan", QUICKLY, "--card-link", "1kB/s");
    assert_contains(printed, "throughput of the nearest workload");
    assert_contains(printed, "1.00 kB/s  given");
    assert_contains(printed, "1200 s  assumed");
    assert_null(strstr(printed, "rough built-in costs"));
    assert_contains(printed,
                    "CPU -> storage)\n  What binds: card link.\n  The busiest card's link cannot");
}

static void plan_draws_a_quantity_along_an_axis(void **state) {
    assert_runs("plan", "--from", "h100/threads.json", QUICKLY, "--axis", "channels=64,1024",
                "--quantity", "servers", "-o", "servers.svg");
    assert_contains(printed, " 1* ");
    assert_contains(printed, " 2* ");
    assert_contains(printed, "GPUDirect is not planned: it needs a GPU");
    assert_contains(read_text("servers.svg"), "servers needed");
    assert_runs("plan", "--from", "h100/threads.json", QUICKLY, "--axis", "rate=1e5", "--duty",
                "none", "--json");
    const json_t *plan = printed_json(),
                 *point = json_array_get(json_object_get(plan, "points"), 0);
    assert_float_equal(gem_json_number_at(plan, "events_per_second") /
                           gem_json_number_at(point, "events_per_second"),
                       11.705, 0.3);
    assert_string_equal(gem_json_string_at(point, "outputs"), "none");
    assert_true(json_is_false(json_object_get(design_of(point, 1), "planned")));
}

static void plan_check_counts_only_rows_that_were_not_fitted(void **state) {
    assert_exits(2, "every row was fitted", "plan", "--from", "h100/timings.json", "--check",
                 "h100/threads.json");
    assert_runs("plan", "--from", "h100/threads.json", "--check", "h100/workloads.json", "-o",
                "check.svg");
    assert_contains(printed, "fitted, so not counted");
    assert_contains(printed, "event rate           4 of 4 within 3 %");
    assert_contains(printed, "MISS  extrapolated: pile-up");
    assert_contains(printed, " of 3 within 15 %");
    assert_contains(read_text("check.svg"), "wide: 1024 channels, 16 cards");
}

/* The aim, except in the three rows that are known to miss it. */
static double bound_for(const char *workload, const char *what) {
    static const struct {
        const char *workload, *what;
        double bound;
    } misses[] = {{"fine.json", "cpu, 16 threads", 0.27},
                  {"tungsten.json", "cpu, 16 threads", 0.3},
                  {"slice.json", "cpu, 16 threads", 0.18}};
    for (size_t i = 0; i < GEM_COUNT(misses); i++)
        if (strstr(workload, misses[i].workload) && !strcmp(what, misses[i].what))
            return misses[i].bound;
    return strcmp(what, "event rate") ? 0.15 : 0.03;
}

/* These are the figures of docs/planning.md: nine large workloads, and one small slice. */
static void plan_predicts_every_held_out_workload(void **state) {
#define HELD_OUT(name) "h100/held-out/" name ".json"
    assert_int_equal(count_entries("h100/held-out"), 9);
    assert_runs("plan", "--from", "h100/capacity.json", "--json", "--check", HELD_OUT("crowded"),
                HELD_OUT("faulty"), HELD_OUT("fe55"), HELD_OUT("fine"), HELD_OUT("large"),
                HELD_OUT("question"), HELD_OUT("sawtooth"), HELD_OUT("slice"),
                HELD_OUT("tungsten"));
    size_t i, large = 0, small = 0;
    const json_t *finding;
    const json_t *findings = json_object_get(printed_json(), "findings");
    json_array_foreach(findings, i, finding) {
        const char *workload = gem_json_string_at(finding, "workload"),
                   *what = gem_json_string_at(finding, "what");
        const double error = gem_json_number_at(finding, "error");
        const bool is_small = strstr(workload, "slice.json");
        const double bound = bound_for(workload, what);
        assert_true(json_is_false(json_object_get(finding, "fitted")));
        if (fabs(error) > bound)
            stop_test("%s, %s: the error is %+.1f %%", workload, what, 100 * error);
        small += is_small;
        large += !is_small;
    }
    assert_int_equal(large, 9 * 5); /* the event rate and four throughputs */
    assert_int_equal(small, 5);
}

static void plan_predicts_the_headroom_of_serve(void **state) {
    assert_runs("plan", "--from", "epyc/capacity.json", "epyc/capacity-local.json",
                "epyc/capacity-serve.json", "--check", "epyc/held-out/same-run.json");
    assert_contains(printed, "event rate           6 of 6 within 3 %");
    assert_contains(printed, "serve cpu, publish   6 of 6 within 20 %");
    assert_contains(printed, "serve cpu, both      6 of 6 within 20 %");
}

static void plan_reads_each_row_with_its_own_profile(void **state) {
    assert_runs("bench", "--backend", "cpu", "--axis", "profile=wide,pileup", "--axis",
                "source.events=2e4", "--samples", "1", "-o", "r.json");
    assert_runs("plan", "--from", "h100/threads.json", "--check", "r.json", "--json");
    assert_contains(printed, "pileup: 85 channels, 2 cards, 42.5 M/s");
}

/* Saves the committed threads.json, with one member of each row replaced. */
static void change_rows(const char *object, const char *key, const char *value) {
    json_t *result = json_load_file("h100/threads.json", 0, NULL), *row;
    size_t i;
    json_array_foreach(json_object_get(result, "benchmarks"), i, row) {
        json_object_set_new(object ? json_object_get(row, object) : row, key,
                            json_loads(value, JSON_DECODE_ANY, NULL));
    }
    require(json_dump_file(result, "changed.json", 0) == 0);
    json_decref(result);
}

static const json_t *value_in_design(size_t design, const char *key) {
    const json_t *designs = json_object_get(printed_json(), "designs");
    return json_object_get(json_object_get(json_array_get(designs, design), key), "value");
}

static void plan_shows_the_power_that_was_metered(void **state) {
    change_rows(NULL, "power", "{\"host\": 150}");
    assert_runs("plan", "--from", "changed.json", "--set", "detector.channels=2048", "--json");
    const double servers = json_number_value(value_in_design(0, "servers"));
    require(servers > 1 && json_number_value(value_in_design(0, "host_power")) == 150 * servers);
    require(json_is_null(value_in_design(0, "gpu_power")));
}

static void plan_refuses_what_it_cannot_use(void **state) {
    change_rows("axes", "link", "\"memory\"");
    assert_exits(1, "no offline rows of cpu", "plan", "--from", "changed.json");
    assert_exits(1, "which the model of serve builds on", "plan", QUICKLY, "--from",
                 "h100/tcp-peak.json");
    assert_exits(2, "needs link=tcp", "bench", "--profile", "tiny", "--axis", "outputs=record");
    assert_exits(2, "not one of none", "plan", "--duty", "disk");
    change_rows("axes", "ranks", "2");
    assert_exits(1, "no offline rows of cpu", "plan", "--from", "changed.json");
    change_rows("counters", "packs", "0");
    assert_exits(1, "lacks its streams, packs", "plan", "--from", "changed.json");
    assert_exits(1, "missing.json", "plan", "--from", "missing.json");
    assert_exits(2, "gives no events", "plan", "--set", "detector.threshold=65535", "--set",
                 "detector.adc_max=65535");
    assert_exits(2, "outlasts a sample", "plan", "--set", "detector.dead_time=50s");
    assert_exits(2, "256 is the limit", "plan", "--set", "detector.channels=65536");
    assert_exits(2, "takes 65536 channels", "plan", "--set", "detector.channels=1048576");
    assert_exits(2, "not a rate", "plan", "--card-link", "10Gb/s");
    assert_exits(2, "not a duration", "plan", "--pulse", "60");
    assert_exits(2, "is 0", "plan", "--budget", "0ms");
    assert_exits(2, "below 1", "plan", "--margin", "0.5");
    assert_exits(2, "not one of cards", "plan", "--axis", "rate=1,2", "--quantity", "price");
    assert_exits(2, "settings and profiles", "plan", "--axis", "threads=1,2");
    assert_exits(2, "a figure needs", "plan", "-o", "figure.svg");
    assert_exits(2, "takes no DATA", "plan", "h100/threads.json");
    assert_exits(2, "needs --from", "plan", "--check", "h100/threads.json");
    assert_exits(2, "leave out its --set", "plan", "--axis", "rate=1,2", "--set",
                 "source.photon_rate=3");
}

TEST_GROUP(test_cli_plan, ORDINARY) {
    const struct CMUnitTest tests[] = {
        results_test(plan_answers_for_another_host),
        scratch_test(plan_measures_here_without_a_result),
        results_test(plan_draws_a_quantity_along_an_axis),
        results_test(plan_check_counts_only_rows_that_were_not_fitted),
        results_test(plan_predicts_every_held_out_workload),
        results_test(plan_predicts_the_headroom_of_serve),
        results_test(plan_reads_each_row_with_its_own_profile),
        results_test(plan_shows_the_power_that_was_metered),
        results_test(plan_refuses_what_it_cannot_use)};
    return run_tests_of(tests);
}
