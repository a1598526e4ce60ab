/* The generator on strip planes, against the formulas of docs/generator.md. Seeds are fixed. */
#include <math.h>

#include "gen/block.h"
#include "gen/in_memory.h"
#include "tests/support/support.h"

enum { SIDE = 32, STRIPS = 3 * SIDE };

/* A photon of 1 keV leaves exactly 60,000 counts. */
#define IDEAL                                                                                      \
    "readout.columns=32 detector.channels=96 dataset.counts_per_kev=60000 detector.noise=0 "       \
    "detector.resolution=0 detector.threshold=1 detector.adc_max=65535 detector.jitter=0 "         \
    "detector.share_spread=0 detector.channels_per_card=256 "

static void open_model(gem_model *model, gem_random *random, const char *pairs) {
    const gem_settings settings = make_settings("xyu", IDEAL "%s", pairs);
    const gem_config config = resolve(&settings);
    *model = (gem_model){0};
    assert_ok(gem_model_open(&config, false, model));
    gem_random_start(random, 1, 0, 0);
}

static gem_data *generate(const char *profile, const char *pairs, unsigned threads) {
    const gem_settings settings = make_settings(profile, "%s", pairs);
    gem_data *data;
    assert_ok(gem_generate_data(&settings, threads, &data));
    return data;
}

static size_t respond(const gem_model *model, gem_random *random, gem_spot at,
                      gem_tagged_event *events) {
    gem_photon photon = {.tick = 100, .energy = 1};
    require(gem_photon_land(&model->detector.grid, at, &photon));
    return gem_detector_respond(&model->detector, random, &photon, 1, 0, events);
}

/* The cloud is thrown as single electrons, which also checks its width across the strips of U. A
 * quarter of the area lies off that plane. */
static void planes_get_the_charge_that_falls_on_them(void **state) {
    enum { ELECTRONS = 20000 };
    const gem_spot spots[] = {{10.3, 20.9}, {-0.4, 31.2}, {7.7, 7.6}, {2, 3}, {30, 17.1}};
    gem_model model;
    gem_random random;
    open_model(&model, &random, "match.u=-1,-1,46.5 detector.cloud_width=0.6");
    for (const gem_spot *at = spots; at < spots + GEM_COUNT(spots); at++) {
        double thrown[STRIPS] = {0}, expected[STRIPS] = {0};
        for (int i = 0; i < ELECTRONS; i++) {
            const double x = at->x + gsl_ran_gaussian(&random.effect[0], 0.6);
            const double y = at->y + gsl_ran_gaussian(&random.effect[0], 0.6);
            const long strips[] = {lround(x), lround(y), lround(46.5 - x - y)};
            for (long plane = 0; plane < 3; plane++)
                if (strips[plane] >= 0 && strips[plane] < SIDE)
                    thrown[plane * SIDE + strips[plane]]++;
        }
        gem_tagged_event events[STRIPS];
        for (size_t i = respond(&model, &random, *at, events); i--;)
            expected[events[i].channel] = events[i].charge; /* a third of 60,000 in all */
        for (size_t strip = 0; strip < STRIPS; strip++)
            require(fabs(thrown[strip] - expected[strip]) <= 5 * sqrt(expected[strip] + 1));
    }
    gem_model_close(&model);
}

static void planes_share_the_charge_with_a_spread(void **state) {
    enum { PHOTONS = 20000 };
    for (int planes = 2; planes <= 3; planes++) {
        gem_model model;
        gem_random random;
        open_model(&model, &random,
                   planes == 3 ? "detector.share_spread=0.05"
                               : "detector.share_spread=0.05 readout.layout=xy "
                                 "detector.channels=64");
        double sums[3] = {0}, squares[3] = {0};
        for (int p = 0; p < PHOTONS; p++) {
            gem_tagged_event events[STRIPS];
            double shares[3] = {0};
            for (size_t i = respond(&model, &random, (gem_spot){15.2, 9.7}, events); i--;)
                shares[events[i].channel / SIDE] += events[i].charge / 60000.0;
            require(fabs(shares[0] + shares[1] + shares[2] - 1) < 3e-4);
            for (int plane = 0; plane < planes; plane++) {
                sums[plane] += shares[plane] * planes - 1;
                squares[plane] += pow(shares[plane] * planes - 1, 2);
            }
        }
        const double sigma = 0.05 * sqrt(1 - 1.0 / planes);
        for (int plane = 0; plane < planes; plane++) {
            require(fabs(sums[plane] / PHOTONS) < 5 * sigma / sqrt(PHOTONS));
            require(fabs(sqrt(squares[plane] / PHOTONS) / sigma - 1) < 0.025);
        }
        gem_model_close(&model);
    }
}

static void planes_are_late_by_their_delays(void **state) {
    const uint64_t times[] = {107, 110, 100};
    gem_model model;
    gem_random random;
    gem_tagged_event events[STRIPS];
    open_model(&model, &random, "detector.plane_delays=0,3,-7");
    const size_t count = respond(&model, &random, (gem_spot){5, 20}, events);
    require(count >= 9);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(events[i].time, times[events[i].channel / SIDE]);
    gem_model_close(&model);
}

/* A delay of many blocks' photons must lose no event and double none. */
static void planes_keep_their_rates_under_a_long_delay(void **state) {
    gem_data *data = generate("xyu",
                              IDEAL "detector.plane_delays=0,5000,0 source.photon_rate=8e7 "
                                    "detector.cloud_width=0.01 detector.threshold=100 "
                                    "source.lines=0.01 source.events=150000",
                              2);
    const gem_span *span = &data->streams.span[0];
    double counts[3] = {0};
    for (size_t i = 0; i < span->events; i++)
        counts[gem_span_event(span, i).channel / SIDE]++;
    const double ticks = (double)gem_streams_latest(&data->streams);
    require(fabs(counts[0] - ticks) < 5 * sqrt(ticks));
    require(fabs(counts[0] - counts[1] - 5000) < 5 * sqrt(5000));
    gem_data_free(data);
}

static void planes_see_the_peak_in_both_directions(void **state) {
    gem_data *data = generate("xy",
                              IDEAL "detector.channels=64 detector.cloud_width=0.01 "
                                    "source.lines=0.01 detector.threshold=150 source.events=2e5 "
                                    "source.centre=0.4 source.width=0.1 source.background=0.2",
                              1);
    const gem_span *span = &data->streams.span[0];
    double counts[2 * SIDE] = {0};
    for (size_t i = 0; i < span->events; i++)
        counts[gem_span_event(span, i).channel]++;
    for (int strip = 0; strip < 2 * SIDE; strip++) {
        const double from = (strip % SIDE - 12.8) / 3.2 / M_SQRT2;
        const double peak = (erf(from + 1 / 3.2 / M_SQRT2) - erf(from)) / 2;
        const double expected = 1e5 * (0.8 * peak + 0.2 / SIDE);
        require(fabs(counts[strip] - expected) < 5 * sqrt(expected));
    }
    gem_data_free(data);
}

static void planes_all_see_a_spark_at_one_place(void **state) {
    gem_data *data = generate("xyu",
                              IDEAL "source.photon_rate=0.001 detector.spark_rate=10 "
                                    "detector.spark_width=3 source.events=900",
                              1);
    const gem_span *span = &data->streams.span[0];
    assert_int_equal(span->events, 900);
    for (size_t i = 0; i < span->events; i += 9) {
        const uint32_t x = gem_span_event(span, i).channel;
        const uint32_t y = gem_span_event(span, i + 3).channel - SIDE;
        const uint32_t firsts[] = {x, SIDE + y, 2 * SIDE + (x + y + 1) / 2};
        for (size_t j = 0; j < 9; j++) {
            assert_int_equal(gem_span_event(span, i + j).channel, firsts[j / 3] + j % 3);
            assert_int_equal(gem_span_event(span, i + j).charge, 65535);
        }
    }
    gem_data_free(data);
}

static void planes_and_hexagons_repeat_with_any_threads(void **state) {
    static const struct {
        const char *profile;
        uint64_t cards, digest;
    } pinned[] = {{"hexagons", 8, 0xa047405187654368},
                  {"xy", 4, 0x3b072ba563847dcd},
                  {"xyu", 6, 0x9ace72553f208139}};
    for (size_t i = 0; i < GEM_COUNT(pinned); i++)
        for (unsigned threads = 1; threads <= 3; threads += 2) {
            gem_data *data = generate(pinned[i].profile, "source.events=2e5", threads);
            assert_int_equal(data->streams.count, pinned[i].cards);
            assert_int_equal(gem_streams_digest(&data->streams), pinned[i].digest);
            gem_data_free(data);
        }
}

static void planes_that_make_no_sense_are_refused(void **state) {
    static const char *const refusals[][2] = {
        {"readout.columns=100", "detector.channels must be 300"},
        {"readout.columns=1025", "up to 1024 strips"},
        {"match.u=-1 -1 0", "off the 128 strips of the U plane"},
        {"match.u=0 0 64", "0 strips wide on the U plane"},
        {"match.u=20 -20 64", "at most 8"}};
    for (size_t i = 0; i < GEM_COUNT(refusals); i++)
        assert_exits(2, refusals[i][1], "gen", "--profile", "xyu", "--set", refusals[i][0], "-o",
                     "no");
    assert_int_equal(count_entries("."), 0);
}

TEST_GROUP(test_plane_generator, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_get_the_charge_that_falls_on_them),
        cmocka_unit_test(planes_share_the_charge_with_a_spread),
        cmocka_unit_test(planes_are_late_by_their_delays),
        cmocka_unit_test(planes_keep_their_rates_under_a_long_delay),
        cmocka_unit_test(planes_see_the_peak_in_both_directions),
        cmocka_unit_test(planes_all_see_a_spark_at_one_place),
        cmocka_unit_test(planes_and_hexagons_repeat_with_any_threads),
        scratch_test(planes_that_make_no_sense_are_refused)};
    return run_tests_of(tests);
}
