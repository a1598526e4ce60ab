#include "bench/workload.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "core/histogram.h"
#include "gen/in_memory.h"

size_t gem_workload_bytes(const gem_workload *workload) {
    return gem_streams_bytes(&workload->streams);
}

size_t gem_workload_histogram_bytes(const gem_workload *workload) {
    return workload->rule.axes.time_bins * gem_axes_slice_bins(&workload->rule.axes) *
           sizeof(uint32_t);
}

gem_status gem_workload_digest(const gem_workload *workload, gem_driver *driver, uint64_t *digest) {
    const uint32_t *bins;
    GEM_TRY(gem_driver_window(driver, &bins));
    *digest = XXH3_64bits(bins, gem_workload_histogram_bytes(workload));
    return GEM_OK;
}

static gem_status take_fraction(const gem_experiment *experiment, gem_workload *workload) {
    gem_streams all = workload->input.streams;
    uint64_t events = gem_streams_events(&all);
    for (size_t a = 0; a < experiment->axis_count; a++)
        if (experiment->axes[a].kind == GEM_AXIS_FRACTION) {
            gem_decimal fraction;
            bool exact;
            GEM_TRY(gem_parse_decimal(workload->point.value[a], &fraction));
            gem_decimal_times(fraction, events, &events, &exact);
        }
    gem_edge edge;
    gem_edge_at_rank(&all, events, &edge);
    return gem_streams_split(&all, &edge, &workload->streams) ? GEM_OK : gem_fail_disorder();
}

static gem_status find_answer(gem_workload *workload) {
    gem_options options = gem_options_default();
    options.backend = &gem_backend_seq;
    gem_driver *driver;
    GEM_TRY(
        gem_driver_open(&workload->streams, &workload->rule, &options, UINT64_MAX, NULL, &driver));
    gem_status status = gem_driver_run(driver, NULL, workload->expected.counters);
    if (status == GEM_OK)
        status = gem_workload_digest(workload, driver, &workload->expected.digest);
    gem_driver_close(driver);
    return status;
}

static gem_status prepare(const gem_experiment *experiment, gem_workload *workload) {
    gem_config config;
    GEM_TRY(gem_settings_resolve(&workload->settings, &config));
    workload->clock_hz = gem_decimal_to_double(config.dataset.clock_hz);
    gem_input *input = &workload->input;
    GEM_TRY(gem_input_open_unfitted(&workload->data->streams, &config, input));
    GEM_TRY(gem_input_calibrate_all(input, gem_options_default().threads));
    GEM_TRY(take_fraction(experiment, workload));
    input->streams = workload->streams;
    GEM_TRY(gem_input_fit(input, &config));
    workload->rule = input->rule;
    workload->input_digest = gem_streams_digest(&workload->streams);
    GEM_TRY(find_answer(workload));
    return gem_histogram_warn(input, workload->expected.counters, &workload->warning);
}

static gem_status build(const gem_experiment *experiment, gem_workload *previous,
                        gem_workload *workload) {
    GEM_TRY(gem_point_settings(experiment, &workload->point, &workload->settings));
    if (experiment->data) {
        workload->data = experiment->data;
        /* Once, and all of it, which a fraction would not see. */
        if (!previous)
            GEM_TRY(gem_data_check_order(workload->data));
    } else if (previous && gem_points_agree(experiment, &previous->point, &workload->point,
                                            GEM_AXIS_GENERATOR)) {
        workload->lender = previous->lender ? previous->lender : previous;
        workload->lender->users++;
        workload->data = previous->data;
    } else {
        GEM_TRY(gem_generate_data(&workload->settings, gem_options_default().threads,
                                  &workload->generated));
        workload->data = workload->generated;
    }
    return prepare(experiment, workload);
}

gem_status gem_workload_get(const gem_experiment *experiment, const gem_point *point,
                            gem_workload *previous, gem_workload **workload) {
    if (previous && gem_points_agree(experiment, &previous->point, point, GEM_AXIS_FRACTION)) {
        previous->users++;
        *workload = previous;
        return GEM_OK;
    }
    gem_workload *self = *workload = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->users = 1;
    self->point = *point;
    const gem_status status = build(experiment, previous, self);
    if (status != GEM_OK) {
        gem_workload_release(self);
        *workload = NULL;
    }
    return status;
}

void gem_workload_release(gem_workload *workload) {
    while (workload && --workload->users == 0) {
        gem_workload *lender = workload->lender;
        gem_input_close(&workload->input);
        gem_data_free(workload->generated);
        free(workload);
        workload = lender;
    }
}
