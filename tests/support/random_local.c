#include "tests/support/random_local.h"

typedef struct detector {
    const char *layout;
    uint32_t columns, rows, card_channels;
} detector;

static void add_cards(detector *d, scene *s) {
    const uint32_t channels = d->columns * d->rows, cards = random_of(1, 2, 3, 8, 8, 40, 256);
    d->card_channels = GEM_MIN((channels - 1) / cards + 1, 65536);
    s->record =
        d->card_channels > GEM_CARD_CHANNELS || random_below(3) == 0 ? GEM_WIDE : GEM_NARROW;
    for (uint32_t first = 0; first < channels; first += d->card_channels)
        scene_add_stream(s, first);
}

static detector random_detector(scene *s) {
    detector d = {(const char *[]){"row", "square", "square", "hexagonal"}[random_below(4)],
                  random_of(1, 3, 8, 16, 85, 128, 1023, 1024, 3000, 65536), 1};
    d.rows = *d.layout == 'r' ? 1 : random_of(1, 2, 8, 33, 300);
    d.rows = GEM_MIN(d.rows, GEM_MAX_LOCAL_CHANNELS / d.columns);
    add_cards(&d, s);
    return d;
}

/* Frees the events. */
static layout fill_scene(gem_event *events, size_t count, const detector *d, scene *s) {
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
    return fill_scene(events, count, d, s);
}

static gem_settings local_settings(const layout *l, size_t events, const scene *s) {
    gem_settings settings = random_settings(l);
    assert_ok(gem_settings_set(&settings, "clusters.rule", "local"));
    set_number(&settings, "packs.max_gap",
               events > 4000 ? random_of(0, 1, 3, 3, 3, 10)
                             : random_of(0, 3, 3, 200, 1 << 21, UINT32_MAX));
    set_number(&settings, "clusters.channel_gap",
               random_of(1, 1, 1, 1, 1, 2, 3, events > 4000 ? 5 : 255));
    assert_ok(
        gem_settings_set(&settings, "dataset.record", s->record == GEM_WIDE ? "wide" : "narrow"));
    return settings;
}

static gem_settings with_image(gem_settings settings, detector d) {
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

gem_settings random_local_case(size_t events, scene *s) {
    const detector d = random_detector(s);
    const layout l = random_clouds(events, &d, s);
    const gem_settings settings = local_settings(&l, events, s);
    return *d.layout == 'r' ? settings : with_image(settings, d);
}

/* A photon fires a few strips of each plane, with u = (x + y) / 2, but may miss a plane. */
static layout random_photons(size_t count, const detector *d, const int64_t *delays, scene *s) {
    gem_event *events = allocate(count, sizeof *events);
    const uint64_t jitter = random_of(1, 2, 4), widest = random_of(1, 3, 3, 12),
                   top_charge = random_of(4, 300, 3000, 32768), calm = random_of(300, 100000);
    uint64_t time = 70000, mean_gap = 0;
    for (size_t i = 0; i < count;) {
        if (!i || !random_below(calm))
            mean_gap = random_of(1, 2, 6, 12, 70, 3000, UINT64_C(1) << 33);
        time += random_below(2 * mean_gap);
        const uint64_t x = random_below(d->columns), y = random_below(d->columns);
        const uint64_t strips[] = {x, y, (x + y) / 2, x}, charge = 1 + random_below(top_charge - 1);
        const uint64_t width = 1 + random_below(widest);
        for (uint32_t plane = 0; plane < d->rows; plane++)
            for (uint64_t n = random_below(20) ? 0 : width; n < width && i < count; n++)
                events[i++] = (gem_event){time - delays[plane % 3] + random_below(jitter),
                                          (plane * d->columns + strips[plane % 4] + n) %
                                              (d->rows * d->columns),
                                          charge + random_below(charge)};
    }
    return fill_scene(events, count, d, s);
}

gem_settings random_planes_case(size_t events, scene *s) {
    detector d = {random_below(2) ? "xy" : "xyu", random_of(1, 8, 85, 128, 128, 1024, 65536),
                  random_of(2, 3, 3, 3, 5)};
    static const char *const relations[] = {"1 -0.33 2", "1 -0.33 2", "262144 -262144 -262144"};
    const int64_t delays[] = {random_of(0, 0, 0, -2, -2, -65535), random_of(0, 0, 3, -40),
                              random_of(0, 7, 7, 65535)};
    add_cards(&d, s);
    const layout l = random_photons(events, &d, delays, s);
    gem_settings settings = with_image(local_settings(&l, 5000, s), d);
    char text[80];
    snprintf(text, sizeof text, "%d %d %d", (int)delays[0], (int)delays[1], (int)delays[2]);
    assert_ok(gem_settings_set(&settings, "match.delays", text));
    assert_ok(gem_settings_set(&settings, "match.u",
                               random_below(4) ? "0.5 0.5 -0.25" : relations[random_below(3)]));
    assert_ok(gem_settings_set(&settings, "match.tolerance",
                               (const char *[]){"0.25", "1", "40", "65536"}[random_below(4)]));
    set_number(&settings, "match.max_gap", random_of(0, 2, 2, 4, 30));
    set_number(&settings, "match.max_ratio", random_of(100, 130, 200, 200, 1000000));
    if (random_below(4)) { /* or most cases would leave little to match */
        set_number(&settings, "clusters.min_size", 1);
        set_number(&settings, "clusters.max_size", 12);
        set_number(&settings, "clusters.max_span", random_of(4, 4, 4, UINT32_MAX));
        set_number(&settings, "clusters.max_valley", 65535);
    }
    return settings;
}
