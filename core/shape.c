#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>

gem_shape gem_shape_of(const gem_config *config, const gem_axes *axes) {
    gem_shape shape = {.axes = GEM_AXES};
    gem_histogram_scales(config, shape.of);
    shape.of[GEM_TIME].bins = axes->time_bins;
    shape.of[GEM_POSITION].bins = gem_axes_positions(axes);
    shape.of[GEM_CHARGE].bins = axes->charge_bins;
    if (!axes->x_bins)
        return shape;
    const double width = (double)axes->group / axes->subdivisions;
    const char *unit = gem_layout_has_pads(config->readout.layout) ? "pad" : "strip";
    return (gem_shape){GEM_MOST_AXES,
                       {shape.of[GEM_TIME],
                        {"y", unit, -0.5, width, axes->y_bins},
                        {"x", unit, -0.5, width, axes->x_bins},
                        shape.of[GEM_CHARGE]}};
}

gem_bin_text gem_shape_spell_bin(const gem_shape *shape, uint64_t bin, bool has_units) {
    gem_bin_text result = {""};
    for (size_t axis = 0, used = 0; axis < shape->axes; axis++, used = strlen(result.text)) {
        const gem_scale *scale = &shape->of[axis];
        uint64_t index = bin;
        for (size_t later = axis + 1; later < shape->axes; later++)
            index /= shape->of[later].bins;
        index %= scale->bins;
        snprintf(result.text + used, sizeof result.text - used,
                 has_units ? "  %-8s %" PRIu64 ", from %.12g to %.12g (%s)\n"
                           : "  %-8s %" PRIu64 "\n",
                 scale->name, index, scale->origin + (double)index * scale->bin_width,
                 scale->origin + (double)(index + 1) * scale->bin_width, scale->unit);
    }
    return result;
}
