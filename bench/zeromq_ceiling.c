#include "bench/zeromq_ceiling.h"

#include <errno.h>
#include <stdlib.h>

#include "base/system.h"
#include "base/trace.h"
#include "base/util.h"
#include "core/record.h"
#include "live/socket.h"

enum { PATIENCE_MS = 60000 };

typedef struct rig {
    void *networks[2], *receiver, *senders[GEM_MAX_STREAMS];
    size_t connections, messages;
    uint8_t *bytes;
} rig;

static gem_status set_up(rig *self) {
    gem_address address;
    if (!(self->bytes = malloc(self->messages * GEM_MIB)))
        return gem_fail_memory();
    memset(self->bytes, 1, self->messages * GEM_MIB);
    for (int side = 0; side < 2; side++)
        GEM_TRY(gem_network_open(gem_network_default_threads(gem_host_cores(), self->connections),
                                 &self->networks[side]));
    GEM_TRY(gem_socket_open(self->networks[0], ZMQ_PULL, 0, &self->receiver));
    GEM_TRY(gem_socket_bind(self->receiver, "*", &address));
    for (size_t i = 0; i < self->connections; i++) {
        GEM_TRY(gem_socket_open(self->networks[1], ZMQ_PUSH, 0, &self->senders[i]));
        GEM_TRY(gem_socket_set(self->senders[i], ZMQ_SNDHWM, 0));
        GEM_TRY(gem_socket_connect(self->senders[i], address.text));
    }
    return GEM_OK;
}

/* Sending only queues pointers, so one thread can both send and receive. */
static gem_status time_once(const rig *self, double *ns) {
    const uint64_t began = gem_now_ns();
    for (size_t i = 0; i < self->messages; i++)
        while (zmq_send_const(self->senders[i % self->connections], self->bytes + i * GEM_MIB,
                              GEM_MIB, 0) < 0)
            if (errno != EINTR)
                return gem_fail(GEM_FAILED, "cannot send: %s", zmq_strerror(errno));
    for (size_t received = 0; received < self->messages;) {
        zmq_msg_t frame;
        const size_t frames = gem_socket_receive(self->receiver, &frame, 1);
        gem_frames_close(&frame, 1);
        received += frames;
        if (!frames && !gem_socket_wait(self->receiver, PATIENCE_MS))
            return gem_fail(GEM_FAILED, "interrupted, or nothing arrives over loopback TCP");
    }
    *ns = (double)(gem_now_ns() - began);
    return GEM_OK;
}

gem_status gem_zeromq_time(size_t mebibytes, size_t connections, size_t samples, double *ns) {
    rig self = {.connections = GEM_MAX(connections, 1), .messages = mebibytes};
    gem_status status = set_up(&self);
    for (size_t i = 0; status == GEM_OK && i <= samples; i++)
        status = time_once(&self, &ns[i ? i - 1 : 0]);
    for (size_t i = 0; i < self.connections; i++)
        gem_socket_close(self.senders[i]);
    gem_socket_close(self.receiver);
    for (int side = 0; side < 2; side++)
        gem_network_close(self.networks[side]);
    free(self.bytes);
    return status;
}
