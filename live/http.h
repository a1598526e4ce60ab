/* A small HTTP server, for the metrics and the page. A connection serves one request. */
#ifndef GEM_LIVE_HTTP_H
#define GEM_LIVE_HTTP_H

#include <stdio.h>

#include "live/listener.h"

/* A status of 0 drops the connection. */
typedef struct gem_http_reply {
    unsigned status;
    const char *type;
} gem_http_reply;

/* The caller checks `body`. */
typedef gem_http_reply gem_http_handler(void *context, const char *method, const char *path,
                                        FILE *body);

/* It starts zeroed but for its first three fields, and does nothing unless it is opened. */
typedef struct gem_http {
    gem_http_handler *handler;
    void *context;
    bool has_thread; /* without one, the handler runs only within gem_http_answer */

    gem_listener listener;
    struct MHD_Daemon *daemon;
} gem_http;

/* Close it even after a failure. */
gem_status gem_http_open(gem_http *http, const char *address, gem_address *bound);

/* For a server with no thread: answers requests as far as that takes no waiting. */
void gem_http_answer(gem_http *http);

void gem_http_close(gem_http *http);

#endif
