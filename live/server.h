/* The live server: cards' messages in, slices out (docs/live.md). One thread receives, the caller's
 * analyses and publishes, and one records. */
#ifndef GEM_LIVE_SERVER_H
#define GEM_LIVE_SERVER_H

#include "core/backend.h"
#include "io/json.h"
#include "live/metrics.h"
#include "live/publisher.h"

typedef struct gem_server gem_server;

typedef enum gem_port {
    GEM_LISTEN,
    GEM_PUBLISH,
    GEM_CONTROL,
    GEM_METRICS,
    GEM_WEB,
    GEM_PORTS
} gem_port;

typedef struct gem_server_options {
    size_t cards;
    const char *addresses[GEM_PORTS]; /* as in live/socket.h; all but the first may be NULL */
    gem_options analysis;             /* with 0 threads, it leaves cores for the network */
    unsigned io_threads;              /* 0 chooses by the cores */
    size_t queue_bytes, disk_queue_bytes, publish_queue_bytes, max_message;
    gem_patience patience;
    uint64_t linger_ns; /* at the end, with a subscriber that takes nothing */
    gem_bands bands;
    bool watches_plasma; /* reconstructs each slice, and raises the alarm */
    bool until_end;      /* stop once every card has said that it has ended */

    /* The rest may be NULL. Functions are called by the thread that runs the server. */
    const char *lines;     /* for `watches_plasma`, as for gem_sight_read */
    const char *recording; /* an .h5 file's path, with or without %d (live/recorder.h) */
    gem_log *log;
    gem_log *warn; /* of results that are probably wrong */
    bool (*is_interrupted)(void);
    /* After a slice is published; `flags` has a bit for each gem_incident. */
    void (*on_slice)(void *context, const gem_slice *slice, uint32_t flags, uint64_t latency_ns);
    void *context;
} gem_server_options;

gem_server_options gem_server_options_default(void);

/* Fills in the numbers of threads that are 0, as the server does on a host with so many cores. */
void gem_server_choose_threads(unsigned cores, gem_server_options *options);

/* Binds the addresses, and begins to receive. The settings are as for gem_live_open. Close the
 * server even after a failure. */
gem_status gem_server_open(const gem_settings *settings, const gem_server_options *options,
                           gem_server **server);

/* As it was bound, or "". */
const char *gem_server_address(const gem_server *server, gem_port port);

/* Serves until it is stopped; then analyses what has arrived, and hands over the last slices. The
 * totals are of all pulses, and are given even if it fails. */
gem_status gem_server_run(gem_server *server, gem_server_totals *totals);

/* An array with the path, shape and digest of each file that was recorded. The server owns it. */
json_t *gem_server_recordings(const gem_server *server);

/* From any thread. */
void gem_server_stop(gem_server *server);

void gem_server_close(gem_server *server);

#endif
