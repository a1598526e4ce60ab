#include "gen/spectrum.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"

enum { ENERGY_BINS = 4096 };

gem_status gem_spectrum_open_lines(const char *lines, gem_spectrum *spectrum) {
    GEM_TRY(gem_parse_lines(lines, &spectrum->lines));
    spectrum->line_share = spectrum->lines.count > 0;
    return spectrum->lines.count
               ? gem_random_tabulate(spectrum->lines.weight, spectrum->lines.count, &spectrum->line)
               : GEM_OK;
}

static gem_status open_continuum(const gem_config *config, gem_spectrum *spectrum) {
    const double temperature = gem_decimal_to_double(config->source.temperature);
    const double energy_max = gem_decimal_to_double(config->source.energy_max);
    const double energy_min = spectrum->energy_min =
        gem_decimal_to_double(config->source.energy_min);
    if (energy_min > energy_max)
        return gem_fail(GEM_INVALID, "source.energy_min is above source.energy_max");
    if (config->source.bremsstrahlung && energy_min == 0)
        return gem_fail(GEM_INVALID, "source.bremsstrahlung needs source.energy_min above 0");
    const double step = spectrum->energy_step = (energy_max - energy_min) / ENERGY_BINS;
    double weights[ENERGY_BINS];
    for (int i = 0; i < ENERGY_BINS; i++)
        weights[i] = exp(-i * step / temperature) /
                     (config->source.bremsstrahlung ? energy_min + (i + 0.5) * step : 1);
    return gem_random_tabulate(weights, ENERGY_BINS, &spectrum->interval);
}

static gem_status open_table(const char *path, gem_spectrum *spectrum) {
    gem_curve *table = &spectrum->table;
    GEM_TRY(gem_curve_read(path, (gem_curve_column){"energy", 1000},
                           (gem_curve_column){"intensity", 1e300}, table));
    double *areas = calloc(table->count, sizeof *areas), total = 0;
    if (!areas)
        return gem_fail_memory();
    const double highest = gem_curve_max(table, -INFINITY, INFINITY);
    for (size_t i = 0; i < table->count; i++)
        table->points[i].y /= highest;
    for (size_t i = 0; i + 1 < table->count; i++)
        total += areas[i] = (table->points[i + 1].x - table->points[i].x) *
                            (table->points[i].y + table->points[i + 1].y);
    const gem_status status =
        total > 0
            ? gem_random_tabulate(areas, table->count - 1, &spectrum->interval)
            : gem_fail(GEM_FAILED, "%s spans no energies; source.lines gives single ones", path);
    free(areas);
    return status;
}

gem_status gem_spectrum_open(const gem_config *config, gem_spectrum *spectrum) {
    GEM_TRY(gem_spectrum_open_lines(config->source.lines, spectrum));
    spectrum->line_share *= gem_decimal_to_double(config->source.line_share);
    return *config->source.spectrum ? open_table(config->source.spectrum, spectrum)
                                    : open_continuum(config, spectrum);
}

void gem_spectrum_close(gem_spectrum *spectrum) {
    gsl_ran_discrete_free(spectrum->line);
    gsl_ran_discrete_free(spectrum->interval);
    gem_curve_release(&spectrum->table);
}

/* A density that runs straight from a to b is a falling triangle and a rising one. */
static double draw_between(gem_curve_point a, gem_curve_point b, gem_random *random) {
    const double rising = sqrt(gem_random_uniform(random, GEM_EFFECT_ENERGY));
    return a.x + (b.x - a.x) * (gem_random_uniform(random, GEM_EFFECT_ENERGY) * (a.y + b.y) < b.y
                                    ? rising
                                    : 1 - rising);
}

double gem_spectrum_draw(const gem_spectrum *spectrum, gem_random *random) {
    if (gem_random_chance(random, GEM_EFFECT_LINE, spectrum->line_share))
        return spectrum->lines.energy[gem_random_pick(random, GEM_EFFECT_ENERGY, spectrum->line)];
    const uint32_t interval = gem_random_pick(random, GEM_EFFECT_ENERGY, spectrum->interval);
    if (spectrum->table.count)
        return draw_between(spectrum->table.points[interval], spectrum->table.points[interval + 1],
                            random);
    return spectrum->energy_min +
           ((double)interval + gem_random_uniform(random, GEM_EFFECT_ENERGY)) *
               spectrum->energy_step;
}
