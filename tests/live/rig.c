#include "tests/live/rig.h"

server_rig rig;

void note_slice(void *context, const gem_slice *slice, uint32_t flags, uint64_t latency_ns) {
    rig.flags[rig.slices % MOST_SLICES] = flags;
    rig.events[rig.slices++ % MOST_SLICES] = slice->counters[GEM_EVENTS];
}

static void note_line(const char *line) {
    snprintf(rig.log + strlen(rig.log), sizeof rig.log - strlen(rig.log), "%s\n", line);
}

static bool has_seen_enough(void) {
    return rig.slices >= rig.stop_after || gem_now_ns() > rig.deadline_ns;
}

int set_up(void **state) {
    memset(&rig, 0, sizeof rig);
    rig.options = gem_server_options_default();
    rig.options.addresses[GEM_LISTEN] = RIG_ADDRESS;
    rig.options.on_slice = note_slice;
    rig.options.log = note_line;
    rig.options.is_interrupted = has_seen_enough;
    rig.deadline_ns = gem_now_ns() + (uint64_t)PATIENCE_MS * GEM_NS_PER_MS;
    for (uint32_t card = 0; card < 2; card++)
        rig.cards[card] = (gem_wire_header){GEM_WIRE_MAGIC, GEM_WIRE_FORMAT, 0, card, 64 * card};
    return enter_scratch(state);
}

void close_server(void) {
    gem_socket_close(rig.socket);
    gem_network_close(rig.network);
    gem_server_close(rig.server);
    rig.socket = rig.network = rig.server = NULL;
}

int tear_down(void **state) {
    close_server();
    return leave_scratch(state);
}

void open_server(size_t cards, const char *pairs) {
    const gem_settings settings =
        make_settings(NULL,
                      "dataset.clock_hz=1000 detector.channels=128 "
                      "histogram.time_start=0 histogram.time_width=100 %s",
                      pairs);
    rig.options.cards = cards;
    assert_ok(gem_server_open(&settings, &rig.options, &rig.server));
    assert_ok(gem_network_open(1, &rig.network));
    assert_ok(gem_socket_open(rig.network, ZMQ_DEALER, 0, &rig.socket));
    assert_ok(gem_socket_connect(rig.socket, RIG_ADDRESS));
}

void await_receipt(void) {
    zmq_msg_t frames[2];
    require(gem_socket_wait(rig.socket, PATIENCE_MS));
    assert_int_equal(gem_socket_receive(rig.socket, frames, 2), 2);
    snprintf(rig.refusal, sizeof rig.refusal, "%.*s", (int)zmq_msg_size(&frames[1]),
             (const char *)zmq_msg_data(&frames[1]));
    gem_frames_close(frames, 2);
}

void send_bytes(size_t card, uint64_t clock, const void *bytes, size_t size) {
    gem_wire_header *header = &rig.cards[card];
    header->clock = clock;
    header->flags |= GEM_WIRE_WANTS_RECEIPT;
    require(gem_socket_send(rig.socket, header, sizeof *header, ZMQ_SNDMORE));
    require(gem_socket_send(rig.socket, bytes, size, 0));
    header->sequence++;
    header->flags = 0;
    await_receipt();
}

void send_times(size_t card, uint64_t clock, const uint64_t *times, size_t count) {
    uint8_t records[16 * GEM_NARROW_BYTES];
    for (size_t i = 0; i < count; i++)
        gem_record_write(GEM_NARROW, records + i * GEM_NARROW_BYTES, (gem_event){times[i], 5, 100},
                         0);
    send_bytes(card, clock, records, count * GEM_NARROW_BYTES);
}

void run_server(void) {
    assert_ok(gem_server_run(rig.server, &rig.totals));
    require(gem_now_ns() < rig.deadline_ns);
}

void assert_by_slice(const uint64_t *found, const uint64_t *expected, size_t count) {
    assert_int_equal(rig.slices, count);
    for (size_t i = 0; i < count; i++)
        if (found[i] != expected[i])
            stop_test("slice %zu has %lu, not %lu\n%s", i, found[i], expected[i], rig.log);
}

void assert_incident(gem_incident kind, uint64_t count, uint64_t events, const char *line) {
    assert_int_equal(rig.totals.losses.incidents[kind], count);
    assert_int_equal(rig.totals.losses.dropped_events[kind], events);
    assert_contains(rig.log, line);
}
