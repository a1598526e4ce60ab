#include "tests/support/random_local.h"

typedef struct detector {
    const char *layout;
    uint32_t columns, rows, card_channels;
} detector;

static detector random_detector(scene *s) {
    detector d = {(const char *[]){"row", "square", "square", "hexagonal"}[random_below(4)],
                  random_of(1, 3, 8, 16, 85, 128, 1023, 1024, 3000, 65536), 1};
    d.rows = *d.layout == 'r' ? 1 : random_of(1, 2, 8, 33, 300);
    d.rows = GEM_MIN(d.rows, GEM_MAX_LOCAL_CHANNELS / d.columns);
    const uint32_t channels = d.columns * d.rows, cards = random_of(1, 2, 3, 8, 8, 40, 256);
    d.card_channels = GEM_MIN((channels - 1) / cards + 1, 65536);
    s->record = d.card_channels > GEM_CARD_CHANNELS || random_below(3) == 0 ? GEM_WIDE : GEM_NARROW;
    for (uint32_t first = 0; first < channels; first += d.card_channels)
        scene_add_stream(s, first);
    return d;
}

/* Each cloud is a walk from pad to pad, at a rate that jumps now and then. */
static layout random_clouds(size_t count, const detector *d, scene *s) {
    gem_event *events = allocate(count, sizeof *events);
    const uint64_t jitter = random_of(1, 3, 3, 7), largest = random_of(1, 4, 6, 9, 40),
                   top_charge = random_of(2, 300, 3000, 65536);
    const uint64_t calm = random_of(300, 5000, 1000000), stride = random_of(1, 1, 1, 3),
                   spot = random_of(12, 65536, 65536);
    uint64_t time = 0, mean_gap = 0;
    for (size_t i = 0; i < count;) {
        if (!i || !random_below(calm))
            mean_gap = random_of(0, 1, 1, 2, 12, 70, 70, 3000, 1 << 20, UINT64_C(1) << 33);
        time += mean_gap ? random_below(2 * mean_gap) : !random_below(1 + top_charge / 100);
        uint64_t x = random_below(GEM_MIN(d->columns, spot)),
                 y = random_below(GEM_MIN(d->rows, spot));
        for (uint64_t left = 1 + random_below(largest); left && i < count; left--) {
            events[i++] = (gem_event){time + random_below(jitter), y * d->columns + x,
                                      random_below(top_charge)};
            x = (x + d->columns - 1 + random_below(3 + stride)) % d->columns;
            y = (y + d->rows - 1 + random_below(3)) % d->rows;
        }
    }
    qsort(events, count, sizeof *events, by_time);
    const uint64_t length = count ? events[count - 1].time : 0;
    const uint64_t offset =
        random_of(0, 12345, (UINT64_C(1) << 52) - length / 2, UINT64_MAX - length);
    for (size_t i = 0; i < count; i++)
        scene_add(s, events[i].channel / d->card_channels, offset + events[i].time,
                  events[i].channel, events[i].charge);
    scene_trim(s);
    free(events);
    return (layout){
        .channels = GEM_MIN(d->columns, 100), .first_time = offset, .last_time = offset + length};
}

gem_settings random_local_case(size_t events, scene *s) {
    const detector d = random_detector(s);
    const layout l = random_clouds(events, &d, s);
    gem_settings settings = random_settings(&l);
    assert_ok(gem_settings_set(&settings, "clusters.rule", "local"));
    set_number(&settings, "packs.max_gap",
               events > 4000 ? random_of(0, 1, 3, 3, 3, 10)
                             : random_of(0, 3, 3, 200, 1 << 21, UINT32_MAX));
    set_number(&settings, "clusters.channel_gap",
               random_of(1, 1, 1, 1, 1, 2, 3, events > 4000 ? 5 : 255));
    assert_ok(
        gem_settings_set(&settings, "dataset.record", s->record == GEM_WIDE ? "wide" : "narrow"));
    if (*d.layout == 'r')
        return settings;
    const uint64_t subdivisions = d.columns > 3000 ? 4 : random_of(1, 1, 2, 7, 64),
                   side = GEM_MAX(d.columns, d.rows) * subdivisions;
    assert_ok(gem_settings_set(&settings, "readout.layout", d.layout));
    set_number(&settings, "readout.columns", d.columns);
    set_number(&settings, "histogram.first_channel", 0);
    set_number(&settings, "histogram.channels",
               d.columns * d.rows / random_of(1, 1, 1, GEM_MIN(d.rows, 2)));
    set_number(&settings, "histogram.subdivisions", subdivisions);
    set_number(&settings, "histogram.group", side / random_of(5, 24, 40) + 1);
    return settings;
}
