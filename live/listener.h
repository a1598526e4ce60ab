/* A plain listening socket at an address of ZeroMQ's form, for a protocol that ZeroMQ does not
 * speak. */
#ifndef GEM_LIVE_LISTENER_H
#define GEM_LIVE_LISTENER_H

#include "live/socket.h"

typedef struct gem_listener {
    int descriptor;
    char folder[sizeof(gem_address)]; /* the temporary one that holds the socket, or empty */
} gem_listener;

/* The socket does not block, and the caller closes it. `bound` gets the address in full, with the
 * port that was taken. */
gem_status gem_listener_open(const char *address, gem_address *bound, gem_listener *listener);

/* Removes the temporary folder, if there is one. */
void gem_listener_remove(gem_listener *listener);

#endif
