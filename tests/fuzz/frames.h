/* Stands in for a socket, so that nothing is ever bound or sent. */
#ifndef GEM_TESTS_FUZZ_FRAMES_H
#define GEM_TESTS_FUZZ_FRAMES_H

#include "core/calibration.h"
#include "core/driver.h"
#include "io/json.h"
#include "live/socket.h"
#include "tests/fuzz/fuzz.h"

/* The message that the socket holds, and the last frame that it was given if that was JSON. */
static gem_mapping incoming[4];
static size_t incoming_frames;
static json_t *reply;

size_t __wrap_gem_socket_receive(void *socket, zmq_msg_t *frames, size_t room) {
    const size_t count = incoming_frames;
    for (size_t i = 0; i < room; i++) {
        const size_t size = i < count ? incoming[i].size : 0;
        require(zmq_msg_init_size(&frames[i], size) == 0);
        if (size)
            memcpy(zmq_msg_data(&frames[i]), incoming[i].bytes, size);
    }
    incoming_frames = 0;
    return count;
}

bool __wrap_gem_socket_send(void *socket, const void *bytes, size_t size, int flags) {
    json_decref(reply);
    reply = json_loadb(bytes, size, 0, NULL);
    return true;
}

static gem_status add_nothing(void *state, const gem_batch *batch, uint64_t *counters) {
    return GEM_OK;
}

/* Quick to set up: the window is short, so it also slides often, and the warm-up does no work. */
__typeof__(gem_driver_open_live) __real_gem_driver_open_live;
gem_status __wrap_gem_driver_open_live(const gem_inflow *inflow, const gem_rule *rule,
                                       const gem_options *options, uint64_t window_slices,
                                       gem_driver **driver) {
    static gem_backend backend;
    gem_options own = *options;
    backend = *options->backend;
    backend.add = add_nothing;
    own.backend = &backend;
    const gem_status status = __real_gem_driver_open_live(inflow, rule, &own, 3, driver);
    backend = *options->backend;
    return status;
}

/* ASan takes milliseconds to guard the room for calibrating, of which inputs need little. */
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    const bool is_room = count == GEM_CALIBRATED_EVENTS && size == GEM_MOST_RECORD_BYTES;
    return __real_calloc(is_room ? 4096 : count, size);
}

#endif
