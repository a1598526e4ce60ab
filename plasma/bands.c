#include "plasma/bands.h"

#include <math.h>

#include "base/error.h"
#include "core/histogram.h"

gem_status gem_bands_place(const gem_bands *bands, const gem_config *config,
                           gem_band_bins *placed) {
    gem_scale scales[GEM_AXES];
    gem_histogram_scales(config, scales);
    const gem_scale *scale = &scales[GEM_CHARGE];
    const double bins = (double)config->histogram.charge_bins;
    placed->count = bands->edges ? bands->edges - 1 : 1;
    placed->start[0] = 0;
    placed->start[1] = (uint32_t)bins;
    for (size_t i = 0; i < bands->edges; i++) {
        const double bin = ceil((bands->edge[i] - scale->origin) / scale->bin_width - 0.5);
        placed->start[i] = (uint32_t)fmin(fmax(bin, 0), bins);
        if (i && placed->start[i] <= placed->start[i - 1])
            return gem_fail(GEM_INVALID,
                            "the band from %g to %g holds no bin; the axis goes from %g to %g %s "
                            "in steps of %g",
                            bands->edge[i - 1], bands->edge[i], scale->origin,
                            scale->origin + bins * scale->bin_width, scale->unit, scale->bin_width);
    }
    return GEM_OK;
}
