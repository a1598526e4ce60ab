#include "live/server.h"

#include <inttypes.h>
#include <stdlib.h>

#include "api/push.h"
#include "base/system.h"
#include "kernels/backends.h"
#include "live/clocks.h"
#include "live/recorder.h"
#include "live/retune.h"
#include "live/web.h"

/* Requests and signals are seen to this often. */
enum { TICK_NS = 10 * GEM_NS_PER_MS };

struct gem_server {
    gem_server_options options;
    gem_settings settings;
    gem_config config;
    gem_address addresses[GEM_PORTS];
    gem_server_totals totals, before_pulse;
    bool has_warned;
    void *network;
    gem_live *live;
    gem_incidents incidents;
    gem_inbox inbox;
    gem_intake intake;
    gem_publisher publisher;
    gem_recorder recorder;
    gem_tuner tuner;
    gem_metrics metrics;
    gem_alarm alarm;
    gem_web *web;
};

gem_server_options gem_server_options_default(void) {
    gem_server_options options = {.analysis = gem_options_default(),
                                  .queue_bytes = 256 * GEM_MIB,
                                  .disk_queue_bytes = 512 * GEM_MIB,
                                  .publish_queue_bytes = 256 * GEM_MIB,
                                  .max_message = 16 * GEM_MIB,
                                  .patience = {.quiet_ns = (uint64_t)2 * GEM_NS_PER_S,
                                               .hold_ns = GEM_NS_PER_S,
                                               .leap_slices = 1000000},
                                  .linger_ns = (uint64_t)10 * GEM_NS_PER_S};
    options.analysis.threads = 0;
    return options;
}

static gem_status take_slice(void *server, const gem_slice *slice) {
    gem_server *self = server;
    const gem_u128 last_tick = (gem_u128)slice->start + self->config.histogram.time_width - 1;
    uint32_t flags =
        gem_incidents_take_flags(&self->incidents, (uint64_t)GEM_MIN(last_tick, UINT64_MAX));
    /* Every flag so far tells of a fault in the events. */
    const gem_plasma_view *view = gem_alarm_judge(&self->alarm, slice, !flags);
    const char *obstacle = self->options.recording ? gem_recorder_obstacle(&self->recorder) : NULL;
    if (obstacle) {
        flags |= 1u << GEM_UNRECORDED;
        gem_incident_report(&self->incidents, GEM_UNRECORDED, 0, "slice %" PRIu64 ": %s",
                            slice->number, obstacle);
    }
    GEM_TRY(gem_publisher_send(&self->publisher, slice, view, flags, &self->incidents));
    const uint64_t latency_ns = gem_now_ns() - self->intake.arrived_ns;
    gem_totals_add_slice(&self->totals, slice, flags, latency_ns);
    gem_alarm_note(&self->alarm, slice, view);
    gem_web_add(self->web, slice, self->publisher.pulse, flags, view, latency_ns);
    if (self->options.on_slice)
        self->options.on_slice(self->options.context, slice, flags, latency_ns);
    return self->options.recording && !obstacle ? gem_recorder_put(&self->recorder, slice, flags)
                                                : GEM_OK;
}

/* The analysis's threads spin, so ZeroMQ's need cores of their own, and as many are left for a
 * sender on this host. */
void gem_server_choose_threads(unsigned cores, gem_server_options *options) {
    if (!options->io_threads)
        options->io_threads = gem_network_default_threads(cores, options->cards);
    const int spare = (int)cores - 2 * (int)options->io_threads - 2;
    if (!options->analysis.threads)
        options->analysis.threads = (unsigned)GEM_MAX(spare, 1);
}

/* Each pulse has an analysis of its own, which is made ready before its first message comes. */
static gem_status prepare_pulse(gem_server *self) {
    const gem_server_options *options = &self->options;
    const uint32_t first_channels[GEM_MAX_STREAMS] = {0}; /* until the cards tell theirs */
    gem_live *const last = self->live;
    const gem_status status = gem_live_open(first_channels, options->cards, &self->settings,
                                            &options->analysis, take_slice, self, &self->live);
    if (status != GEM_OK) {
        self->live = last;
        return status;
    }
    gem_intake_start(&self->intake, self->live, &self->config);
    gem_live_free(last);
    self->publisher.pulse = self->intake.pulse;
    self->before_pulse = self->totals;
    self->has_warned = false;
    gem_alarm_restart(&self->alarm);
    return options->recording ? gem_recorder_start(&self->recorder, gem_live_rule(self->live))
                              : GEM_OK;
}

static gem_status open_analysis(gem_server *self) {
    const gem_server_options *options = &self->options;
    GEM_TRY(gem_settings_resolve(&self->settings, &self->config));
    GEM_TRY(gem_options_probe(&options->analysis));
    self->incidents.log = options->log;
    self->inbox.cards = options->cards;
    self->inbox.max_message = options->max_message;
    self->intake = (gem_intake){.inbox = &self->inbox,
                                .incidents = &self->incidents,
                                .patience = options->patience,
                                .threads = options->analysis.threads,
                                .splits_pulses =
                                    options->recording && gem_path_is_numbered(options->recording)};
    self->recorder.pattern = options->recording;
    self->recorder.config = &self->config;
    self->recorder.log = options->log;
    gem_thread_unbind(); /* for the recorder's thread */
    GEM_TRY(prepare_pulse(self));
    self->inbox.max_first_channel = gem_live_highest_first_channel(self->live);
    self->inbox.channel_limit = gem_config_most_channels(&self->config);
    self->inbox.record = self->config.dataset.record;
    self->tuner.live = self->live;
    self->tuner.log = options->log;
    self->tuner.settings = self->settings;
    /* Later pulses get the calibration from the tuner, whatever becomes of its file. */
    GEM_TRY(gem_settings_set(&self->settings, "dataset.calibration", ""));
    return options->recording ? gem_recorder_open(&self->recorder) : GEM_OK;
}

static gem_status open_ports(gem_server *self) {
    const char *const *wanted = self->options.addresses;
    gem_address *bound = self->addresses;
    GEM_TRY(gem_network_open(self->options.io_threads, &self->network));
    self->publisher.queue_bytes = self->options.publish_queue_bytes;
    if (wanted[GEM_PUBLISH])
        GEM_TRY(gem_publisher_open(&self->publisher, self->network, wanted[GEM_PUBLISH],
                                   &self->config, gem_live_rule(self->live), &self->options.bands,
                                   &bound[GEM_PUBLISH]));
    self->totals.layout = self->config.readout.layout;
    self->metrics = (gem_metrics){.totals = &self->totals,
                                  .intake = &self->intake,
                                  .publisher = &self->publisher,
                                  .disk_queue = &self->recorder.queue};
    if (wanted[GEM_METRICS])
        GEM_TRY(gem_metrics_open(&self->metrics, wanted[GEM_METRICS], &bound[GEM_METRICS]));
    GEM_TRY(gem_tuner_open(&self->tuner, self->network, wanted[GEM_CONTROL], &bound[GEM_CONTROL]));
    const gem_axes *axes = &gem_live_rule(self->live)->axes;
    self->alarm =
        (gem_alarm){.totals = &self->totals.alarm, .tuner = &self->tuner, .log = self->options.log};
    if (self->options.watches_plasma)
        GEM_TRY(gem_alarm_open(&self->alarm, self->options.lines, &self->config, axes));
    if (wanted[GEM_WEB])
        GEM_TRY(gem_web_open(wanted[GEM_WEB], &self->config, axes, &bound[GEM_WEB], &self->web));
    return gem_inbox_open(&self->inbox, self->network, wanted[GEM_LISTEN], &bound[GEM_LISTEN]);
}

gem_status gem_server_open(const gem_settings *settings, const gem_server_options *options,
                           gem_server **server) {
    gem_server *self = *server = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->options = *options;
    self->settings = *settings;
    gem_server_choose_threads(gem_host_cores(), &self->options);
    gem_queue_init(&self->inbox.queue, options->queue_bytes);
    gem_queue_init(&self->recorder.queue, options->disk_queue_bytes);
    GEM_TRY(open_analysis(self));
    return open_ports(self);
}

const char *gem_server_address(const gem_server *server, gem_port port) {
    return server->addresses[port].text;
}

static void gather_totals(gem_server *self) {
    gem_server_totals *totals = &self->totals;
    totals->losses = self->incidents.losses;
    totals->masked = self->before_pulse.masked + gem_live_masked(self->live);
    totals->bytes = 0;
    for (size_t c = 0; c < self->options.cards; c++)
        totals->bytes += self->intake.cards[c].bytes;
}

/* It warns as soon as it can, and again with the whole pulse's figures. */
static void warn_of_pileup(gem_server *self, bool is_final) {
    if (self->has_warned && !is_final)
        return;
    const gem_warning warning = gem_pileup_warning(gem_live_pileup(self->live));
    self->has_warned = *warning.text;
    if (self->has_warned)
        gem_log_line(self->options.warn, "%s%s", is_final ? "" : "so far, ", warning.text);
}

static void see_to_requests(gem_server *self) {
    const gem_server_options *options = &self->options;
    if (options->is_interrupted && options->is_interrupted())
        gem_server_stop(self);
    gem_publisher_listen(&self->publisher);
    gem_tuner_answer(&self->tuner);
    gather_totals(self);
    gem_metrics_answer(&self->metrics);
    gem_web_update(self->web, &self->totals, &self->intake);
    warn_of_pileup(self, false);
}

static gem_recording_facts facts_of_pulse(const gem_server *self) {
    const gem_server_totals *now = &self->totals, *before = &self->before_pulse;
    gem_recording_facts facts = {.run = {.backend = self->options.analysis.backend->name,
                                         .masked = now->masked - before->masked},
                                 .slices = now->slices - before->slices,
                                 .losses = now->losses,
                                 .versions = self->tuner.versions};
    for (size_t c = 0; c < GEM_COUNTERS; c++)
        facts.run.counters[c] = now->counters[c] - before->counters[c];
    for (size_t kind = 0; kind < GEM_INCIDENTS; kind++) {
        facts.losses.incidents[kind] -= before->losses.incidents[kind];
        facts.losses.dropped_events[kind] -= before->losses.dropped_events[kind];
    }
    uint64_t after_latest = 0;
    for (size_t c = 0; c < self->options.cards; c++)
        after_latest = GEM_MAX(after_latest, self->intake.cards[c].after_latest);
    facts.run.last_time = (gem_optional){after_latest > 0, after_latest - 1};
    facts.losses.missing_messages -= before->losses.missing_messages;
    return facts;
}

static gem_status finish_pulse(gem_server *self, bool is_last) {
    self->totals.pulses += self->intake.has_begun;
    if (self->intake.has_begun || !self->intake.pulse)
        GEM_TRY(gem_intake_finish(&self->intake));
    gather_totals(self);
    warn_of_pileup(self, true);
    const gem_recording_facts facts = facts_of_pulse(self);
    if (self->options.recording)
        gem_recorder_finish(&self->recorder, &facts, is_last);
    return GEM_OK;
}

static gem_status change_pulse(gem_server *self) {
    if (!self->intake.splits_pulses)
        gem_log_line(self->options.log,
                     "the cards' clocks have left the time axis, so a new pulse begins");
    GEM_TRY(finish_pulse(self, false));
    GEM_TRY(prepare_pulse(self));
    return gem_tuner_move(&self->tuner, self->live);
}

static gem_status serve(gem_server *self) {
    for (uint64_t seen_ns = 0; !gem_intake_is_drained(&self->intake);) {
        GEM_TRY(gem_intake_step(&self->intake, TICK_NS));
        if (self->options.until_end && gem_intake_cards_have_ended(&self->intake))
            gem_inbox_end(&self->inbox);
        if (gem_clocks_end_pulse(&self->intake))
            GEM_TRY(change_pulse(self));
        const uint64_t now = gem_now_ns();
        if (now - seen_ns >= TICK_NS) {
            see_to_requests(self);
            seen_ns = now;
        }
    }
    GEM_TRY(finish_pulse(self, true));
    gem_publisher_drain(&self->publisher, self->options.linger_ns, &self->incidents);
    return *self->recorder.error ? gem_fail(GEM_FAILED, "%s", self->recorder.error) : GEM_OK;
}

gem_status gem_server_run(gem_server *server, gem_server_totals *totals) {
    const gem_status status = serve(server);
    gather_totals(server);
    *totals = server->totals;
    return status;
}

json_t *gem_server_recordings(const gem_server *server) {
    return server->recorder.files;
}

void gem_server_stop(gem_server *server) {
    gem_inbox_stop(&server->inbox);
}

void gem_server_close(gem_server *server) {
    if (!server)
        return;
    gem_intake_close(&server->intake);
    gem_inbox_close(&server->inbox);
    gem_recorder_close(&server->recorder);
    gem_publisher_close(&server->publisher);
    gem_tuner_close(&server->tuner);
    gem_metrics_close(&server->metrics);
    gem_web_close(server->web);
    gem_alarm_close(&server->alarm);
    gem_network_close(server->network);
    gem_live_free(server->live);
    free(server);
}
