/* The alarm, on the generator's data of the profile `two-cameras`. */
#include <gsl/gsl_randist.h>
#include <math.h>

#include "gen/in_memory.h"
#include "plasma/watch.h"
#include "tests/support/support.h"

/* With bins of 0.8 keV, the third is the alarm's band. A sawtooth lasts four slices. */
enum { CHANNELS = 192, LEVELS = 25, BAND = 2, PERIOD = 4, MOST_SLICES = 12 };

typedef struct pulse {
    uint32_t bins[MOST_SLICES][CHANNELS][LEVELS];
    gem_watch *watch;
} pulse;

/* Coarse pixels keep the tests quick. */
static pulse *simulate(double times, size_t slices, const char *pairs) {
    const gem_settings settings = make_settings(
        "two-cameras",
        "dataset.counts_per_kev=400 histogram.charge_width=320 histogram.charge_bins=25 "
        "histogram.time_bins=%zu "
        "tomography.pixel=0.05 source.photon_rate=%g source.influx_rate=%g source.events=%.0f %s",
        slices, 46e6 * times, 15.6e6 * times, 4.2e5 * times * (double)slices, pairs);
    const gem_config config = resolve(&settings);
    const gem_axes axes = {.channels = CHANNELS, .subdivisions = 1, .charge_bins = LEVELS};
    pulse *self = allocate(1, sizeof *self);
    gem_data *data;
    gem_analyser *analyser;
    const gem_result *result;
    assert_ok(gem_generate_data(&settings, 2, &data));
    assert_ok(gem_analyser_open(data, &settings, NULL, &analyser));
    require(gem_analyser_last_time(analyser) >= slices * config.histogram.time_width);
    assert_ok(gem_analyser_run(analyser, &result));
    memcpy(self->bins, gem_result_bins(result), slices * sizeof *self->bins);
    gem_analyser_free(analyser);
    gem_data_free(data);
    assert_ok(gem_watch_open(NULL, &config, &axes, &self->watch));
    return self;
}

static const gem_plasma_view *show(const pulse *self, const void *bins, bool is_whole) {
    return gem_watch_take(self->watch, &(gem_slice){.bins = bins}, is_whole);
}

static void finish(pulse *self) {
    gem_watch_close(self->watch);
    free(self);
}

/* The influx begins with slice 4 and rises for 10, so a quarter of its peak comes in slice 6. The
 * alarm of a slice is known only at its end. */
static void alarm_comes_before_a_quarter_of_the_peak(void **state) {
    pulse *self = simulate(strtod(*state, NULL), 6, "source.influx_start=40ms");
    for (size_t slice = 0; slice < 4; slice++)
        require(!show(self, self->bins[slice], true)->is_alarm);
    show(self, self->bins[4], true);
    const gem_plasma_view *view = show(self, self->bins[5], true);
    print_message("the ratio is %.3f of the usual\n", view->ratio / view->usual);
    require(view->is_alarm);

    /* Neither darkness nor a slice that lacks events ends it, but a plasma as before does. */
    require(show(self, self->bins[MOST_SLICES - 1], true)->is_alarm);
    require(show(self, self->bins[0], false)->is_alarm);
    require(!show(self, self->bins[0], true)->is_alarm);
    require(show(self, self->bins[5], true)->is_alarm);

    /* A step of the ratio that comes with new cuts neither ends an alarm nor begins one. */
    gem_watch_retune(self->watch, NULL);
    require(show(self, self->bins[0], true)->is_alarm);
    gem_watch_restart(self->watch);
    for (size_t slice = 0; slice < 10; slice++) {
        if (slice == 5)
            gem_watch_retune(self->watch, NULL);
        require(!show(self, self->bins[slice < 5 ? 0 : 5], true)->is_alarm);
    }
    finish(self);
}

/* Generating 100 s would take minutes. So one sawtooth is, and its counts are the means of all
 * later ones, which thus have its noise on top of their own. */
static void alarm_never_comes_in_100_s_of_sawteeth(void **state) {
    pulse *self = simulate(strtod(*state, NULL), PERIOD, "source.influx_rate=0");
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    uint32_t bins[CHANNELS][LEVELS] = {{0}};
    double highest = 0;
    for (size_t slice = 0; slice < 10000; slice++) {
        for (size_t c = 0; c < CHANNELS; c++) {
            const uint32_t *means = self->bins[slice % PERIOD][c];
            double rest = 0;
            for (size_t level = 0; level < LEVELS; level++)
                rest += level == BAND ? 0 : means[level];
            bins[c][BAND] = gsl_ran_poisson(random, means[BAND]);
            bins[c][BAND + 1] = gsl_ran_poisson(random, rest);
        }
        const gem_plasma_view *view = show(self, bins, true);
        highest = fmax(highest, view->ratio / view->usual);
        require(!view->is_alarm);
    }
    print_message("the highest ratio is %.3f of the usual\n", highest);
    require(highest > 1);
    gsl_rng_free(random);
    finish(self);
}

#define at_rate(test, times)                                                                       \
    { #test " at " #times " x", test, NULL, NULL, #times }

TEST_GROUP(test_alarm, ORDINARY) {
    const struct CMUnitTest tests[] = {at_rate(alarm_comes_before_a_quarter_of_the_peak, 1),
                                       at_rate(alarm_comes_before_a_quarter_of_the_peak, 10),
                                       at_rate(alarm_never_comes_in_100_s_of_sawteeth, 1),
                                       at_rate(alarm_never_comes_in_100_s_of_sawteeth, 10)};
    return run_tests_of(tests);
}
