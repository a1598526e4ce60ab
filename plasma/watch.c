#include "plasma/watch.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "plasma/cameras.h"

/* A rise counts from so many standard deviations on, once so many slices have shown what is usual.
 */
static const double significant = 6, least_slices = 4;

struct gem_watch {
    gem_cameras cameras;
    gem_band_bins all, impurity;
    double rise, memory;
    double slices, usual_impurity, usual_rest; /* sums, in which older slices fade */
    double last_ratio;
    bool is_retuned; /* during an alarm, since that ratio */
    gem_plasma_view view;
};

gem_status gem_watch_open(const char *lines, const gem_config *config, const gem_axes *axes,
                          gem_watch **watch) {
    gem_watch *self = *watch = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    if (!config->dataset.counts_per_kev.digits)
        return gem_fail(GEM_INVALID,
                        "the alarm's band is in keV, so it needs dataset.counts_per_kev");
    const gem_bands band = {2,
                            {gem_decimal_to_double(config->alarm.energy_min),
                             gem_decimal_to_double(config->alarm.energy_max)}};
    GEM_TRY(gem_bands_place(&(gem_bands){0}, config, &self->all));
    if (gem_bands_place(&band, config, &self->impurity) != GEM_OK)
        return gem_fail(GEM_INVALID, "alarm.energy_min and energy_max: %s", gem_error_message());
    if (self->impurity.start[1] - self->impurity.start[0] == axes->charge_bins)
        return gem_fail(GEM_INVALID,
                        "alarm.energy_min and energy_max leave no other energies to compare with");
    self->rise = gem_decimal_to_double(config->alarm.rise);
    self->memory = (double)config->alarm.memory;
    GEM_TRY(gem_cameras_open(&self->cameras, lines, config, axes));
    self->view.pixels = *gem_solver_pixels(self->cameras.solver);
    gem_watch_restart(self);
    return GEM_OK;
}

void gem_watch_restart(gem_watch *self) {
    self->slices = self->usual_impurity = self->usual_rest = 0;
    self->view.ratio = self->view.usual = NAN;
    self->view.is_alarm = self->is_retuned = false;
}

/* The core's emission, and the variance that the noise of the counts gives it. */
typedef struct emission {
    double value, variance;
} emission;

static void add(emission *sum, double weight, double counts) {
    sum->value += weight * counts;
    sum->variance += weight * weight * counts;
}

static void decide(gem_watch *self, emission impurity, emission rest) {
    gem_plasma_view *view = &self->view;
    /* What is usual cannot be learnt during an alarm, so it follows the step that the ratio made.
     */
    if (self->is_retuned)
        self->usual_impurity *= view->ratio / self->last_ratio;
    self->is_retuned = false;
    self->last_ratio = view->ratio;
    if (self->slices >= least_slices) {
        view->usual = self->usual_impurity / self->usual_rest;
        const double excess = impurity.value - view->usual * rest.value;
        const double noise = sqrt((impurity.variance + view->usual * view->usual * rest.variance) *
                                  (1 + 1 / self->slices));
        /* It ends at half the rise, so that it does not flicker. */
        view->is_alarm = view->is_alarm ? view->ratio > view->usual * (1 + self->rise / 2)
                                        : view->ratio > view->usual * (1 + self->rise) &&
                                              excess > significant * noise;
    }
    if (view->is_alarm)
        return;
    const double kept = self->slices < self->memory ? 1 : 1 - 1 / self->memory;
    self->slices = fmin(self->slices + 1, self->memory);
    self->usual_impurity = kept * self->usual_impurity + impurity.value;
    self->usual_rest = kept * self->usual_rest + rest.value;
}

/* Both bands get the smoothing of the whole spectrum's frame, so that it cancels in their ratio. */
const gem_plasma_view *gem_watch_take(gem_watch *self, const gem_slice *slice, bool is_whole) {
    double all[GEM_MOST_SIGHT_LINES], in_band[GEM_MOST_SIGHT_LINES], weights[GEM_MOST_SIGHT_LINES];
    gem_cameras *cameras = &self->cameras;
    gem_cameras_count(cameras, slice->bins, &self->all, 0, all);
    gem_cameras_count(cameras, slice->bins, &self->impurity, 0, in_band);
    if (is_whole)
        gem_cameras_find_dead(cameras, all);
    self->view.frame = *gem_solver_solve(cameras->solver, all);
    self->view.frame.is_poor |= !is_whole;
    gem_solver_weigh_core(cameras->solver, weights);
    emission impurity = {0, 0}, rest = {0, 0};
    for (size_t l = 0; l < cameras->sight.count; l++) {
        add(&impurity, weights[l], in_band[l]);
        add(&rest, weights[l], all[l] - in_band[l]);
    }
    const bool is_bright = is_whole && rest.value > significant * sqrt(rest.variance);
    self->view.ratio = is_bright ? impurity.value / rest.value : NAN;
    if (is_bright)
        decide(self, impurity, rest);
    return &self->view;
}

void gem_watch_retune(gem_watch *self, const gem_calibration *calibration) {
    gem_cameras_mask(&self->cameras, calibration);
    self->is_retuned = self->view.is_alarm;
    if (!self->view.is_alarm)
        gem_watch_restart(self);
}

void gem_watch_close(gem_watch *self) {
    if (self)
        gem_cameras_close(&self->cameras);
    free(self);
}
