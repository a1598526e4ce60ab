/* ZeroMQ's sockets, with this project's addresses and errors.
 *
 * An address is PORT, on loopback; HOST:PORT; [IPV6]:PORT; or ZeroMQ's own tcp://HOST:PORT or
 * ipc://PATH. To bind, a port of * takes any free one, and a host of * every interface. */
#ifndef GEM_LIVE_SOCKET_H
#define GEM_LIVE_SOCKET_H

#include <stdbool.h>
#include <zmq.h>

#include "base/error.h"

enum { GEM_NS_PER_MS = 1000000, GEM_NS_PER_S = 1000000000 };

typedef struct gem_address {
    char text[256];
} gem_address;

/* A quarter of the cores, and no more than there are connections. */
unsigned gem_network_default_threads(unsigned cores, size_t connections);

/* From then on, the process keeps the memory that it frees. */
gem_status gem_network_open(unsigned io_threads, void **network);

/* Waits for its sockets, which must be closed, to send what they linger for. Accepts NULL. */
void gem_network_close(void *network);

/* What is unsent when the socket is closed gets `linger_ms` to leave. */
gem_status gem_socket_open(void *network, int type, int linger_ms, void **socket);

gem_status gem_socket_set(void *socket, int option, int value);

/* A frame that is larger makes ZeroMQ drop the connection. */
gem_status gem_socket_limit(void *socket, size_t frame_bytes);

/* Checks only its form. */
gem_status gem_address_check(const char *address, bool binds);

/* Spells out an address that is to be bound, as tcp://HOST:PORT or ipc://PATH. Fails if a file or
 * a running server's socket is at that path. */
gem_status gem_address_prepare(const char *address, gem_address *full);

/* Whether only this host can reach an address that was bound. */
bool gem_address_is_local(const char *bound);

gem_status gem_socket_bind(void *socket, const char *address, gem_address *bound);
gem_status gem_socket_connect(void *socket, const char *address);

/* Whether a message can be received within this time. A signal cuts the wait short. */
bool gem_socket_wait(void *socket, long milliseconds);

/* Takes a whole message without waiting, and gives its number of frames, or 0 if there is none.
 * All `room` frames must be closed afterwards; those beyond them are dropped. */
size_t gem_socket_receive(void *socket, zmq_msg_t *frames, size_t room);
void gem_frames_close(zmq_msg_t *frames, size_t count);

/* Sends a copy as one frame without waiting. `flags` is 0 or ZMQ_SNDMORE. */
bool gem_socket_send(void *socket, const void *bytes, size_t size, int flags);

void gem_socket_close(void *socket);

#endif
