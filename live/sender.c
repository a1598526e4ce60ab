/* ZeroMQ's queues have no limit here, since they only point into the streams. Receipts do the
 * limiting instead: no card gets more than three stages ahead of what the server has from every
 * other, so the server never has to choose between its memory and a card that is behind. */
#include "live/sender.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "base/system.h"
#include "base/trace.h"
#include "live/socket.h"
#include "live/wire.h"

enum { STAGE_BYTES = 16 << 20, NAP_MS = 50, ASK_AGAIN_MS = 500 };

typedef struct connection {
    void *socket;
    gem_wire_header header; /* of the next message */
    uint64_t confirmed;     /* messages that the server is known to have come past */
    uint64_t stage_end[2];  /* messages up to the end of the last stage, and of the one before */
} connection;

struct gem_sender {
    gem_sender_options options;
    gem_batcher batcher;
    gem_sender_totals totals;
    atomic_bool is_stopped;
    void *network;
    size_t count;
    connection connections[GEM_MAX_STREAMS];
};

static gem_status connect_card(gem_sender *self, uint32_t card, uint64_t epoch) {
    connection *link = &self->connections[self->count++];
    link->header =
        (gem_wire_header){.magic = GEM_WIRE_MAGIC,
                          .format = gem_wire_format_of(self->batcher.rest.span[card].record),
                          .card = card,
                          .first_channel = self->batcher.rest.span[card].first_channel,
                          .epoch = epoch};
    GEM_TRY(gem_socket_open(self->network, ZMQ_DEALER, 0, &link->socket));
    GEM_TRY(gem_socket_set(link->socket, ZMQ_SNDHWM, 0));
    return gem_socket_connect(link->socket, self->options.address);
}

gem_status gem_sender_open(const gem_streams *streams, const gem_sender_options *options,
                           gem_sender **sender) {
    gem_sender *self = *sender = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->options = *options;
    gem_batcher_start(&self->batcher, streams, options->clock_hz, &options->pace);
    uint64_t epoch;
    if (getrandom(&epoch, sizeof epoch, 0) != sizeof epoch)
        return gem_fail(GEM_FAILED, "cannot draw a random number: %m");
    GEM_TRY(gem_network_open(options->io_threads
                                 ? options->io_threads
                                 : gem_network_default_threads(gem_host_cores(), streams->count),
                             &self->network));
    for (uint32_t card = 0; card < streams->count; card++)
        if (!options->only || options->only[card])
            GEM_TRY(connect_card(self, card, epoch));
    return GEM_OK;
}

static gem_status fail_wrong_peer(const gem_sender *self) {
    return gem_fail(GEM_FAILED, "%s does not answer like `gemsxr serve --listen`",
                    self->options.address);
}

static gem_status send_message(gem_sender *self, connection *link, const gem_span *span,
                               bool wants_receipt) {
    const size_t bytes = gem_span_bytes(span);
    link->header.clock = self->batcher.clock;
    link->header.flags = (uint16_t)((self->batcher.is_last ? GEM_WIRE_END : 0) |
                                    (wants_receipt ? GEM_WIRE_WANTS_RECEIPT : 0));
    bool sent =
        gem_socket_send(link->socket, &link->header, sizeof link->header, bytes ? ZMQ_SNDMORE : 0);
    while (sent && bytes && zmq_send_const(link->socket, span->records, bytes, ZMQ_DONTWAIT) < 0)
        sent = errno == EINTR;
    if (!sent && errno == EAGAIN) /* its queue has no limit, so the handshake was refused */
        return fail_wrong_peer(self);
    if (!sent)
        return gem_fail(GEM_FAILED, "cannot send to %s: %s", self->options.address,
                        zmq_strerror(errno));
    link->header.sequence++;
    self->totals.messages++;
    self->totals.bytes += bytes;
    return GEM_OK;
}

static gem_status read_receipt(const gem_sender *self, connection *link) {
    zmq_msg_t frames[2];
    gem_wire_header header;
    gem_status status = GEM_OK;
    if (gem_socket_receive(link->socket, frames, 2) != 2 ||
        zmq_msg_size(&frames[0]) != sizeof header) {
        status = fail_wrong_peer(self);
    } else if (zmq_msg_size(&frames[1])) {
        status = gem_fail(GEM_FAILED, "the server refused a message: %.*s",
                          (int)zmq_msg_size(&frames[1]), (const char *)zmq_msg_data(&frames[1]));
    } else {
        memcpy(&header, zmq_msg_data(&frames[0]), sizeof header);
        link->confirmed = header.sequence + 1;
    }
    gem_frames_close(frames, 2);
    return status;
}

static gem_status check_stop(const gem_sender *self) {
    return self->is_stopped ? gem_fail(GEM_FAILED, "the sender was stopped") : GEM_OK;
}

/* It asks again now and then, since a server that was restarted has lost the question. */
static gem_status await_receipt(gem_sender *self, connection *link, uint64_t messages) {
    const uint64_t began = gem_now_ns();
    for (uint64_t asked = began; link->confirmed < messages;) {
        GEM_TRY(check_stop(self));
        if (gem_socket_wait(link->socket, NAP_MS)) {
            GEM_TRY(read_receipt(self, link));
            continue;
        }
        const uint64_t now = gem_now_ns();
        if (now - began > self->options.timeout_ns)
            return gem_fail(GEM_FAILED, "no answer from %s in %g s; is `gemsxr serve` listening?",
                            self->options.address, (double)self->options.timeout_ns * 1e-9);
        if (now - asked > (uint64_t)ASK_AGAIN_MS * GEM_NS_PER_MS) {
            GEM_TRY(send_message(self, link, &(gem_span){0}, true));
            asked = now;
        }
    }
    return GEM_OK;
}

/* Ends a stage, whose last batch asked for receipts. Waits for those receipts if `waits_for_all`,
 * and otherwise for the ones from two stages ago. */
static gem_status end_stage(gem_sender *self, bool waits_for_all) {
    for (connection *link = self->connections; link < self->connections + self->count; link++) {
        const uint64_t wanted = waits_for_all ? link->header.sequence : link->stage_end[1];
        link->stage_end[1] = link->stage_end[0];
        link->stage_end[0] = link->header.sequence;
        GEM_TRY(await_receipt(self, link, wanted));
    }
    return GEM_OK;
}

static gem_status send_batch(gem_sender *self, const gem_streams *batch, bool wants_receipts) {
    for (connection *link = self->connections; link < self->connections + self->count; link++)
        GEM_TRY(send_message(self, link, &batch->span[link->header.card], wants_receipts));
    return GEM_OK;
}

static gem_status sleep_until(gem_sender *self, uint64_t due) {
    uint64_t now = gem_now_ns();
    for (; now < due && !self->is_stopped; now = gem_now_ns()) {
        const uint64_t nap = GEM_MIN(due - now, (uint64_t)NAP_MS * GEM_NS_PER_MS);
        nanosleep(&(struct timespec){.tv_nsec = (long)nap}, NULL);
    }
    if (self->batcher.due_ns && now > due)
        self->totals.lag_ns = GEM_MAX(self->totals.lag_ns, now - due);
    return check_stop(self);
}

static gem_status send_all(gem_sender *self) {
    const gem_batcher *batcher = &self->batcher;
    const size_t events = gem_streams_events(&batcher->rest);
    gem_streams batch = {0};
    GEM_TRY(send_batch(self, &batch, true));
    GEM_TRY(end_stage(self, true));

    const uint64_t began = gem_now_ns();
    for (size_t staged = 0; gem_batcher_next(&self->batcher, &batch);) {
        staged += gem_streams_bytes(&batch) + self->count * GEM_MESSAGE_OVERHEAD;
        const bool ends_stage = staged >= STAGE_BYTES || batcher->is_last;
        GEM_TRY(sleep_until(self, began + batcher->due_ns));
        GEM_TRY(send_batch(self, &batch, ends_stage));
        if (ends_stage) {
            GEM_TRY(end_stage(self, batcher->is_last));
            staged = 0;
        }
        if (self->options.progress && events)
            self->options.progress((double)batcher->events / (double)events);
    }
    self->totals.elapsed_ns = gem_now_ns() - began;
    return GEM_OK;
}

gem_status gem_sender_run(gem_sender *sender, gem_sender_totals *totals) {
    const gem_status status = send_all(sender);
    *totals = sender->totals;
    return status;
}

void gem_sender_stop(gem_sender *sender) {
    sender->is_stopped = true;
}

void gem_sender_close(gem_sender *sender) {
    if (!sender)
        return;
    for (size_t i = 0; i < sender->count; i++)
        gem_socket_close(sender->connections[i].socket);
    gem_network_close(sender->network);
    free(sender);
}
