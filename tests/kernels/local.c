/* The local rule: its worked examples, and every back end that has it against `staged`. */
#include <inttypes.h>

#include "core/histogram.h"
#include "core/linker.h"
#include "kernels/backends.h"
#include "tests/support/random_local.h"

static gem_options local_options(void **state) {
    const gem_options options = variant_options(state);
    if (!options.backend->runs_local) {
        const gem_config config =
            resolve((gem_settings[]){make_settings(NULL, "clusters.rule=local")});
        gem_rule rule;
        gem_driver *driver;
        assert_ok(gem_histogram_fit(&config, &(gem_streams){0}, &rule));
        assert_fails(gem_driver_open(&(gem_streams){0}, &rule, &options, 1, NULL, &driver),
                     GEM_UNAVAILABLE, "has only the pack rule");
        skip();
    }
    return options;
}

#define SQUARE "readout.layout=square readout.columns=8 histogram.channels=64 "
#define HEXAGONAL "readout.layout=hexagonal readout.columns=8 histogram.channels=64 "

/* clang-format off */
static const struct {
    const char *name;
    gem_event events[3];
    const char *settings;
    uint32_t bins[3][3]; /* y, x and charge */
    gem_counter rejected;
} examples[] = {
    {"a far channel links nothing", {{10, 5, 100}, {12, 70, 80}, {14, 6, 300}}, "", {{0, 5, 2}, {0, 6, 7}, {0, 70, 2}}},
    {"a later event joins two", {{10, 5, 100}, {10, 7, 100}, {12, 6, 300}}, "", {{0, 6, 12}}},
    {"a chain", {{0, 5, 100}, {3, 6, 100}, {6, 7, 100}}, "", {{0}}, GEM_REJECTED_SPAN},
    {"a row's end has no neighbour in the next", {{10, 7, 100}, {10, 8, 300}}, SQUARE, {{0, 7, 2}, {1, 0, 7}}},
    {"corners touch", {{10, 9, 100}, {10, 18, 300}}, SQUARE, {{2, 2, 10}}},
    {"the same, grouped", {{10, 9, 100}, {10, 18, 300}}, SQUARE "histogram.group=2", {{1, 1, 10}}},
    {"a valley across rows", {{10, 1, 300}, {10, 9, 100}, {10, 17, 250}}, SQUARE, {{0}}, GEM_REJECTED_SHAPE},
    {"hexagons that touch", {{10, 9, 100}, {10, 18, 300}}, HEXAGONAL "histogram.subdivisions=4", {{9, 8, 10}}},
    {"hexagons that do not", {{10, 9, 100}, {10, 16, 300}}, HEXAGONAL, {{1, 1, 2}, {2, 0, 7}}}};
/* clang-format on */

static void local_examples(void **state) {
    const gem_options options = local_options(state);
    for (size_t e = 0; e < GEM_COUNT(examples); e++) {
        scene s = {0};
        scene_add_stream(&s, 0);
        scene_add_stream(&s, 8);
        for (const gem_event *event = examples[e].events;
             event < examples[e].events + 3 && event->charge; event++)
            scene_add(&s, event->channel >= 8, event->time, event->channel, event->charge);
        const gem_settings settings =
            make_settings(NULL,
                          "clusters.rule=local histogram.time_start=0 histogram.time_bins=2 "
                          "histogram.channels=85 %s",
                          examples[e].settings);
        const outcome o = analyse(&s.streams, &settings, &options, UINT64_MAX);
        size_t accepted = 0;
        for (const uint32_t *bin; accepted < 3 && (bin = examples[e].bins[accepted])[2]; accepted++)
            if (bin_at(&o, 0, bin[0] * o.rule.axes.x_bins + bin[1], bin[2]) != 1)
                stop_test("%s: bin %zu is not 1", examples[e].name, accepted);
        assert_int_equal(o.counters[GEM_ACCEPTED], accepted);
        assert_int_equal(o.counters[GEM_CLUSTERS], accepted ? accepted : 1);
        assert_int_equal(o.counters[GEM_PACKS], 0);
        if (!accepted)
            assert_int_equal(o.counters[examples[e].rejected], 1);
        free(o.bins);
        scene_free(&s);
    }
}

static void local_random_cases(void **state) {
    const gem_options given = local_options(state);
    for (uint64_t seed = 0; seed < rounds(200); seed++) {
        seed_random(seed);
        scene s = {0};
        const size_t events = random_below(random_of(40, 3000, 3000, 20000, 20000, 60000));
        const gem_settings settings = random_local_case(events, &s);
        const gem_options options = random_options(given, events);
        char what[32];
        snprintf(what, sizeof what, "seed %" PRIu64, seed);
        assert_equals_staged(&s.streams, &settings, &options,
                             random_of(1, 3, UINT64_MAX, UINT64_MAX), what);
        scene_free(&s);
    }
}

/* Among ordinary photons on 64 x 64 pads: a pad that never stops, every event twice, and sparks. */
static void local_extremes(void **state) {
    enum { HOT, TWICE, SPARKS, KINDS, SIDE = 64, TICKS = 30000 };
    gem_options options = local_options(state);
    for (int kind = 0; kind < KINDS; kind++) {
        seed_random(kind);
        scene s = {.record = GEM_WIDE};
        for (uint32_t card = 0; card < 4; card++)
            scene_add_stream(&s, card * SIDE * SIDE / 4);
        for (uint64_t time = 0; time < TICKS; time++) {
            const uint32_t corner = random_below(SIDE * (SIDE - 1) - 1), charge = random_below(900);
            for (uint32_t i = 0; i < (kind == TWICE ? 8 : 4); i++) {
                const uint32_t channel = corner + i % 2 + i / 2 % 2 * SIDE;
                scene_add(&s, channel / 1024, time, channel, charge);
            }
            if (kind == HOT)
                scene_add(&s, 1, time, 2047, 50);
            for (uint32_t pad = 0; kind == SPARKS && time % 9000 == 500 && pad < SIDE * SIDE; pad++)
                scene_add(&s, pad / 1024, time, pad, 2047);
        }
        const gem_settings settings = make_settings(
            NULL, "clusters.rule=local readout.layout=square readout.columns=64 "
                  "histogram.channels=4096 histogram.group=8 histogram.time_width=2000 "
                  "clusters.max_size=8 clusters.allow_repeats=1");
        for (options.threads = 1; options.threads < 9; options.threads += 4) {
            options.chunk = options.threads > 1 ? 0 : 100000;
            assert_equals_staged(&s.streams, &settings, &options,
                                 options.threads > 1 ? UINT64_MAX : 2, "extremes");
        }
        scene_free(&s);
    }
}

/* A row at a low rate, where `cuda` takes most clusters from one stream alone. Some photons meet,
 * repeat a channel, straddle two cards or go on for long, and a card may name the next one's
 * channels. */
static void local_quiet_rows(void **state) {
    const gem_options given = local_options(state);
    for (uint64_t seed = 0; seed < rounds(200) / 5; seed++) {
        seed_random(seed);
        scene s = {0};
        const uint32_t cards = random_of(1, 2, 3, 16), width = random_of(8, 20, 64, 256),
                       overlap = GEM_MIN(random_of(0, 0, 3, 30), 256 - width);
        const uint32_t channels = GEM_MAX(cards * width, 1);
        const uint64_t gap = random_of(0, 1, 3, 3, 5, 21, 22); /* `cuda` skims up to 21 */
        for (uint32_t card = 0; card < cards; card++)
            scene_add_stream(&s, card * width);
        for (uint64_t photon = 0, time = 0; photon < 4000; photon++) {
            time += random_below(20 * (gap + 1));
            uint32_t channel = random_below(channels);
            for (size_t left = random_below(500) ? 1 + random_below(7) : 300; left--;) {
                const bool strays =
                    channel >= width && channel % width < overlap && photon % 50 < 9;
                time += random_of(0, 0, 0, 1, gap / 2, gap, gap);
                scene_add(&s, channel / width - strays, time, channel,
                          random_of(0, 90, 200, 65535));
                channel = (channel + channels + random_of(1, 1, 1, 1, 2, 0, -1, -2)) % channels;
            }
        }
        gem_settings settings = make_settings(
            NULL, "clusters.rule=local clusters.max_valley=100 histogram.charge_bins=20 "
                  "histogram.subdivisions=3");
        set_number(&settings, "packs.max_gap", gap);
        set_number(&settings, "clusters.max_span", 2 * gap);
        set_number(&settings, "clusters.channel_gap", random_of(1, 1, 2));
        set_number(&settings, "histogram.time_width", random_of(9000, 100000));
        const gem_options options = random_options(given, gem_streams_events(&s.streams));
        assert_equals_staged(&s.streams, &settings, &options, UINT64_MAX, "a quiet row");
        scene_free(&s);
    }
}

static void local_disorder_is_noticed(void **state) {
    const gem_options given = local_options(state);
    for (uint64_t seed = 0; seed < rounds(200) / 2; seed++) {
        seed_random(seed);
        scene s = {0};
        const size_t events = 600 + random_below(20000);
        const bool has_planes = given.backend->runs_planes && seed % 4 == 3;
        const gem_config config = resolve(
            (gem_settings[]){(has_planes ? random_planes_case : random_local_case)(events, &s)});
        const gem_options options = random_options(given, events);
        gem_rule rule;
        assert_ok(gem_histogram_fit(&config, &s.streams, &rule));
        size_t stream = 0;
        while (s.streams.span[stream].events < 2)
            stream++;
        const gem_span *span = &s.streams.span[stream];
        const size_t index = random_below(span->events - 1);
        const uint64_t next = gem_span_time(span, index + 1);
        if (next < UINT64_MAX) {
            gem_driver *driver;
            gem_counters counters;
            scene_set_time(&s, stream, index,
                           random_of(next + 1, next + (UINT64_MAX - next + 1) / 2));
            const gem_status opened = gem_driver_open(&s.streams, &rule, &options,
                                                      random_of(2, UINT64_MAX), NULL, &driver);
            require(opened == GEM_OK || checks_order_at_load(&options));
            if ((opened == GEM_OK ? gem_driver_run(driver, NULL, counters) : opened) != GEM_FAILED)
                stop_test("seed %" PRIu64 " passed", seed);
            gem_driver_close(driver);
        }
        scene_free(&s);
    }
}

/* What each slice should count, from a linker that sees all events at once. */
typedef struct referee {
    gem_rule rule;
    gem_counters *by_slice;
    const uint32_t *bins;
    const gem_driver *driver;
    uint64_t handed;
} referee;

static void expect_cluster(void *context, const gem_cluster *cluster,
                           const gem_cluster_sums *sums) {
    const referee *self = context;
    const uint64_t time =
        cluster->time + (cluster->span > self->rule.cuts.max_span ? cluster->span : 0);
    uint64_t bin, *row = self->by_slice[gem_axes_nearest_slice(&self->rule.axes, time)];
    row[gem_rule_judge(&self->rule, cluster, &bin)]++;
    row[GEM_CLUSTERS]++;
    row[GEM_PACKS] += sums->size; /* borrowed, to see that no event is lost in a fold */
}

static void referee_open(referee *self, gem_streams streams) {
    gem_linker *linker;
    uint64_t events = gem_streams_events(&streams);
    self->by_slice = allocate(self->rule.axes.time_bins, sizeof *self->by_slice);
    for (const gem_span *span = streams.span; span < streams.span + streams.count; span++)
        for (size_t i = 0; i < span->events; i++)
            self->by_slice[gem_axes_nearest_slice(&self->rule.axes, gem_span_time(span, i))]
                          [GEM_EVENTS]++;
    assert_ok(gem_linker_open(gem_inflow_of(&streams).channels, true, &linker));
    gem_linker_begin(linker, &self->rule, &(gem_surroundings){0}, expect_cluster, self);
    assert_ok(gem_linker_add_streams(linker, &streams, SIZE_MAX));
    assert_ok(gem_linker_leave(linker, NULL));
    gem_linker_close(linker);
    for (size_t slice = 0; slice < self->rule.axes.time_bins; slice++) {
        events -= self->by_slice[slice][GEM_PACKS];
        self->by_slice[slice][GEM_PACKS] = 0;
    }
    assert_int_equal(events, 0);
}

static gem_status check_slices(void *context, uint64_t first, uint64_t slices,
                               const uint32_t *bins) {
    referee *self = context;
    const size_t slice_bins = gem_axes_slice_bins(&self->rule.axes);
    assert_int_equal(first, self->handed);
    assert_memory_equal(bins, self->bins + first * slice_bins, slices * slice_bins * sizeof *bins);
    for (; self->handed < first + slices; self->handed++)
        assert_memory_equal(gem_driver_slice_counters(self->driver, self->handed),
                            self->by_slice[self->handed], sizeof(gem_counters));
    return GEM_OK;
}

/* However the events are fed, the slices are the same, and none waits longer than a cluster may. */
static void local_slices_come_in_time(void **state) {
    const gem_options given = local_options(state);
    for (uint64_t seed = 0; seed < rounds(200) / 2; seed++) {
        seed_random(seed);
        scene s = {0};
        const size_t events = random_below(random_of(3000, 40000));
        const gem_settings settings = random_local_case(events, &s);
        const gem_options options = random_options(given, events);
        const outcome expected = analyse(
            &s.streams, &settings, &(gem_options){.backend = &gem_backend_staged}, UINT64_MAX);
        const gem_rule *rule = &expected.rule;
        referee judge = {.rule = *rule, .bins = expected.bins};
        referee_open(&judge, s.streams);
        gem_inflow inflow = gem_inflow_of(&s.streams);
        inflow.counts_by_slice = true;
        gem_driver *driver;
        assert_ok(gem_driver_open_live(&inflow, rule, &options, random_of(1, 3, 50), &driver));
        judge.driver = driver;
        const gem_sink sink = {.take = check_slices, .context = &judge};
        assert_ok(gem_driver_begin(driver, rule, &sink));
        for (gem_streams rest = s.streams, piece; gem_streams_events(&rest);) {
            gem_edge edge;
            gem_edge_at_rank(&rest, random_below(random_of(3, 300, 30000)), &edge);
            require(gem_streams_split(&rest, &edge, &piece));
            const uint64_t clock =
                GEM_MIN(gem_streams_earliest(&rest), gem_streams_latest(&s.streams));
            const uint64_t patience = (uint64_t)rule->cuts.max_span + rule->linking.max_gap;
            assert_ok(gem_driver_feed(driver, &piece, clock));
            require(judge.handed >=
                    gem_axes_nearest_slice(&rule->axes, clock - GEM_MIN(clock, patience)));
        }
        gem_counters counters;
        assert_ok(gem_driver_finish(driver, NULL, counters));
        assert_int_equal(judge.handed, rule->axes.time_bins);
        assert_memory_equal(counters, expected.counters, sizeof counters);
        gem_driver_close(driver);
        free(judge.by_slice);
        free(expected.bins);
        scene_free(&s);
    }
}

TEST_GROUP(test_local, ORDINARY | GPU) {
    static const variant_test tests[] = {
        VARIANT_TEST(local_examples), VARIANT_TEST(local_random_cases),
        VARIANT_TEST(local_extremes), VARIANT_TEST(local_quiet_rows),
        VARIANT_TEST(local_disorder_is_noticed)};
    static const variant_test live_tests[] = {VARIANT_TEST(local_slices_come_in_time)};
    return run_on_variants(__func__, tests, GEM_COUNT(tests)) +
           run_on_live_variants(__func__, live_tests, GEM_COUNT(live_tests));
}
