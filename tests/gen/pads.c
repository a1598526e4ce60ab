/* The generator on pads, against the formulas of docs/generator.md. Seeds are fixed. */
#include <math.h>

#include "gen/block.h"
#include "gen/in_memory.h"
#include "kernels/backends.h"
#include "tests/support/scene.h"

enum { SIDE = 16, PADS = SIDE * SIDE };

/* A photon of 1 keV leaves exactly 50,000 counts. */
#define IDEAL                                                                                      \
    "readout.columns=16 detector.channels=256 dataset.counts_per_kev=50000 detector.noise=0 "      \
    "detector.resolution=0 detector.threshold=1 detector.adc_max=65535 detector.jitter=0 "

static const char *const layouts[] = {"readout.layout=square", "readout.layout=hexagonal"};

typedef struct point {
    double x, y;
} point;

static double row_pitch(bool is_hexagonal) {
    return is_hexagonal ? sqrt(3) / 2 : 1;
}

static point centre_of(bool is_hexagonal, uint32_t pad) {
    const uint32_t y = pad / SIDE;
    return (point){pad % SIDE + (is_hexagonal ? y % 2 / 2.0 : 0), y * row_pitch(is_hexagonal)};
}

/* Either kind of pad is the set of points nearest to its centre. */
static uint32_t nearest_pad(bool is_hexagonal, point at) {
    uint32_t nearest = 0;
    double least = INFINITY;
    for (uint32_t pad = 0; pad < PADS; pad++) {
        const point centre = centre_of(is_hexagonal, pad);
        const double x = centre.x - at.x, y = centre.y - at.y;
        if (x * x + y * y < least) {
            least = x * x + y * y;
            nearest = pad;
        }
    }
    return nearest;
}

static void open_model(gem_model *model, const char *layout, const char *pairs) {
    const gem_settings settings = make_settings("pads", IDEAL "%s %s", layout, pairs);
    const gem_config config = resolve(&settings);
    assert_ok(gem_model_open(&config, false, model));
}

static gem_data *generate(const char *layout, const char *pairs, unsigned threads) {
    const gem_settings settings = make_settings("pads", "%s %s", layout, pairs);
    gem_data *data;
    assert_ok(gem_generate_data(&settings, threads, &data));
    return data;
}

/* The cloud is thrown as single electrons, which also checks where each hexagon lies. */
static void pads_get_the_charge_that_falls_on_them(void **state) {
    enum { ELECTRONS = 20000 };
    seed_random(1);
    gem_random random;
    gem_random_start(&random, 1, 0, 0);
    for (int is_hexagonal = 0; is_hexagonal < 2; is_hexagonal++) {
        gem_model model = {0};
        open_model(&model, layouts[is_hexagonal], "detector.cloud_width=0.6");
        for (uint32_t row = 6; row < 10; row++) {
            const gem_photon photon = {.strip = row * SIDE + 7,
                                       .within_strip = (random_below(64) + 0.5) / 64,
                                       .within_row = (random_below(64) + 0.5) / 64,
                                       .energy = 1};
            point at = centre_of(is_hexagonal, photon.strip), centroid = {0, 0};
            at.x += photon.within_strip - 0.5;
            at.y += (photon.within_row - 0.5) * row_pitch(is_hexagonal);
            double thrown[PADS] = {0}, shares[PADS] = {0}, sum = 0;
            for (int i = 0; i < ELECTRONS; i++) {
                const double x = at.x + gsl_ran_gaussian(&random.effect[0], 0.6);
                const double y = at.y + gsl_ran_gaussian(&random.effect[0], 0.6);
                thrown[nearest_pad(is_hexagonal, (point){x, y})]++;
            }
            gem_tagged_event events[PADS];
            for (size_t i = gem_detector_respond(&model.detector, &random, &photon, 1, 0, events);
                 i--;)
                shares[events[i].channel] = events[i].charge / 50000.0;
            for (uint32_t pad = 0; pad < PADS; pad++) {
                const double expected = shares[pad] * ELECTRONS;
                require(fabs(thrown[pad] - expected) <= 5 * sqrt(expected + 1));
                sum += shares[pad];
                centroid.x += shares[pad] * centre_of(is_hexagonal, pad).x;
                centroid.y += shares[pad] * centre_of(is_hexagonal, pad).y;
            }
            require(fabs(sum - 1) < 3e-4);
            require(hypot(centroid.x / sum - at.x, centroid.y / sum - at.y) < 2e-3);
        }
        gem_model_close(&model);
    }
}

static void charge_that_falls_off_a_side_is_lost(void **state) {
    gem_model model = {0};
    gem_random random;
    gem_tagged_event events[PADS];
    gem_random_start(&random, 1, 0, 0);
    open_model(&model, layouts[0], "detector.channels=250");
    const uint32_t pads[] = {0, 15, 112, 127, 240, 249};
    for (size_t p = 0; p < GEM_COUNT(pads); p++) {
        const gem_photon photon = {
            .strip = pads[p], .within_strip = .5, .within_row = .5, .energy = 1};
        const size_t count = gem_detector_respond(&model.detector, &random, &photon, 1, 0, events);
        require(count >= 4);
        for (size_t i = 0; i < count; i++)
            require(events[i].channel < 250 &&
                    gem_difference(events[i].channel % SIDE, pads[p] % SIDE) <= 2);
    }
    gem_model_close(&model);
}

/* Returns the number of events. */
static double count_on_pads(const char *pairs, double *counts) {
    gem_data *data = generate(IDEAL, pairs, 1);
    const gem_span *span = &data->streams.span[0];
    const size_t events = span->events;
    for (size_t i = 0; i < events; i++)
        counts[gem_span_event(span, i).channel]++;
    gem_data_free(data);
    return (double)events;
}

static double share_between(double from, double to, double centre, double sigma) {
    return (erf((to - centre) / sigma / M_SQRT2) - erf((from - centre) / sigma / M_SQRT2)) / 2;
}

static void the_source_is_a_peak_in_both_directions(void **state) {
    double counts[PADS] = {0};
    const double events =
        count_on_pads("detector.channels=128 source.events=1e5 source.centre=0.4 source.width=0.2 "
                      "source.background=0.2 detector.cloud_width=0.01 dataset.counts_per_kev=100 "
                      "detector.threshold=150",
                      counts);
    const double inside = pow(share_between(0, 1, 0.4, 0.2), 2);
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < SIDE; x++) {
            const double peak =
                share_between(x, x + 1, 6.4, 3.2) * share_between(y, y + 1, 3.2, 1.6);
            const double expected = events * (0.8 * peak / inside + 0.2 / 128);
            require(fabs(counts[y * SIDE + x] - expected) < 5 * sqrt(expected));
        }
}

/* The photons come in the last tick before a crash, when the swing is at its height. */
static void sawteeth_invert_on_a_circle(void **state) {
    gem_model model = {0};
    gem_random random;
    gem_random_start(&random, 1, 0, 0);
    open_model(&model, layouts[0],
               "source.background=1 source.sawtooth_period=1000000 source.sawtooth_crash=0 "
               "source.sawtooth_depth=1 source.sawtooth_radius=0.25");
    enum { DRAWS_A_PAD = 1000 };
    double counts[PADS] = {0};
    const double bound = gem_photon_bound(&model.source, GEM_PLASMA, 0, INFINITY);
    for (int i = 0; i < PADS * DRAWS_A_PAD; i++) {
        gem_photon photon;
        if (gem_photons_draw(&model.source, GEM_PLASMA, bound, &random, 999999, 1, &photon, 1))
            counts[photon.strip]++;
    }
    for (uint32_t pad = 0; pad < PADS; pad++) {
        const point at = centre_of(false, pad);
        const double u = hypot(at.x - 7.5, at.y - 7.5) / 4;
        const double expected = DRAWS_A_PAD * (1 + (1 - u * u) * exp(-u * u / 2)) / 2;
        require(fabs(counts[pad] - expected) < 5 * sqrt(expected));
    }
    gem_model_close(&model);
}

static void a_spark_saturates_a_square(void **state) {
    gem_data *data = generate(IDEAL,
                              "source.photon_rate=0.001 detector.spark_rate=10 "
                              "detector.spark_width=3 source.events=900",
                              1);
    const gem_span *span = &data->streams.span[0];
    assert_int_equal(span->events, 900);
    for (size_t i = 0; i < span->events; i++) {
        const gem_event corner = gem_span_event(span, i - i % 9), event = gem_span_event(span, i);
        assert_int_equal(event.channel % SIDE, corner.channel % SIDE + i % 3);
        assert_int_equal(event.channel / SIDE, corner.channel / SIDE + i % 9 / 3);
        assert_int_equal(event.charge, 65535);
    }
    gem_data_free(data);
}

static void faults_reach_the_last_of_a_million_pads(void **state) {
    gem_data *data =
        generate("readout.columns=1024 detector.channels=1048576 detector.channels_per_card=65536",
                 "detector.hot_channels=1048574-1048575 detector.dead_channels=1048574 "
                 "detector.hot_rate=1e8 detector.dead_time=100 source.events=1e5",
                 2);
    assert_int_equal(data->streams.count, 16);
    const gem_span *span = &data->streams.span[15];
    uint64_t hits = 0, live_from = 0;
    for (size_t i = 0; i < span->events; i++) {
        const gem_event event = gem_span_event(span, i);
        require(event.channel != 1048574);
        if (event.channel == 1048575) {
            require(event.time >= live_from);
            live_from = event.time + 100;
            hits++;
        }
    }
    assert_in_range(gem_streams_latest(&data->streams), 99 * hits, 102 * hits);
    gem_data_free(data);
}

static void the_profile_has_five_events_a_photon_and_accepts_them(void **state) {
    for (int is_hexagonal = 0; is_hexagonal < 2; is_hexagonal++) {
        gem_data *data = generate(layouts[is_hexagonal], "source.events=3e5", 2);
        assert_int_equal(data->streams.count, 8);
        assert_int_equal(data->streams.span[0].record, GEM_WIDE);
        const gem_options options = gem_options_default();
        const outcome o = analyse(&data->streams, &data->settings, &options, UINT64_MAX);
        const uint64_t photons = gem_streams_latest(&data->streams) / 4;
        assert_in_range(10 * o.counters[GEM_EVENTS], 46 * photons, 56 * photons);
        assert_in_range(100 * o.counters[GEM_ACCEPTED], 97 * photons, 101 * photons);
        free(o.bins);
        gem_data_free(data);
    }
}

static void the_bytes_repeat_with_any_threads(void **state) {
    const uint64_t digests[] = {0x03455d9648f74f21, 0xca54cf4f8a465e47};
    for (int is_hexagonal = 0; is_hexagonal < 2; is_hexagonal++)
        for (unsigned threads = 1; threads <= 3; threads += 2) {
            gem_data *data = generate(layouts[is_hexagonal], "source.events=2e5", threads);
            assert_int_equal(gem_streams_digest(&data->streams), digests[is_hexagonal]);
            gem_data_free(data);
        }
}

static void gen_writes_pads_and_refuses_a_vast_cloud(void **state) {
    assert_runs("gen", "--profile", "pads", "--size", "12000", "-o", "set");
    assert_contains(printed, "1000 events");
    assert_contains(read_text("set/dataset.ini"), "record = wide");
    assert_runs("run", "set");
    assert_exits(2, "cloud_width is at most 4", "gen", "--profile", "pads", "--set",
                 "detector.cloud_width=5", "-o", "no");
    assert_runs("gen", "--profile", "pads", "--events", "1e4", "--set", "detector.cloud_width=4",
                "--set", "readout.layout=hexagonal", "--set", "detector.threshold=10", "-o",
                "broad");
}

TEST_GROUP(test_pad_generator, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pads_get_the_charge_that_falls_on_them),
        cmocka_unit_test(charge_that_falls_off_a_side_is_lost),
        cmocka_unit_test(the_source_is_a_peak_in_both_directions),
        cmocka_unit_test(sawteeth_invert_on_a_circle),
        cmocka_unit_test(a_spark_saturates_a_square),
        cmocka_unit_test(faults_reach_the_last_of_a_million_pads),
        cmocka_unit_test(the_profile_has_five_events_a_photon_and_accepts_them),
        cmocka_unit_test(the_bytes_repeat_with_any_threads),
        scratch_test(gen_writes_pads_and_refuses_a_vast_cloud)};
    return run_tests_of(tests);
}
