#include "live/retune.h"

#include <inttypes.h>
#include <stdlib.h>

#include "api/push.h"
#include "base/trace.h"
#include "live/wire.h"

enum { REQUEST, CALIBRATION, FRAMES };
enum { LINGER_MS = 100 };

/* A calibration is sent as a word for each channel: its gain, with this bit for its mask. */
static const uint32_t mask_bit = 1u << 31;
static const size_t calibration_bytes = GEM_MAX_LOCAL_CHANNELS * sizeof(uint32_t);

static bool send_json(void *socket, json_t *value, int flags) {
    char *text = json_dumps(value, JSON_COMPACT);
    const bool sent = text && gem_socket_send(socket, text, strlen(text), flags);
    free(text);
    json_decref(value);
    return sent;
}

static json_t *parse_frame(zmq_msg_t *frame) {
    return json_loadb(zmq_msg_data(frame), zmq_msg_size(frame), 0, NULL);
}

bool gem_retune_confirms(const gem_key *key) {
    return !strcmp(key->name, "clusters.rule") ||
           !strncmp(key->name, "readout.", strlen("readout."));
}

/* ---- Asking ---- */

static bool send_calibration(void *socket, const gem_calibration *calibration) {
    const size_t channels = calibration ? gem_calibration_channels(calibration) : 0;
    uint32_t *words = calloc(channels + 1, sizeof *words);
    for (size_t channel = 0; words && channel < channels; channel++)
        words[channel] =
            gem_gain(calibration, channel) | (calibration->masked[channel] ? mask_bit : 0);
    const bool sent = words && gem_socket_send(socket, words, channels * sizeof *words, 0);
    free(words);
    return sent;
}

static bool send_request(void *socket, const gem_retuning *retuning) {
    json_t *cuts = json_object();
    for (size_t k = 0; k < GEM_KEYS; k++)
        if (retuning->cuts[k])
            gem_json_put(&cuts, gem_keys[k].name, gem_json_text(retuning->cuts[k]));
    json_t *request = json_pack("{si sI so}", "format", GEM_WIRE_FORMAT, "slice",
                                (json_int_t)retuning->slice, "cuts", cuts);
    if (!retuning->has_calibration)
        return send_json(socket, request, 0);
    return send_json(socket, request, ZMQ_SNDMORE) &&
           send_calibration(socket, retuning->calibration);
}

static gem_status read_answer(void *socket, gem_retuning *retuning) {
    zmq_msg_t frame;
    gem_socket_receive(socket, &frame, 1);
    json_t *answer = parse_frame(&frame);
    json_int_t slice = 0, version = 0;
    gem_status status = GEM_OK;
    if (json_unpack(answer, "{sI sI}", "slice", &slice, "version", &version) != 0)
        status =
            gem_fail(gem_json_number_at(answer, "status") == GEM_INVALID ? GEM_INVALID : GEM_FAILED,
                     "the server refused: %s", gem_json_string_at(answer, "error"));
    retuning->slice = (uint64_t)slice;
    retuning->version = (uint64_t)version;
    json_decref(answer);
    zmq_msg_close(&frame);
    return status;
}

static gem_status ask(void *socket, const char *address, uint64_t timeout_ns,
                      gem_retuning *retuning) {
    GEM_TRY(gem_socket_connect(socket, address));
    if (!send_request(socket, retuning))
        return gem_fail_memory();
    if (!gem_socket_wait(socket, (long)(timeout_ns / GEM_NS_PER_MS)))
        return gem_fail(GEM_FAILED, "no answer from %s in %g s; is that a server's --control?",
                        address, (double)timeout_ns / GEM_NS_PER_S);
    return read_answer(socket, retuning);
}

gem_status gem_retune(const char *address, uint64_t timeout_ns, gem_retuning *retuning) {
    void *network, *socket = NULL;
    gem_status status = gem_network_open(1, &network);
    if (status == GEM_OK)
        status = gem_socket_open(network, ZMQ_REQ, 0, &socket);
    if (status == GEM_OK)
        status = ask(socket, address, timeout_ns, retuning);
    gem_socket_close(socket);
    gem_network_close(network);
    return status;
}

/* ---- Answering ---- */

typedef struct change {
    gem_settings settings;
    gem_config config;
    gem_calibration *calibration;
    uint64_t slice, version;
} change;

static json_t *describe(const gem_config *config, const gem_calibration *calibration,
                        uint64_t slice) {
    json_t *cuts = json_object();
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        char text[GEM_PATH_BYTES];
        gem_key_format(key, config, text);
        if (key->meaning & GEM_CHANGES_LIVE)
            gem_json_put(&cuts, key->name, json_string(text));
    }
    return json_pack("{sI so so}", "slice", (json_int_t)slice, "cuts", cuts, "calibration",
                     calibration ? gem_json_digest(gem_calibration_digest(calibration))
                                 : json_null());
}

gem_status gem_tuner_open(gem_tuner *tuner, void *network, const char *address,
                          gem_address *bound) {
    gem_config config;
    GEM_TRY(gem_settings_resolve(&tuner->settings, &config));
    GEM_TRY(gem_calibration_read(config.dataset.calibration, &config, &tuner->calibration));
    if (!(tuner->versions = json_pack("[o]", describe(&config, tuner->calibration, 0))))
        return gem_fail_memory();
    if (!address)
        return GEM_OK;
    GEM_TRY(gem_socket_open(network, ZMQ_REP, LINGER_MS, &tuner->socket));
    GEM_TRY(gem_socket_limit(tuner->socket, 2 * calibration_bytes));
    return gem_socket_bind(tuner->socket, address, bound);
}

static gem_status read_request(json_t *request, change *next) {
    json_error_t error;
    json_t *cuts = NULL, *value;
    json_int_t slice = 0;
    int format;
    if (gem_json_number_at(request, "format") != GEM_WIRE_FORMAT)
        return gem_fail(GEM_INVALID, "a request is a JSON object with \"format\": %d",
                        GEM_WIRE_FORMAT);
    if (json_unpack_ex(request, &error, JSON_STRICT, "{si s?I s?o}", "format", &format, "slice",
                       &slice, "cuts", &cuts) != 0)
        return gem_fail(GEM_INVALID, "%s", error.text);
    if (slice < 0 || (cuts && !json_is_object(cuts)))
        return gem_fail(GEM_INVALID, "\"slice\" counts from 0, and \"cuts\" is an object");
    next->slice = (uint64_t)slice;
    const char *name;
    json_object_foreach(cuts, name, value) {
        const gem_key *key;
        GEM_TRY(gem_key_find(name, &key));
        if (!(key->meaning & GEM_CHANGES_LIVE) && !gem_retune_confirms(key))
            return gem_fail(GEM_INVALID, "%s cannot change while the server runs", key->name);
        if (!json_is_string(value))
            return gem_fail(GEM_INVALID, "the value of %s must be a string", key->name);
        GEM_TRY(gem_settings_set(&next->settings, name, json_string_value(value)));
    }
    return gem_settings_resolve(&next->settings, &next->config);
}

static gem_status read_calibration(zmq_msg_t *frame, gem_calibration **calibration) {
    const size_t size = zmq_msg_size(frame);
    if (size % sizeof(uint32_t) || size > calibration_bytes)
        return gem_fail(GEM_INVALID, "a calibration has 4 bytes for each of up to %d channels",
                        GEM_MAX_LOCAL_CHANNELS);
    if (size)
        GEM_TRY(gem_calibration_new(calibration));
    for (size_t channel = 0; channel < size / sizeof(uint32_t); channel++) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)zmq_msg_data(frame) + channel * sizeof word, sizeof word);
        gem_set_gain(*calibration, channel, word & ~mask_bit);
        (*calibration)->masked[channel] = word & mask_bit;
        if ((word & ~mask_bit) > GEM_MAX_GAIN * GEM_UNIT_GAIN)
            return gem_fail(GEM_INVALID, "the gain of channel %zu is above %d", channel,
                            GEM_MAX_GAIN);
    }
    return GEM_OK;
}

gem_status gem_tuner_move(gem_tuner *tuner, gem_live *live) {
    gem_config config;
    gem_calibration *given;
    tuner->live = live;
    GEM_TRY(gem_settings_resolve(&tuner->settings, &config));
    GEM_TRY(gem_calibration_copy(tuner->calibration, &given));
    gem_live_number_versions_from(live, json_array_size(tuner->versions) - 1);
    return gem_live_change_to(live, &config, given, &(uint64_t){0}, &(uint64_t){0});
}

static gem_status apply(gem_tuner *self, zmq_msg_t *frames, size_t count, change *next) {
    if (count > FRAMES)
        return gem_fail(GEM_INVALID, "a request has 1 or 2 frames");
    json_t *request = parse_frame(&frames[REQUEST]);
    const gem_status status = read_request(request, next);
    json_decref(request);
    GEM_TRY(status);
    GEM_TRY(count == FRAMES ? read_calibration(&frames[CALIBRATION], &next->calibration)
                            : gem_calibration_copy(self->calibration, &next->calibration));
    gem_calibration *given;
    GEM_TRY(gem_calibration_copy(next->calibration, &given));
    GEM_TRY(gem_live_change_to(self->live, &next->config, given, &next->slice, &next->version));
    gem_json_append(&self->versions, describe(&next->config, next->calibration, next->slice));
    self->settings = next->settings;
    free(self->calibration);
    self->calibration = next->calibration;
    next->calibration = NULL;
    return GEM_OK;
}

static void answer(gem_tuner *self, zmq_msg_t *frames, size_t count) {
    change next = {.settings = self->settings};
    const gem_status status = apply(self, frames, count, &next);
    free(next.calibration);
    json_t *reply;
    if (status == GEM_OK) {
        gem_log_line(self->log, "version %" PRIu64 " takes effect at slice %" PRIu64, next.version,
                     next.slice);
        reply = json_pack("{si sI sI}", "format", GEM_WIRE_FORMAT, "slice", (json_int_t)next.slice,
                          "version", (json_int_t)next.version);
    } else {
        gem_log_line(self->log, "refused a change: %s", gem_error_message());
        reply = json_pack("{si si so}", "format", GEM_WIRE_FORMAT, "status",
                          status == GEM_INVALID ? GEM_INVALID : GEM_FAILED, "error",
                          gem_json_text(gem_error_message()));
    }
    if (!send_json(self->socket, reply, 0))
        /* The socket takes no new request until it has answered. */
        gem_socket_send(self->socket, "", 0, 0);
}

void gem_tuner_answer(gem_tuner *tuner) {
    if (!tuner->socket)
        return;
    zmq_msg_t frames[FRAMES];
    const size_t count = gem_socket_receive(tuner->socket, frames, FRAMES);
    if (count)
        answer(tuner, frames, count);
    gem_frames_close(frames, FRAMES);
}

void gem_tuner_close(gem_tuner *tuner) {
    gem_socket_close(tuner->socket);
    json_decref(tuner->versions);
    free(tuner->calibration);
}
