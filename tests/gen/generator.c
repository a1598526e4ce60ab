/* The generator against theory. Seeds are fixed, and tolerances are about five standard errors. */
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "core/edge.h"
#include "gen/in_memory.h"
#include "gen/random.h"
#include "tests/gen/near.h"

enum { PHOTONS = 100000 };

/* One card, one line at 6 keV, photons far apart and far from the ends, and no imperfections. */
#define IDEAL                                                                                      \
    "detector.channels=200 detector.channels_per_card=200 source.background=0 source.width=0.05 "  \
    "source.energy_min=6 source.energy_max=6 source.photon_rate=8 detector.resolution=0 "          \
    "detector.noise=0 detector.jitter=0 detector.threshold=1 detector.adc_max=65535 "

static gem_data *generate(const char *pairs, unsigned threads) {
    const gem_settings settings = make_settings("reference", "%s", pairs);
    gem_data *data;
    assert_ok(gem_generate_data(&settings, threads, &data));
    return data;
}

/* The first PHOTONS groups of events that lie close in time. */
static struct {
    double time[PHOTONS], span[PHOTONS], charge[PHOTONS], centre[PHOTONS], variance[PHOTONS];
    uint32_t least_charge, most_charge;
} seen;

static void observe(const char *pairs, uint64_t max_gap) {
    gem_data *data = generate(pairs, 2);
    const gem_span *span = &data->streams.span[0];
    seen.least_charge = UINT32_MAX, seen.most_charge = 0;
    for (size_t photon = 0, i = 0; photon < PHOTONS; photon++) {
        const uint64_t first = gem_span_time(span, i);
        double sum = 0, moment = 0, second_moment = 0;
        do {
            require(i + 1 < span->events);
            const gem_event event =
                gem_record_read(GEM_NARROW, span->records + i++ * GEM_NARROW_BYTES, 0);
            sum += event.charge;
            moment += (double)event.charge * event.channel;
            second_moment += (double)event.charge * event.channel * event.channel;
            seen.least_charge = GEM_MIN(seen.least_charge, event.charge);
            seen.most_charge = GEM_MAX(seen.most_charge, event.charge);
        } while (gem_span_time(span, i) - gem_span_time(span, i - 1) <= max_gap);
        seen.time[photon] = (double)first;
        seen.span[photon] = (double)(gem_span_time(span, i - 1) - first);
        seen.charge[photon] = sum;
        seen.centre[photon] = moment / sum;
        seen.variance[photon] = second_moment / sum - pow(moment / sum, 2);
    }
    gem_data_free(data);
}

static double mean(const double *values) {
    return gsl_stats_mean(values, 1, PHOTONS);
}

static double deviation(const double *values) {
    return gsl_stats_sd(values, 1, PHOTONS);
}

static void arrivals_are_poisson(void **state) {
    static double gaps[PHOTONS - 1];
    observe(IDEAL "source.events=700000", 0);
    assert_near(PHOTONS / (seen.time[PHOTONS - 1] / 8e7), 8, 8 * 0.016);
    for (size_t i = 0; i + 1 < PHOTONS; i++)
        gaps[i] = (seen.time[i + 1] - seen.time[i]) / 1e7;
    assert_near(gsl_stats_lag1_autocorrelation(gaps, 1, PHOTONS - 1), 0, 0.016);
    for (const double *gap = (const double[]){0.01, 0.1, 0.5, 1, 2, 4, 7, 0}; *gap; gap++) {
        double longer = 0;
        for (size_t i = 0; i + 1 < PHOTONS; i++)
            longer += gaps[i] > *gap;
        const double share = exp(-*gap);
        assert_near(longer / PHOTONS, share, 5 * sqrt(share * (1 - share) / PHOTONS));
    }
}

static void charge_follows_gain_and_resolution(void **state) {
    observe(IDEAL "source.events=700000 detector.resolution=0.2", 0);
    assert_near(mean(seen.charge), 6 * 400, 3.5);
    assert_near(2.3548 * deviation(seen.charge) / 2400, 0.2, 0.003);
}

static void continuum_falls_exponentially(void **state) {
    observe(IDEAL "source.events=700000 source.energy_min=2 source.energy_max=15", 0);
    const double tail = exp(-13 / 2.5);
    assert_near(mean(seen.charge) / 400, 2 + 2.5 - 13 * tail / (1 - tail), 0.04);
    double above_7 = 0;
    for (size_t i = 0; i < PHOTONS; i++)
        above_7 += seen.charge[i] > 7 * 400;
    assert_near(above_7 / PHOTONS, (exp(-5 / 2.5) - tail) / (1 - tail), 0.006);
}

/* Reading a cloud out in strips adds 1/12 to its variance (Sheppard's correction). */
static void cloud_and_source_have_their_widths(void **state) {
    observe(IDEAL "source.events=1500000 detector.cloud_width=1.3 dataset.counts_per_kev=4000 "
                  "source.centre=0.4",
            0);
    assert_near(mean(seen.variance), 1.3 * 1.3 + 1.0 / 12, 0.005);
    assert_near(mean(seen.centre), 0.4 * 200 - 0.5, 0.16);
    assert_near(deviation(seen.centre), 0.05 * 200, 0.12);

    observe(IDEAL "source.events=700000 source.background=0.3", 0);
    double outer_half = 0;
    for (size_t i = 0; i < PHOTONS; i++)
        outer_half += fabs(seen.centre[i] - 99.5) > 50;
    assert_near(outer_half / PHOTONS, 0.15, 0.006);
}

static void noise_threshold_and_saturation(void **state) {
    /* Only a photon on a strip's very edge shares its charge, and the sum does not show even that.
     */
    observe(
        IDEAL
        "source.events=200000 detector.cloud_width=0.01 detector.noise=30 detector.threshold=200",
        0);
    double within_sigma = 0;
    for (size_t i = 0; i < PHOTONS; i++)
        within_sigma += fabs(seen.charge[i] - 2400) <= 30;
    assert_near(within_sigma / PHOTONS, 1 - 2 * gsl_cdf_ugaussian_Q(30.5 / 30), 0.02);

    observe(IDEAL "source.events=500000 detector.threshold=77 detector.adc_max=1023", 0);
    assert_int_equal(seen.least_charge, 77);
    assert_int_equal(seen.most_charge, 1023);
}

/* Three strips fire, and the mean range of three normal numbers is 3 / sqrt(pi) sigmas. */
static void jitter_spreads_a_cloud_in_time(void **state) {
    observe(
        IDEAL
        "source.events=400000 detector.channels=3 detector.cloud_width=2 source.photon_rate=0.1 "
        "detector.jitter=5",
        100);
    assert_near(mean(seen.span), 5 * 3 / sqrt(M_PI), 0.08);
}

/* A block is 8 ticks here, no longer than the jitter, so half of all events cross into the next. */
static void no_event_is_lost_at_a_block_edge(void **state) {
    gem_data *data =
        generate(IDEAL "source.events=2000000 detector.channels=1 source.photon_rate=8192e7 "
                       "detector.jitter=1",
                 3);
    const gem_span *span = &data->streams.span[0];
    double on_tick[8] = {0};
    assert_int_equal(gem_span_find_disorder(span), 0);
    for (size_t i = 0; i < span->events; i++)
        if (gem_span_time(span, i) >= 16 && gem_span_time(span, i) < 16 + 1600)
            on_tick[gem_span_time(span, i) % 8]++;
    for (int tick = 0; tick < 8; tick++)
        assert_near(on_tick[tick], 200 * 1024, 5 * sqrt(200 * 1024));
    gem_data_free(data);
}

static uint64_t digest_of(const char *pairs, unsigned threads) {
    gem_data *data = generate(pairs, threads);
    const uint64_t digest = gem_streams_digest(&data->streams);
    gem_data_free(data);
    return digest;
}

static void bytes_depend_on_the_seed_alone(void **state) {
    const uint64_t digest = digest_of("source.events=500000 source.seed=0", 1);
    assert_int_equal(digest_of("source.events=500000 source.seed=0", 2), digest);
    assert_int_equal(digest_of("source.events=500000 source.seed=0", 13), digest);
    assert_int_not_equal(digest_of("source.events=500000 source.seed=4294967296", 2), digest);
    assert_int_not_equal(digest_of("source.events=500000 source.seed=9223372036854775808", 2),
                         digest);
}

static void a_shorter_set_is_a_prefix(void **state) {
    const char *cards = "detector.channels_per_card=3 source.events=";
    char pairs[128];
    snprintf(pairs, sizeof pairs, "%s100000", cards);
    gem_data *longer = generate(pairs, 2);
    seed_random(4);
    for (size_t i = 0; i < 30; i++) {
        const size_t events = i < 10 ? i : random_below(100000);
        gem_streams all = longer->streams, prefix;
        gem_edge edge;
        gem_edge_at_rank(&all, events, &edge);
        assert_true(gem_streams_split(&all, &edge, &prefix));
        assert_int_equal(gem_streams_events(&prefix), events);
        snprintf(pairs, sizeof pairs, "%s%zu", cards, events);
        assert_int_equal(digest_of(pairs, 3), gem_streams_digest(&prefix));
    }
    gem_data_free(longer);
}

static void impossible_settings_are_refused(void **state) {
    static const char *const cases[][2] = {
        {"detector.threshold=65535 source.events=1", "detector.threshold"},
        {"detector.channels=65536", "detector.channels_per_card"},
        {"detector.channels=auto", "detector.channels"},
        {"source.energy_min=20", "source.energy_max"},
        {"source.photon_rate=1e12 detector.jitter=1000", "lower source.photon_rate"},
        {"source.photon_rate=0.001 dataset.clock_hz=1e15", "2^64"},
        {"source.events=1e17", "memory"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings = make_settings("tiny", "%s", cases[i][0]);
        gem_data *data;
        assert_fails(gem_generate_data(&settings, 2, &data), GEM_INVALID, cases[i][1]);
    }
}

static void inline_draws_equal_those_of_gsl(void **state) {
    double weights[] = {3, 0, 1, 1e-3, 7, 2, 2};
    gsl_ran_discrete_t *chances;
    assert_ok(gem_random_tabulate(weights, GEM_COUNT(weights), &chances));
    gem_random own, twin;
    gem_random_start(&own, 1, 0, 0);
    gem_random_start(&twin, 1, 0, 0);
    const gsl_rng *gsl = &twin.effect[GEM_EFFECT_NOISE];
    for (int i = 0; i < PHOTONS; i++) {
        require(gem_random_gaussian(&own, GEM_EFFECT_NOISE) == gsl_ran_gaussian_ziggurat(gsl, 1));
        require(gem_random_pick(&own, GEM_EFFECT_NOISE, chances) == gsl_ran_discrete(gsl, chances));
        require(gem_random_uniform(&own, GEM_EFFECT_NOISE) == gsl_rng_uniform(gsl));
    }
    gsl_ran_discrete_free(chances);
}

TEST_GROUP(test_generator, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(arrivals_are_poisson),
                                       cmocka_unit_test(charge_follows_gain_and_resolution),
                                       cmocka_unit_test(continuum_falls_exponentially),
                                       cmocka_unit_test(cloud_and_source_have_their_widths),
                                       cmocka_unit_test(noise_threshold_and_saturation),
                                       cmocka_unit_test(jitter_spreads_a_cloud_in_time),
                                       cmocka_unit_test(no_event_is_lost_at_a_block_edge),
                                       cmocka_unit_test(bytes_depend_on_the_seed_alone),
                                       cmocka_unit_test(a_shorter_set_is_a_prefix),
                                       cmocka_unit_test(inline_draws_equal_those_of_gsl),
                                       cmocka_unit_test(impossible_settings_are_refused)};
    return run_tests_of(tests);
}
