#include "core/histogram.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/system.h"
#include "core/carry.h"

static uint64_t channel_limit(const gem_config *config, const gem_streams *streams) {
    if (config->detector.channels.given)
        return config->detector.channels.value;
    uint64_t limit = 0;
    for (size_t s = 0; s < streams->count; s++) {
        uint64_t events[GEM_CARD_CHANNELS];
        gem_stream_occupancy(streams, s, events);
        for (uint64_t c = 0; c < GEM_CARD_CHANNELS; c++)
            if (events[c])
                limit = GEM_MAX(limit, streams->span[s].first_channel + c + 1);
    }
    return limit;
}

gem_status gem_histogram_fit(const gem_config *config, const gem_streams *streams, gem_rule *rule) {
    *rule = gem_config_rule(config);
    if (!config->histogram.channels.given) {
        const uint64_t limit = channel_limit(config, streams);
        rule->axes.channels =
            limit > rule->axes.first_channel ? (uint32_t)limit - rule->axes.first_channel : 1;
    }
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

static uint64_t time_at_rank(const gem_streams *streams, size_t rank) {
    gem_streams rest = *streams, before;
    gem_edge cut;
    gem_edge_at_rank(streams, rank, &cut);
    gem_streams_split(&rest, &cut, &before);
    return gem_streams_earliest(&rest);
}

gem_status gem_histogram_check_strays(const gem_config *config, const gem_streams *streams,
                                      const gem_rule *rule) {
    enum { MOST_STRAYS = 8, VAST_GIB = 16, STRETCH = 10 };
    const size_t events = gem_streams_events(streams), few = GEM_MIN(events / 16, MOST_STRAYS);
    const double bytes =
        (double)rule->axes.time_bins * (double)gem_axes_slice_bins(&rule->axes) * 4;
    if (config->histogram.time_bins.given || !few || bytes < (double)(VAST_GIB * GEM_GIB))
        return GEM_OK;

    /* Leave out a few events at each fitted end, then take back those that lie near the rest. */
    const bool fits_start = !config->histogram.time_start.given;
    size_t first = fits_start ? few : 0, last = events - 1 - few;
    const uint64_t from = fits_start ? time_at_rank(streams, first) : rule->axes.time_start;
    const uint64_t to = GEM_MAX(time_at_rank(streams, last), from);
    if ((to - from) / rule->axes.time_width >= rule->axes.time_bins / STRETCH)
        return GEM_OK;
    const gem_u128 near = (gem_u128)(to - from) + rule->axes.time_width;
    while (first > 0 && time_at_rank(streams, first - 1) + near >= from)
        first--;
    while (last + 1 < events && time_at_rank(streams, last + 1) <= to + near)
        last++;
    const size_t strays = first + (events - 1 - last);
    if (!strays)
        return GEM_OK;
    const uint64_t start = fits_start ? time_at_rank(streams, first) : from;
    const uint64_t end = GEM_MAX(time_at_rank(streams, last), start);
    return gem_fail(GEM_INVALID,
                    "%zu stray event%s at tick %" PRIu64 ", would stretch the histogram to %" PRIu32
                    " time bins (%s), though the others lie within ticks %" PRIu64 " to %" PRIu64
                    "; to leave strays out, set histogram.time_start=%" PRIu64
                    " and histogram.time_bins=%" PRIu64
                    "; to keep them, set histogram.time_bins=%" PRIu32,
                    strays, strays == 1 ? "," : "s, one of them",
                    time_at_rank(streams, last + 1 < events ? events - 1 : 0), rule->axes.time_bins,
                    gem_format_bytes(bytes).text, start, end, start,
                    (end - start) / rule->axes.time_width + 1, rule->axes.time_bins);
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
                    "histogram.time_bins, channels, subdivisions or charge_bins",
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

typedef struct miss_counts {
    const gem_rule *rule;
    uint64_t of[GEM_BEYOND_CHARGE_AXIS + 1];
} miss_counts;

static void count_miss(void *context, const gem_cluster *cluster) {
    miss_counts *misses = context;
    uint64_t bin;
    if (gem_cuts_apply(&misses->rule->cuts, cluster) == GEM_ACCEPTED)
        misses->of[gem_axes_place(&misses->rule->axes, cluster, &bin)]++;
}

/* In strides, since it may be endless. */
static void take_pack(gem_carry *pack, const gem_streams *all, gem_streams *rest,
                      miss_counts *misses) {
    const size_t stride = GEM_STRIDE_EVENTS;
    for (;; gem_streams_release(all)) {
        const size_t before = gem_streams_events(rest);
        gem_carry_extend(pack, rest, misses->rule, stride);
        if (before - gem_streams_events(rest) < stride)
            break;
    }
    gem_carry_close(pack, misses->rule, count_miss, misses);
}

/* Back ends count all misses together, which keeps their inner loops short. */
static gem_status advise(const gem_rule *rule, const gem_streams *streams, const char **advice) {
    enum { PLACES = 256, EVENTS_A_PLACE = 512 };
    static const char *const remedies[] = {
        [GEM_INSIDE] = "widen the axes in [histogram]",
        [GEM_BEFORE_TIME_AXIS] = "lower histogram.time_start",
        [GEM_BEYOND_TIME_AXIS] = "raise histogram.time_bins or histogram.time_width",
        [GEM_BEFORE_POSITION_AXIS] = "lower histogram.first_channel",
        [GEM_BEYOND_POSITION_AXIS] = "raise histogram.channels",
        [GEM_BEFORE_CHARGE_AXIS] = "lower histogram.charge_min",
        [GEM_BEYOND_CHARGE_AXIS] = "raise histogram.charge_width or histogram.charge_bins"};
    gem_carry *pack = calloc(1, sizeof *pack);
    if (!pack)
        return gem_fail_memory();
    miss_counts misses = {.rule = rule};
    gem_streams rest = *streams, skipped;
    const size_t stride = gem_streams_events(streams) / PLACES;
    for (size_t left; (left = gem_streams_events(&rest)) > 0;) {
        const size_t stop = left - GEM_MIN(left, EVENTS_A_PLACE);
        while (gem_streams_events(&rest) > stop)
            take_pack(pack, streams, &rest, &misses);
        gem_edge cut;
        gem_edge_at_rank(&rest, stride - GEM_MIN(stride, EVENTS_A_PLACE), &cut);
        gem_edge_to_pack_start(&rest, rule, SIZE_MAX, &cut);
        gem_streams_split(&rest, &cut, &skipped);
        gem_streams_release(streams);
    }
    free(pack);
    size_t worst = GEM_INSIDE;
    misses.of[GEM_INSIDE] = 0;
    for (size_t i = 0; i < GEM_COUNT(remedies); i++)
        worst = misses.of[i] > misses.of[worst] ? i : worst;
    *advice = remedies[worst];
    return GEM_OK;
}

gem_status gem_histogram_warn(const gem_rule *rule, const gem_streams *streams,
                              const uint64_t counters[GEM_COUNTERS], gem_warning *warning) {
    const uint64_t missed = counters[GEM_OUT_OF_RANGE], clusters = counters[GEM_CLUSTERS];
    warning->text[0] = '\0';
    if (missed <= clusters / 100)
        return GEM_OK;
    const char *advice;
    GEM_TRY(advise(rule, streams, &advice));
    snprintf(warning->text, sizeof warning->text,
             "%" PRIu64 " of %" PRIu64 " clusters (%.1f %%) are out_of_range; %s", missed, clusters,
             100.0 * (double)missed / (double)clusters, advice);
    return GEM_OK;
}
