/* The input is a .tpx3 file. It is read twice as one series, both as events and as rows. */
#include "io/timepix.h"
#include "tests/fuzz/fuzz.h"

typedef struct hits {
    uint64_t count, digest, latest;
} hits;

static gem_status take_event(void *context, gem_event event) {
    const uint64_t period = UINT64_C(1) << 34;
    hits *self = context;
    require(event.channel < 256 * GEM_TIMEPIX_PADS && event.charge < 1024);
    require(!self->count++ ||
            (event.time + period / 4 >= self->latest && event.time < self->latest + period));
    self->latest = GEM_MAX(self->latest, event.time);
    self->digest = ((self->digest * 31 + event.time) * 31 + event.channel) * 31 + event.charge;
    return GEM_OK;
}

static gem_status take_row(void *context, const gem_cell *cells) {
    const uint64_t card = cells[0].whole, pad = cells[1].whole;
    require(pad == cells[3].whole * GEM_TIMEPIX_SIDE + cells[2].whole);
    return take_event(context,
                      (gem_event){cells[5].whole, card * GEM_TIMEPIX_PADS + pad, cells[4].whole});
}

static hits read_twice(gem_event_handler *shortcut) {
    hits found = {0};
    gem_timepix series = {0};
    const gem_query query = {.count = 6,
                             .names = {"card", "channel", "x", "y", "charge", "time"},
                             .handle = take_row,
                             .context = &found,
                             .warn = check_line};
    if (gem_timepix_read("first", &series, &query, shortcut) == GEM_OK) {
        require((found.count + series.other_words) * sizeof(uint64_t) <= the_file.size);
        gem_timepix_read("second", &series, &query, shortcut);
    }
    return found;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    the_file = (gem_mapping){bytes, size};
    const hits events = read_twice(take_event), rows = read_twice(NULL);
    require(events.count == rows.count && events.digest == rows.digest);
    return 0;
}
