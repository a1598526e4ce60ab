/* Seeded random inputs, settings and options, held against `staged`. A failure names its seed. */
#include <inttypes.h>

#include "core/histogram.h"
#include "gen/in_memory.h"
#include "tests/support/scene.h"

/* GEMSXR_TEST_ROUNDS replaces the usual number of seeds: more to search, fewer under a slow tool.
 */
static uint64_t rounds(uint64_t usual) {
    const char *text = getenv("GEMSXR_TEST_ROUNDS");
    return text ? strtoull(text, NULL, 10) : usual;
}

static int by_time(const void *left, const void *right) {
    const gem_event *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

typedef struct layout {
    uint32_t streams, card_step, first_channel, channels;
    uint64_t first_time, last_time;
} layout;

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

static layout random_scene(size_t count, scene *s) {
    layout l = {.streams = random_of(1, 2, 2, 2, 3, 4, 5, 9, 16, 33, 100, 256),
                .card_step = random_of(0, 1, 8, 64, 64, 256)};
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

static void set_number(gem_settings *settings, const char *key, uint64_t value) {
    assert_ok(gem_settings_set(settings, key, gem_format_decimal((gem_decimal){value, 0}).text));
}

static gem_settings random_settings(const layout *l) {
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

static gem_options random_options(gem_options options, size_t events) {
    options.threads = random_of(1, 1, 2, 3, 7, 16);
    options.chunk = random_of(0, 0, 0, 1 + events / 16, 4096 + events * 2, 4096 + events * 10);
    return options;
}

static void compare(uint64_t seed, size_t events, gem_options options) {
    scene s = {0};
    const layout l = random_scene(events, &s);
    const gem_settings settings = random_settings(&l);
    options = random_options(options, events);
    char what[128];
    snprintf(what, sizeof what, "seed %" PRIu64 " (%zu events, %u streams, %u threads, chunk %zu)",
             seed, events, l.streams, options.threads, options.chunk);
    assert_equals_staged(&s.streams, &settings, &options, random_of(1, 3, UINT64_MAX, UINT64_MAX),
                         what);
    scene_free(&s);
}

static void random_cases(void **state) {
    const gem_options options = variant_options(state);
    for (uint64_t seed = 0; seed < rounds(200); seed++) {
        seed_random(seed);
        compare(seed, random_below(random_of(40, 3000, 3000, 20000, 20000, 20000, 120000)),
                options);
    }
}

/* Vectors, warps, the 4 KiB chunk, the GPU's and the CPU's tile, and the least piece of a thread.
 */
static const size_t edges[] = {1,   8,    12,   16,   32,   128,  256,  372,
                               384, 1664, 2048, 2304, 2880, 3072, 4096, 8192};

/* Streams of just these lengths; then packs of just these lengths, on one tick or drawn out. */
static void sizes_around_tile_edges(void **state) {
    gem_options options = variant_options(state);
    const gem_settings settings = make_settings(
        NULL, "clusters.max_size=40 clusters.allow_repeats=1 clusters.max_span=9999 "
              "clusters.max_valley=99999 histogram.charge_width=999 histogram.time_width=5000");
    seed_random(1);
    for (size_t e = 0; e < GEM_COUNT(edges) && e < rounds(SIZE_MAX); e++)
        for (size_t size = edges[e] - 1; size <= edges[e] + 1; size++)
            for (int shape = 0; shape < 3; shape++) {
                scene s = {0};
                scene_add_stream(&s, 0);
                scene_add_stream(&s, 256);
                uint64_t time = 0;
                for (size_t i = 0; i < (shape ? 3 * size : size); i++) {
                    time += shape == 0 ? random_below(6) : i % size == 0 ? 4 : shape == 2;
                    const uint32_t channel =
                        shape ? random_below(64) * 8 + random_below(2) : 250 + random_below(6);
                    scene_add(&s, channel / 256, time, channel, random_below(900));
                }
                scene_trim(&s);
                char what[64];
                snprintf(what, sizeof what, "size %zu, shape %d", size, shape);
                options.threads = 1 + size % 3;
                assert_equals_staged(&s.streams, &settings, &options, UINT64_MAX, what);
                scene_free(&s);
            }
}

/* For a GPU, these are large enough that each of its blocks walks several tiles. */
static void generated_workloads(void **state) {
    static const char *const cases[][2] = {
        {"reference", ""},
        {"wide", ""},
        {"pileup", ""},
        {"reference", "source.photon_rate=0.01 histogram.time_width=1e15"},
        {"reference", "detector.channels=256 detector.channels_per_card=1 histogram.time_width=1s"},
        {"reference",
         "histogram.time_width=300 histogram.charge_bins=1 histogram.charge_width=4000"},
        {"pileup", "source.photon_rate=8e7 detector.channels=1024 histogram.charge_bins=20 "
                   "clusters.max_size=40 clusters.allow_repeats=1 clusters.max_span=999 "
                   "clusters.max_valley=9999"},
        {"pileup", "source.photon_rate=1.3e8 detector.channels=16384 histogram.charge_bins=20"}};
    const gem_options options = variant_options(state);
    const uint64_t events = rounds(200) * (((const variant *)*state)->needs_gpu ? 15000 : 1000);
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings =
            make_settings(cases[i][0], "source.events=%" PRIu64 " %s", events, cases[i][1]);
        gem_data *data;
        assert_ok(gem_generate_data(&settings, options.threads, &data));
        assert_equals_staged(&data->streams, &settings, &options, UINT64_MAX, cases[i][0]);
        gem_data_free(data);
    }
}

/* Work is divided by rank, which no single stream tells here. */
static void cards_busy_at_different_times(void **state) {
    const gem_options options = variant_options(state);
    const gem_settings settings = make_settings(NULL, "histogram.time_width=1e5");
    for (uint64_t seed = 0; seed < 4; seed++) {
        seed_random(seed);
        scene s = {0};
        const uint32_t cards = (uint32_t[]){2, 3, 17, 40}[seed];
        for (uint32_t card = 0; card < cards; card++)
            scene_add_stream(&s, 8 * card);
        uint64_t time = 0;
        for (uint32_t burst = 0; burst < 2 * cards; burst++) {
            const uint32_t card = burst < cards ? burst : random_below(cards);
            const uint64_t longest_gap = random_of(1, 6, 50);
            for (uint64_t left = random_below(100000 / cards); left > 0; left--)
                scene_add(&s, card, time += random_below(longest_gap), 8 * card + random_below(8),
                          random_below(2000));
        }
        scene_trim(&s);
        assert_equals_staged(&s.streams, &settings, &options, UINT64_MAX, "bursts");
        scene_free(&s);
    }
}

static void corrupt(scene *s) {
    size_t stream;
    do
        stream = random_below(s->streams.count);
    while (s->streams.span[stream].events == 0);
    const gem_span *span = &s->streams.span[stream];
    const size_t first =
        random_of(0, span->events - 1, random_below(span->events), random_below(span->events));
    const uint64_t count = random_of(1, 1, 1, 50, SIZE_MAX), kind = random_below(6);
    for (size_t i = first; i < span->events && i - first < count; i++) {
        const uint64_t before = gem_span_time(span, i ? i - 1 : 0), own = gem_span_time(span, i);
        const uint64_t times[] = {before - 1,
                                  own ^ UINT64_C(1) << 32,
                                  own ^ UINT64_C(1) << random_below(64),
                                  random_below(UINT64_MAX),
                                  0,
                                  UINT64_MAX};
        scene_set_time(s, stream, i, times[kind]);
    }
}

/* The driver must notice by itself, without the rescan that words the error. */
static void disorder_is_always_noticed(void **state) {
    const gem_options base = variant_options(state);
    for (uint64_t seed = 0; seed < rounds(200); seed++) {
        seed_random(seed + 1000000);
        scene s = {0};
        const size_t events = 2 + random_below(random_of(40, 3000, 40000));
        const layout l = random_scene(events, &s);
        const gem_settings settings = random_settings(&l);
        const gem_config config = resolve(&settings);
        const gem_options options = random_options(base, events);
        gem_rule rule;
        assert_ok(gem_histogram_fit(&config, &s.streams, &rule));
        corrupt(&s);
        bool sorted = true;
        for (size_t stream = 0; stream < s.streams.count; stream++)
            sorted &= !gem_span_find_disorder(&s.streams.span[stream]);
        gem_driver *driver;
        uint64_t counters[GEM_COUNTERS];
        gem_status status =
            gem_driver_open(&s.streams, &rule, &options, random_of(2, UINT64_MAX), NULL, &driver);
        if (status == GEM_OK)
            status = gem_driver_run(driver, NULL, counters);
        else
            require(checks_order_at_load(&options));
        if (sorted ? status != GEM_OK
                   : status != GEM_FAILED || !strstr(gem_error_message(), "backwards"))
            stop_test("seed %" PRIu64 ": status %d on %s input", seed, status,
                      sorted ? "sorted" : "unsorted");
        gem_driver_close(driver);
        scene_free(&s);
    }
}

int test_differential(void) {
    static const variant_test tests[] = {
        VARIANT_TEST(random_cases), VARIANT_TEST(sizes_around_tile_edges),
        VARIANT_TEST(generated_workloads), VARIANT_TEST(cards_busy_at_different_times),
        VARIANT_TEST(disorder_is_always_noticed)};
    return run_on_variants("differential", tests, GEM_COUNT(tests));
}
