/* The input is a script of what cards send to a server, which runs in one thread on a made-up
 * clock. Its first byte chooses the settings, and `act` reads the rest. */
#include "live/inbox.c" /* NOLINT(bugprone-suspicious-include): for receive_one */

#include "api/push.h"
#include "core/settings.h"
#include "live/server.h"
#include "tests/fuzz/frames.h"

enum { MOST_CARDS = 3, MOST_EVENTS = 15, LEAP_SLICES = 30, MOST_STEPS = 100000 };

static struct {
    gem_mapping script;
    gem_settings settings;
    gem_config config;
    gem_wire_header cards[MOST_CARDS];
    bool splits_pulses;
    uint64_t now_ns, steps, messages, events, next_slice;
} run;

static gem_mapping take_bytes(size_t wanted) {
    const gem_mapping taken = {run.script.bytes, GEM_MIN(wanted, run.script.size)};
    run.script = (gem_mapping){taken.bytes + taken.size, run.script.size - taken.size};
    return taken;
}

static uint8_t take_byte(void) {
    return run.script.size ? *take_bytes(1).bytes : 0;
}

/* Most are small. The others are negative, or a power of two. */
static uint64_t take_number(void) {
    const uint64_t byte = take_byte();
    return byte < 128 ? byte : byte < 192 ? UINT64_C(1) << (byte - 128) : byte - 256;
}

static void deliver(gem_inbox *inbox, gem_mapping header, gem_mapping records, size_t frames) {
    incoming[HEADER] = header;
    incoming[RECORDS] = records;
    incoming_frames = frames;
    require(receive_one(inbox));
    const gem_message *message = (gem_message *)inbox->queue.items.last;
    require(message->events + message->dropped_events ==
            (frames > RECORDS ? records.size : 0) / gem_record_bytes(message->record));
    run.messages++;
    run.events += message->events + message->dropped_events;
}

static void send_events(gem_inbox *inbox, gem_wire_header *card) {
    uint8_t records[MOST_EVENTS * GEM_MOST_RECORD_BYTES];
    const uint8_t shape = take_byte();
    const size_t events = shape % (MOST_EVENTS + 1), size = gem_record_bytes(inbox->record);
    for (size_t i = 0; i < events; i++) {
        card->clock += take_number();
        const uint32_t channel = (uint32_t)take_number();
        gem_record_write(inbox->record, records + i * size,
                         (gem_event){card->clock, channel, 100 + channel % 7}, 0);
    }
    card->clock += take_number();
    card->flags = shape >> 6;
    deliver(inbox, (gem_mapping){(uint8_t *)card, sizeof *card},
            (gem_mapping){records, events * size}, FRAMES);
    card->sequence++;
}

static void change_cuts(gem_live *live) {
    gem_config config = run.config;
    gem_calibration *calibration = NULL;
    uint64_t slice = take_number(), version;
    config.packs.max_gap = (uint32_t)take_number();
    config.clusters.max_span = (uint32_t)take_number();
    const uint8_t choice = take_byte();
    config.readout.channel_gap = 1 + choice % 4;
    if (choice >= 224) {
        require_ok(gem_calibration_new(&calibration));
        calibration->masked[choice - 224] = true;
    }
    const gem_status status = gem_live_change_to(live, &config, calibration, &slice, &version);
    require(status == GEM_OK || status == GEM_WOULD_BLOCK);
}

/* Returns false when it is the server's turn. */
static bool act(gem_intake *intake) {
    const uint8_t action = take_byte();
    gem_wire_header *card = &run.cards[action / 16 % intake->inbox->cards];
    switch (action % 16) {
    case 0:
        return false;
    case 1:
        run.now_ns += (uint64_t)take_byte() * 10 * GEM_NS_PER_MS;
        return false;
    case 2: {
        const gem_mapping header = take_bytes(take_byte());
        deliver(intake->inbox, header, take_bytes(take_byte()), 2 + action / 16 % 3);
        break;
    }
    case 3:
        card->epoch++;
        card->sequence = 0;
        break;
    case 4:
        card->sequence += take_number();
        break;
    case 5:
        card->first_channel += (uint32_t)take_number();
        break;
    case 6:
        card->clock = take_number();
        break;
    case 7:
        change_cuts(intake->live);
        break;
    default:
        send_events(intake->inbox, card);
    }
    return true;
}

gem_status __real_gem_intake_step(gem_intake *intake, uint64_t wait_ns);
gem_status __wrap_gem_intake_step(gem_intake *intake, uint64_t wait_ns) {
    require(++run.steps < MOST_STEPS);
    intake->splits_pulses = run.splits_pulses;
    run.now_ns += intake->is_busy ? 1000 : 5 * wait_ns;
    if (!run.script.size)
        gem_queue_end(&intake->inbox->queue);
    while (run.script.size && gem_queue_await_room(&intake->inbox->queue, 0) && act(intake))
        continue;
    return __real_gem_intake_step(intake, 0);
}

uint64_t __wrap_gem_now_ns(void) {
    return run.now_ns;
}

gem_status __wrap_gem_network_open(unsigned io_threads, void **network) {
    return GEM_OK;
}

gem_status __wrap_gem_inbox_open(gem_inbox *inbox, void *network, const char *address,
                                 gem_address *bound) {
    return GEM_OK;
}

static void check_slice(void *context, const gem_slice *slice, uint32_t flags, uint64_t ns) {
    uint64_t photons = 0;
    for (size_t bin = 0; bin < (size_t)slice->positions * slice->charge_bins; bin++)
        photons += slice->bins[bin];
    require(slice->number == run.next_slice || !slice->number); /* a pulse begins with 0 */
    require(slice->number <= (run.messages + 1) * (LEAP_SLICES + 1));
    run.next_slice = slice->number + 1;
    *(uint64_t *)context += photons;
}

static void set(const char *key, const char *value) {
    require_ok(gem_settings_set(&run.settings, key, value));
}

static void choose_settings(uint8_t choice) {
    gem_settings_init(&run.settings);
    set("dataset.clock_hz", "1000");
    set("dataset.record", choice & 4 ? "wide" : "narrow");
    set("clusters.rule", choice % 4 ? "local" : "pack");
    set("readout.layout", (const char *[]){"row", "row", "square", "xy"}[choice % 4]);
    set("readout.columns", "4");
    set("detector.channels", choice % 4 == 3 ? "8" : "16");
    set("histogram.charge_bins", "2");
    set("histogram.charge_width", "200");
    set("histogram.time_width", "100");
    set("histogram.time_start", choice & 8 ? "auto" : "0");
    require_ok(gem_settings_resolve(&run.settings, &run.config));
    run.splits_pulses = choice & 16;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    memset(&run, 0, sizeof run);
    run.script = (gem_mapping){bytes, size};
    const uint8_t choice = take_byte();
    choose_settings(choice);
    for (uint32_t c = 0; c < MOST_CARDS; c++)
        run.cards[c] = (gem_wire_header){
            GEM_WIRE_MAGIC, gem_wire_format_of(run.config.dataset.record), 0, c, 4 * c};
    uint64_t photons = 0;
    gem_server_options options = gem_server_options_default();
    options.cards = 1 + choice / 64 % MOST_CARDS;
    options.analysis.threads = 1;
    options.analysis.buffer = choice & 32 ? 48 : 4096;
    options.queue_bytes = (size_t)(choice & 32 ? 4 : 64) * GEM_MESSAGE_OVERHEAD;
    options.max_message = 200;
    options.patience = (gem_patience){GEM_NS_PER_S, GEM_NS_PER_S / 4, LEAP_SLICES};
    options.log = options.warn = check_line;
    options.on_slice = check_slice;
    options.context = &photons;

    gem_server *server;
    gem_server_totals totals;
    require_ok(gem_server_open(&run.settings, &options, &server));
    require_ok(gem_server_run(server, &totals));
    gem_server_close(server);
    /* No event is lost without being counted, and none counts twice. */
    uint64_t events = totals.counters[GEM_EVENTS] + totals.masked;
    for (gem_incident kind = 0; kind < GEM_INCIDENTS; kind++)
        events += totals.losses.dropped_events[kind];
    require(events == run.events);
    require(photons == totals.counters[GEM_ACCEPTED]);
    return 0;
}
