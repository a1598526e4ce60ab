#include "live/publisher.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/trace.h"
#include "io/histogram_file.h"
#include "io/json.h"
#include "live/alarm.h"
#include "live/sparse.h"
#include "live/wire.h"

const char *const gem_form_names[GEM_FORMS] = {"dense", "sparse", "bands", "plasma"};

enum { HEADER_BYTES = 1024, LINGER_MS = 1000 };

gem_status gem_publisher_open(gem_publisher *publisher, void *network, const char *address,
                              const gem_config *config, const gem_rule *rule,
                              const gem_bands *bands, gem_address *bound) {
    if (gem_axes_slice_bins(&rule->axes) > UINT32_MAX)
        return gem_fail(GEM_INVALID, "a slice of 2^32 bins or more cannot be published");
    GEM_TRY(gem_bands_place(bands, config, &publisher->bands));
    publisher->layout = rule->readout.layout;
    publisher->y_bins = rule->axes.y_bins;
    publisher->x_bins = rule->axes.x_bins;
    const uint64_t slices =
        publisher->queue_bytes / (gem_axes_slice_bins(&rule->axes) * 4 + HEADER_BYTES);
    GEM_TRY(gem_socket_open(network, ZMQ_XPUB, LINGER_MS, &publisher->socket));
    GEM_TRY(gem_socket_set(publisher->socket, ZMQ_SNDHWM,
                           (int)GEM_MAX(slices, 2 * (uint64_t)GEM_FORMS)));
    GEM_TRY(gem_socket_set(publisher->socket, ZMQ_XPUB_NODROP, 1));
    GEM_TRY(gem_socket_limit(publisher->socket, HEADER_BYTES));
    return gem_socket_bind(publisher->socket, address, bound);
}

/* ZeroMQ sends a topic's prefix with a byte 1 before it when the prefix gains its first subscriber,
 * and with a byte 0 when it loses its last. */
void gem_publisher_listen(gem_publisher *publisher) {
    for (size_t frames = publisher->socket != NULL; frames;) {
        zmq_msg_t news;
        frames = gem_socket_receive(publisher->socket, &news, 1);
        const uint8_t *bytes = zmq_msg_data(&news);
        const size_t size = zmq_msg_size(&news);
        for (gem_form form = 0; form < GEM_FORMS && size && bytes[0] <= 1; form++)
            if (size - 1 <= strlen(gem_form_names[form]) &&
                !memcmp(bytes + 1, gem_form_names[form], size - 1))
                publisher->subscriptions[form] +=
                    bytes[0] ? 1 : -(size_t)(publisher->subscriptions[form] > 0);
        zmq_msg_close(&news);
    }
}

static char *describe(const gem_publisher *self, const gem_slice *slice,
                      const gem_plasma_view *view, uint32_t flags, gem_form form) {
    json_t *names = json_array();
    for (gem_incident kind = 0; kind < GEM_INCIDENTS; kind++)
        if (flags >> kind & 1)
            gem_json_append(&names, json_string(gem_incident_names[kind]));
    const uint64_t shapes[GEM_FORMS][2] = {
        {slice->positions, slice->charge_bins},
        {slice->positions, slice->charge_bins},
        {slice->positions, self->bands.count},
        {view ? view->pixels.rows : 0, view ? view->pixels.columns : 0}};
    json_t *header = json_pack(
        "{si sI sI so sI so s[II] so}", "format", GEM_WIRE_FORMAT, "pulse", (json_int_t)self->pulse,
        "number", (json_int_t)slice->number, "start", json_sprintf("%" PRIu64, slice->start),
        "version", (json_int_t)slice->version, "flags", names, "shape", (json_int_t)shapes[form][0],
        (json_int_t)shapes[form][1], "counters", gem_json_counters(slice->counters, self->layout));
    if (self->x_bins) {
        gem_json_put(&header, "y_bins", json_integer(self->y_bins));
        gem_json_put(&header, "x_bins", json_integer(self->x_bins));
    }
    if (form == GEM_BANDS) {
        json_t *edges = json_array();
        for (size_t i = 0; i <= self->bands.count; i++)
            gem_json_append(&edges, json_integer(self->bands.start[i]));
        gem_json_put(&header, "edges", edges);
    }
    if (form == GEM_TOMOGRAM)
        gem_json_put(&header, "plasma", gem_json_plasma(view));
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

static void sum_bands(const gem_publisher *self, const gem_slice *slice, uint8_t *sums) {
    for (size_t position = 0; position < slice->positions; position++) {
        const uint32_t *bins = slice->bins + position * slice->charge_bins;
        for (size_t band = 0; band < self->bands.count; band++, sums += sizeof(uint64_t)) {
            const uint64_t sum = gem_band_sum(&self->bands, band, bins);
            memcpy(sums, &sum, sizeof sum);
        }
    }
}

/* ZeroMQ calls this once every subscriber's connection has taken the body. */
static void forget_body(void *bytes, void *publisher) {
    free(bytes);
    ((gem_publisher *)publisher)->unsent--;
}

static bool encode(gem_publisher *self, const gem_slice *slice, const gem_plasma_view *view,
                   gem_form form, zmq_msg_t *body) {
    const size_t bins = (size_t)slice->positions * slice->charge_bins;
    const size_t entries = form == GEM_SPARSE ? gem_sparse_length(slice->bins, bins) : 0;
    const size_t pixels = view ? (size_t)view->pixels.rows * view->pixels.columns : 0;
    const size_t sizes[GEM_FORMS] = {bins * sizeof(uint32_t), entries * sizeof(gem_entry),
                                     slice->positions * self->bands.count * sizeof(uint64_t),
                                     pixels * sizeof(float)};
    void *bytes = malloc(GEM_MAX(sizes[form], 1));
    if (!bytes || zmq_msg_init_data(body, bytes, sizes[form], forget_body, self) != 0) {
        free(bytes);
        return false;
    }
    self->unsent++;
    if (form == GEM_DENSE)
        memcpy(bytes, slice->bins, sizes[form]);
    else if (form == GEM_SPARSE)
        gem_sparse_pack(slice->bins, entries, bytes);
    else if (form == GEM_BANDS)
        sum_bands(self, slice, bytes);
    else if (view)
        memcpy(bytes, view->frame.emissivity, sizes[form]);
    return true;
}

static bool send_frames(void *socket, const char *topic, const char *header, zmq_msg_t *body) {
    bool sent = gem_socket_send(socket, topic, strlen(topic), ZMQ_SNDMORE) &&
                gem_socket_send(socket, header, strlen(header), ZMQ_SNDMORE);
    while (sent && zmq_msg_send(body, socket, ZMQ_DONTWAIT) < 0)
        sent = errno == EINTR;
    return sent;
}

/* The socket refuses a message that any subscriber has no room for. Sent again with dropping
 * allowed, it reaches the others, and that one is passed over until it has room. */
static gem_status send_form(gem_publisher *self, const gem_slice *slice,
                            const gem_plasma_view *view, uint32_t flags, gem_form form,
                            gem_incidents *incidents) {
    zmq_msg_t body;
    char *header = describe(self, slice, view, flags, form);
    if (!header || !encode(self, slice, view, form, &body)) {
        free(header);
        return gem_fail_memory();
    }
    if (!send_frames(self->socket, gem_form_names[form], header, &body)) {
        gem_incident_report(incidents, GEM_SLOW_SUBSCRIBER, 0,
                            "one misses slices from %" PRIu64 " on, until it catches up",
                            slice->number);
        gem_socket_set(self->socket, ZMQ_XPUB_NODROP, 0);
        send_frames(self->socket, gem_form_names[form], header, &body);
        gem_socket_set(self->socket, ZMQ_XPUB_NODROP, 1);
    }
    zmq_msg_close(&body);
    free(header);
    return GEM_OK;
}

gem_status gem_publisher_send(gem_publisher *publisher, const gem_slice *slice,
                              const gem_plasma_view *view, uint32_t flags,
                              gem_incidents *incidents) {
    gem_publisher_listen(publisher);
    for (gem_form form = gem_forms_offered(view);
         form-- > 0;) /* the alarm first, then the smallest */
        if (publisher->subscriptions[form])
            GEM_TRY(send_form(publisher, slice, view, flags, form, incidents));
    return GEM_OK;
}

void gem_publisher_drain(gem_publisher *publisher, uint64_t patience_ns, gem_incidents *incidents) {
    uint64_t moved_ns = gem_now_ns();
    for (size_t unsent; (unsent = publisher->unsent);) {
        if (gem_now_ns() - moved_ns > patience_ns) {
            gem_incident_report(incidents, GEM_SLOW_SUBSCRIBER, 0,
                                "one took nothing for --grace, and misses the last %zu message(s)",
                                unsent);
            return;
        }
        nanosleep(&(struct timespec){.tv_nsec = GEM_NS_PER_MS}, NULL);
        gem_publisher_listen(publisher); /* which also lets go of a subscriber that has left */
        if (publisher->unsent != unsent)
            moved_ns = gem_now_ns();
    }
}

void gem_publisher_close(gem_publisher *publisher) {
    gem_socket_close(publisher->socket);
}
