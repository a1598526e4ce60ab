#include "plasma/traces.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "api/analyser.h"
#include "base/error.h"
#include "detector/occupancy.h"
#include "plasma/intervals.h"
#include "plasma/meetings.h"

/* The largest correction that is trusted: where half of the photons survive, and where the
 * detector breaks an assumption of the method. */
static const double usual_limit = 2, limit_in_doubt = 1.05;

typedef struct range {
    gem_channel_range channels;
    double limit;
    double crowding; /* the chance that two of its events are on one channel */
} range;

struct gem_traces {
    const gem_data *data;
    const gem_trace_request *request;
    gem_analyser *analyser;
    gem_config config;
    gem_axes axes;
    gem_band_bins bands;
    size_t ranges;
    range range[GEM_MAX_RANGES];

    uint64_t dead_ticks, last_time;
    gem_meetings *meetings;               /* by slice and range */
    size_t next_photon;                   /* of the truth */
    uint64_t saturated, unsure, deadened; /* among those, for the warnings */
};

/* ---- What the detector allows ---- */

static void judge_range(gem_traces *self, range *judged, const gem_occupancy *occupancy,
                        const gem_calibration *calibration) {
    const gem_channel_range channels = judged->channels;
    double events = 0, squares = 0;
    for (uint32_t c = channels.from; c <= channels.to && c < occupancy->channels; c++) {
        if (gem_is_masked(calibration, c))
            continue;
        events += (double)occupancy->events[c];
        squares += pow((double)occupancy->events[c], 2);
        if (occupancy->health[c] == GEM_HOT && judged->limit > limit_in_doubt) {
            judged->limit = limit_in_doubt;
            gem_warn(self->request->warn,
                     "channel %" PRIu32 " is hot, so the rates of %" PRIu32 ":%" PRIu32
                     " include its noise, and a correction of over 5 %% is marked as saturated; "
                     "mask it with --calibration",
                     c, channels.from, channels.to);
        }
    }
    judged->crowding = events > 0 ? squares / (events * events) : 0;
}

static gem_status judge_detector(gem_traces *self, const gem_calibration *calibration) {
    const gem_streams *streams = &self->data->streams;
    gem_intervals intervals;
    GEM_TRY(gem_intervals_measure(streams, calibration, &self->config, &intervals));
    self->dead_ticks = intervals.dead_ticks;
    const bool repeats_mislead = intervals.has_echoes || self->config.clusters.allow_repeats;
    if (repeats_mislead)
        gem_warn(self->request->warn,
                 "%s, so a repeat is no sure sign of a lost photon, and a correction of over 5 %% "
                 "is marked as saturated",
                 intervals.has_echoes ? "channels fire twice far more often than by chance"
                                      : "clusters.allow_repeats is set");
    gem_occupancy *occupancy;
    GEM_TRY(gem_occupancy_measure(streams, &self->config, &occupancy));
    for (size_t r = 0; r < self->ranges; r++) {
        self->range[r].limit = repeats_mislead ? limit_in_doubt : usual_limit;
        judge_range(self, &self->range[r], occupancy, calibration);
    }
    free(occupancy);
    return GEM_OK;
}

/* Dead time takes events away, and with them the repeats that show pile-up. A photon is hurt if an
 * event came shortly before it on any of about three channels. */
static bool is_deadened(const gem_traces *self, const range *judged, const gem_meetings *meetings,
                        double ticks) {
    const double events = meetings->passed + meetings->repeated + meetings->doubtful;
    return 3 * events * judged->crowding * (double)self->dead_ticks / ticks > 0.05;
}

/* ---- The first pass: the events of every cluster ---- */

/* The share of the whole numbers from `first` on that lie from `from` to `to`. */
static double share_within(uint64_t first, gem_u128 count, gem_u128 from, gem_u128 to) {
    const gem_u128 begin = GEM_MAX(first, from), end = GEM_MIN(first + count, to + 1);
    return end > begin ? (double)(end - begin) / (double)count : 0;
}

/* A cluster that passed lies where the histogram has it. Any other may be a chain of many photons,
 * so it is spread over its channels and its time. */
static gem_status add_cluster(void *context, const gem_listed_cluster *cluster) {
    gem_traces *self = context;
    const bool is_point = cluster->outcome == GEM_ACCEPTED || cluster->outcome == GEM_OUT_OF_RANGE;
    const uint64_t channel =
        is_point ? (uint64_t)(cluster->position + 0.5) : cluster->first_channel;
    const uint64_t width = is_point ? 1 : cluster->channels, span = is_point ? 0 : cluster->span;
    const uint64_t last = gem_axes_nearest_slice(&self->axes, cluster->time + span);
    for (uint64_t slice = gem_axes_open_slice(&self->axes, cluster->time); slice <= last; slice++) {
        const gem_u128 start = gem_axes_slice_start(&self->axes, slice);
        const double in_slice = share_within(cluster->time, (gem_u128)span + 1, start,
                                             start + self->axes.time_width - 1);
        for (size_t r = 0; r < self->ranges; r++) {
            const gem_channel_range channels = self->range[r].channels;
            if (channel <= channels.to && channel + width > channels.from)
                gem_meetings_add(&self->meetings[slice * self->ranges + r], cluster,
                                 in_slice *
                                     share_within(channel, width, channels.from, channels.to));
        }
    }
    return GEM_OK;
}

/* ---- The second pass: the slices ---- */

static void count_true_photons(gem_traces *self, uint64_t start, double *photons) {
    const gem_truth *truth = self->request->truth;
    for (; self->next_photon < truth->count; self->next_photon++) {
        const gem_true_photon photon = gem_truth_photon(truth, self->next_photon);
        if (photon.time < start || !photon.events)
            continue;
        if (photon.time - start >= self->axes.time_width)
            return;
        for (size_t r = 0; r < self->ranges; r++)
            photons[r] += photon.position >= self->range[r].channels.from - 0.5 &&
                          photon.position < self->range[r].channels.to + 0.5;
    }
}

/* Returns the correction's factor. */
static double correct(gem_traces *self, uint64_t slice, size_t r, double ticks,
                      bool *is_saturated) {
    const gem_meetings *meetings = &self->meetings[slice * self->ranges + r];
    const gem_correction correction = gem_meetings_correction(meetings, &self->config);
    const bool is_beyond = correction.factor > self->range[r].limit;
    const bool is_dead = is_deadened(self, &self->range[r], meetings, ticks);
    *is_saturated = is_beyond || is_dead || correction.is_unsure;
    self->saturated += *is_saturated;
    self->deadened += is_dead;
    self->unsure += correction.is_unsure && !is_beyond && !is_dead;
    return correction.factor;
}

static gem_status hand_over_bands(const gem_traces *self, const gem_slice *slice, double factor,
                                  gem_trace_row row) {
    const gem_scale *charge = gem_analyser_scale(self->analyser, 2);
    const size_t first = (size_t)(row.channels.from - self->axes.first_channel),
                 end = first + row.channels.to - row.channels.from + 1;
    for (size_t band = 0; band < self->bands.count; band++) {
        row.counts = 0;
        for (size_t p = first * self->axes.subdivisions; p < end * self->axes.subdivisions; p++)
            row.counts += gem_band_sum(&self->bands, band, slice->bins + p * slice->charge_bins);
        row.band_from = charge->origin + self->bands.start[band] * charge->bin_width;
        row.band_to = charge->origin + self->bands.start[band + 1] * charge->bin_width;
        row.rate = (double)row.counts / row.duration;
        row.corrected_rate = row.rate * factor;
        GEM_TRY(self->request->handle(self->request->context, &row));
    }
    return GEM_OK;
}

static gem_status take_slice(void *context, const gem_slice *slice) {
    gem_traces *self = context;
    const double clock_hz = gem_decimal_to_double(self->config.dataset.clock_hz);
    const uint64_t width = self->axes.time_width;
    const bool is_partial =
        self->last_time >= slice->start && self->last_time - slice->start < width;
    const double ticks = (double)(is_partial ? self->last_time - slice->start + 1 : width);
    double photons[GEM_MAX_RANGES];
    for (size_t r = 0; r < self->ranges; r++)
        photons[r] = self->request->truth ? 0 : NAN;
    if (self->request->truth)
        count_true_photons(self, slice->start, photons);
    for (size_t r = 0; r < self->ranges; r++) {
        gem_trace_row row = {.time = ((double)slice->start + (double)width / 2) / clock_hz,
                             .duration = ticks / clock_hz,
                             .channels = self->range[r].channels,
                             .true_rate = photons[r] * clock_hz / ticks};
        const double factor = correct(self, slice->number, r, ticks, &row.is_saturated);
        GEM_TRY(hand_over_bands(self, slice, factor, row));
    }
    return GEM_OK;
}

/* ---- The whole ---- */

static gem_status place_ranges(gem_traces *self) {
    const gem_trace_request *request = self->request;
    const gem_channel_range axis = {self->axes.first_channel,
                                    self->axes.first_channel + self->axes.channels - 1};
    self->ranges = GEM_MAX(request->ranges, 1);
    for (size_t r = 0; r < self->ranges; r++) {
        const gem_channel_range channels = request->ranges ? request->range[r] : axis;
        if (channels.from > channels.to || channels.from < axis.from || channels.to > axis.to)
            return gem_fail(GEM_INVALID,
                            "the positions %" PRIu32 ":%" PRIu32 " are no range within the "
                            "histogram's channels, %" PRIu32 ":%" PRIu32,
                            channels.from, channels.to, axis.from, axis.to);
        self->range[r].channels = channels;
    }
    return GEM_OK;
}

gem_status gem_traces_open(const gem_data *data, const gem_settings *settings,
                           const gem_options *options, const gem_trace_request *request,
                           gem_traces **traces) {
    gem_traces *self = *traces = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->data = data;
    self->request = request;
    GEM_TRY(gem_settings_resolve(settings, &self->config));
    if (self->config.readout.layout != GEM_ROW)
        return gem_fail(GEM_INVALID, "traces need readout.layout = row; for pads and strip planes, "
                                     "sum the histogram that `gemsxr run` writes");
    GEM_TRY(
        gem_analyser_open_sliced(data, settings, options, 0, take_slice, self, &self->analyser));
    GEM_TRY(gem_settings_resolve(gem_analyser_settings(self->analyser), &self->config));
    self->axes = gem_config_rule(&self->config).axes;
    self->last_time =
        gem_streams_events(&data->streams) ? gem_analyser_last_time(self->analyser) : UINT64_MAX;
    GEM_TRY(place_ranges(self));
    if (request->bands.edges && !self->config.dataset.counts_per_kev.digits)
        gem_warn(request->warn,
                 "the bands are in ADC counts, since dataset.counts_per_kev is not set");
    return gem_bands_place(&request->bands, &self->config, &self->bands);
}

gem_trace_shape gem_traces_shape(const gem_traces *traces) {
    return (gem_trace_shape){traces->axes.time_bins, traces->ranges, traces->bands.count,
                             gem_analyser_scale(traces->analyser, 2)->unit};
}

static void warn_of_results(const gem_traces *self, const gem_result *result) {
    gem_warner *warn = self->request->warn;
    gem_warnings warnings = *gem_result_warnings(result);
    warnings.piled_up = (gem_warning){""}; /* the rows say that better */
    for (size_t i = 0; gem_warnings_at(&warnings, i); i++)
        warn(gem_warnings_at(&warnings, i));
    const uint64_t bands = self->bands.count;
    if (self->saturated)
        gem_warn(warn,
                 "%" PRIu64 " of %" PRIu64
                 " rows are saturated, so their corrected rate cannot be trusted",
                 self->saturated * bands, self->axes.time_bins * self->ranges * bands);
    if (self->deadened)
        gem_warn(warn,
                 "in %" PRIu64
                 " of them the cause is dead time, which is not corrected: no channel fires again "
                 "within %" PRIu64 " ticks",
                 self->deadened * bands, self->dead_ticks);
    if (self->unsure)
        gem_warn(warn,
                 "in %" PRIu64 " of them the counts are too few, noise hits abound, or the cuts "
                 "reject many single photons or pass many pairs",
                 self->unsure * bands);
}

gem_status gem_traces_run(gem_traces *traces) {
    traces->meetings = calloc(traces->axes.time_bins * traces->ranges, sizeof *traces->meetings);
    if (!traces->meetings)
        return gem_fail(GEM_FAILED,
                        "%" PRIu32
                        " slices of %zu ranges do not fit in memory; raise histogram.time_width",
                        traces->axes.time_bins, traces->ranges);
    GEM_TRY(gem_analyser_list_clusters(traces->analyser, add_cluster, traces));

    gem_calibration *calibration = NULL;
    gem_status status =
        gem_calibration_read(traces->config.dataset.calibration, &traces->config, &calibration);
    if (status == GEM_OK)
        status = judge_detector(traces, calibration);
    free(calibration);
    GEM_TRY(status);

    const gem_result *result;
    gem_analyser_watch(traces->analyser, traces->request->progress, NULL);
    GEM_TRY(gem_analyser_run(traces->analyser, &result));
    warn_of_results(traces, result);
    return GEM_OK;
}

void gem_traces_close(gem_traces *traces) {
    if (!traces)
        return;
    gem_analyser_free(traces->analyser);
    free(traces->meetings);
    free(traces);
}
