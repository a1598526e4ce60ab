#include "gen/cameras.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "gen/emissivity_table.h"
#include "plasma/emissivity.h"

/* These numbers are part of the data's definition: other values would give other bytes. */
enum { LEAST_STEPS = 512, MOST_STEPS = 1 << 15, STEPS_A_NODE = 4, REACH_IN_WIDTHS = 8 };

typedef struct scene {
    gem_sight sight;
    gem_outline outline;
    gem_emissivity_shape shape;
    gem_emissivity_table table; /* if it has values, it replaces the shape */
    double sawtooth_radius, influx_width;
} scene;

typedef double field(const scene *self, double r, double z);

static double steady(const scene *self, double r, double z) {
    return self->table.values
               ? gem_emissivity_table_at(&self->table, r, z)
               : gem_emissivity_at(self->shape, gem_outline_point(&self->outline, r, z));
}

static double swinging(const scene *self, double r, double z) {
    return steady(self, r, z) *
           gem_emissivity_swing(self->sawtooth_radius, gem_outline_point(&self->outline, r, z));
}

static double influx(const scene *self, double r, double z) {
    return gem_emissivity_of_influx(self->influx_width, gem_outline_point(&self->outline, r, z));
}

/* By the midpoint rule. A field that fades within a few `width`s of the axis is followed only that
 * far, so that the steps resolve it however narrow it is. */
static double integrate(const scene *self, const gem_sight_line *line, field *at, double width) {
    gem_outline reach = self->outline;
    reach.half_width *= fmin(REACH_IN_WIDTHS * width, 1);
    reach.half_height *= fmin(REACH_IN_WIDTHS * width, 1);
    double from, to, sum = 0;
    if (!gem_sight_line_crosses(line, &reach, &from, &to))
        return 0;
    const double dr = line->r1 - line->r0, dz = line->z1 - line->z0;
    const double length = (to - from) * sqrt(dr * dr + dz * dz);
    const double for_table =
        self->table.values ? STEPS_A_NODE * length / self->table.least_step : 0;
    const int steps = (int)fmin(fmax(for_table, LEAST_STEPS), MOST_STEPS);
    for (int i = 0; i < steps; i++) {
        const double along = from + (to - from) * (i + 0.5) / steps;
        sum += at(self, line->r0 + along * dr, line->z0 + along * dz);
    }
    return sum * length / steps;
}

/* Leaves `chances` NULL if no line sees the field. */
static gem_status tabulate(const scene *self, field *at, double width, size_t channels,
                           gsl_ran_discrete_t **chances) {
    double *weights = calloc(channels, sizeof *weights), brightest = 0;
    if (!weights)
        return gem_fail_memory();
    for (size_t i = 0; i < self->sight.count; i++) {
        const gem_sight_line *line = &self->sight.of[i];
        weights[line->channel] = line->etendue * integrate(self, line, at, width);
        brightest = fmax(brightest, weights[line->channel]);
    }
    gem_status status = GEM_OK;
    if (brightest > 0) {
        for (size_t i = 0; i < channels; i++)
            weights[i] /= brightest; /* they are rounded to floats, whose range is less */
        status = gem_random_tabulate(weights, channels, chances);
    }
    free(weights);
    return status;
}

/* A sawtooth's swing is the same everywhere, so each channel follows a fixed share of it. */
static void weigh_sawteeth(const scene *self, float *shares) {
    for (size_t i = 0; i < self->sight.count; i++) {
        const gem_sight_line *line = &self->sight.of[i];
        const double whole = integrate(self, line, steady, 1);
        if (whole > 0)
            shares[line->channel] =
                (float)(integrate(self, line, swinging, self->sawtooth_radius) / whole);
    }
}

static gem_status view(scene *self, const gem_config *config, gem_photon_source *source) {
    const uint32_t channels = source->grid.cells;
    const char *table = config->source.emissivity_table;
    if (gem_sight_read(NULL, config, &self->sight) != GEM_OK)
        return gem_fail(GEM_FAILED, "detector.sight: %s", gem_error_message());
    const uint32_t last = self->sight.of[self->sight.count - 1].channel;
    if (last >= channels)
        return gem_fail(GEM_INVALID,
                        "channel %u has a line of sight, but detector.channels is %u; raise it",
                        last, channels);
    if (*table && gem_emissivity_table_read(table, &self->table) != GEM_OK)
        return gem_fail(GEM_FAILED, "source.emissivity_table: %s", gem_error_message());
    GEM_TRY(tabulate(self, steady, 1, channels, &source->strips[GEM_PLASMA]));
    if (!source->strips[GEM_PLASMA])
        return gem_fail(GEM_FAILED,
                        "no line of sight meets an emissivity above 0 within the plasma, which "
                        "[plasma] puts at R = %g m and Z = %g m%s",
                        self->outline.r, self->outline.z,
                        *table ? "; is source.emissivity_table in metres?" : "");
    if (source->sawtooth.period)
        weigh_sawteeth(self, source->sawtooth.shape);
    if (!config->source.influx_rate.digits)
        return GEM_OK;
    GEM_TRY(tabulate(self, influx, self->influx_width, channels, &source->strips[GEM_IMPURITY]));
    return source->strips[GEM_IMPURITY]
               ? GEM_OK
               : gem_fail(GEM_INVALID, "no line of sight meets the influx on the plasma's axis; "
                                       "raise source.influx_width");
}

gem_status gem_cameras_view(const gem_config *config, gem_photon_source *source) {
    if (config->readout.layout != GEM_ROW)
        return gem_fail(GEM_INVALID, "the generator takes lines of sight only with "
                                     "readout.layout=row");
    if (*config->source.image)
        return gem_fail(GEM_INVALID, "source.image does not go with lines of sight; give the "
                                     "plasma's picture as source.emissivity_table");
    scene self = {.outline = gem_outline_of(config),
                  .shape = config->source.emissivity,
                  .sawtooth_radius = gem_decimal_to_double(config->source.sawtooth_radius),
                  .influx_width = gem_decimal_to_double(config->source.influx_width)};
    const gem_status status = view(&self, config, source);
    gem_emissivity_table_release(&self.table);
    return status;
}
