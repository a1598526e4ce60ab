#include "plots/traces.h"

#include <inttypes.h>

#include "base/error.h"

enum { MOST_RANGES = 8, MOST_BANDS = 4, MOST_SLICES = 20000 };

gem_status gem_trace_figure_begin(gem_trace_figure *drawing, gem_trace_shape shape,
                                  bool has_truth) {
    if (shape.ranges > MOST_RANGES || shape.bands > MOST_BANDS)
        return gem_fail(GEM_INVALID,
                        "a figure holds %d ranges and %d bands; a .csv file holds more",
                        MOST_RANGES, MOST_BANDS);
    if (shape.slices > MOST_SLICES)
        return gem_fail(GEM_INVALID,
                        "a figure holds %d slices, not %" PRIu64
                        "; raise histogram.time_width, or write a .csv file",
                        MOST_SLICES, shape.slices);
    drawing->shape = shape;
    gem_figure_number(drawing->figure, "ranges", (double)shape.ranges);
    gem_figure_number(drawing->figure, "bands", (double)shape.bands);
    gem_figure_number(drawing->figure, "slices", (double)shape.slices);
    gem_figure_number(drawing->figure, "has_truth", has_truth);
    gem_figure_array(drawing->figure, "name", shape.ranges * shape.bands);
    return GEM_OK;
}

gem_status gem_trace_figure_add(void *context, const gem_trace_row *row) {
    gem_trace_figure *drawing = context;
    if (drawing->rows < drawing->shape.ranges * drawing->shape.bands) {
        char name[128];
        snprintf(name, sizeof name, "Channels %" PRIu32 " to %" PRIu32 ", %g to %g %s",
                 row->channels.from, row->channels.to, row->band_from, row->band_to,
                 drawing->shape.band_unit);
        gem_figure_element(drawing->figure, "name", drawing->rows, name);
    }
    drawing->rows++;
    fprintf(gem_figure_data(drawing->figure), "%.15g %.6g %.6g %d %.6g\n", row->time, row->rate,
            row->corrected_rate, row->is_saturated, row->true_rate);
    return GEM_OK;
}

gem_status gem_trace_figure_draw(gem_trace_figure *drawing) {
    const unsigned columns = (unsigned)drawing->shape.bands, rows = (unsigned)drawing->shape.ranges;
    return gem_figure_draw(drawing->figure, "traces", GEM_MAX(960, 560 * columns), 60 + 280 * rows);
}
