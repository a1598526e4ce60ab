/* The estimate of pile-up against the generator's truth, and the counters that it is made from. */
#include <math.h>

#include "core/carry.h"
#include "core/pileup.h"
#include "gen/in_memory.h"
#include "kernels/backends.h"
#include "tests/support/scene.h"

typedef struct trial {
    gem_pileup_estimate estimate;
    double true_loss; /* the share of the photons with events that gave no count */
    bool warns;
} trial;

static trial try_out(const char *profile, const char *pairs) {
    const gem_settings settings = make_settings(profile, "source.events=100000 %s", pairs);
    const gem_config config = resolve(&settings);
    gem_data *data;
    gem_truth truth = {0};
    gem_options options = gem_options_default();
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    const outcome run = analyse(&data->streams, &settings, &options, UINT64_MAX);
    gem_pileup pileup = gem_pileup_start(&config);
    assert_ok(gem_pileup_sample(&pileup, &(gem_input){.streams = data->streams, .rule = run.rule},
                                run.counters));
    double photons = 0;
    for (size_t i = 0; i < truth.count; i++)
        photons += gem_truth_photon(&truth, i).events > 0;
    free(run.bins);
    gem_truth_close(&truth);
    gem_data_free(data);
    return (trial){gem_pileup_estimated(&pileup), 1 - (double)run.counters[GEM_ACCEPTED] / photons,
                   *gem_pileup_warning(&pileup).text};
}

static void pileup_is_estimated_near_the_truth(void **state) {
    static const struct {
        const char *profile, *pairs;
        bool warns;
        double tolerance;
    } cases[] = {
        {"reference", "", false, 0.02},
        {"reference", "source.photon_rate=5852500", false, 0.02},
        {"reference", "source.photon_rate=11705000", true, 0.02},
        {"reference", "source.photon_rate=23410000", true, 0.05},
        {"pileup", "", true, 0.12},
        {"reference", "source.photon_rate=5e8", true, 0.01},
        {"wide", "source.photon_rate=5e7", true, 0.03},
        {"fe55", "source.photon_rate=2e7", true, 0.02},
        {"reference", "source.photon_rate=5e6 source.width=0.02 source.background=0", true, 0.02}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const trial t = try_out(cases[i].profile, cases[i].pairs);
        if (t.warns != cases[i].warns || fabs(t.estimate.loss - t.true_loss) > cases[i].tolerance)
            stop_test("%s %s: %.3f for a true %.3f, and %s warning", cases[i].profile,
                      cases[i].pairs, t.estimate.loss, t.true_loss, t.warns ? "a" : "no");
    }
}

static void pileup_is_not_blamed_for_faults_and_tight_cuts(void **state) {
    static const char *const cases[][2] = {
        {"fe55", ""},
        {"faulty", ""},
        {"sawtooth", ""},
        {"wide", ""},
        {"tungsten", "source.influx_start=0 source.influx_rise=1ms"},
        {"reference", "clusters.max_size=2"},
        {"reference", "clusters.min_size=4"},
        {"reference", "clusters.max_span=1"},
        {"reference", "histogram.charge_bins=10"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++)
        if (try_out(cases[i][0], cases[i][1]).warns)
            stop_test("%s %s warns", cases[i][0], cases[i][1]);
}

static void pileup_needs_more_than_a_few_clusters(void **state) {
    const gem_settings settings = make_settings(NULL, " ");
    const gem_config config = resolve(&settings);
    const gem_counters merged = {[GEM_EVENTS] = 8,
                                 [GEM_PACKS] = 2,
                                 [GEM_CLUSTERS] = 2,
                                 [GEM_ACCEPTED] = 1,
                                 [GEM_REJECTED_REPEAT] = 1};
    gem_pileup pileup = gem_pileup_start(&config);
    assert_string_equal(gem_pileup_warning(&pileup).text, "");
    gem_pileup_add(&pileup, 40000000, merged);
    assert_string_equal(gem_pileup_warning(&pileup).text, "");
    for (uint64_t slice = 1; slice < 100; slice++)
        gem_pileup_add(&pileup, 40000000 + slice, merged);
    assert_contains(gem_pileup_warning(&pileup).text,
                    "lost about 75 % of the photons, and 75 % at its worst, at 0.5 s;");
}

/* The totals hide this burst. */
static void pileup_in_a_short_burst_is_found_and_dated(void **state) {
    write_text("burst.csv", "time,rate\n0,1e6\n0.07,1e6\n0.07,3e7\n0.0702,3e7\n0.0702,1e6\n");
    assert_runs("gen", "--profile", "tiny", "--duration", "100ms", "--set",
                "source.rates=burst.csv", "-o", "set");
    const char *found = "at its worst, at 0.07 s";
    assert_exits(0, found, "run", "set");
    assert_exits(0, found, "run", "set", "--backend", "seq", "-o", "totals.h5");
    assert_exits(0, found, "run", "set", "-o", "h.h5");
    assert_exits(0, found, "plot", "h.h5", "-o", "h.svg");
    assert_contains(read_text("h.svg"), found);
    assert_runs("plot", "h.h5", "--time", ":0.06", "-o", "h.svg");
    assert_string_equal(complained, "");
}

static void pileup_that_leaves_nothing_says_so(void **state) {
    assert_runs("gen", "--events", "20000", "--set", "source.photon_rate=5e8", "-o", "set");
    assert_exits(0, "no cluster was accepted", "run", "set", "-o", "h.h5");
    assert_exits(0, "no cluster was accepted", "run", "set", "--backend", "seq", "-o", "totals.h5");
    assert_exits(0, "100 % of the photons; no cluster", "plot", "totals.h5", "--log", "-o",
                 "h.svg");

    gem_data *data;
    gem_analyser *analyser;
    const gem_result *result;
    assert_ok(gem_data_open((const char *[]){"set"}, 1, 0, &data));
    assert_ok(gem_analyser_open(data, NULL, NULL, &analyser));
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(gem_analyser_run(analyser, &result));
        require(gem_result_warning(result, 0) && !gem_result_warning(result, 1));
        assert_contains(gem_result_warning(result, 0), "pile-up");
    }
    gem_analyser_free(analyser);
    gem_data_free(data);
}

/* Holds the driver's counters of each slice against those of the scalar path. */
typedef struct referee {
    gem_driver *driver;
    gem_rule rule;
    gem_streams rest;
    gem_counters counters;
    gem_carry pack;
} referee;

static void count_cluster(void *context, const gem_cluster *cluster) {
    referee *self = context;
    uint64_t bin;
    self->counters[GEM_CLUSTERS]++;
    self->counters[gem_rule_judge(&self->rule, cluster, &bin)]++;
}

static gem_status check_slices(void *context, uint64_t first, uint64_t slices,
                               const uint32_t *bins) {
    referee *self = context;
    for (uint64_t slice = first; slice < first + slices; slice++) {
        const size_t before = gem_streams_events(&self->rest);
        memset(self->counters, 0, sizeof self->counters);
        while (gem_streams_events(&self->rest) &&
               gem_axes_nearest_slice(&self->rule.axes, gem_streams_earliest(&self->rest)) ==
                   slice) {
            require(gem_carry_extend(&self->pack, &self->rest, &self->rule, SIZE_MAX));
            gem_carry_close(&self->pack, &self->rule, count_cluster, self);
            self->counters[GEM_PACKS]++;
        }
        self->counters[GEM_EVENTS] = before - gem_streams_events(&self->rest);
        assert_memory_equal(gem_driver_slice_counters(self->driver, slice), self->counters,
                            sizeof self->counters);
    }
    return GEM_OK;
}

static void a_run_counts_by_slice(void **state) {
    gem_options options = variant_options(state);
    static const char *const cases[] = {
        "source.photon_rate=1e6", "source.photon_rate=9e7 histogram.time_width=100",
        "source.photon_rate=5e8", "histogram.time_start=9000 histogram.time_bins=7"};
    for (size_t i = 0; i < 2 * GEM_COUNT(cases); i++) {
        const gem_settings settings =
            make_settings("tiny", "source.events=30000 histogram.time_width=2000 %s", cases[i / 2]);
        const gem_config config = resolve(&settings);
        gem_data *data;
        gem_counters totals;
        referee *self = allocate(1, sizeof *self);
        assert_ok(gem_generate_data(&settings, 1, &data));
        self->rest = data->streams;
        options.chunk = i % 2 ? 8192 : 0;
        assert_ok(gem_histogram_fit(&config, &data->streams, &self->rule));
        assert_ok(gem_driver_open(&data->streams, &self->rule, &options, i % 2 ? 3 : UINT64_MAX,
                                  NULL, &self->driver));
        assert_ok(gem_driver_count_by_slice(self->driver));
        assert_ok(gem_driver_run(self->driver, &(gem_sink){check_slices, self, NULL}, totals));
        assert_int_equal(gem_streams_events(&self->rest), 0);
        gem_driver_close(self->driver);
        gem_data_free(data);
        free(self);
    }
}

TEST_GROUP(test_pileup, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pileup_is_estimated_near_the_truth),
        cmocka_unit_test(pileup_is_not_blamed_for_faults_and_tight_cuts),
        cmocka_unit_test(pileup_needs_more_than_a_few_clusters),
        scratch_test(pileup_in_a_short_burst_is_found_and_dated),
        scratch_test(pileup_that_leaves_nothing_says_so)};
    return run_tests_of(tests);
}

TEST_GROUP(test_slice_counters, ORDINARY | GPU) {
    const variant_test tests[] = {VARIANT_TEST(a_run_counts_by_slice)};
    return run_on_live_variants(__func__, tests, GEM_COUNT(tests));
}
