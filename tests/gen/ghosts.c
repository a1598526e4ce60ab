/* The truth and the scores in two dimensions. Seeds are fixed. */
#include <inttypes.h>

#include "gemsxr_gen.h"
#include "gen/in_memory.h"
#include "gen/score.h"
#include "tests/gen/near.h"

/* Photons far apart and far from the sides, with no noise and no jitter. */
#define CLEAN                                                                                      \
    "source.events=2e4 source.photon_rate=1000 source.lines=5 source.background=0 "                \
    "source.width=0.05 detector.noise=0 detector.jitter=0 detector.threshold=1 "                   \
    "detector.resolution=0 detector.cloud_width=0.6 clusters.max_size=40 "                         \
    "histogram.time_width=1000s "

static const char *const profiles[] = {"pads", "hexagons", "xy", "xyu"};

enum { PROFILES_OF_PADS = 2 };

static gem_score score_with(const char *profile, const char *pairs, gem_scoring scoring) {
    const gem_settings settings = make_settings(profile, "%s", pairs);
    const gem_config config = resolve(&settings);
    gem_data *data;
    gem_truth truth = {0};
    gem_score score;
    assert_ok(gem_generate_with_truth(&settings, 1, &data, &truth));
    assert_ok(gem_score_make(data, &truth, &config, &scoring, &score));
    gem_truth_close(&truth);
    gem_data_free(data);
    uint64_t photons = score.found;
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        photons += score.lost[loss];
    assert_int_equal(photons, score.photons);
    assert_int_equal(score.found + score.fakes.value, score.accepted);
    require(score.ghosts.value <= score.fakes.value);
    return score;
}

static gem_score score_of(const char *profile, const char *pairs) {
    return score_with(profile, pairs, (gem_scoring){.position_window = GEM_USUAL_POSITION_WINDOW});
}

static double printed_number(const char *key) {
    const json_t *value = json_object_get(printed_json(), key);
    require(json_is_number(value));
    return json_number_value(value);
}

static void score_2d_finds_clean_photons_where_they_landed(void **state) {
    for (size_t i = 0; i < GEM_COUNT(profiles); i++) {
        const gem_score score = score_of(profiles[i], CLEAN);
        require(score.photons > 500 && score.is_by_origin);
        assert_in_range(score.found, score.photons - 1, score.photons);
        assert_in_range(score.fakes.value, 0, 1); /* the set may end within the last photon */
        require(hypot(score.position_bias, score.y_bias) < 0.002);
        require(hypot(score.position_resolution, score.y_resolution) < 0.02);
        assert_near(score.energy_bias, 0, 0.005);
    }
}

/* A photon that fires one pad or strip is placed at its centre. */
static void score_2d_of_a_narrow_cloud_is_the_pitch_over_root_12(void **state) {
    const gem_score score =
        score_of("pads", CLEAN "detector.cloud_width=0.01 detector.threshold=600");
    assert_near(score.position_resolution, 1 / sqrt(12), 0.008);
    assert_near(score.y_resolution, 1 / sqrt(12), 0.008);
}

static void score_2d_gives_a_split_photon_to_the_piece_with_its_peak(void **state) {
    const gem_score score = score_of("pads", CLEAN "detector.cloud_width=0.3 detector.threshold=40 "
                                                   "detector.jitter=1 packs.max_gap=0");
    require(score.fakes.value > score.photons);
    assert_int_equal(score.ghosts.value, 0);
    assert_in_range(score.found, score.photons - 1, score.photons);
    require(fmax(score.position_resolution, score.y_resolution) < 1 / sqrt(12));
}

static void score_2d_takes_no_photon_outside_the_windows_for_a_ghost(void **state) {
    for (size_t i = 0; i < GEM_COUNT(profiles); i++) {
        const gem_score score =
            score_with(profiles[i], CLEAN, (gem_scoring){.position_window = 1e-9});
        require(score.fakes.value > 500);
        assert_int_equal(score.ghosts.value, 0);
    }
}

/* Noise within the windows of a photon must not be taken for it. */
static void score_2d_takes_no_ghost_for_a_photon_nearby(void **state) {
    const char *pairs = CLEAN "readout.columns=16 detector.channels=256 detector.noise_rate=1e4 "
                              "source.photon_rate=1e5 clusters.max_size=2";
    gem_scoring scoring = {.time_window = {true, 10000}, .position_window = 10};
    gem_score score = score_with("pads", pairs, scoring);
    require(score.photons > 300 && score.accepted > 5000);
    assert_int_equal(score.found, 0);
    assert_int_equal(score.ghosts.value, score.accepted);

    pairs = CLEAN "detector.noise_rate=1e4 source.photon_rate=1e5 clusters.max_size=2";
    score = score_with("reference", pairs, scoring);
    require(score.found > score.photons / 2);
    scoring.by_origin = true;
    assert_int_equal(score_with("reference", pairs, scoring).found, 0);
}

/* With one event a photon and no jitter, a photon is alone unless another comes within 4 ticks on
 * one of the 9 pads about it. */
static void score_2d_loses_photons_to_pile_up_by_the_local_rate(void **state) {
    const gem_score score = score_of(
        "pads", CLEAN "source.photon_rate=1e10 source.background=1 source.events=1e5 "
                      "detector.cloud_width=0.01 detector.threshold=1001 clusters.max_size=1");
    const double pads = pow(3 - 2 / 128.0, 2), others = 1e10 / 8e7 * 9 * pads / 16384;
    assert_near((double)score.found / (double)(score.found + score.lost[GEM_LOST_PILEUP]),
                exp(-others), 0.01);
    assert_int_equal(score.fakes.value, 0);
}

/* One event on each plane, which only time can match. */
#define POINTS                                                                                     \
    CLEAN "source.background=1 detector.cloud_width=0.01 detector.share_spread=0 "                 \
          "detector.threshold=400 match.max_ratio=1e6 "

/* A photon is found only if no other comes within 4 ticks of it. */
static void score_2d_loses_photons_that_coincide_on_two_planes(void **state) {
    const gem_score score = score_of("xy", POINTS "source.photon_rate=4e6 source.events=1e5");
    const double photons = (double)score.photons, alone = exp(-9 * 4e6 / 8e7);
    assert_near((double)score.found / photons, alone, 0.015);
    assert_near((double)(score.lost[GEM_LOST_AMBIGUOUS] + score.lost[GEM_LOST_PILEUP]) / photons,
                1 - alone, 0.015);
    require(score.lost[GEM_LOST_AMBIGUOUS] > 10 * score.lost[GEM_LOST_PILEUP]);
}

/* With half of each plane dead, a photon that only X sees pairs up with one that only Y sees. That
 * is a ghost however wide the windows are, if no third photon with a cluster comes within 4 ticks.
 */
static void score_2d_counts_wrong_pairs_as_ghosts(void **state) {
    const gem_score score = score_with(
        "xy", POINTS "source.photon_rate=4e5 source.events=2e5 detector.dead_channels=0-63,128-191",
        (gem_scoring){.position_window = 1000});
    const double quarter = (double)score.photons / 4, within_gap = 9 * 4e5 / 8e7;
    assert_count(score.ghosts.value, quarter * within_gap / 4 * exp(-0.75 * within_gap));
    assert_count(score.found, quarter * exp(-0.75 * within_gap));
    assert_count(score.silent[GEM_DEAD_CHANNEL], quarter);
    assert_near((double)score.lost[GEM_LOST_UNMATCHED] / quarter, 2 * exp(-within_gap / 2), 0.04);
}

static void score_2d_blames_a_cut_and_not_the_planes_it_leaves_unmatched(void **state) {
    const gem_score score = score_of("xyu", CLEAN "clusters.max_size=4");
    require(score.lost[GEM_LOST_SIZE] > 100);
    assert_in_range(score.lost[GEM_LOST_SIZE] + score.found, score.photons - 1, score.photons);
}

static void score_2d_accepts_what_run_does(void **state) {
    assert_runs("gen", "--profile", "xyu", "--events", "5e4", "--set", "source.photon_rate=5e7",
                "--truth", "-o", "set");
    assert_runs("score", "set", "--json");
    const double accepted = printed_number("accepted");
    require(printed_number("ghosts") > 0);
    assert_runs("run", "set", "--json");
    assert_near(
        json_number_value(json_object_get(json_object_get(printed_json(), "counters"), "accepted")),
        accepted, 0);
    assert_runs("score", "set");
    assert_contains(printed, "lost: ambiguous");
}

static void score_2d_knows_the_dead_pad_under_a_silent_photon(void **state) {
    const gem_score score = score_of(
        "pads", CLEAN "readout.columns=4 detector.channels=16 source.background=1 "
                      "detector.cloud_width=0.01 detector.threshold=600 detector.dead_channels=9");
    assert_count(score.silent[GEM_DEAD_CHANNEL], (double)score.photons / 16);
    assert_in_range(score.silent[GEM_LOW_CHARGE], 0, 5);
}

static void score_2d_reads_y_from_truth_files_and_lists(void **state) {
    static const char *const lists[] = {"list.csv", "list.npy", "list.h5"};
    for (size_t i = 0; i < GEM_COUNT(profiles); i++) {
        assert_runs("gen", "--profile", profiles[i], "--events", "1e4", "--set",
                    "detector.jitter=0", "--set", "source.photon_rate=1e5", "--truth", "--force",
                    "-o", "set");
        assert_contains(read_text("set/truth.npy") + 10, "('events', '<u4'), ('y', '<f8')]");
        assert_runs("score", "set", "--json");
        const double found = printed_number("found"), resolution = printed_number("y_resolution");
        require(printed_number("efficiency") > 0.95 && resolution < 0.2);
        for (size_t kind = 0; kind < GEM_COUNT(lists) && i < PROFILES_OF_PADS; kind++) {
            assert_runs("run", "set", "--clusters", lists[kind]);
            assert_runs("score", "set", "--clusters", lists[kind], "--json");
            assert_near(printed_number("found"), found, 2);
            assert_near(printed_number("y_resolution"), resolution, 1e-3);
        }
    }
    assert_runs("run", "set", "--clusters", "list.csv");
    assert_exits(1, "takes a row for each photon", "score", "set", "--clusters", "list.csv");
    write_text("theirs.csv", "time,position,charge\n1,2,3\n");
    assert_exits(1, "'y'", "score", "set", "--clusters", "theirs.csv");
    assert_exits(2, "--by-origin needs", "score", "set", "--clusters", "theirs.csv", "--by-origin");
    assert_exits(2, "readout.layout does not fit", "score", "set", "--set", "readout.layout=row",
                 "--set", "histogram.group=1");
    assert_runs("gen", "--events", "100", "--truth", "-o", "row");
    assert_contains(read_text("row/truth.npy") + 10, "('events', '<u4')]");
}

static void score_2d_tells_a_piece_from_a_ghost_in_a_list(void **state) {
    gem_generator *generator;
    gem_generated_photon photon;
    double y;
    assert_runs("gen", "--profile", "pads", "--events", "100", "--truth", "-o", "set");
    assert_ok(gem_generator_open("set/dataset.ini", &generator));
    assert_ok(gem_generator_run(generator, GEM_WITH_TRUTH, 1));
    require(gem_generator_photon(generator, 0, &photon) &&
            gem_generator_photon_y(generator, 0, &y));
    assert_false(gem_generator_photon_y(generator, 100, &y));
    gem_generator_free(generator);
    static const double shifts[][2] = {{1.1, 1.1}, {0.25, -1}, {0, 0}}; /* too far, found, again */
    FILE *list = fopen("theirs.csv", "w");
    require(list);
    fputs("Y,time,position\n", list);
    for (size_t i = 0; i < GEM_COUNT(shifts); i++)
        fprintf(list, "%.6f,%" PRIu64 ",%.6f\n", y + shifts[i][1], photon.time,
                photon.position + shifts[i][0]);
    fclose(list);
    assert_runs("score", "set", "--clusters", "theirs.csv", "--json");
    assert_near(printed_number("fakes"), 2, 0);
    assert_near(printed_number("ghosts"), 1, 0);
    assert_near(printed_number("position_bias"), 0.25, 1e-5);
    assert_near(printed_number("y_bias"), -1, 1e-5);
}

static void score_2d_finds_the_photons_of_an_overlay(void **state) {
    for (size_t i = 0; i < GEM_COUNT(profiles); i++) {
        assert_runs("gen", "--profile", profiles[i], "--events", "3e4", "--set",
                    "match.delays=0 20 -9", "--force", "-o", "base");
        assert_runs("gen", "--overlay", "base", "--set", "source.photon_rate=1e5", "--force", "-o",
                    "set");
        assert_runs("score", "set", "--json");
        require(printed_number("photons") > 15 && printed_number("efficiency") > 0.75);
        require(json_is_null(json_object_get(printed_json(), "ghosts")));
    }
}

TEST_GROUP(test_scores_in_two_dimensions, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(score_2d_finds_clean_photons_where_they_landed),
        cmocka_unit_test(score_2d_of_a_narrow_cloud_is_the_pitch_over_root_12),
        cmocka_unit_test(score_2d_gives_a_split_photon_to_the_piece_with_its_peak),
        cmocka_unit_test(score_2d_takes_no_photon_outside_the_windows_for_a_ghost),
        cmocka_unit_test(score_2d_takes_no_ghost_for_a_photon_nearby),
        cmocka_unit_test(score_2d_loses_photons_to_pile_up_by_the_local_rate),
        cmocka_unit_test(score_2d_loses_photons_that_coincide_on_two_planes),
        cmocka_unit_test(score_2d_counts_wrong_pairs_as_ghosts),
        cmocka_unit_test(score_2d_blames_a_cut_and_not_the_planes_it_leaves_unmatched),
        scratch_test(score_2d_accepts_what_run_does),
        cmocka_unit_test(score_2d_knows_the_dead_pad_under_a_silent_photon),
        scratch_test(score_2d_reads_y_from_truth_files_and_lists),
        scratch_test(score_2d_tells_a_piece_from_a_ghost_in_a_list),
        scratch_test(score_2d_finds_the_photons_of_an_overlay)};
    return run_tests_of(tests);
}
