#include "live/inbox.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/trace.h"
#include "base/util.h"
#include "core/record.h"

enum { PEER, HEADER, RECORDS, FRAMES };
enum { NAP_MS = 2, QUIET_NAPS = 10, DRAIN_MS = 500, LINGER_MS = 500, MESSAGES_IN_ZEROMQ = 16 };

gem_span gem_message_span(gem_message *message) {
    return (gem_span){zmq_msg_data(&message->records), message->events,
                      message->header.first_channel, message->record};
}

uint64_t gem_message_time(gem_message *message, size_t event) {
    const gem_span span = gem_message_span(message);
    return gem_span_time(&span, event);
}

uint64_t gem_message_start(gem_message *message) {
    const uint64_t clock = message->header.clock;
    return message->events ? GEM_MIN(gem_message_time(message, 0), clock) : clock;
}

bool gem_message_split(gem_items *line, size_t events) {
    gem_message *rest = (gem_message *)line->first, *first = malloc(sizeof *first);
    const size_t bytes = events * gem_record_bytes(rest->record);
    if (!first)
        return false;
    *first = *rest;
    if (zmq_msg_init_size(&first->records, bytes) != 0) {
        free(first);
        return false;
    }
    uint8_t *records = zmq_msg_data(&rest->records);
    memcpy(zmq_msg_data(&first->records), records, bytes);
    first->item = (gem_item){&rest->item, 0};
    first->events = events;
    first->header.flags = 0;
    first->header.clock = GEM_MIN(gem_message_time(first, events - 1), rest->header.clock);
    rest->events -= events;
    rest->is_rest = true;
    memmove(records, records + bytes, rest->events * gem_record_bytes(rest->record));
    line->first = &first->item;
    return true;
}

__attribute__((format(printf, 3, 4))) static bool refuse(gem_message *message, gem_incident fault,
                                                         const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->refusal, sizeof message->refusal, format, arguments);
    va_end(arguments);
    message->fault = fault;
    return false;
}

static bool read_header(const gem_inbox *self, zmq_msg_t *frame, gem_message *message) {
    gem_wire_header *header = &message->header;
    const size_t size = zmq_msg_size(frame);
    memcpy(header, zmq_msg_data(frame), GEM_MIN(size, sizeof *header));
    if (memcmp(header->magic, GEM_WIRE_MAGIC, sizeof header->magic) != 0)
        return refuse(message, GEM_MALFORMED, "it does not begin with " GEM_WIRE_MAGIC);
    if (header->format != GEM_WIRE_FORMAT && header->format != GEM_WIDE_WIRE_FORMAT)
        return refuse(message, GEM_MALFORMED, "it is in format %d, and this server reads 1 and 2",
                      header->format);
    message->record = header->format == GEM_WIDE_WIRE_FORMAT ? GEM_WIDE : GEM_NARROW;
    if (message->record != self->record)
        return refuse(message, GEM_MALFORMED,
                      "it has %s records, and the server takes %s ones; serve with the data's "
                      "dataset.ini, or --set dataset.record=%s",
                      gem_record_name(message->record), gem_record_name(self->record),
                      gem_record_name(message->record));
    if (size != sizeof *header)
        return refuse(message, GEM_MALFORMED, "its header has %zu bytes, not %zu", size,
                      sizeof *header);
    if (header->card >= self->cards)
        return refuse(message, GEM_MALFORMED, "it is from card %" PRIu32 ", and --cards is %zu",
                      header->card, self->cards);
    if (header->first_channel >= self->channel_limit)
        return refuse(message, GEM_MALFORMED,
                      "its first channel, %" PRIu32 ", is above %" PRIu32
                      ", where clusters.rule ends",
                      header->first_channel, self->channel_limit - 1);
    return true;
}

static bool check_records(const gem_inbox *self, size_t frames, size_t size, gem_message *message) {
    if (frames > FRAMES)
        return refuse(message, GEM_MALFORMED, "it has %zu frames, not 1 or 2", frames - 1);
    if (size > self->max_message)
        return refuse(message, GEM_OVERSIZED, "it has %zu bytes, and --max-message is %zu", size,
                      self->max_message);
    if (size % gem_record_bytes(message->record))
        return refuse(message, GEM_MALFORMED, "its %zu bytes are no whole number of records", size);
    if (size && message->header.first_channel > self->max_first_channel)
        return refuse(message, GEM_MALFORMED,
                      "its first channel, %" PRIu32 ", is beyond the server's position axis; "
                      "raise histogram.channels or histogram.first_channel",
                      message->header.first_channel);
    return true;
}

/* A ROUTER drops what its peer has no room for, which then asks again. */
static void send_receipt(gem_inbox *self, zmq_msg_t *peer, const gem_message *message) {
    if (gem_socket_send(self->socket, zmq_msg_data(peer), zmq_msg_size(peer), ZMQ_SNDMORE) &&
        gem_socket_send(self->socket, &message->header, sizeof message->header, ZMQ_SNDMORE))
        gem_socket_send(self->socket, message->refusal, strlen(message->refusal), 0);
}

static void accept_frames(gem_inbox *self, zmq_msg_t *frames, size_t count, gem_message *message) {
    const size_t size = zmq_msg_size(&frames[RECORDS]);
    message->arrived_ns = gem_now_ns();
    message->has_card = read_header(self, &frames[HEADER], message);
    zmq_msg_init(&message->records);
    if (message->has_card && check_records(self, count, size, message)) {
        zmq_msg_move(&message->records, &frames[RECORDS]);
        message->events = size / gem_record_bytes(message->record);
    } else {
        message->dropped_events = size / gem_record_bytes(message->record);
    }
    message->item.bytes =
        message->events * gem_record_bytes(message->record) + GEM_MESSAGE_OVERHEAD;
    const gem_message queued = *message; /* which the other thread may free at once */
    gem_queue_put(&self->queue, &message->item);
    if (*queued.refusal || queued.header.flags & GEM_WIRE_WANTS_RECEIPT)
        send_receipt(self, &frames[PEER], &queued);
}

/* Without memory, a message stays with ZeroMQ for now. */
static bool receive_one(gem_inbox *self) {
    gem_message *message = calloc(1, sizeof *message);
    if (!message)
        return false;
    zmq_msg_t frames[FRAMES];
    const size_t count = gem_socket_receive(self->socket, frames, FRAMES);
    if (count)
        accept_frames(self, frames, count, message);
    else
        free(message);
    gem_frames_close(frames, FRAMES);
    return count;
}

static void *receive_all(void *inbox) {
    gem_inbox *self = inbox;
    for (int quiet_naps = 0; quiet_naps < QUIET_NAPS;) {
        const uint64_t deadline = self->deadline_ns;
        if (deadline && gem_now_ns() > deadline)
            break;
        const bool is_quiet =
            gem_queue_await_room(&self->queue, (uint64_t)NAP_MS * GEM_NS_PER_MS) &&
            !receive_one(self) && !gem_socket_wait(self->socket, NAP_MS);
        quiet_naps = is_quiet && deadline ? quiet_naps + 1 : 0;
    }
    gem_queue_end(&self->queue);
    return NULL;
}

gem_status gem_inbox_open(gem_inbox *inbox, void *network, const char *address,
                          gem_address *bound) {
    GEM_TRY(gem_socket_open(network, ZMQ_ROUTER, LINGER_MS, &inbox->socket));
    GEM_TRY(gem_socket_set(inbox->socket, ZMQ_RCVHWM, MESSAGES_IN_ZEROMQ));
    /* ZeroMQ's own limit loses the messages that follow too, so it is only a last resort. */
    GEM_TRY(gem_socket_limit(inbox->socket, inbox->max_message + 64 * GEM_MIB));
    /* A card that lost power comes back while its old connection still stands. */
    GEM_TRY(gem_socket_set(inbox->socket, ZMQ_ROUTER_HANDOVER, 1));
    GEM_TRY(gem_socket_set(inbox->socket, ZMQ_BACKLOG, 2 * GEM_MAX_STREAMS));
    GEM_TRY(gem_socket_bind(inbox->socket, address, bound));
    errno = pthread_create(&inbox->thread, NULL, receive_all, inbox);
    inbox->is_running = !errno;
    return inbox->is_running ? GEM_OK : gem_fail(GEM_FAILED, "cannot start a thread: %m");
}

void gem_inbox_stop(gem_inbox *inbox) {
    if (!inbox->deadline_ns)
        inbox->deadline_ns = gem_now_ns() + (uint64_t)DRAIN_MS * GEM_NS_PER_MS;
}

void gem_inbox_end(gem_inbox *inbox) {
    inbox->deadline_ns = 1;
}

void gem_inbox_release(gem_inbox *inbox, gem_message *message) {
    zmq_msg_close(&message->records);
    gem_queue_release(&inbox->queue, &message->item);
    free(message);
}

void gem_inbox_close(gem_inbox *inbox) {
    gem_inbox_end(inbox);
    if (inbox->is_running)
        pthread_join(inbox->thread, NULL);
    for (gem_message *message; (message = gem_items_pop(&inbox->queue.items));)
        gem_inbox_release(inbox, message);
    gem_socket_close(inbox->socket);
}
