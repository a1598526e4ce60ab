#include "core/histogram.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/system.h"
#include "core/clusters.h"

/* One more than the highest channel of the detector, or else than the highest that fires. */
static uint64_t channel_limit(const gem_config *config, const gem_streams *streams,
                              const gem_calibration *calibration) {
    if (config->detector.channels.given)
        return config->detector.channels.value;
    uint64_t limit = 0;
    for (size_t s = 0; s < streams->count; s++) {
        const uint32_t own =
            gem_stream_channel_limit(streams, s, calibration ? calibration->masked : NULL);
        limit = GEM_MAX(limit, own);
    }
    return limit;
}

gem_status gem_histogram_fit(const gem_config *config, const gem_streams *streams, gem_rule *rule) {
    return gem_histogram_fit_unmasked(config, streams, NULL, rule);
}

gem_status gem_histogram_fit_unmasked(const gem_config *config, const gem_streams *streams,
                                      const gem_calibration *calibration, gem_rule *rule) {
    *rule = gem_config_rule(config);
    if (!config->histogram.channels.given) {
        const uint64_t limit = channel_limit(config, streams, calibration);
        rule->axes.channels =
            limit > rule->axes.first_channel ? (uint32_t)limit - rule->axes.first_channel : 1;
    }
    GEM_TRY(gem_rule_fit_image(rule));
    if (!config->histogram.time_start.given && gem_streams_events(streams))
        rule->axes.time_start = gem_streams_earliest(streams);
    if (!config->histogram.time_bins.given) {
        const uint64_t latest = gem_streams_latest(streams);
        const uint64_t last_slice = latest > rule->axes.time_start
                                        ? (latest - rule->axes.time_start) / rule->axes.time_width
                                        : 0;
        if (last_slice >= UINT32_MAX)
            return gem_histogram_refuse((uint64_t[]){last_slice + (last_slice < UINT64_MAX),
                                                     gem_axes_positions(&rule->axes),
                                                     rule->axes.charge_bins},
                                        "4294967295 time bins");
        rule->axes.time_bins = (uint32_t)last_slice + 1;
    }
    return GEM_OK;
}

void gem_histogram_scales(const gem_config *config, gem_scale scales[GEM_AXES]) {
    const gem_axes axes = gem_config_rule(config).axes;
    const double clock_hz = gem_decimal_to_double(config->dataset.clock_hz);
    const double per_kev = gem_decimal_to_double(config->dataset.counts_per_kev);
    const double per_unit = per_kev > 0 ? per_kev : 1;
    scales[GEM_TIME] = (gem_scale){"time", "s", (double)axes.time_start / clock_hz,
                                   (double)axes.time_width / clock_hz, axes.time_bins};
    scales[GEM_POSITION] = (gem_scale){"position", "channel", axes.first_channel - 0.5,
                                       1.0 / axes.subdivisions, gem_axes_positions(&axes)};
    scales[GEM_CHARGE] =
        (gem_scale){per_kev > 0 ? "energy" : "charge", per_kev > 0 ? "keV" : "ADC counts",
                    axes.charge_min / per_unit, axes.charge_width / per_unit, axes.charge_bins};
}

void gem_histogram_shape(const gem_rule *rule, uint64_t shape[3]) {
    shape[0] = rule->axes.time_bins;
    shape[1] = gem_axes_positions(&rule->axes);
    shape[2] = rule->axes.charge_bins;
}

uint64_t gem_histogram_slices_in(const gem_rule *rule, size_t bytes) {
    return GEM_MAX(
        bytes / (gem_axes_slice_bins(&rule->axes) * sizeof(uint32_t) + sizeof(gem_counters)), 1);
}

gem_status gem_histogram_refuse(const uint64_t shape[3], const char *place) {
    const double bytes = (double)shape[0] * (double)shape[1] * (double)shape[2] * sizeof(uint32_t);
    return gem_fail(GEM_INVALID,
                    "a histogram of %" PRIu64 " x %" PRIu64 " x %" PRIu64
                    " bins (%s) does not fit in %s; raise histogram.time_width, or lower "
                    "histogram.time_bins, channels, subdivisions or charge_bins; in two "
                    "dimensions, raise histogram.group",
                    shape[0], shape[1], shape[2], gem_format_bytes(bytes).text, place);
}

gem_status gem_histogram_allocate(const gem_rule *rule, uint64_t slices, uint32_t **bins) {
    const gem_u128 bytes = (gem_u128)slices * gem_axes_slice_bins(&rule->axes) * sizeof **bins;
    void *memory =
        bytes > gem_host_memory_available()
            ? MAP_FAILED
            : mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return gem_histogram_refuse(
            (uint64_t[]){slices, gem_axes_positions(&rule->axes), rule->axes.charge_bins},
            "memory");
    madvise(memory, (size_t)bytes, MADV_HUGEPAGE); /* only a hint */
    *bins = memory;
    return GEM_OK;
}

void gem_histogram_release(const gem_rule *rule, uint64_t slices, uint32_t *bins) {
    if (bins)
        munmap(bins, slices * gem_axes_slice_bins(&rule->axes) * sizeof *bins);
}

/* Back ends do not count which axis a cluster misses, which keeps their inner loops short. So the
 * advice comes from samples. */
static gem_status advise(const gem_input *input, const char **advice) {
    enum { SAMPLES = 256, EVENTS_A_SAMPLE = 512 };
    static const char *const remedies[] = {
        [GEM_INSIDE] = NULL,
        [GEM_BEFORE_TIME_AXIS] = "lower histogram.time_start",
        [GEM_BEYOND_TIME_AXIS] = "raise histogram.time_bins or histogram.time_width",
        [GEM_BEFORE_POSITION_AXIS] = "lower histogram.first_channel",
        [GEM_BEYOND_POSITION_AXIS] = "raise histogram.channels",
        [GEM_BEFORE_CHARGE_AXIS] = "lower histogram.charge_min",
        [GEM_BEYOND_CHARGE_AXIS] = "raise histogram.charge_width or histogram.charge_bins"};
    gem_sample samples[SAMPLES];
    GEM_TRY(gem_clusters_sample(input, 0, EVENTS_A_SAMPLE, SAMPLES, samples));
    size_t worst = GEM_INSIDE;
    uint64_t misses[GEM_COUNT(remedies)] = {0};
    for (size_t side = GEM_INSIDE + 1; side < GEM_COUNT(remedies); side++) {
        for (size_t i = 0; i < SAMPLES; i++)
            misses[side] += samples[i].placed[side];
        worst = misses[side] > misses[worst] ? side : worst;
    }
    *advice = remedies[worst];
    return GEM_OK;
}

static uint64_t clusters_missed(gem_readout_layout layout, const uint64_t counters[GEM_COUNTERS]) {
    return gem_clusters_a_photon(layout) * counters[GEM_OUT_OF_RANGE];
}

static bool are_many_missed(gem_readout_layout layout, const uint64_t counters[GEM_COUNTERS]) {
    return clusters_missed(layout, counters) > counters[GEM_CLUSTERS] / 100;
}

gem_warning gem_out_of_range_warning(gem_readout_layout layout,
                                     const uint64_t counters[GEM_COUNTERS], const char *advice) {
    const uint64_t missed = clusters_missed(layout, counters), clusters = counters[GEM_CLUSTERS];
    gem_warning warning = {""};
    if (are_many_missed(layout, counters))
        snprintf(warning.text, sizeof warning.text,
                 "%" PRIu64 " of %" PRIu64 " clusters (%.1f %%) are out_of_range; %s", missed,
                 clusters, 100.0 * (double)missed / (double)clusters,
                 advice ? advice : "widen the axes in [histogram]");
    return warning;
}

gem_status gem_histogram_warn(const gem_input *input, const uint64_t counters[GEM_COUNTERS],
                              gem_warning *warning) {
    const char *advice = NULL;
    if (are_many_missed(input->rule.readout.layout, counters))
        GEM_TRY(advise(input, &advice));
    *warning = gem_out_of_range_warning(input->rule.readout.layout, counters, advice);
    return GEM_OK;
}

const char *gem_warnings_at(const gem_warnings *warnings, size_t index) {
    const char *const texts[] = {warnings->out_of_range.text, warnings->unmatched.text,
                                 warnings->piled_up.text};
    for (size_t i = 0; i < GEM_COUNT(texts); i++)
        if (*texts[i] && index-- == 0)
            return texts[i];
    return NULL;
}

/* Pile-up leaves clusters unmatched too, but then many fail the cuts or are ambiguous. */
gem_warning gem_unmatched_warning(const uint64_t counters[GEM_COUNTERS]) {
    const uint64_t unmatched = counters[GEM_UNMATCHED], clusters = counters[GEM_CLUSTERS];
    uint64_t crowded = counters[GEM_AMBIGUOUS];
    for (int cut = GEM_REJECTED_SIZE; cut <= GEM_REJECTED_SHAPE; cut++)
        crowded += counters[cut];
    gem_warning warning = {""};
    if (unmatched > clusters / 2 && crowded < unmatched / 4)
        snprintf(warning.text, sizeof warning.text,
                 "%" PRIu64 " of %" PRIu64
                 " clusters (%.0f %%) are unmatched; check [match], which "
                 "`gemsxr calibrate --match` can find",
                 unmatched, clusters, 100.0 * (double)unmatched / (double)clusters);
    return warning;
}
