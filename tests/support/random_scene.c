#include "tests/support/random_scene.h"

uint64_t rounds(uint64_t usual) {
    const char *text = getenv("GEMSXR_TEST_ROUNDS");
    return text ? strtoull(text, NULL, 10) : usual;
}

int by_time(const void *left, const void *right) {
    const gem_event *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static uint64_t random_mean_gap(void) {
    return random_of(0, 1, 2, 4, 12, 70, 70, 70, 3000, 1 << 20, UINT64_C(1) << 33);
}

/* Clouds of neighbouring channels, at a rate that jumps now and then. */
static gem_event *random_events(size_t count, const layout *l) {
    gem_event *events = allocate(count, sizeof *events);
    const uint64_t jitter = random_of(1, 3, 3, 7), widest = random_of(1, 4, 5, 7, 10, 40);
    const uint64_t top_charge = random_of(2, 300, 3000, 3000, 65536),
                   stride = random_of(1, 1, 1, 3, 255);
    const uint64_t calm = random_of(300, 5000, 1000000),
                   busy_channels = random_of(l->channels, l->channels, 9);
    uint64_t time = 0, mean_gap = random_mean_gap();
    for (size_t i = 0; i < count;) {
        mean_gap = random_below(calm) ? mean_gap : random_mean_gap();
        time += random_below(2 * mean_gap + 1);
        const uint64_t size = 1 + random_below(widest), height = random_below(top_charge);
        uint64_t channel = random_below(random_below(100) ? busy_channels : l->channels);
        const bool peaked = random_below(4);
        for (uint64_t j = 0; j < size && i < count; j++, i++) {
            const uint64_t from_edge = GEM_MIN(j + 1, size - j);
            events[i] = (gem_event){time + random_below(jitter), channel % l->channels,
                                    peaked ? height * from_edge / (size / 2 + 1)
                                           : random_below(top_charge)};
            channel += random_below(30) ? 1 + random_below(stride) : 0;
        }
    }
    qsort(events, count, sizeof *events, by_time);
    return events;
}

layout random_scene(size_t count, scene *s) {
    layout l = {.streams = random_of(1, 2, 2, 2, 3, 4, 5, 9, 16, 33, 100, 256),
                .card_step = random_of(0, 1, 8, 64, 64, 256)};
    const uint32_t widest = GEM_MAX_CHANNELS / l.streams;
    if (s->record == GEM_WIDE && random_below(3))
        l.card_step = random_of(GEM_MIN(257, widest), GEM_MIN(1000, widest), widest);
    const uint32_t card_width = l.card_step ? l.card_step : 40;
    l.channels = (l.streams - 1) * l.card_step + card_width;
    l.first_channel = random_of(0, 0, 0, GEM_MIN(100, 65536 - l.channels), 65536 - l.channels);
    for (uint32_t stream = 0; stream < l.streams; stream++)
        scene_add_stream(s, l.first_channel + stream * l.card_step);

    gem_event *events = random_events(count, &l);
    const uint64_t length = count ? events[count - 1].time : 0;
    const uint64_t offset = random_of(0, 0, 12345, (UINT64_C(1) << 52) - length / 2,
                                      (UINT64_C(1) << 63) - length / 2, UINT64_MAX - length);
    for (size_t i = 0; i < count; i++)
        scene_add(s, l.card_step ? events[i].channel / l.card_step : random_below(l.streams),
                  offset + events[i].time, l.first_channel + events[i].channel, events[i].charge);
    scene_trim(s);
    free(events);
    l.first_time = offset;
    l.last_time = offset + length;
    return l;
}

void set_number(gem_settings *settings, const char *key, uint64_t value) {
    assert_ok(gem_settings_set_whole(settings, key, value));
}

gem_settings random_settings(const layout *l) {
    gem_settings s = make_settings(NULL, "clusters.allow_repeats=%d", random_below(3) == 0);
    const uint64_t max_size = random_of(1, 3, 4, 5, 6, 6, 6, 7, 8, 9, 40, 1024);
    set_number(&s, "packs.max_gap", random_of(0, 1, 3, 3, 3, 3, 10, 200, 1 << 21, UINT32_MAX));
    set_number(&s, "clusters.channel_gap", random_of(1, 1, 1, 2, 3, 255));
    set_number(&s, "clusters.max_size", max_size);
    set_number(&s, "clusters.min_size", random_of(1, 1, 1, GEM_MIN(2, max_size), max_size));
    set_number(&s, "clusters.max_span", random_of(0, 2, 4, 4, 100, UINT32_MAX, UINT32_MAX));
    set_number(&s, "clusters.max_valley", random_of(0, 0, 1, 100, UINT32_MAX, UINT32_MAX));

    /* The histogram stays below about a million bins. */
    const uint64_t subdivisions = l->channels > 2000 ? random_of(1, 2) : random_of(1, 1, 2, 7, 64);
    const uint64_t room = (1 << 20) / (l->channels * subdivisions);
    const uint64_t time_bins = 1 + random_below(GEM_MIN(room, 40));
    const uint64_t charge_bins = 1 + random_below(GEM_MIN(room / time_bins, 50));
    const uint64_t length = l->last_time - l->first_time,
                   trimmed = random_below(4) ? 0 : l->channels / 4;
    set_number(&s, "histogram.subdivisions", subdivisions);
    set_number(&s, "histogram.first_channel", l->first_channel + trimmed);
    set_number(&s, "histogram.channels", l->channels - 2 * trimmed);
    set_number(&s, "histogram.charge_bins", charge_bins);
    set_number(&s, "histogram.charge_min",
               random_below(20) ? random_of(0, 0, 0, 1, 150) : UINT32_MAX);
    set_number(&s, "histogram.charge_width",
               random_of(7, 8000 / charge_bins, 500000 / charge_bins, UINT32_MAX));
    set_number(&s, "histogram.time_width", random_below(20) ? length / time_bins + 1 : UINT64_MAX);
    if (random_below(3) == 0) {
        set_number(&s, "histogram.time_start",
                   random_of(l->first_time + length / 3, l->first_time + length / 3,
                             l->first_time - GEM_MIN(l->first_time, length / 4), UINT64_MAX));
        set_number(&s, "histogram.time_bins", time_bins / 2 + 1);
    }
    return s;
}

gem_options random_options(gem_options options, size_t events) {
    options.threads = random_of(1, 1, 2, 3, 7, 16);
    options.chunk = random_of(0, 0, 0, 1 + events / 16, 4096 + events * 2, 4096 + events * 10);
    return options;
}
