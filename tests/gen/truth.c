/* The truth, overlays, cluster lists and scores, as a user meets them. */
#include <inttypes.h>
#include <math.h>

#include "gen/score.h"
#include "tests/gen/near.h"

/* Photons far apart and far from the ends, with no noise and no jitter. */
#define CLEAN                                                                                      \
    "[source]\nevents = 20000\nphoton_rate = 10\nlines = 5\nbackground = 0\nwidth = 0.05\n"        \
    "[detector]\nnoise = 0\njitter = 0\nthreshold = 1\nresolution = 0\n"                           \
    "[histogram]\ntime_width = 1000s\n"

typedef struct data_set {
    gem_data *data;
    gem_truth truth;
} data_set;

static void open_set(const char *path, data_set *set) {
    *set = (data_set){0};
    assert_ok(gem_data_open(&path, 1, 0, &set->data));
    if (gem_data_has_truth(set->data))
        assert_ok(gem_truth_open(set->data, &set->truth));
}

static void close_set(data_set *set) {
    gem_truth_close(&set->truth);
    gem_data_free(set->data);
}

static void assert_starts_with_streams_of(const data_set *set, const char *path) {
    data_set other;
    open_set(path, &other);
    require(set->data->streams.count >= other.data->streams.count);
    for (size_t s = 0; s < other.data->streams.count; s++) {
        const gem_span *a = &set->data->streams.span[s], *b = &other.data->streams.span[s];
        assert_int_equal(a->events, b->events);
        assert_int_equal(a->first_channel, b->first_channel);
        assert_memory_equal(a->records, b->records, a->events * GEM_NARROW_BYTES);
    }
    close_set(&other);
}

/* Each event lies within its photon's cloud and jitter, and `events` counts them. */
static size_t count_events_of_photons(const data_set *set) {
    const gem_streams *streams = &set->data->streams;
    uint32_t *counts = allocate(set->truth.count, sizeof *counts);
    size_t total = 0;
    for (size_t s = 0; s < streams->count; s++)
        for (size_t i = 0; set->truth.origins[s] && i < streams->span[s].events; i++) {
            const int64_t origin = set->truth.origins[s][i];
            if (origin < 0)
                continue;
            const gem_event event = gem_span_event(&streams->span[s], i);
            const gem_true_photon photon = gem_truth_photon(&set->truth, origin);
            require(event.time - photon.time <= 8 && fabs(event.channel - photon.position) <= 3.5);
            counts[origin]++;
            total++;
        }
    for (size_t p = 0; p < set->truth.count; p++)
        assert_int_equal(counts[p], gem_truth_photon(&set->truth, p).events);
    free(counts);
    return total;
}

/* Of the last score or run, which printed JSON. */
static double result(const char *key) {
    const json_t *object = printed_json(), *value = json_object_get(object, key);
    if (!value)
        value = json_object_get(json_object_get(object, "losses"), key);
    if (!value)
        value = json_object_get(json_object_get(object, "threshold_causes"), key);
    require(json_is_number(value));
    return json_number_value(value);
}

static void assert_causes_add_up(void) {
    double sum = result("found");
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        sum += result(gem_loss_names[loss]);
    assert_near(sum, result("photons"), 0);
    assert_near(result("low_charge") + result("dead_channel") + result("dead_time"),
                result("threshold"), 0);
    assert_near(result("found") + result("fakes"), result("accepted"), 0);
}

static void truth_agrees_with_unchanged_streams(void **state) {
    /* At the higher rate, many photons have events on both sides of a block's end. */
    static const char *const cases[][2] = {{"reference", "source.photon_rate=1e9"},
                                           {"faulty", "detector.spark_rate=2000"},
                                           {"sawtooth", "source.start=1s"},
                                           {"tungsten", "source.influx_start=1ms"}};
    for (size_t i = 0; i < GEM_COUNT(cases); i++) {
        data_set set;
        assert_runs("gen", "--profile", cases[i][0], "--set", cases[i][1], "--events", "1e5",
                    "--threads", "1", "--force", "-o", "plain");
        assert_runs("gen", "--profile", "plain/dataset.ini", "--truth", "--threads", "3", "--force",
                    "-o", "set");
        open_set("set", &set);
        assert_starts_with_streams_of(&set, "plain");
        assert_int_equal(count_events_of_photons(&set) < 100000, !strcmp(cases[i][0], "faulty"));
        close_set(&set);
    }
    assert_exits(1, "the data have no truth", "score", "plain");
    assert_runs("gen", "--events", "10", "--force", "-o", "set");
    assert_int_equal(count_entries("set"), 3); /* the old truth is gone */
}

static void truth_is_exported_as_a_column(void **state) {
    data_set set;
    assert_runs("gen", "--profile", "faulty", "--events", "3000", "--truth", "-o", "set");
    assert_runs("export", "set", "--by-stream", "-o", "hits.csv");
    open_set("set", &set);
    const char *text = read_text("hits.csv");
    char line[96] = "channel,charge,time,photon\n";
    assert_memory_equal(text, line, strlen(line));
    for (size_t s = 0; s < set.data->streams.count; s++)
        for (size_t i = 0; i < set.data->streams.span[s].events; i++) {
            const gem_event event = gem_span_event(&set.data->streams.span[s], i);
            text += strlen(line);
            snprintf(line, sizeof line, "%u,%u,%" PRIu64 ",%" PRId64 "\n", event.channel,
                     event.charge, event.time, set.truth.origins[s][i]);
            assert_memory_equal(text, line, strlen(line));
        }
    assert_string_equal(text, line);
    close_set(&set);
}

static void truth_of_an_overlay_covers_the_new_streams(void **state) {
    data_set set;
    assert_runs("gen", "--events", "1e5", "--set", "source.start=1s", "-o", "base");
    assert_runs("gen", "--overlay", "base", "-o", "set");
    open_set("set", &set);
    const gem_streams *streams = &set.data->streams;
    assert_int_equal(streams->count, 4);
    assert_starts_with_streams_of(&set, "base");
    require(!set.truth.origins[0] && !set.truth.origins[1]);
    assert_int_equal(count_events_of_photons(&set), gem_streams_events(streams) - 100000);
    assert_near((double)set.truth.count, 1e5 / 300, 5 * sqrt(1e5 / 300));
    const uint64_t start = gem_streams_earliest(streams), end = gem_streams_latest(streams);
    assert_in_range(gem_truth_photon(&set.truth, 0).time, 80000000, start + (end - start) / 20);
    assert_in_range(gem_truth_photon(&set.truth, set.truth.count - 1).time,
                    end - (end - start) / 20, end);
    close_set(&set);

    assert_runs("score", "set", "--json");
    assert_near(result("efficiency"), 0.975, 0.025);
    require(json_is_null(json_object_get(printed_json(), "fakes")));
    assert_runs("score", "set");
    assert_contains(printed, "unknown");
}

static void truth_cluster_list_has_measures_and_outcomes(void **state) {
    write_text("hits.csv", "channel,charge,time\n"
                           "10,100,5\n11,300,6\n20,50,6\n"
                           "3,10,100\n3,10,101\n"
                           "5,10,200\n6,10,203\n7,10,206\n"
                           "1,90,300\n2,20,300\n3,90,300\n"
                           "1,1,400\n2,1,400\n3,1,400\n4,1,400\n5,1,400\n6,1,400\n7,1,400\n"
                           "9,9000,500\n");
    assert_runs("import", "hits.csv", "-o", "set");
    assert_runs("run", "set", "--clusters", "list.csv");
    assert_string_equal(read_text("list.csv"),
                        "time,position,charge,size,span,first_channel,channels,valley,outcome\n"
                        "5,10.7500,400,2,1,10,2,0,accepted\n"
                        "6,20.0000,50,1,0,20,1,0,accepted\n"
                        "100,3.0000,20,2,1,3,1,0,rejected_repeat\n"
                        "200,6.0000,30,3,6,5,3,0,rejected_span\n"
                        "300,2.0000,200,3,0,1,3,70,rejected_shape\n"
                        "400,4.0000,7,7,0,1,7,0,rejected_size\n"
                        "500,9.0000,9000,1,0,9,1,0,out_of_range\n");
}

static void assert_all_are(const char *fate, const char *setting) {
    assert_runs("score", "--profile", "clean.ini", "--set", setting, "--json");
    assert_causes_add_up();
    require(result("photons") > 1000);
    assert_near(result(fate), result("photons"), 1); /* the set may end within the last */
}

static void truth_score_names_each_cause(void **state) {
    write_text("clean.ini", CLEAN);
    assert_all_are("found", "source.seed=1");
    assert_near(result("fakes"), 0, 1);
    assert_near(result("position_bias"), 0, 0.001);
    assert_near(result("position_resolution"), 0, 0.02);
    assert_near(result("energy_bias"), 0, 0.001);
    assert_all_are("size", "clusters.max_size=2");
    assert_all_are("out_of_range", "histogram.charge_bins=10");

    assert_runs("score", "--profile", "clean.ini", "--set", "source.photon_rate=1e9", "--json");
    assert_near(result("pileup") / result("photons"), 1, 0.01);
    assert_runs("score", "--profile", "clean.ini", "--set", "detector.resolution=0.2", "--json");
    assert_near(result("energy_resolution"), 0.2, 0.02);
    assert_runs("score", "--profile", "clean.ini", "--set", "source.lines=5:1 0.0001:3", "--json");
    assert_near(result("threshold") / result("photons"), 0.75, 0.02);
    assert_runs("score", "--profile", "clean.ini", "--set", "detector.jitter=1", "--set",
                "packs.max_gap=8", "--set", "clusters.max_span=1", "--json");
    require(result("span") > 1000);
    assert_near(result("span") + result("found"), result("photons"), 2);
}

static void truth_calibration_undoes_the_faults(void **state) {
    assert_runs("gen", "--profile", "faulty", "--events", "5e4", "--truth", "-o", "set");
    assert_runs("score", "set", "--json");
    assert_causes_add_up();
    const double fakes = result("fakes"), resolution = result("energy_resolution");
    assert_near(result("mask"), 0, 0);
    assert_runs("score", "set", "--calibration", "set/true-calibration.csv", "--json");
    assert_causes_add_up();
    require(result("fakes") < fakes / 2 && result("energy_resolution") < resolution);

    FILE *masks = fopen("masks.csv", "w");
    require(masks);
    fputs("channel,gain,mask\n", masks);
    for (int channel = 0; channel < 85; channel++)
        fprintf(masks, "%d,1,1\n", channel);
    fclose(masks);
    assert_runs("score", "set", "--calibration", "masks.csv", "--json");
    assert_near(result("mask") + result("threshold"), result("photons"), 0);
    require(result("mask") > result("threshold"));
}

static void truth_scores_our_own_list_as_it_does_us(void **state) {
    assert_runs("gen", "--events", "3e4", "--truth", "-o", "set");
    assert_runs("score", "set", "--json");
    const double found = result("found"), fakes = result("fakes"), span = result("span"),
                 resolution = result("energy_resolution");
    static const char *const lists[] = {"list.csv", "list.npy", "list.h5"};
    for (size_t i = 0; i < GEM_COUNT(lists); i++) {
        assert_runs("run", "set", "--clusters", lists[i]);
        assert_runs("score", "set", "--clusters", lists[i], "--json");
        assert_near(result("found"), found, 0);
        assert_near(result("fakes"), fakes, 0);
        assert_near(result("span"), span, 0);
        assert_near(result("energy_resolution"), resolution, 1e-4);
    }
}

static void truth_matches_by_time_and_position(void **state) {
    data_set set;
    write_text("clean.ini", CLEAN);
    assert_runs("gen", "--profile", "clean.ini", "--events", "100", "--truth", "-o", "set");
    open_set("set", &set);
    /* Two within the windows, one of them twice; one too late, and one too far. */
    static const struct {
        size_t photon;
        uint64_t delay;
        double shift;
    } rows[] = {{0, 0, 0.25}, {1, 1, 1.25}, {1, 0, 0}, {2, 2, 0}, {3, 0, 1.75}};
    FILE *list = fopen("theirs.csv", "w");
    require(list);
    fputs("Energy,Position,Time\n", list);
    for (size_t i = 0; i < GEM_COUNT(rows); i++) {
        const gem_true_photon photon = gem_truth_photon(&set.truth, rows[i].photon);
        fprintf(list, "5.5,%.6f,%" PRIu64 "\n", photon.position + rows[i].shift,
                photon.time + rows[i].delay);
    }
    fclose(list);
    close_set(&set);

    assert_runs("score", "set", "--clusters", "theirs.csv", "--json");
    assert_causes_add_up();
    assert_near(result("found"), 2, 0);
    assert_near(result("fakes"), 3, 0);
    assert_near(result("other"), result("photons") - 2, 0);
    assert_near(result("position_bias"), 0.75, 1e-5);
    assert_near(result("position_resolution"), 0.5, 1e-5);
    assert_near(result("energy_bias"), 0.1, 1e-3);
    assert_runs("score", "set", "--clusters", "theirs.csv", "--time-window", "2",
                "--position-window", "2", "--json");
    assert_near(result("found"), 4, 0);

    write_text("theirs.csv", "time,charge\n1,2\n");
    assert_exits(1, "position", "score", "set", "--clusters", "theirs.csv");
    assert_exits(2, "needs the DATA", "score", "--clusters", "theirs.csv");
}

/* The faults do not change the photons, so turning them on one by one gives the true causes. */
static void truth_score_tells_dead_time_from_low_charge(void **state) {
    static const char *const steps[][2] = {
        {"detector.dead_channels=", "detector.dead_time=0"},
        {"detector.dead_channels=40-43", "detector.dead_time=0"},
        {"detector.dead_channels=40-43", "detector.dead_time=5us"}};
    double silent[GEM_COUNT(steps)];
    for (size_t i = 0; i < GEM_COUNT(steps); i++) {
        assert_runs("gen", "--set", "source.lines=5:3 0.05:1", "--set", steps[i][0], "--set",
                    steps[i][1], "--duration", "20ms", "--truth", "--force", "-o", "set");
        assert_runs("score", "set", "--json");
        assert_causes_add_up();
        silent[i] = result("threshold");
    }
    require(silent[0] > 1000 && silent[1] > silent[0] + 100 && silent[2] > silent[1] + 500);
    assert_near(result("low_charge"), silent[0], 0.01 * silent[0]);
    assert_near(result("dead_channel"), silent[1] - silent[0], 0.05 * (silent[1] - silent[0]));
    assert_near(result("dead_time"), silent[2] - silent[1], 0.05 * (silent[2] - silent[1]));
}

static void truth_score_of_random_times_is_its_chance_level(void **state) {
    data_set set;
    assert_runs("gen", "--profile", "pileup", "--events", "5e4", "--truth", "-o", "set");
    open_set("set", &set);
    FILE *list = fopen("random.csv", "w");
    require(list);
    fputs("time,position\n", list);
    seed_random(1);
    for (size_t p = 0; p < set.truth.count; p++)
        fprintf(list, "%" PRIu64 ",%.3f\n", random_below(gem_streams_latest(&set.data->streams)),
                gem_truth_photon(&set.truth, p).position);
    fclose(list);
    close_set(&set);
    assert_exits(0, "the chance level is over half", "score", "set", "--clusters", "random.csv",
                 "--json");
    require(result("efficiency") > 0.2);
    assert_near(result("chance_efficiency"), result("efficiency"), 0.02);

    assert_runs("score", "--set", "source.events=5e4", "--json");
    assert_string_equal(complained, "");
    require(result("efficiency") > 0.95 && result("chance_efficiency") < 0.02);
}

static double efficiency_at(size_t point) {
    return json_number_value(json_object_get(
        json_array_get(json_object_get(printed_json(), "points"), point), "efficiency"));
}

static void truth_score_sweeps_an_axis(void **state) {
    assert_runs("score", "--set", "source.events=2e4", "--axis", "source.photon_rate=1e5,1e6,1e7",
                "--json");
    require(efficiency_at(0) > efficiency_at(1) && efficiency_at(1) > efficiency_at(2));
    const double in_memory = efficiency_at(1);
    assert_runs("gen", "--events", "2e4", "--set", "source.photon_rate=1e6", "--truth", "-o",
                "set");
    assert_runs("score", "set", "--axis", "clusters.max_span=1,4", "--json");
    require(efficiency_at(0) < 0.6);
    assert_near(efficiency_at(1), in_memory, 0);
    assert_exits(2, "give no DATA", "score", "set", "--axis", "source.photon_rate=1,2");
    assert_exits(2, "a figure needs an --axis", "score", "set", "-o", "f.svg");

    assert_runs("score", "set", "--axis", "clusters.max_span=1,2,4", "-o", "f.svg");
    assert_contains(read_text("f.svg"), "lost: span");
    assert_contains(read_text("f.svg"), "found by chance");
    assert_contains(read_text("f.svg"), "fakes (% of clusters)");
    assert_runs("score", "set", "--axis", "clusters.max_size=3,6", "--axis",
                "clusters.max_span=1,2,4", "-o", "f.svg");
    assert_contains(read_text("f.svg"), "clusters.max_size 6");
}

TEST_GROUP(test_truth, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(truth_agrees_with_unchanged_streams),
        scratch_test(truth_is_exported_as_a_column),
        scratch_test(truth_of_an_overlay_covers_the_new_streams),
        scratch_test(truth_cluster_list_has_measures_and_outcomes),
        scratch_test(truth_score_names_each_cause),
        scratch_test(truth_calibration_undoes_the_faults),
        scratch_test(truth_scores_our_own_list_as_it_does_us),
        scratch_test(truth_matches_by_time_and_position),
        scratch_test(truth_score_tells_dead_time_from_low_charge),
        scratch_test(truth_score_of_random_times_is_its_chance_level),
        scratch_test(truth_score_sweeps_an_axis),
    };
    return run_tests_of(tests);
}
