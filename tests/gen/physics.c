/* Each effect against its formula in docs/generator.md, on every layout. Seeds are fixed, and
 * tolerances are five standard errors. */
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "gen/in_memory.h"
#include "tests/gen/near.h"

enum { CHANNELS = 204, MOST = 1 << 18, BINS = 20 };

/* Photons land on `columns` x `rows` cells. A row and pads count as one plane. */
typedef struct readout {
    const char *name;
    uint32_t columns, rows, planes;
} readout;

static const readout readouts[] = {{"row", CHANNELS, 1, 1},
                                   {"square", 17, 12, 1},
                                   {"hexagonal", 17, 12, 1},
                                   {"xy", 102, 102, 2},
                                   {"xyu", 68, 68, 3}};
static const readout *layout; /* of the tests that are running */

static const double clock_hz = 8e7, fwhm_per_sigma = 2.35482;

/* One card with no imperfections, on which nearly every photon is one event on each plane, and
 * leaves 1000 counts a keV. */
#define IDEAL                                                                                      \
    "detector.channels=204 detector.channels_per_card=204 dataset.counts_per_kev=1000 "            \
    "source.background=1 source.photon_rate=1e6 source.events=50000 detector.resolution=0 "        \
    "detector.cloud_width=0.01 detector.noise=0 detector.jitter=0 detector.threshold=1 "           \
    "detector.adc_max=65535 detector.share_spread=0 clusters.rule=local match.u=0.5,0.5,0 "

/* No charge falls off the ends. */
#define CENTRAL "source.background=0 source.width=0.05 "

/* Times are in seconds, and a photon's charge is that of all its events. */
static struct {
    size_t photons, events;
    double seconds;
    double time[MOST], position[MOST], y[MOST], energy[MOST], charge[MOST];
    gem_event event[MOST];
    bool has_photon[MOST];
    double delay[MOST]; /* of an event after its photon, in ticks */
} seen;

static void observe(const char *pairs) {
    const gem_settings settings =
        make_settings("reference", IDEAL "readout.layout=%s readout.columns=%u %s", layout->name,
                      layout->columns, pairs);
    gem_data *data;
    gem_truth truth = {0};
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    const gem_span *span = &data->streams.span[0];
    require(truth.count <= MOST && span->events <= MOST);
    for (size_t p = 0; p < truth.count; p++) {
        seen.time[p] = (double)gem_truth_photon(&truth, p).time / clock_hz;
        seen.position[p] = gem_truth_photon(&truth, p).position;
        seen.y[p] = gem_truth_photon(&truth, p).y;
        seen.energy[p] = gem_truth_photon(&truth, p).energy;
        seen.charge[p] = 0;
    }
    for (size_t i = 0; i < span->events; i++) {
        seen.event[i] = gem_span_event(span, i);
        seen.has_photon[i] = truth.origins[0][i] >= 0;
        if (!seen.has_photon[i])
            continue;
        const size_t p = (size_t)truth.origins[0][i];
        seen.charge[p] += seen.event[i].charge;
        seen.delay[i] = (double)(seen.event[i].time - gem_truth_photon(&truth, p).time);
    }
    seen.photons = truth.count ? truth.count - 1 : 0; /* the set may end within the last */
    seen.events = span->events;
    seen.seconds = (double)gem_streams_latest(&data->streams) / clock_hz;
    gem_truth_close(&truth);
    gem_data_free(data);
}

/* Goes on for about this many photons. */
static void observe_photons(uint32_t photons, const char *pairs) {
    char all[512];
    snprintf(all, sizeof all, "source.events=%u %s", photons * layout->planes, pairs);
    observe(all);
}

static size_t count_between(const double *values, size_t count, double low, double high) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += values[i] >= low && values[i] < high;
    return found;
}

static size_t photons_near(const double *values, double centre, double reach) {
    return count_between(values, seen.photons, centre - reach, centre + reach);
}

typedef double density(double x);

static double integrate(density *f, double low, double high) {
    enum { STEPS = 400 };
    double sum = 0;
    for (int i = 0; i < STEPS; i++)
        sum += f(low + (high - low) * (i + 0.5) / STEPS);
    return sum * (high - low) / STEPS;
}

/* Each bin must hold the integral of scale * f. */
static void assert_follows(const double *values, size_t count, density *f, double scale, double low,
                           double high) {
    for (int bin = 0; bin < BINS; bin++) {
        const double from = low + (high - low) * bin / BINS, to = from + (high - low) / BINS;
        const double expected = scale * integrate(f, from, to);
        const double found = (double)count_between(values, count, from, to);
        if (fabs(found - expected) > 5 * sqrt(expected))
            stop_test("%g from %g to %g, not %g", found, from, to, expected);
    }
}

static void assert_spectrum(density *f, double low, double high) {
    assert_int_equal(count_between(seen.energy, seen.photons, low, high), seen.photons);
    assert_follows(seen.energy, seen.photons, f, (double)seen.photons / integrate(f, low, high),
                   low, high);
}

static double thermal(double energy) {
    return exp(-energy / 4);
}

static double bremsstrahlung(double energy) {
    return thermal(energy) / energy;
}

static void physics_continuum_falls_with_the_temperature(void **state) {
    observe("source.temperature=4 source.energy_min=1 source.energy_max=11");
    assert_spectrum(thermal, 1, 11);
    observe(
        "source.temperature=4 source.energy_min=1 source.energy_max=11 source.bremsstrahlung=yes");
    assert_spectrum(bremsstrahlung, 1, 11);
}

static void physics_lines_share_the_photons_by_weight(void **state) {
    observe("source.lines=5.9:3,8:1 source.line_share=0.6");
    const double photons = (double)seen.photons;
    assert_count(photons_near(seen.energy, 5.9, 1e-9), photons * 0.6 * 0.75);
    assert_count(photons_near(seen.energy, 8, 1e-9), photons * 0.6 * 0.25);
    observe("source.lines=5.9");
    assert_int_equal(photons_near(seen.energy, 5.9, 1e-9), seen.photons);
}

static double tabulated(double energy) {
    return energy < 4 ? energy - 1 : energy < 6 ? 0 : 4 - 0.6 * (energy - 6);
}

static void physics_spectrum_runs_straight_between_rows(void **state) {
    write_text("s.csv", "energy,intensity\n1,0\n4,3\n4,0\n6,0\n6,4\n11,1\n");
    observe("source.spectrum=s.csv");
    assert_spectrum(tabulated, 1, 11);

    write_text("s.csv", "energy,intensity\n4,1\n3,1\n");
    assert_exits(1, "energy is less than in the row before", "gen", "--events", "10", "--set",
                 "source.spectrum=s.csv", "-o", "set");
}

static double behind_100_micrometres(double energy) {
    return exp(-604 * 1.848 * 0.01 / pow(energy, 3)) / 4;
}

static void physics_window_absorbs_soft_photons(void **state) {
    write_text("s.csv", "energy,intensity\n1.25,1\n5.25,1\n");
    observe("source.spectrum=s.csv detector.window=100");
    assert_follows(seen.energy, seen.photons, behind_100_micrometres, 1e6 * seen.seconds, 1.25,
                   5.25);
}

static void physics_escape_peak_needs_the_argon_edge(void **state) {
    observe(CENTRAL "source.lines=3.25 detector.escape=0.1");
    const size_t escaped = photons_near(seen.charge, 3250 - 2960, 4);
    assert_count(escaped, 0.1 * (double)seen.photons);
    assert_int_equal(escaped + photons_near(seen.charge, 3250, 4), seen.photons);
    observe(CENTRAL "source.lines=3.2 detector.escape=0.1");
    assert_int_equal(photons_near(seen.charge, 3200, 4), seen.photons);
}

static void assert_resolution(const char *pairs, double expected) {
    observe(pairs);
    const double fwhm = fwhm_per_sigma * gsl_stats_sd(seen.charge, 1, seen.photons) /
                        gsl_stats_mean(seen.charge, 1, seen.photons);
    assert_near(fwhm, expected, 5 * expected / sqrt(2 * (double)seen.photons));
}

static void physics_resolution_goes_as_the_inverse_root(void **state) {
    assert_resolution(CENTRAL "detector.resolution=0.2 source.lines=1.5 detector.resolution_at=6",
                      0.4);
    assert_resolution(CENTRAL "detector.resolution=0.2 source.lines=24 detector.resolution_at=6",
                      0.1);
    assert_resolution(CENTRAL "detector.resolution=0.2 source.lines=24", 0.2);
}

/* The window is three sigmas of the noise, and leaves out most photons that two channels share. */
static void physics_noise_and_jitter_are_gaussian(void **state) {
    static double charges[MOST];
    const double mean = 30000.0 / layout->planes;
    observe(CENTRAL "source.lines=30 detector.noise=20 detector.threshold=200 detector.jitter=3");
    for (size_t i = 0; i < seen.events; i++)
        charges[i] = seen.event[i].charge;
    assert_near((double)count_between(charges, seen.events, mean - 20, mean + 20) /
                    (double)count_between(charges, seen.events, mean - 60, mean + 60),
                erf(M_SQRT1_2) / erf(3 * M_SQRT1_2), 0.015);
    assert_int_equal(count_between(charges, seen.events, 0, 200), 0);
    assert_near(gsl_stats_mean(seen.delay, 1, seen.events), 12, 0.07);
    assert_near(gsl_stats_sd(seen.delay, 1, seen.events), sqrt(9 + 1 / 6.0), 0.05);
}

static double ramp_and_burst(double time) {
    return time < 0.02 ? 1e6 * time / 0.02 : time < 0.03 ? 0 : time < 0.034 ? 5e6 : 5e5;
}

static void physics_rate_follows_its_table(void **state) {
    write_text("r.csv",
               "time,rate\n0,0\n0.02,1e6\n0.02,0\n0.03,0\n0.03,5e6\n0.034,5e6\n0.034,5e5\n");
    observe_photons(70000, "source.rates=r.csv");
    require(seen.seconds > 0.08);
    assert_follows(seen.time, seen.photons, ramp_and_burst, 1, 0, 0.08);

    write_text("r.csv", "time,rate\n0,1e6\n0.001,0\n");
    assert_exits(2, "the source ends after", "gen", "--set", "source.rates=r.csv", "-o", "set");
}

static double mean_shape; /* of the strips that are looked at */

static double sawtooth(double phase) {
    const double height = phase < 0.8 ? phase / 0.8 : (1 - phase) / 0.2;
    return 1 + 0.9 * (2 * height - 1) * mean_shape;
}

static double sawtooth_shape(double u) {
    return (1 - u * u) * exp(-u * u / 2);
}

static double row_shift(double y) {
    return strcmp(layout->name, "hexagonal") != 0 ? 0 : fmod(y, 2) / 2 - 0.25;
}

/* From the middle of the area to a cell's centre, in radii of a fifth of each side. */
static double radii_to(double x, double y) {
    return hypot((x + row_shift(y) + 0.5) / layout->columns - 0.5, (y + 0.5) / layout->rows - 0.5) /
           0.2;
}

static void assert_sawtooth(double inner, double outer) {
    static double phases[MOST];
    const double period = 0.01, periods = floor(seen.seconds / period);
    size_t count = 0;
    for (size_t p = 0; p < seen.photons && seen.time[p] < periods * period; p++) {
        const double y = round(seen.y[p]), u = radii_to(round(seen.position[p] - row_shift(y)), y);
        if (u >= inner && u < outer)
            phases[count++] = fmod(seen.time[p], period) / period;
    }
    double cells = 0, shapes = 0;
    for (uint32_t y = 0; y < layout->rows; y++)
        for (uint32_t x = 0; x < layout->columns; x++)
            if (radii_to(x, y) >= inner && radii_to(x, y) < outer) {
                cells++;
                shapes += sawtooth_shape(radii_to(x, y));
            }
    require(count > 1000);
    mean_shape = shapes / cells;
    assert_follows(phases, count, sawtooth,
                   1e6 * periods * period * cells / layout->columns / layout->rows, 0, 1);
}

static void physics_sawteeth_invert_outside_the_core(void **state) {
    observe_photons(
        layout->planes > 1 ? 85000 : 150000,
        "source.sawtooth_period=10ms source.sawtooth_depth=0.9 source.sawtooth_crash=0.2 "
        "source.sawtooth_radius=0.2");
    assert_sawtooth(0, 0.5);
    assert_sawtooth(0.9, 1.1);
    assert_sawtooth(1.5, 2.25);
}

static double influx(double time) {
    return time < 0.02 ? 0 : time < 0.04 ? (time - 0.02) / 0.02 : exp(-(time - 0.04) / 0.03);
}

/* Counting by cells, and landing anywhere in one, each add a twelfth to the variance. */
static void assert_central_peak(const double *places, size_t count, double side, double width) {
    const double sigma = sqrt(pow(width * side, 2) + 1 / 6.0);
    assert_near(gsl_stats_mean(places, 1, count), (side - 1) / 2, 5 * sigma / sqrt((double)count));
    assert_near(gsl_stats_sd(places, 1, count), sigma, 5 * sigma / sqrt(2 * (double)count));
}

static void physics_influx_rises_and_decays_in_the_core(void **state) {
    static double times[MOST], positions[MOST], ys[MOST];
    observe_photons(
        76000,
        "source.lines=6 source.photon_rate=2e5 source.influx_rate=1e6 source.influx_start=20ms "
        "source.influx_rise=20ms source.influx_decay=30ms source.influx_width=0.1");
    size_t count = 0;
    for (size_t p = 0; p < seen.photons; p++)
        if (seen.energy[p] < 3) {
            times[count] = seen.time[p];
            ys[count] = seen.y[p];
            positions[count++] = seen.position[p];
        }
    require(seen.seconds > 0.1);
    assert_follows(times, count, influx, 1e6, 0, 0.1);
    assert_count(seen.photons - count, 2e5 * seen.seconds);
    assert_count(photons_near(seen.energy, 2, 1e-9), 0.5 * (double)count);
    assert_central_peak(positions, count, layout->columns, 0.1);
    if (layout->rows > 1)
        assert_central_peak(ys, count, layout->rows, 0.1);
}

/* The most charge on a strip is that of a photon that it had to itself. */
static void measure_gains(const char *pairs, double gains[CHANNELS]) {
    observe_photons(20000, pairs);
    memset(gains, 0, CHANNELS * sizeof *gains);
    for (const gem_event *event = seen.event; event < seen.event + seen.events; event++)
        gains[event->channel] = fmax(gains[event->channel], event->charge * layout->planes / 1e4);
}

static void physics_gains_belong_to_the_detector(void **state) {
#define SPREAD "source.lines=10 detector.gain_spread=0.15 "
    double gains[CHANNELS], again[CHANNELS];
    measure_gains(SPREAD, gains);
    assert_near(gsl_stats_mean(gains, 1, CHANNELS), 1, 1e-4);
    assert_near(gsl_stats_sd(gains, 1, CHANNELS), 0.15, 5 * 0.15 / sqrt(2 * CHANNELS));
    measure_gains(SPREAD "source.seed=2", again);
    for (size_t channel = 0; channel < CHANNELS; channel++)
        assert_near(again[channel], gains[channel], 0);
    measure_gains(SPREAD "detector.seed=2", again);
    assert_near(gsl_stats_correlation(gains, 1, again, 1, CHANNELS), 0, 5 / sqrt(CHANNELS));
}

static size_t events_on(uint32_t channel, bool of_photons) {
    size_t count = 0;
    for (size_t i = 0; i < seen.events; i++)
        count += seen.event[i].channel == channel && seen.has_photon[i] == of_photons;
    return count;
}

static void physics_dead_channels_never_fire(void **state) {
    observe("detector.dead_channels=3,40-42,150 detector.noise_rate=2000");
    for (uint32_t channel = 0; channel < 160; channel += channel < 50 ? 1 : 10) {
        const bool is_dead = channel == 3 || channel == 150 || (channel >= 40 && channel <= 42);
        assert_int_equal(events_on(channel, true) == 0, is_dead);
        assert_int_equal(events_on(channel, false) == 0, is_dead);
    }
    assert_exits(2, "detector.dead_channels", "gen", "--set", "detector.dead_channels=85", "-o",
                 "set");
}

static void physics_hot_channels_fire_at_their_rate(void **state) {
    observe("detector.hot_channels=7,196 detector.hot_rate=3e5");
    for (uint32_t channel = 0; channel < CHANNELS; channel += 7)
        assert_count(events_on(channel, false),
                     channel == 7 || channel == 196 ? 3e5 * seen.seconds : 0);
}

static double noise_charge(double charge) {
    return exp(-(charge - 40) / 50) / 50;
}

static void physics_noise_events_fall_away_from_the_threshold(void **state) {
    static double charges[MOST];
    observe("detector.noise_rate=20000 detector.noise_charge=50 detector.threshold=40");
    size_t count = 0;
    for (size_t i = 0; i < seen.events; i++)
        if (!seen.has_photon[i])
            charges[count++] = seen.event[i].charge;
    assert_count(count, 20000 * CHANNELS * seen.seconds);
    for (uint32_t channel = 0; channel < CHANNELS; channel += 19)
        assert_count(events_on(channel, false), 20000 * seen.seconds);
    assert_int_equal(count_between(charges, count, 0, 40), 0);
    assert_follows(charges, count, noise_charge, (double)count, 40.5, 240.5);
}

static void physics_dead_time_is_not_prolonged(void **state) {
    const double rate = 1e6, dead = 2e-6;
    observe("source.photon_rate=0.001 detector.hot_channels=5,200 detector.hot_rate=1e6 "
            "detector.dead_time=2us");
    uint64_t last[CHANNELS] = {0}, least = UINT64_MAX;
    for (const gem_event *event = seen.event; event < seen.event + seen.events; event++) {
        if (last[event->channel])
            least = GEM_MIN(least, event->time - last[event->channel]);
        last[event->channel] = event->time;
    }
    assert_int_equal(least, 160);
    assert_count(events_on(5, false), seen.seconds * rate / (1 + rate * dead));
    assert_count(events_on(200, false), seen.seconds * rate / (1 + rate * dead));
}

static void physics_sparks_saturate_neighbouring_channels(void **state) {
    enum { WIDTH = 10 };
    observe("source.photon_rate=0.001 detector.spark_rate=2 detector.spark_width=10 "
            "detector.adc_max=999");
    /* A spark is a run of channels on each of its rows, or planes. */
    const uint32_t runs = layout->planes > 1 ? layout->planes : GEM_MIN(layout->rows, WIDTH);
    uint32_t lowest = layout->columns, highest = 0;
    for (size_t i = 0; i + WIDTH <= seen.events;) {
        if (seen.has_photon[i]) {
            i++;
            continue;
        }
        const gem_event first = seen.event[i];
        for (uint32_t k = 0; k < WIDTH; k++, i++) {
            assert_int_equal(seen.event[i].time, first.time);
            assert_int_equal(seen.event[i].channel, first.channel + k);
            assert_int_equal(seen.event[i].charge, 999);
        }
        lowest = GEM_MIN(lowest, first.channel % layout->columns);
        highest = GEM_MAX(highest, first.channel % layout->columns);
    }
    assert_count((double)seen.events / WIDTH / runs, 2 * seen.seconds);
    assert_int_equal(lowest, 0);
    assert_int_equal(highest, layout->columns - WIDTH);
}

TEST_GROUP(test_physics, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(physics_continuum_falls_with_the_temperature),
        cmocka_unit_test(physics_lines_share_the_photons_by_weight),
        scratch_test(physics_spectrum_runs_straight_between_rows),
        scratch_test(physics_window_absorbs_soft_photons),
        cmocka_unit_test(physics_escape_peak_needs_the_argon_edge),
        cmocka_unit_test(physics_resolution_goes_as_the_inverse_root),
        cmocka_unit_test(physics_noise_and_jitter_are_gaussian),
        scratch_test(physics_rate_follows_its_table),
        cmocka_unit_test(physics_sawteeth_invert_outside_the_core),
        cmocka_unit_test(physics_influx_rises_and_decays_in_the_core),
        cmocka_unit_test(physics_gains_belong_to_the_detector),
        scratch_test(physics_dead_channels_never_fire),
        cmocka_unit_test(physics_hot_channels_fire_at_their_rate),
        cmocka_unit_test(physics_noise_events_fall_away_from_the_threshold),
        cmocka_unit_test(physics_dead_time_is_not_prolonged),
        cmocka_unit_test(physics_sparks_saturate_neighbouring_channels),
    };
    int failed = 0;
    for (layout = readouts; layout < readouts + GEM_COUNT(readouts); layout++) {
        const int own = run_tests_of(tests);
        if (own)
            print_error("These failed with readout.layout=%s.\n", layout->name);
        failed += own;
    }
    return failed;
}
