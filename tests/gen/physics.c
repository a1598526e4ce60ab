/* Each effect against its formula in docs/generator.md. Seeds are fixed, and tolerances are five
 * standard errors. */
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "gen/in_memory.h"
#include "tests/gen/near.h"

enum { CHANNELS = 200, MOST = 1 << 18, BINS = 20 };

static const double clock_hz = 8e7, fwhm_per_sigma = 2.35482;

/* One card with no imperfections, on which nearly every photon is one event of 1000 a keV. */
#define IDEAL                                                                                      \
    "detector.channels=200 detector.channels_per_card=200 dataset.counts_per_kev=1000 "            \
    "source.background=1 source.photon_rate=1e6 source.events=50000 detector.resolution=0 "        \
    "detector.cloud_width=0.01 detector.noise=0 detector.jitter=0 detector.threshold=1 "           \
    "detector.adc_max=65535 "

/* No charge falls off the ends. */
#define CENTRAL "source.background=0 source.width=0.05 "

/* Times are in seconds, and a photon's charge is that of all its events. */
static struct {
    size_t photons, events;
    double seconds;
    double time[MOST], position[MOST], energy[MOST], charge[MOST];
    gem_event event[MOST];
    bool has_photon[MOST];
} seen;

static void observe(const char *pairs) {
    const gem_settings settings = make_settings("reference", IDEAL "%s", pairs);
    gem_data *data;
    gem_truth truth = {0};
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    const gem_span *span = &data->streams.span[0];
    require(truth.count <= MOST && span->events <= MOST);
    for (size_t p = 0; p < truth.count; p++) {
        seen.time[p] = (double)gem_truth_photon(&truth, p).time / clock_hz;
        seen.position[p] = gem_truth_photon(&truth, p).position;
        seen.energy[p] = gem_truth_photon(&truth, p).energy;
        seen.charge[p] = 0;
    }
    for (size_t i = 0; i < span->events; i++) {
        seen.event[i] = gem_span_event(span, i);
        seen.has_photon[i] = truth.origins[0][i] >= 0;
        if (seen.has_photon[i])
            seen.charge[truth.origins[0][i]] += seen.event[i].charge;
    }
    seen.photons = truth.count ? truth.count - 1 : 0; /* the set may end within the last */
    seen.events = span->events;
    seen.seconds = (double)gem_streams_latest(&data->streams) / clock_hz;
    gem_truth_close(&truth);
    gem_data_free(data);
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
    const size_t escaped = photons_near(seen.charge, 3250 - 2960, 2);
    assert_count(escaped, 0.1 * (double)seen.photons);
    assert_int_equal(escaped + photons_near(seen.charge, 3250, 2), seen.photons);
    observe(CENTRAL "source.lines=3.2 detector.escape=0.1");
    assert_int_equal(photons_near(seen.charge, 3200, 2), seen.photons);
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

static double ramp_and_burst(double time) {
    return time < 0.02 ? 1e6 * time / 0.02 : time < 0.03 ? 0 : time < 0.034 ? 5e6 : 5e5;
}

static void physics_rate_follows_its_table(void **state) {
    write_text("r.csv",
               "time,rate\n0,0\n0.02,1e6\n0.02,0\n0.03,0\n0.03,5e6\n0.034,5e6\n0.034,5e5\n");
    observe("source.rates=r.csv source.events=70000");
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

/* `inner` and `outer` are distances from the centre, in radii of 40 strips. */
static void assert_sawtooth(double inner, double outer) {
    static double phases[MOST];
    const double period = 0.01, periods = floor(seen.seconds / period);
    size_t count = 0;
    for (size_t p = 0; p < seen.photons && seen.time[p] < periods * period; p++) {
        const double u = fabs(seen.position[p] + 0.5 - CHANNELS / 2.0) / 40;
        if (u >= inner && u < outer)
            phases[count++] = fmod(seen.time[p], period) / period;
    }
    mean_shape = integrate(sawtooth_shape, inner, outer) / (outer - inner);
    assert_follows(phases, count, sawtooth,
                   1e6 * periods * period * 2 * 40 * (outer - inner) / CHANNELS, 0, 1);
}

static void physics_sawteeth_invert_outside_the_core(void **state) {
    observe("source.sawtooth_period=10ms source.sawtooth_depth=0.9 source.sawtooth_crash=0.2 "
            "source.sawtooth_radius=0.2 source.events=150000");
    assert_sawtooth(0, 0.5);
    assert_sawtooth(0.9, 1.1);
    assert_sawtooth(1.5, 2.25);
}

static double influx(double time) {
    return time < 0.02 ? 0 : time < 0.04 ? (time - 0.02) / 0.02 : exp(-(time - 0.04) / 0.03);
}

static void physics_influx_rises_and_decays_in_the_core(void **state) {
    static double times[MOST], positions[MOST];
    observe("source.lines=6 source.photon_rate=2e5 source.influx_rate=1e6 source.influx_start=20ms "
            "source.influx_rise=20ms source.influx_decay=30ms source.influx_width=0.05 "
            "source.events=70000");
    size_t count = 0;
    for (size_t p = 0; p < seen.photons; p++)
        if (seen.energy[p] < 3) {
            times[count] = seen.time[p];
            positions[count++] = seen.position[p];
        }
    require(seen.seconds > 0.1);
    assert_follows(times, count, influx, 1e6, 0, 0.1);
    assert_count(seen.photons - count, 2e5 * seen.seconds);
    assert_count(photons_near(seen.energy, 2, 1e-9), 0.5 * (double)count);
    assert_near(gsl_stats_mean(positions, 1, count), 99.5, 5 * 10 / sqrt((double)count));
    assert_near(gsl_stats_sd(positions, 1, count), 10, 5 * 10 / sqrt(2 * (double)count));
}

/* The most charge on a strip is that of a photon that it had to itself. */
static void measure_gains(const char *pairs, double gains[CHANNELS]) {
    observe(pairs);
    memset(gains, 0, CHANNELS * sizeof *gains);
    for (const gem_event *event = seen.event; event < seen.event + seen.events; event++)
        gains[event->channel] = fmax(gains[event->channel], event->charge / 1e4);
}

static void physics_gains_belong_to_the_detector(void **state) {
#define SPREAD "source.lines=10 source.events=10000 detector.gain_spread=0.15 "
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
    observe("detector.dead_channels=3,40-42 detector.noise_rate=2000");
    for (uint32_t channel = 0; channel < 50; channel++) {
        const bool is_dead = channel == 3 || (channel >= 40 && channel <= 42);
        assert_int_equal(events_on(channel, true) == 0, is_dead);
        assert_int_equal(events_on(channel, false) == 0, is_dead);
    }
    assert_exits(2, "detector.dead_channels", "gen", "--set", "detector.dead_channels=85", "-o",
                 "set");
}

static void physics_hot_channels_fire_at_their_rate(void **state) {
    observe("detector.hot_channels=7,30 detector.hot_rate=3e5");
    for (uint32_t channel = 0; channel < 50; channel++)
        assert_count(events_on(channel, false),
                     channel == 7 || channel == 30 ? 3e5 * seen.seconds : 0);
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
    observe("source.photon_rate=0.001 detector.hot_channels=5,6 detector.hot_rate=1e6 "
            "detector.dead_time=2us");
    uint64_t last[CHANNELS] = {0}, least = UINT64_MAX;
    for (const gem_event *event = seen.event; event < seen.event + seen.events; event++) {
        if (last[event->channel])
            least = GEM_MIN(least, event->time - last[event->channel]);
        last[event->channel] = event->time;
    }
    assert_int_equal(least, 160);
    assert_count(events_on(5, false), seen.seconds * rate / (1 + rate * dead));
    assert_count(events_on(6, false), seen.seconds * rate / (1 + rate * dead));
}

static void physics_sparks_saturate_neighbouring_channels(void **state) {
    enum { WIDTH = 10 };
    observe("source.photon_rate=0.001 detector.spark_rate=2 detector.spark_width=10 "
            "detector.adc_max=999");
    uint32_t lowest = CHANNELS, highest = 0;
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
        lowest = GEM_MIN(lowest, first.channel);
        highest = GEM_MAX(highest, first.channel);
    }
    assert_count((double)seen.events / WIDTH, 2 * seen.seconds);
    assert_int_equal(lowest, 0);
    assert_int_equal(highest, CHANNELS - WIDTH);
}

TEST_GROUP(test_physics, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(physics_continuum_falls_with_the_temperature),
        cmocka_unit_test(physics_lines_share_the_photons_by_weight),
        scratch_test(physics_spectrum_runs_straight_between_rows),
        scratch_test(physics_window_absorbs_soft_photons),
        cmocka_unit_test(physics_escape_peak_needs_the_argon_edge),
        cmocka_unit_test(physics_resolution_goes_as_the_inverse_root),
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
    return run_tests_of(tests);
}
