#include "live/http.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "base/util.h"

/* A client that neither sends nor reads for so long is dropped. The limit on clients bounds the
 * memory of their replies, and leaves file descriptors for the cards and the recording. */
enum { IDLE_SECONDS = 60, MOST_CLIENTS = 256 };

static bool add_headers(struct MHD_Response *response, gem_http_reply reply) {
    const char *const headers[][2] = {
        {"Content-Type", reply.type},
        {"Connection", "close"},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"}};
    for (size_t i = 0; i < GEM_COUNT(headers); i++)
        if (!MHD_add_response_header(response, headers[i][0], headers[i][1]))
            return false;
    return reply.status != MHD_HTTP_METHOD_NOT_ALLOWED ||
           MHD_add_response_header(response, "Allow", "GET");
}

// NOLINTBEGIN(readability-non-const-parameter): libmicrohttpd sets the parameters.
static enum MHD_Result answer(void *http, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **request) {
    // NOLINTEND(readability-non-const-parameter)
    (void)version, (void)upload, (void)upload_bytes, (void)request;
    const gem_http *self = http;
    char *body = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&body, &size);
    if (!file)
        return MHD_NO;
    const gem_http_reply reply = self->handler(self->context, method, path, file);
    const bool is_written = reply.status && !ferror(file);
    struct MHD_Response *response =
        fclose(file) == 0 && is_written
            ? MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_COPY)
            : NULL;
    free(body);
    if (!response)
        return MHD_NO;
    const bool is_queued =
        add_headers(response, reply) && MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return is_queued ? MHD_YES : MHD_NO;
}

gem_status gem_http_open(gem_http *http, const char *address, gem_address *bound) {
    GEM_TRY(gem_listener_open(address, bound, &http->listener));
    const unsigned flags =
        MHD_USE_EPOLL | (http->has_thread ? MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_ITC : 0);
    /* libmicrohttpd closes the listener. */
    http->daemon = MHD_start_daemon(flags, 0, NULL, NULL, answer, http, MHD_OPTION_LISTEN_SOCKET,
                                    http->listener.descriptor, MHD_OPTION_CONNECTION_TIMEOUT,
                                    (unsigned)IDLE_SECONDS, MHD_OPTION_CONNECTION_LIMIT,
                                    (unsigned)MOST_CLIENTS, MHD_OPTION_END);
    return http->daemon ? GEM_OK
                        : gem_fail(GEM_FAILED, "cannot answer HTTP at %s: %m", bound->text);
}

void gem_http_answer(gem_http *http) {
    if (http->daemon)
        MHD_run(http->daemon);
}

void gem_http_close(gem_http *http) {
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    gem_listener_remove(&http->listener);
}
