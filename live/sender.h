/* Sends streams to a server, one connection a card, straight from where they lie. */
#ifndef GEM_LIVE_SENDER_H
#define GEM_LIVE_SENDER_H

#include "live/batcher.h"

typedef struct gem_sender gem_sender;

typedef struct gem_sender_options {
    const char *address; /* as in live/socket.h */
    gem_pace pace;
    double clock_hz;
    uint64_t timeout_ns;           /* for a server that does not answer */
    unsigned io_threads;           /* 0 chooses by the cores */
    const bool *only;              /* by card: whether to send it; NULL for all */
    void (*progress)(double done); /* may be NULL */
} gem_sender_options;

typedef struct gem_sender_totals {
    uint64_t messages, bytes; /* the bytes of records */
    uint64_t elapsed_ns;      /* from when the server answered until it had everything */
    uint64_t lag_ns;          /* the most that a paced batch left after it was due */
} gem_sender_totals;

/* The streams are in time order. Their records, and all that the options point to, must outlive
 * the sender. Close it even after a failure. */
gem_status gem_sender_open(const gem_streams *streams, const gem_sender_options *options,
                           gem_sender **sender);

/* Returns once the server has confirmed the last message. A slow server slows it down. */
gem_status gem_sender_run(gem_sender *sender, gem_sender_totals *totals);

/* From any thread: makes the run fail soon. */
void gem_sender_stop(gem_sender *sender);

void gem_sender_close(gem_sender *sender);

#endif
