/* A server in this process. Most tests have all their messages confirmed before it begins to
 * analyse, so what it does is the same every time. Their slices are 100 ticks of 1 ms. */
#ifndef GEM_TESTS_LIVE_RIG_H
#define GEM_TESTS_LIVE_RIG_H

#include "base/trace.h"
#include "live/server.h"
#include "tests/support/random_scene.h"

enum { MOST_SLICES = 256, PATIENCE_MS = 60000 };
#define RIG_ADDRESS "ipc://cards"

typedef struct server_rig {
    gem_server_options options;
    gem_server *server;
    gem_server_totals totals;
    void *network, *socket;
    gem_wire_header cards[2];
    uint64_t stop_after, deadline_ns;
    uint64_t slices, flags[MOST_SLICES], events[MOST_SLICES];
    char log[4096], refusal[160];
} server_rig;

extern server_rig rig;

void note_slice(void *context, const gem_slice *slice, uint32_t flags, uint64_t latency_ns);
int set_up(void **state);
void close_server(void);
int tear_down(void **state);
void open_server(size_t cards, const char *pairs);
void await_receipt(void);
void send_bytes(size_t card, uint64_t clock, const void *bytes, size_t size);
void send_times(size_t card, uint64_t clock, const uint64_t *times, size_t count);
void run_server(void);
void assert_by_slice(const uint64_t *found, const uint64_t *expected, size_t count);
void assert_incident(gem_incident kind, uint64_t count, uint64_t events, const char *line);

#define LIST(...) (const uint64_t[]){__VA_ARGS__}, GEM_COUNT(((uint64_t[]){__VA_ARGS__}))
#define send_events(card, clock, ...) send_times(card, clock, LIST(__VA_ARGS__))
#define send_last(card, time) (rig.cards[card].flags = GEM_WIRE_END, send_events(card, time, time))
#define assert_flags(...) assert_by_slice(rig.flags, LIST(__VA_ARGS__))
#define assert_events(...) assert_by_slice(rig.events, LIST(__VA_ARGS__))
#define FLAG(kind) (1u << GEM_##kind)
#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

#endif
