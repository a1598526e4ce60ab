/* The thread that receives the cards' messages. It checks their form, notes when they came, answers
 * with receipts, and queues them uncopied. While the queue is full, the senders have to wait. */
#ifndef GEM_LIVE_INBOX_H
#define GEM_LIVE_INBOX_H

#include <stdatomic.h>

#include "core/streams.h"
#include "live/incidents.h"
#include "live/queue.h"
#include "live/socket.h"
#include "live/wire.h"

typedef struct gem_message {
    gem_item item;
    gem_wire_header header;
    bool has_card; /* if not, the header means nothing */
    uint64_t arrived_ns;
    zmq_msg_t records;
    gem_record record;
    size_t events;
    bool is_rest; /* of a message whose first part has gone ahead */

    char refusal[160]; /* why its records were dropped, or empty */
    gem_incident fault;
    size_t dropped_events;
} gem_message;

gem_span gem_message_span(gem_message *message);

uint64_t gem_message_time(gem_message *message, size_t event);

/* The time of its first event, or its clock if that is earlier or it has none. */
uint64_t gem_message_start(gem_message *message);

/* Makes the first `events` of the line's first message a message of their own, before the rest.
 * Without memory, it returns false and changes nothing. */
bool gem_message_split(gem_items *line, size_t events);

typedef struct gem_inbox {
    size_t cards, max_message, max_first_channel;
    uint32_t channel_limit;
    gem_record record;
    gem_queue queue; /* of gem_message */
    void *socket;
    pthread_t thread;
    bool is_running;
    _Atomic uint64_t deadline_ns; /* 0 until it is stopped */
} gem_inbox;

/* It starts zeroed but for its first six fields. Close it even after a failure. */
gem_status gem_inbox_open(gem_inbox *inbox, void *network, const char *address, gem_address *bound);

/* It takes what is on its way, for half a second at most, and then ends its queue. */
void gem_inbox_stop(gem_inbox *inbox);

/* The same without that wait, for when nothing more is to come. */
void gem_inbox_end(gem_inbox *inbox);

void gem_inbox_release(gem_inbox *inbox, gem_message *message);

void gem_inbox_close(gem_inbox *inbox);

#endif
