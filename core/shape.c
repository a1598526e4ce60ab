#include "core/shape.h"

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
