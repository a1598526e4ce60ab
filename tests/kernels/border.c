/* Under the local rule, back ends leave over the clusters at an inflow's border. */
#include <inttypes.h>

#include "kernels/backends.h"
#include "tests/support/random_local.h"

static gem_status take_away(void *context, uint64_t first, uint64_t slices, const uint32_t *bins) {
    const outcome *rest = context;
    const size_t slice_bins = gem_axes_slice_bins(&rest->rule.axes);
    for (size_t i = 0; i < slices * slice_bins; i++)
        rest->bins[first * slice_bins + i] -= bins[i];
    return GEM_OK;
}

static void take_counters_away(outcome *rest, const uint64_t *counters) {
    for (int c = 0; c < GEM_COUNTERS; c++)
        rest->counters[c] -= c == GEM_EVENTS ? 0 : counters[c];
}

static size_t events_at(const bool *is_border, const gem_streams *streams) {
    size_t count = 0;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        for (size_t i = 0; i < span->events; i++)
            count += is_border[gem_span_event(span, i).channel];
    return count;
}

/* Takes what the driver counts of a part away from `rest`, and adds its leftovers to `left`, which
 * has a wide stream for each 65,536 channels. */
static void take_part(gem_driver *driver, const gem_streams *part, gem_surroundings around,
                      outcome *rest, scene *left) {
    const gem_sink sink = {.take = take_away, .context = rest};
    const gem_events *leftovers;
    gem_counters counters;
    assert_ok(gem_driver_begin(driver, &rest->rule, &sink));
    assert_ok(gem_driver_finish_part(driver, part, &around, counters, &leftovers));
    take_counters_away(rest, counters);
    for (size_t i = 0; i < leftovers->count; i++) {
        const gem_event event = leftovers->of[i];
        require(!i || leftovers->of[i - 1].time <= event.time);
        scene_add(left, event.channel >> 16, event.time, event.channel, event.charge);
    }
}

static void take_two_parts(gem_driver *driver, gem_streams events, outcome *rest, scene *left) {
    gem_edge edge;
    gem_streams front;
    gem_edge_at_rank(&events, random_below(gem_streams_events(&events)), &edge);
    require(gem_streams_split(&events, &edge, &front));
    take_part(driver, &front,
              (gem_surroundings){.after = gem_streams_earliest(&events), .has_after = true}, rest,
              left);
    take_part(driver, &events,
              (gem_surroundings){.before = gem_streams_latest(&front),
                                 .has_before = gem_streams_events(&front) > 0},
              rest, left);
}

static void take_leftovers(const gem_streams *left, outcome *rest) {
    gem_driver *driver;
    gem_counters counters;
    assert_ok(gem_driver_open(left, &rest->rule, &(gem_options){.backend = &gem_backend_staged},
                              UINT64_MAX, NULL, &driver));
    assert_ok(gem_driver_run(driver, &(gem_sink){.take = take_away, .context = rest}, counters));
    take_counters_away(rest, counters);
    gem_driver_close(driver);
}

static bool is_nothing(const outcome *rest) {
    uint64_t bits = 0;
    for (int c = 0; c < GEM_COUNTERS; c++)
        bits |= c == GEM_EVENTS ? 0 : rest->counters[c];
    for (size_t i = 0; i < rest->bin_count; i++)
        bits |= rest->bins[i];
    return !bits;
}

/* If the leftovers have every event at the border, and make up just what was not counted, they have
 * all of those events' clusters. */
static void border_clusters_are_left_over(void **state) {
    const gem_options usual = variant_options(state);
    for (uint64_t seed = 0; seed < rounds(40); seed++) {
        seed_random(seed);
        scene s = {0}, left = {.record = GEM_WIDE};
        const size_t events = random_of(1, 50, 3000, 3000, 20000, 40000);
        const gem_settings settings = random_local_case(events, &s);
        const gem_options options = random_options(usual, events);
        outcome rest =
            analyse(&s.streams, &settings, &(gem_options){.backend = &gem_backend_seq}, UINT64_MAX);
        gem_inflow inflow = gem_inflow_of(&s.streams);
        bool *is_border = allocate(inflow.channels, sizeof *is_border);
        const uint64_t one_in = random_of(1, 3, 10, 10, 100);
        for (uint32_t channel = 0; channel < inflow.channels; channel++)
            is_border[channel] = !random_below(one_in);
        inflow.is_border = is_border;
        for (uint32_t first = 0; first < inflow.channels; first += GEM_WIDE_CARD_CHANNELS)
            scene_add_stream(&left, first);

        gem_driver *driver;
        assert_ok(gem_driver_open_live(&inflow, &rest.rule, &options, UINT64_MAX, &driver));
        take_two_parts(driver, s.streams, &rest, &left);
        gem_driver_close(driver);
        take_leftovers(&left.streams, &rest);
        if (events_at(is_border, &left.streams) != events_at(is_border, &s.streams))
            stop_test("seed %" PRIu64 ": not all events at the border are left over", seed);
        if (!is_nothing(&rest))
            stop_test("seed %" PRIu64 ": the leftovers are not what was left uncounted", seed);
        free(is_border);
        free(rest.bins);
        scene_free(&left);
        scene_free(&s);
    }
}

/* Pairs of events on a row, far apart in time. Only every tenth touches the border. */
static void few_others_are_left_over(void **state) {
    enum { PAIRS = 20000 };
    const gem_options options = variant_options(state);
    scene s = {0}, left = {.record = GEM_WIDE};
    scene_add_stream(&s, 0);
    scene_add_stream(&left, 0);
    for (uint32_t i = 0; i < 2 * PAIRS; i++)
        scene_add(&s, 0, i / 2 * 50, i % 20, 100);
    const gem_settings settings = make_settings(NULL, "clusters.rule=local");
    outcome rest = analyse(&s.streams, &settings, &options, UINT64_MAX);
    gem_inflow inflow = gem_inflow_of(&s.streams);
    inflow.is_border = (const bool[GEM_CARD_CHANNELS]){[19] = true};
    gem_driver *driver;
    assert_ok(gem_driver_open_live(&inflow, &rest.rule, &options, UINT64_MAX, &driver));
    take_part(driver, &s.streams, (gem_surroundings){0}, &rest, &left);
    assert_in_range(gem_streams_events(&left.streams), 2 * PAIRS / 10, 2 * PAIRS / 9);
    gem_driver_close(driver);
    free(rest.bins);
    scene_free(&left);
    scene_free(&s);
}

TEST_GROUP(test_border, ORDINARY | GPU) {
    static const variant_test tests[] = {VARIANT_TEST(border_clusters_are_left_over),
                                         VARIANT_TEST(few_others_are_left_over)};
    return run_on_live_variants(__func__, tests, GEM_COUNT(tests));
}
