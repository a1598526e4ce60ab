/* The planner's parts: the event rate against whole generated sets, the model against times that
 * follow a known law, and the designs against sums done by hand. */
#include <math.h>

#include "base/error.h"
#include "gen/in_memory.h"
#include "plan/capacity.h"
#include "tests/support/support.h"

#define assert_near(value, expected, share)                                                        \
    (fabs((value) / (expected)-1) <= (share)                                                       \
         ? (void)0                                                                                 \
         : stop_test("%s is %g, not %g", #value, (double)(value), (double)(expected)))

static void plan_event_rates_are_those_of_the_generator(void **state) {
    write_text("ramp.csv", "time,rate\n0,0\n0.05,4e6\n0.06,0\n0.1,0\n0.1,2e6\n");
    static const char *const cases[][2] = {
        {"faulty", "detector.dead_time=5us source.start=1e9"},
        {"sawtooth", "source.sawtooth_period=70ms source.sawtooth_depth=1 source.width=0.05"},
        {"tungsten", "source.influx_start=20ms source.influx_rate=2e7 source.influx_decay=10ms"},
        {"wide", "source.rates=ramp.csv detector.channels_per_card=256"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_settings settings =
            make_settings(cases[i][0], "%s source.events=6e5", cases[i][1]);
        gem_data *data;
        gem_demand demand;
        assert_ok(gem_generate_data(&settings, 1, &data));
        const gem_streams *streams = &data->streams;
        const double seconds =
            (double)(gem_streams_latest(streams) - resolve(&settings).source.start) / 80e6;
        assert_ok(gem_demand_find(&settings, seconds, false, &demand));
        assert_false(demand.is_rough);
        assert_int_equal(demand.cards, streams->count);
        assert_near(demand.mean.events, 6e5 / seconds, 0.015);
        for (size_t card = 0; card < streams->count; card++)
            if (streams->span[card].events > 60000)
                assert_near(demand.mean.card_events[card],
                            (double)streams->span[card].events / seconds, 0.03);
        assert_true(i == 0 ? demand.peak.events == demand.mean.events
                           : demand.peak.events > 1.5 * demand.mean.events);
        gem_data_free(data);
    }
}

/* The planner's sample has another seed than the set, and is shorter. */
static void plan_knows_the_rates_of_every_layout(void **state) {
    static const struct {
        const char *profile, *changes;
        double event_bytes;
    } cases[] = {{"pads", "source.photon_rate=1e9 detector.dead_time=100ns", 12},
                 {"hexagons", "detector.cloud_width=0.3 detector.noise_rate=500", 12},
                 {"xy", "source.photon_rate=3e7 detector.threshold=90", 11},
                 {"xyu", "detector.channels_per_card=384 detector.dead_time=1us", 12},
                 {"wide", "clusters.rule=local source.photon_rate=2e8", 11}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        gem_settings settings =
            make_settings(cases[i].profile, "%s source.events=3e5", cases[i].changes);
        gem_data *data;
        gem_capacity plan;
        assert_ok(gem_capacity_of_flows(&settings, &(gem_assumptions){0}, &plan));
        assert_ok(gem_settings_set(&settings, "source.seed", "77"));
        assert_ok(gem_generate_data(&settings, 1, &data));
        const double seconds = (double)gem_streams_latest(&data->streams) / 80e6;
        assert_near(plan.of[GEM_Q_EVENTS].value, 3e5 / seconds, 0.03);
        assert_near(plan.of[GEM_Q_BYTES].value, plan.of[GEM_Q_EVENTS].value * cases[i].event_bytes,
                    1e-9);
        assert_int_equal(plan.demand.cards, data->streams.count);
        gem_data_free(data);
    }
}

static void plan_flags_a_sample_that_is_short_beside_the_dead_time(void **state) {
    const gem_settings settings = make_settings("reference", "detector.dead_time=20ms");
    gem_demand demand;
    assert_ok(gem_demand_find(&settings, 1, false, &demand));
    assert_true(demand.is_rough);
    assert_near(demand.mean.events, 85 / 0.02, 0.15);
}

static void plan_finds_the_rate_at_which_a_tenth_is_lost(void **state) {
    gem_settings settings = make_settings("reference", " ");
    gem_loss_curve curve;
    assert_ok(gem_loss_curve_find(&settings, 0.1, &curve));
    assert_true(gem_rates_lost(&curve.quiet, GEM_BY_PILEUP) < 0.001);

    settings = make_settings("reference", "source.photon_rate=%.0f source.events=4e5 source.seed=9",
                             curve.limit);
    const gem_config config = resolve(&settings);
    gem_data *data;
    gem_truth truth = {0};
    gem_score score;
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    assert_ok(
        gem_score_make(data, &truth, &config, &(gem_scoring){.position_window = 1.5}, &score));
    assert_near(1 - (double)score.found / (double)score.photons, 0.1, 0.06);
    gem_data_free(data);
    gem_truth_close(&truth);

    settings = make_settings("reference", "clusters.max_size=3");
    assert_ok(gem_loss_curve_find(&settings, 0.1, &curve));
    assert_true(curve.limit == 0 && gem_rates_lost_to_pileup_and_cuts(&curve.quiet) > 0.1);
}

static void plan_counts_doubtful_matches_as_pileup(void **state) {
    const gem_settings settings = make_settings("xy", "source.photon_rate=2e6");
    gem_demand demand;
    assert_ok(gem_demand_find(&settings, 1, true, &demand));
    assert_true(demand.mean.lost[GEM_LOST_AMBIGUOUS] > 0.05 * demand.mean.photons);
    assert_true(gem_rates_lost(&demand.mean, GEM_BY_PILEUP) > 0.05);
    assert_true(gem_rates_lost(&demand.mean, GEM_BY_OTHERS) < 0.005);
}

static gem_work work_of(double events, double cards, double clusters_per_pack,
                        double bytes_an_event) {
    return (gem_work){.events = events,
                      .histogram_bytes = events * bytes_an_event,
                      .cards = cards,
                      .slice_bytes = 1e6,
                      .events_per_pack = 3.3 * clusters_per_pack,
                      .clusters_per_pack = clusters_per_pack,
                      .max_size = 6};
}

/* Not of the form that the model sums, so its correction has work to do. */
static double law(const gem_work *work, unsigned threads) {
    const double event = 3e-9 * pow(work->cards, 0.2) * (1 + 0.4 * log(work->clusters_per_pack));
    return (20e-6 + work->events * event + work->histogram_bytes * 1e-10) / pow(threads, 0.9);
}

static void plan_model_interpolates_and_flags_what_lies_beyond(void **state) {
    gem_timing rows[2 * 4 * 3 * 2 * 2];
    for (size_t i = 0; i < GEM_COUNT(rows); i++) {
        const unsigned threads = i % 2 ? 16 : 1;
        const gem_work work = work_of(i / 2 % 2 ? 2e7 : 2e5, pow(4, (double)(i / 4 % 4)),
                                      pow(3, (double)(i / 16 % 3)), i / 48 ? 20 : 1);
        rows[i] = (gem_timing){NULL, {GEM_ROUTE_CPU, threads}, work, law(&work, threads), NULL};
    }
    gem_speed *speed;
    const gem_timings timings = {.count = GEM_COUNT(rows), .rows = rows};
    assert_ok(gem_speed_fit(&timings, &speed));
    seed_random(6);
    for (int round = 0; round < 100; round++) {
        const gem_engine engine = {GEM_ROUTE_CPU, (unsigned)(1 + random_below(16))};
        const gem_work work =
            work_of((double)(200000 << random_below(7)), (double)(1 + random_below(64)),
                    (double)(1 + random_below(9)), (double)(1 + random_below(20)));
        const gem_estimate time = gem_speed_predict(speed, engine, &work);
        assert_near(time.value, law(&work, engine.threads), 0.08);
        assert_int_equal(time.beyond, 0);
    }
    struct {
        gem_work work;
        unsigned threads, beyond;
    } outside[] = {{work_of(1e6, 128, 2, 2), 4, GEM_BEYOND_CARDS},
                   {work_of(1e6, 8, 20, 2), 4, GEM_BEYOND_PILEUP},
                   {work_of(1e3, 8, 2, 2), 4, GEM_BEYOND_BATCH},
                   {work_of(1e6, 8, 2, 99), 4, GEM_BEYOND_HISTOGRAM},
                   {work_of(1e6, 8, 2, 2), 32, GEM_BEYOND_THREADS},
                   {work_of(1e6, 8, 2, 2), 4, GEM_BEYOND_CUTS}};
    outside[5].work.max_size = 64;
    for (size_t i = 0; i < GEM_COUNT(outside); i++) {
        const gem_engine engine = {GEM_ROUTE_CPU, outside[i].threads};
        assert_int_equal(gem_speed_predict(speed, engine, &outside[i].work).beyond,
                         outside[i].beyond);
    }
    assert_true(
        isnan(gem_speed_predict(speed, (gem_engine){GEM_ROUTE_PINNED, 0}, &rows->work).value));
    gem_speed_free(speed);
}

/* 100 million events a second, or 1.1 GB/s, of which the busiest of 4 cards has 0.44; and 0.1 GB/s
 * of output in slices of 10 ms. Such a slice takes one thread 5 ms, and four 1.25. */
static gem_capacity size_servers(gem_quantity_id changed, double value, size_t measured_rows) {
    gem_capacity plan = {.demand = {.cards = 4,
                                    .slice_seconds = 0.01,
                                    .slice_bytes = 1e6,
                                    .max_size = 6,
                                    .peak = {.events = 1e8,
                                             .card_events = {4e7},
                                             .packs = 1e8 / 3.3,
                                             .clusters = 1e8 / 3.3}},
                         .of = {[GEM_Q_CARD_LINK] = {4.4e9},
                                [GEM_Q_NETWORK] = {1e10},
                                [GEM_Q_SLOTS] = {8},
                                [GEM_Q_SERVER_GPUS] = {2},
                                [GEM_Q_MARGIN] = {2.5},
                                [GEM_Q_BUDGET] = {3e-3},
                                [GEM_Q_CARDS] = {4},
                                [GEM_Q_PEAK_EVENTS] = {1e8},
                                [GEM_Q_PEAK_BYTES] = {1.1e9},
                                [GEM_Q_BUSIEST_BYTES] = {4.4e8},
                                [GEM_Q_SLICE_WIDTH] = {0.01},
                                [GEM_Q_SLICE_BYTES] = {1e6},
                                [GEM_Q_OUTPUT] = {1e8}}};
    plan.of[changed].value = value;
    const gem_work work = work_of(1e6, 4, 1, 1);
    gem_timing rows[] = {{NULL, {GEM_ROUTE_CPU, 1}, work, 5e-3, NULL},
                         {NULL, {GEM_ROUTE_CPU, 4}, work, 1.25e-3, NULL},
                         {NULL, {GEM_ROUTE_RESIDENT, 0}, work, 1e-4, NULL},
                         {NULL, {GEM_ROUTE_PINNED, 0}, work, 2e-3, NULL}};
    /* A `serve` that takes no time, so that the other limits show. */
    gem_served served[2];
    for (size_t i = 0; i < GEM_COUNT(served); i++)
        served[i] =
            (gem_served){{.seconds = 1e-9},
                         {rows[3 * i].engine, GEM_PUBLISHED | GEM_RECORDED, work, 0.01, 4.4e6}};
    gem_timings timings = {.results = 1,
                           .count = measured_rows,
                           .rows = rows,
                           .served_count = GEM_COUNT(served),
                           .served = served};
    timings.summaries->context =
        json_loads("{\"num_cpus\": 4, \"ceilings\": {"
                   "\"host_read\": {\"bytes\": 48e9, \"real_time\": 1e9},"
                   "\"upload\": {\"bytes\": 6.6e9, \"real_time\": 1e9},"
                   "\"download\": {\"bytes\": 5e9, \"real_time\": 1e9},"
                   "\"device_read\": {\"bytes\": 480e9, \"real_time\": 1e9}}}",
                   0, NULL);
    gem_speed *speed;
    assert_ok(gem_speed_fit(&timings, &speed));
    gem_capacity_of_servers(speed, &plan);
    gem_speed_free(speed);
    json_decref(timings.summaries->context);
    return plan;
}

static void plan_designs_match_sums_by_hand(void **state) {
    const gem_capacity plan = size_servers(GEM_Q_SLOTS, 8, 4);
    static const char *const binds[] = {"compute", "PCIe", "PCIe"};
    static const struct {
        gem_quantity_id id;
        double of[GEM_DESIGNS];
    } expected[] = {
        {GEM_Q_THROUGHPUT, {8e8, 5e8, 1e10}},
        {GEM_Q_HEADROOM, {8, 5, 6}},
        {GEM_Q_ROOM_CARD_LINK, {10, 10, 10}},
        {GEM_Q_ROOM_MEMORY, {20, 20, 200}},
        {GEM_Q_ROOM_COMPUTE, {8, 100, 100}},
        {GEM_Q_ROOM_NETWORK, {100, 100, 100}},
        {GEM_Q_CORES, {2, 1, 1}},
        {GEM_Q_SERVERS, {1, 1, 1}},
        {GEM_Q_LATENCY, {1.1e-3 + 1.25e-3, 1.1e-3 + 2e-3, 1.1e-3 + 1e-4 + 11 / 6.6e3 + 2e-4}}};
    for (int d = 0; d < GEM_DESIGNS; d++) {
        const gem_design *design = &plan.designs[d];
        for (size_t i = 0; i < GEM_COUNT(expected); i++) {
            assert_near(design->of[expected[i].id].value, expected[i].of[d], 1e-6);
            assert_int_equal(design->of[expected[i].id].beyond & ~(unsigned)GEM_BEYOND_BATCH, 0);
        }
        assert_string_equal(design->binds, binds[d]);
        assert_true(design->of[GEM_Q_GPUS].value == (d > 0));
        assert_true(design->keeps_up && design->is_in_time == (d == 0));
    }
    assert_true(plan.designs->of[GEM_Q_CORES_IN_TIME].value == 3);
}

static void plan_buys_more_of_what_binds(void **state) {
    static const struct {
        gem_quantity_id changed;
        int design;
        double value, servers, cores;
        const char *binds, *set_by;
    } cases[] = {{GEM_Q_SLOTS, 0, 3, 2, 2, "compute", "slots"},
                 {GEM_Q_MARGIN, 0, 17, 3, 9, "compute", "compute"},
                 {GEM_Q_MARGIN, 1, 17, 2, 4, "PCIe", "PCIe"},
                 {GEM_Q_NETWORK, 2, 2e8, 15, 15, "network", "network"},
                 {GEM_Q_CARD_LINK, 2, 4e8, 1, 1, "card link", NULL}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        const gem_capacity plan = size_servers(cases[i].changed, cases[i].value, 4);
        const gem_design *design = &plan.designs[cases[i].design];
        assert_near(design->of[GEM_Q_SERVERS].value, cases[i].servers, 0);
        assert_near(design->of[GEM_Q_CORES].value, cases[i].cores, 0);
        assert_string_equal(design->binds, cases[i].binds);
        if (cases[i].set_by) {
            assert_string_equal(design->servers_set_by, cases[i].set_by);
            assert_true(design->of[GEM_Q_LATENCY].beyond & GEM_BEYOND_SERVERS);
        } else {
            assert_true(!design->servers_set_by && !design->keeps_up && !design->is_in_time);
        }
    }
}

static void plan_says_what_was_not_measured(void **state) {
    gem_capacity plan = size_servers(GEM_Q_SLOTS, 8, 2);
    assert_null(plan.designs[0].missing);
    assert_contains(plan.designs[1].missing, "no measurement");
    assert_true(isnan(plan.designs[2].of[GEM_Q_LATENCY].value));
    plan = size_servers(GEM_Q_SLOTS, 8, 3);
    const gem_estimate analysis = plan.designs[1].of[GEM_Q_LATENCY_ANALYSIS];
    assert_near(analysis.value, 11 / 6.6e3 + 1e-4 + 2e-4, 1e-6);
    assert_int_equal(analysis.beyond, GEM_BEYOND_TRANSFER);
}

/* A server whose slowest part alone sets its pace. */
static double serving_law(const gem_traffic *traffic) {
    const double output = traffic->work.histogram_bytes;
    return fmax(fmax(gem_work_input_bytes(&traffic->work) * 6e-10,
                     traffic->outputs & GEM_PUBLISHED ? output * 9e-10 : 0),
                traffic->outputs & GEM_RECORDED ? output * 7e-9 : 0);
}

static gem_traffic traffic_of(unsigned outputs, double bytes_an_event) {
    return (gem_traffic){
        {GEM_ROUTE_CPU, 1}, (gem_outputs)outputs, work_of(1e10, 4, 1, bytes_an_event), 100, 4e10};
}

static void plan_fits_each_part_of_serve(void **state) {
    gem_served served[12];
    double analysis[GEM_COUNT(served)];
    for (size_t i = 0; i < GEM_COUNT(served); i++) {
        const gem_traffic traffic = traffic_of(i % 4, (double[]){0.2, 3, 40}[i / 4]);
        served[i] = (gem_served){{.seconds = serving_law(&traffic)}, traffic};
        analysis[i] = 1;
    }
    gem_timings timings = {.served_count = GEM_COUNT(served), .served = served};
    gem_serving serving;
    assert_ok(gem_serving_fit(&timings, analysis, &serving));
    for (unsigned i = 0; i < 8; i++) {
        const gem_traffic traffic = traffic_of(i % 4, i / 4 ? 20 : 0.5);
        const gem_serving_time time = gem_serving_predict(&serving, &traffic, (gem_estimate){1, 0});
        assert_near(time.whole.value, serving_law(&traffic), 0.1);
        assert_int_equal(time.whole.beyond, 0);
        assert_int_equal(isnan(time.alone[GEM_RECORDING].value) != 0, !(i & GEM_RECORDED));
    }
    timings.served_count = 2; /* with small slices, and never recorded */
    assert_ok(gem_serving_fit(&timings, analysis, &serving));
    const gem_traffic traffic = traffic_of(GEM_PUBLISHED | GEM_RECORDED, 3);
    const gem_serving_time time = gem_serving_predict(&serving, &traffic, (gem_estimate){1, 0});
    assert_int_equal(time.alone[GEM_RECEIVING].beyond, 0);
    assert_int_equal(time.alone[GEM_PUBLISHING].beyond, GEM_BEYOND_HISTOGRAM);
    assert_int_equal(time.alone[GEM_RECORDING].beyond, GEM_BEYOND_SERVING);
}

static void plan_lets_a_layout_stand_in_but_never_a_rule(void **state) {
    const gem_engine engine = {GEM_ROUTE_CPU, 1};
    const gem_work_kind pads = {GEM_LOCAL_RULE, GEM_SQUARE, GEM_WIDE},
                        row = {GEM_LOCAL_RULE, GEM_ROW, GEM_NARROW};
    gem_work work = work_of(1e6, 4, 1, 1);
    gem_timing rows[] = {{NULL, engine, work, 0.02, NULL}, {NULL, engine, work, 0.01, NULL}};
    rows[0].work.kind = pads;
    rows[1].work.kind = row;
    gem_speed *speed;
    const gem_timings timings = {.count = GEM_COUNT(rows), .rows = rows};
    assert_ok(gem_speed_fit(&timings, &speed));
    assert_true(isnan(gem_speed_predict(speed, engine, &work).value));
    const struct {
        gem_work_kind kind;
        unsigned beyond;
        double seconds;
    } cases[] = {{pads, 0, 0.02},
                 {row, 0, 0.01},
                 {{GEM_LOCAL_RULE, GEM_HEXAGONAL, GEM_WIDE}, GEM_BEYOND_LAYOUT, 0.02},
                 {{GEM_LOCAL_RULE, GEM_SQUARE, GEM_NARROW}, GEM_BEYOND_RECORD, 0.02},
                 {{GEM_LOCAL_RULE, GEM_XY, GEM_NARROW}, GEM_BEYOND_LAYOUT, 0.01}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        work.kind = cases[i].kind;
        const gem_estimate time = gem_speed_predict(speed, engine, &work);
        assert_near(time.value, cases[i].seconds, 1e-3);
        assert_int_equal(time.beyond, cases[i].beyond);
    }
    gem_speed_free(speed);
}

TEST_GROUP(test_capacity, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(plan_event_rates_are_those_of_the_generator),
        cmocka_unit_test(plan_knows_the_rates_of_every_layout),
        cmocka_unit_test(plan_flags_a_sample_that_is_short_beside_the_dead_time),
        cmocka_unit_test(plan_finds_the_rate_at_which_a_tenth_is_lost),
        cmocka_unit_test(plan_counts_doubtful_matches_as_pileup),
        cmocka_unit_test(plan_model_interpolates_and_flags_what_lies_beyond),
        cmocka_unit_test(plan_fits_each_part_of_serve),
        cmocka_unit_test(plan_lets_a_layout_stand_in_but_never_a_rule),
        cmocka_unit_test(plan_designs_match_sums_by_hand),
        cmocka_unit_test(plan_buys_more_of_what_binds),
        cmocka_unit_test(plan_says_what_was_not_measured)};
    return run_tests_of(tests);
}
