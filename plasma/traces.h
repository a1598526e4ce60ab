/* Time traces by position and energy band, with their rates corrected for pile-up
 * (docs/traces.md). */
#ifndef GEM_PLASMA_TRACES_H
#define GEM_PLASMA_TRACES_H

#include "base/table.h"
#include "gen/truth.h"
#include "plasma/bands.h"

enum { GEM_MAX_RANGES = 256 };

/* Both ends are included. */
typedef struct gem_channel_range {
    uint32_t from, to;
} gem_channel_range;

typedef struct gem_trace_row {
    double time, duration; /* the slice's centre, and as much of it as the data fill, in seconds */
    gem_channel_range channels;
    double band_from, band_to; /* the edges of the band's bins */
    uint64_t counts;
    double rate, corrected_rate;
    bool is_saturated;
    double true_rate; /* of the generator's photons in all bands; NaN without a truth */
} gem_trace_row;

/* Gets the rows by slice, within that by range, and within that by band. */
typedef gem_status gem_trace_handler(void *context, const gem_trace_row *row);

typedef struct gem_trace_request {
    size_t ranges; /* with none, one holds the whole position axis */
    gem_channel_range range[GEM_MAX_RANGES];
    gem_bands bands;
    const gem_truth *truth; /* may be NULL; it plays no part in the correction */
    gem_trace_handler *handle;
    void *context;
    gem_warner *warn;
    gem_progress_handler *progress; /* may be NULL */
} gem_trace_request;

typedef struct gem_trace_shape {
    uint64_t slices;
    size_t ranges, bands;
    const char *band_unit; /* it lasts as long as the traces */
} gem_trace_shape;

typedef struct gem_traces gem_traces;

/* The data and the request must outlive the traces. Close them even after a failure. */
gem_status gem_traces_open(const gem_data *data, const gem_settings *settings,
                           const gem_options *options, const gem_trace_request *request,
                           gem_traces **traces);

gem_trace_shape gem_traces_shape(const gem_traces *traces);

/* May be called once. */
gem_status gem_traces_run(gem_traces *traces);

void gem_traces_close(gem_traces *traces);

#endif
