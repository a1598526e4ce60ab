#include "live/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/number.h"
#include "base/system.h"
#include "base/util.h"

static const char ipc[] = "ipc://", tcp[] = "tcp://";

static gem_status check(bool succeeded) {
    return succeeded ? GEM_OK : gem_fail(GEM_FAILED, "ZeroMQ: %s", zmq_strerror(errno));
}

unsigned gem_network_default_threads(unsigned cores, size_t connections) {
    const size_t quarter = cores / 4;
    return (unsigned)GEM_MAX(GEM_MIN(quarter, connections), 1);
}

/* ZeroMQ allocates each message. If the allocator gave that memory back to the system between
 * messages, page faults would cost more than receiving does. */
static void keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 512 << 20);
    mallopt(M_TOP_PAD, 64 << 20);
}

gem_status gem_network_open(unsigned io_threads, void **network) {
    keep_freed_memory();
    gem_thread_unbind(); /* or every thread started from here would share this one's core */
    *network = zmq_ctx_new();
    return check(*network && zmq_ctx_set(*network, ZMQ_IO_THREADS, (int)io_threads) == 0);
}

void gem_network_close(void *network) {
    while (network && zmq_ctx_term(network) != 0 && errno == EINTR)
        continue;
}

gem_status gem_socket_open(void *network, int type, int linger_ms, void **socket) {
    *socket = zmq_socket(network, type);
    GEM_TRY(check(*socket));
    return gem_socket_set(*socket, ZMQ_LINGER, linger_ms);
}

gem_status gem_socket_set(void *socket, int option, int value) {
    return check(zmq_setsockopt(socket, option, &value, sizeof value) == 0);
}

gem_status gem_socket_limit(void *socket, size_t frame_bytes) {
    const int64_t limit = (int64_t)frame_bytes;
    return check(zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &limit, sizeof limit) == 0);
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* ZeroMQ would take port 70000 for 4464, and cannot bind the name localhost. */
static gem_status spell_out(const char *address, bool binds, gem_address *full) {
    if (strlen(address) > sizeof full->text / 2)
        return gem_fail(GEM_INVALID, "the address %s is too long", address);
    if (starts_with(address, ipc)) {
        snprintf(full->text, sizeof full->text, "%s", address);
        return GEM_OK;
    }
    const char *host = address + (starts_with(address, tcp) ? strlen(tcp) : 0);
    const char *colon = strrchr(host, ':'), *port = colon ? colon + 1 : host;
    uint64_t number = 0;
    const bool is_any = binds && !strcmp(port, "*");
    if (strchr(host, '/') || (!is_any && gem_parse_whole(port, !binds, UINT16_MAX, &number)))
        return gem_fail(GEM_INVALID,
                        "'%s' is no address: give PORT, HOST:PORT or ipc://PATH, with a port up to "
                        "65535",
                        address);
    if (!colon || colon == host || starts_with(host, "localhost:"))
        host = "127.0.0.1:";
    snprintf(full->text, sizeof full->text, "%s%.*s%" PRIu64, tcp,
             (int)(strrchr(host, ':') + 1 - host), host, number);
    return GEM_OK;
}

gem_status gem_address_check(const char *address, bool binds) {
    return spell_out(address, binds, &(gem_address){0});
}

bool gem_address_is_local(const char *bound) {
    return !starts_with(bound, tcp) || starts_with(bound, "tcp://127.") ||
           starts_with(bound, "tcp://[::1]:");
}

/* Only for an address in brackets, as the option changes what a name or * stands for. */
static gem_status allow_ipv6(void *socket, const gem_address *full) {
    return gem_socket_set(socket, ZMQ_IPV6, starts_with(full->text, "tcp://["));
}

static bool is_listening(const char *path) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", path);
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    const bool answers = connect(probe, (struct sockaddr *)&name, sizeof name) == 0;
    close(probe);
    return answers;
}

/* ZeroMQ deletes whatever is in its way, even another server's socket. */
static gem_status check_vacant(const char *path) {
    struct stat old;
    if (lstat(path, &old) != 0 || (S_ISSOCK(old.st_mode) && !is_listening(path)))
        return GEM_OK;
    return gem_fail(GEM_FAILED, "cannot bind %s%s: %s", ipc, path,
                    S_ISSOCK(old.st_mode) ? strerror(EADDRINUSE) : "a file is there");
}

gem_status gem_address_prepare(const char *address, gem_address *full) {
    GEM_TRY(spell_out(address, true, full));
    return starts_with(address, ipc) ? check_vacant(address + strlen(ipc)) : GEM_OK;
}

gem_status gem_socket_bind(void *socket, const char *address, gem_address *bound) {
    GEM_TRY(gem_address_prepare(address, bound));
    GEM_TRY(allow_ipv6(socket, bound));
    if (zmq_bind(socket, bound->text) != 0)
        return gem_fail(GEM_FAILED, "cannot bind %s: %s", bound->text, zmq_strerror(errno));
    size_t size = sizeof bound->text;
    return check(zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, bound->text, &size) == 0);
}

gem_status gem_socket_connect(void *socket, const char *address) {
    gem_address full;
    GEM_TRY(spell_out(address, false, &full));
    GEM_TRY(allow_ipv6(socket, &full));
    if (zmq_connect(socket, full.text) != 0)
        return gem_fail(GEM_INVALID, "cannot connect to %s: %s", full.text, zmq_strerror(errno));
    return GEM_OK;
}

bool gem_socket_wait(void *socket, long milliseconds) {
    return zmq_poll(&(zmq_pollitem_t){.socket = socket, .events = ZMQ_POLLIN}, 1, milliseconds) > 0;
}

/* ZeroMQ polls for its own commands even in a call that does not wait, so a signal can fail it. */
static bool receive_frame(void *socket, zmq_msg_t *frame) {
    while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

size_t gem_socket_receive(void *socket, zmq_msg_t *frames, size_t room) {
    zmq_msg_t surplus;
    zmq_msg_init(&surplus);
    for (size_t i = 0; i < room; i++)
        zmq_msg_init(&frames[i]);
    size_t count = 0;
    for (bool more = true; more; count++) {
        zmq_msg_t *frame = count < room ? &frames[count] : &surplus;
        if (!receive_frame(socket, frame))
            break;
        more = zmq_msg_more(frame);
    }
    zmq_msg_close(&surplus);
    return count;
}

void gem_frames_close(zmq_msg_t *frames, size_t count) {
    for (size_t i = 0; i < count; i++)
        zmq_msg_close(&frames[i]);
}

bool gem_socket_send(void *socket, const void *bytes, size_t size, int flags) {
    while (zmq_send(socket, bytes, size, flags | ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

void gem_socket_close(void *socket) {
    if (socket)
        zmq_close(socket);
}
