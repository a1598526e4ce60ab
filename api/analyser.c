/* The public analyser: a driver whose window is the whole histogram, and its result. */
#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "core/calibration.h"
#include "core/data.h"
#include "core/driver.h"
#include "core/histogram.h"
#include "core/pileup.h"
#include "kernels/backends.h"

struct gem_result {
    uint64_t counters[GEM_COUNTERS];
    const uint32_t *bins;
    size_t bin_count;
    uint64_t masked;
    gem_warning out_of_range, piled_up;
};

struct gem_analyser {
    const gem_data *data;
    gem_input input;
    gem_rule rule;
    gem_driver *driver;
    gem_pileup pileup;
    bool has_run;
    gem_result result;
};

static gem_status prepare(gem_analyser *analyser, const gem_config *config,
                          const gem_options *options) {
    const gem_streams *streams = &analyser->input.streams;
    GEM_TRY(
        gem_input_open(&analyser->data->streams, config->dataset.calibration, &analyser->input));
    analyser->result.masked = analyser->input.masked;
    GEM_TRY(gem_histogram_fit(config, streams, &analyser->rule));
    GEM_TRY(gem_histogram_check_strays(config, streams, &analyser->rule));
    analyser->pileup = gem_pileup_start(config);
    return gem_driver_open(streams, &analyser->rule, options, UINT64_MAX, NULL, &analyser->driver);
}

gem_status gem_analyser_open(const gem_data *data, const gem_settings *settings,
                             const gem_options *options, gem_analyser **analyser) {
    *analyser = NULL;
    const gem_options chosen = options ? *options : gem_options_default();
    gem_config config;
    GEM_TRY(gem_settings_resolve(settings ? settings : &data->settings, &config));
    GEM_TRY(gem_options_probe(&chosen));
    gem_analyser *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->data = data;
    const gem_status status = prepare(self, &config, &chosen);
    if (status != GEM_OK) {
        gem_analyser_free(self);
        return gem_data_explain(data, status);
    }
    *analyser = self;
    return GEM_OK;
}

void gem_analyser_shape(const gem_analyser *analyser, uint64_t shape[3]) {
    gem_histogram_shape(&analyser->rule, shape);
}

gem_status gem_analyser_run(gem_analyser *analyser, const gem_result **result) {
    gem_result *own = &analyser->result;
    *result = NULL;
    GEM_TRY(
        gem_data_explain(analyser->data, gem_driver_run(analyser->driver, NULL, own->counters)));
    GEM_TRY(gem_driver_window(analyser->driver, &own->bins));
    own->bin_count = analyser->rule.axes.time_bins * gem_axes_slice_bins(&analyser->rule.axes);
    GEM_TRY(gem_histogram_warn(&analyser->rule, &analyser->input.streams, own->counters,
                               &own->out_of_range));
    if (!analyser->has_run) { /* every run gives the same counters */
        GEM_TRY(gem_pileup_sample(&analyser->pileup, &analyser->rule, &analyser->input.streams,
                                  own->counters));
        own->piled_up = gem_pileup_warning(&analyser->pileup);
        analyser->has_run = true;
    }
    *result = own;
    return GEM_OK;
}

void gem_analyser_free(gem_analyser *analyser) {
    if (!analyser)
        return;
    gem_driver_close(analyser->driver);
    gem_input_close(&analyser->input);
    free(analyser);
}

const char *gem_counter_name(gem_counter counter) {
    static const char *const names[] = {GEM_COUNTER_NAMES};
    _Static_assert(GEM_COUNT(names) == GEM_COUNTERS, "each counter has a name");
    return (unsigned)counter < GEM_COUNTERS ? names[counter] : NULL;
}

uint64_t gem_result_counter(const gem_result *result, gem_counter counter) {
    return (unsigned)counter < GEM_COUNTERS ? result->counters[counter] : 0;
}

uint64_t gem_result_masked(const gem_result *result) {
    return result->masked;
}

const uint32_t *gem_result_bins(const gem_result *result) {
    return result->bins;
}

uint64_t gem_result_digest(const gem_result *result) {
    return XXH3_64bits(result->bins, result->bin_count * sizeof *result->bins);
}

const char *gem_result_warning(const gem_result *result, size_t index) {
    const char *const texts[] = {result->out_of_range.text, result->piled_up.text};
    for (size_t i = 0; i < GEM_COUNT(texts); i++)
        if (*texts[i] && index-- == 0)
            return texts[i];
    return NULL;
}
