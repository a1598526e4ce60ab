#include "bench/live_run.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "live/sender.h"
#include "live/server.h"
#include "plasma/sight.h"

static const uint64_t patience_ns = (uint64_t)60 * GEM_NS_PER_S;

typedef struct playback {
    const gem_workload *workload;
    const gem_configuration *configuration;
    gem_live_run *run;
    gem_settings settings;
    uint64_t due_ns, began_ns, cpu_began_ns;

    /* Over TCP, where a thread sends and another subscribes. */
    gem_outputs outputs;
    char folder[PATH_MAX - 16], recording[PATH_MAX];
    uint64_t received_ns;                 /* when the subscriber last took something */
    _Atomic uint64_t published, received; /* slices */
    gem_server *server;
    gem_sender *sender;
    void *network, *subscriber;
    atomic_bool is_over;
    gem_status send_status;
    char send_error[GEM_MESSAGE_BYTES];
} playback;

static void note_slice(void *context, const gem_slice *slice, uint32_t flags, uint64_t latency_ns) {
    const playback *self = context;
    gem_live_run *run = self->run;
    (void)flags;
    if (slice->number < self->workload->rule.axes.time_bins)
        run->latency_ns[run->slices++] = (double)latency_ns;
    gem_counters_add(run->counters, slice->counters);
    if (run->hash)
        XXH3_64bits_update(run->hash, slice->bins,
                           (size_t)slice->positions * slice->charge_bins * sizeof *slice->bins);
}

static void start_clocks(playback *self) {
    self->cpu_began_ns = gem_cpu_now_ns();
    self->began_ns = gem_now_ns();
}

static void stop_clocks(const playback *self) {
    self->run->real_ns = gem_now_ns() - self->began_ns;
    self->run->cpu_ns = gem_cpu_now_ns() - self->cpu_began_ns;
}

static gem_status take_slice(void *context, const gem_slice *slice) {
    const playback *self = context;
    note_slice(context, slice, 0, gem_now_ns() - self->due_ns);
    return GEM_OK;
}

/* A paced batch's latency counts from when it was due, so that a backlog shows in it. */
static gem_status push_batches(playback *self, const gem_streams *streams, gem_live *live) {
    const gem_pace *pace = &self->configuration->feeding.pace;
    const bool is_paced = pace->speed > 0 || pace->bits_per_second > 0;
    gem_batcher batcher;
    gem_streams batch;
    gem_piece pieces[GEM_MAX_STREAMS];
    gem_batcher_start(&batcher, streams, self->workload->clock_hz, pace);
    start_clocks(self);
    while (gem_batcher_next(&batcher, &batch)) {
        for (size_t s = 0; s < batch.count; s++)
            pieces[s] = (gem_piece){batch.span[s].records, gem_span_bytes(&batch.span[s]),
                                    batcher.is_last ? GEM_END_OF_STREAM : batcher.clock};
        uint64_t now = gem_now_ns();
        self->due_ns = is_paced ? self->began_ns + batcher.due_ns : now;
        while (now < self->due_ns) /* a sleep would end too late */
            now = gem_now_ns();
        self->run->lag_ns = GEM_MAX(self->run->lag_ns, now - self->due_ns);
        GEM_TRY(gem_live_push_all(live, pieces));
    }
    GEM_TRY(gem_live_finish(live));
    stop_clocks(self);
    return GEM_OK;
}

/* This stands for the cards, whose DMA would write there. */
static gem_status move_to_buffers(gem_live *live, gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++) {
        gem_span *span = &streams->span[s];
        void *buffer;
        if (!span->events)
            continue;
        GEM_TRY(gem_live_buffer(live, s, gem_span_bytes(span), &buffer));
        span->records = memcpy(buffer, span->records, gem_span_bytes(span));
    }
    return GEM_OK;
}

static gem_status run_in_memory(playback *self) {
    gem_streams streams = self->workload->streams;
    uint32_t first_channels[GEM_MAX_STREAMS];
    gem_live *live;
    for (size_t s = 0; s < streams.count; s++)
        first_channels[s] = streams.span[s].first_channel;
    GEM_TRY(gem_live_open(first_channels, streams.count, &self->settings,
                          &self->configuration->options, take_slice, self, &live));
    const bool is_pinned = self->configuration->options.transfer == GEM_PINNED;
    gem_status status = is_pinned ? move_to_buffers(live, &streams) : GEM_OK;
    if (status == GEM_OK)
        status = push_batches(self, &streams, live);
    gem_live_free(live);
    return status;
}

static bool is_topic(zmq_msg_t *frame, gem_form form) {
    const char *topic = gem_form_names[form];
    return zmq_msg_size(frame) == strlen(topic) &&
           !memcmp(zmq_msg_data(frame), topic, strlen(topic));
}

/* Until the server has ended, it takes all that it subscribed to, as a control system would. */
static void *subscribe(void *context) {
    playback *self = context;
    while (!self->is_over) {
        zmq_msg_t frame;
        if (!gem_socket_receive(self->subscriber, &frame, 1)) {
            gem_socket_wait(self->subscriber, 10);
        } else if (is_topic(&frame, GEM_DENSE)) {
            self->received_ns = gem_now_ns();
            /* Any that went out before the subscription arrived will never come. */
            self->received = self->received ? self->received + 1 : self->published + 1;
        }
        gem_frames_close(&frame, 1);
    }
    return NULL;
}

static void *send_all(void *context) {
    const struct timespec until_subscribed = {.tv_nsec = 30L * GEM_NS_PER_MS};
    playback *self = context;
    gem_sender_totals totals;
    nanosleep(&until_subscribed, NULL);
    start_clocks(self);
    self->send_status = gem_sender_run(self->sender, &totals);
    snprintf(self->send_error, sizeof self->send_error, "%s", gem_error_message());
    self->run->lag_ns = totals.lag_ns;
    if (self->send_status != GEM_OK)
        gem_server_stop(self->server);
    return NULL;
}

/* Left alone, a server that runs flat out would pile slices up for a slower subscriber, and the run
 * would time the growth of that pile. A rate that can be kept up leaves none. */
static void await_subscriber(playback *self, const gem_slice *slice) {
    const size_t bytes = (size_t)slice->positions * slice->charge_bins * sizeof *slice->bins;
    const uint64_t lead = GEM_MAX(16 * GEM_MIB / bytes, 2);
    self->published++;
    while (self->received && self->published > self->received + lead)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static void note_published(void *context, const gem_slice *slice, uint32_t flags,
                           uint64_t latency_ns) {
    playback *self = context;
    note_slice(context, slice, flags, latency_ns);
    if (slice->number + 1 == self->workload->rule.axes.time_bins)
        stop_clocks(self);
    await_subscriber(self, slice);
}

static gem_status subscribe_to(playback *self, gem_form form) {
    const char *topic = gem_form_names[form];
    return zmq_setsockopt(self->subscriber, ZMQ_SUBSCRIBE, topic, strlen(topic)) == 0
               ? GEM_OK
               : gem_fail(GEM_FAILED, "cannot subscribe: %s", zmq_strerror(errno));
}

static gem_status open_ends(playback *self) {
    gem_config config;
    GEM_TRY(gem_settings_resolve(&self->settings, &config));
    const gem_streams *streams = &self->workload->streams;
    const gem_pace *pace = &self->configuration->feeding.pace;
    gem_server_options options = gem_server_options_default();
    options.cards = streams->count;
    options.addresses[GEM_LISTEN] = options.addresses[GEM_PUBLISH] = "*";
    options.analysis = self->configuration->options;
    options.max_message = GEM_MAX(options.max_message, pace->batch_bytes);
    options.queue_bytes = GEM_MAX(options.queue_bytes, 4 * streams->count * pace->batch_bytes);
    options.patience =
        (gem_patience){.quiet_ns = patience_ns, .hold_ns = UINT64_MAX, .leap_slices = UINT32_MAX};
    /* These queues drop what they cannot hold. With room for all, a slow output costs time. */
    options.publish_queue_bytes = options.disk_queue_bytes =
        GEM_MAX(options.disk_queue_bytes, 2 * gem_workload_histogram_bytes(self->workload));
    options.recording = *self->recording ? self->recording : NULL;
    options.watches_plasma = gem_config_has_sight(&config);
    options.until_end = true;
    options.on_slice = note_published;
    options.context = self;
    gem_server_choose_threads(gem_host_cores(), &options);
    self->run->threads = options.analysis.threads;
    GEM_TRY(gem_server_open(&self->settings, &options, &self->server));

    GEM_TRY(gem_network_open(1, &self->network));
    GEM_TRY(gem_socket_open(self->network, ZMQ_SUB, 0, &self->subscriber));
    if (self->outputs & GEM_PUBLISHED && options.watches_plasma)
        GEM_TRY(subscribe_to(self, GEM_TOMOGRAM));
    if (self->outputs & GEM_PUBLISHED)
        GEM_TRY(subscribe_to(self, GEM_DENSE));
    GEM_TRY(gem_socket_connect(self->subscriber, gem_server_address(self->server, GEM_PUBLISH)));
    return gem_sender_open(
        streams,
        &(gem_sender_options){.address = gem_server_address(self->server, GEM_LISTEN),
                              .pace = *pace,
                              .clock_hz = self->workload->clock_hz,
                              .timeout_ns = patience_ns},
        &self->sender);
}

static gem_status serve_beside_threads(playback *self) {
    void *(*const work[])(void *) = {subscribe, send_all};
    pthread_t threads[GEM_COUNT(work)];
    size_t started = 0;
    gem_server_totals totals = {0};
    while (started < GEM_COUNT(work) &&
           !(errno = pthread_create(&threads[started], NULL, work[started], self)))
        started++;
    const gem_status status = started < GEM_COUNT(work)
                                  ? gem_fail(GEM_FAILED, "cannot start a thread: %m")
                                  : gem_server_run(self->server, &totals);
    if (self->outputs & GEM_RECORDED)
        stop_clocks(self); /* only now is the file whole */
    self->is_over = true;
    if (status != GEM_OK)
        gem_sender_stop(self->sender);
    while (started)
        pthread_join(threads[--started], NULL);
    if (self->received_ns > self->began_ns + self->run->real_ns)
        self->run->real_ns = self->received_ns - self->began_ns;
    for (int kind = 0; kind < GEM_INCIDENTS; kind++)
        self->run->incidents += totals.losses.incidents[kind];
    GEM_TRY(status);
    return self->send_status == GEM_OK ? GEM_OK
                                       : gem_fail(self->send_status, "%s", self->send_error);
}

static gem_status make_folder(playback *self) {
    const char *parent = gem_scratch_folder();
    snprintf(self->folder, sizeof self->folder, "%s/gemsxr-XXXXXX", parent);
    if (!mkdtemp(self->folder))
        return gem_fail(GEM_FAILED, "cannot record in %s, which TMPDIR can change: %m", parent);
    snprintf(self->recording, sizeof self->recording, "%s/slices.h5", self->folder);
    return GEM_OK;
}

static gem_status run_over_tcp(playback *self) {
    const gem_optional outputs = self->configuration->feeding.outputs;
    self->outputs = outputs.given ? (gem_outputs)outputs.value : GEM_PUBLISHED;
    if (self->outputs & GEM_RECORDED)
        GEM_TRY(make_folder(self));
    gem_status status = open_ends(self);
    if (status == GEM_OK)
        status = serve_beside_threads(self);
    gem_sender_close(self->sender);
    gem_server_close(self->server);
    gem_socket_close(self->subscriber);
    gem_network_close(self->network);
    if (*self->recording) {
        unlink(self->recording);
        rmdir(self->folder);
    }
    return status;
}

/* The workload's streams are calibrated already, and its axes fitted. */
static gem_status settle(playback *self) {
    const gem_rule *rule = &self->workload->rule;
    self->settings = self->workload->settings;
    GEM_TRY(gem_settings_set(&self->settings, "dataset.calibration", ""));
    GEM_TRY(gem_settings_set(&self->settings, "dataset.record",
                             gem_record_name(self->workload->data->record)));
    GEM_TRY(gem_settings_set_whole(&self->settings, "histogram.channels", rule->axes.channels));
    return gem_settings_set_whole(&self->settings, "histogram.time_start", rule->axes.time_start);
}

gem_status gem_live_run_once(const gem_workload *workload, const gem_configuration *configuration,
                             gem_live_run *run) {
    playback self = {.workload = workload, .configuration = configuration, .run = run};
    run->threads = configuration->options.threads;
    GEM_TRY(settle(&self));
    return configuration->feeding.link == GEM_LINK_TCP ? run_over_tcp(&self) : run_in_memory(&self);
}
