#include "plasma/cameras.h"

#include <stdlib.h>

#include "base/error.h"

/* A dark channel between bright ones is implausible; even a dead one may have a stray count. Each
 * change of the lines costs time, so a channel comes back only after some good slices. */
enum { BRIGHT = 50, DARK = 4, GOOD_SLICES = 20 };
static const double grazing_rho = 0.9;

static bool is_blind(const gem_cameras *self, size_t line) {
    return self->is_masked[line] || self->dead_for[line];
}

/* The photons of a blind strip leave charge on its neighbours, and count there. */
static void choose_lines(gem_cameras *self) {
    const gem_sight_line *of = self->sight.of;
    bool is_used[GEM_MOST_SIGHT_LINES];
    for (size_t l = 0; l < self->sight.count; l++)
        is_used[l] = !is_blind(self, l) &&
                     !(l > 0 && of[l - 1].channel + 1 == of[l].channel && is_blind(self, l - 1)) &&
                     !(l + 1 < self->sight.count && of[l].channel + 1 == of[l + 1].channel &&
                       is_blind(self, l + 1));
    gem_solver_use(self->solver, is_used);
}

void gem_cameras_mask(gem_cameras *self, const gem_calibration *calibration) {
    for (size_t l = 0; l < self->sight.count; l++)
        self->is_masked[l] = gem_is_masked(calibration, self->sight.of[l].channel);
    choose_lines(self);
}

gem_status gem_cameras_open(gem_cameras *self, const char *lines, const gem_config *config,
                            const gem_axes *axes) {
    if (config->readout.layout != GEM_ROW)
        return gem_fail(GEM_INVALID,
                        "tomography needs readout.layout=row, on which a position is a channel");
    GEM_TRY(gem_sight_read(lines, config, &self->sight));
    size_t kept = 0;
    for (size_t l = 0; l < self->sight.count; l++)
        if (self->sight.of[l].channel - axes->first_channel < axes->channels)
            self->sight.of[kept++] = self->sight.of[l];
    if (!kept)
        return gem_fail(GEM_FAILED, "no line of sight is of the histogram's channels, %u to %u",
                        axes->first_channel, axes->first_channel + axes->channels - 1);
    self->off_axis = self->sight.count - kept;
    self->sight.count = kept;
    self->axes = *axes;
    gem_outline inner = gem_outline_of(config);
    inner.half_width *= grazing_rho;
    inner.half_height *= grazing_rho;
    for (size_t l = 0; l < kept; l++)
        self->is_grazing[l] =
            !gem_sight_line_crosses(&self->sight.of[l], &inner, &(double){0}, &(double){0});
    GEM_TRY(gem_solver_open(&self->sight, config, &self->solver));
    gem_calibration *calibration;
    const gem_status status =
        gem_calibration_read(config->dataset.calibration, config, &calibration);
    if (status == GEM_OK)
        gem_cameras_mask(self, calibration);
    free(calibration);
    return status;
}

void gem_cameras_count(const gem_cameras *self, const uint32_t *bins, const gem_band_bins *bands,
                       size_t band, double *counts) {
    const gem_axes *axes = &self->axes;
    for (size_t l = 0; l < self->sight.count; l++) {
        const size_t first =
            (size_t)(self->sight.of[l].channel - axes->first_channel) * axes->subdivisions;
        uint64_t sum = 0;
        for (size_t position = first; position < first + axes->subdivisions; position++)
            sum += gem_band_sum(bands, band, bins + position * axes->charge_bins);
        counts[l] = (double)sum;
    }
}

void gem_cameras_find_dead(gem_cameras *self, const double *counts) {
    const size_t lines = self->sight.count;
    for (size_t l = 0; l < lines; l++)
        self->dead_for[l] = (uint8_t)(self->dead_for[l] - (self->dead_for[l] && counts[l] > DARK));
    for (size_t l = 0, dark = 0; l < lines; l++) {
        if (self->is_masked[l] || (counts[l] <= DARK && !self->is_grazing[l])) {
            dark++;
            continue;
        }
        const bool is_between_bright =
            dark < l && counts[l] >= BRIGHT && counts[l - dark - 1] >= BRIGHT;
        for (; dark; dark--)
            if (is_between_bright && !self->is_masked[l - dark])
                self->dead_for[l - dark] = GOOD_SLICES;
    }
    choose_lines(self);
}

void gem_cameras_close(gem_cameras *self) {
    gem_solver_close(self->solver);
}
