#include <unistd.h>

#include "bench/summary.h"
#include "kernels/backends.h"
#include "tests/support/random_scene.h"

static gem_options example_options(void **state) {
    gem_options options = gem_options_default();
    if (access(built_file(*state), F_OK) != 0 && !gpu_required)
        skip();
    assert_ok(gem_options_set(&options, "backend", built_file(*state)));
    if (gem_options_probe(&options) == GEM_UNAVAILABLE && !gpu_required)
        skip();
    return options;
}

/* A window of a few slices makes several batches, as MPI does. The GPU's example sorts a pack in
 * quadratic time, so the cases are small. */
static void an_example_equals_staged(void **state) {
    gem_options options = example_options(state);
    for (uint64_t seed = 0; seed < rounds(120); seed++) {
        seed_random(seed);
        scene s = {.record = seed % 3 == 2 ? GEM_WIDE : GEM_NARROW};
        const layout l = random_scene(random_below(random_of(40, 1000)), &s);
        const gem_settings settings = random_settings(&l);
        options.transfer = (gem_transfer)random_below(3);
        options.fresh_buffers = random_below(2);
        assert_equals_staged(&s.streams, &settings, &options, random_of(3, UINT64_MAX, UINT64_MAX),
                             gem_format_decimal((gem_decimal){seed, 0}).text);
        scene_free(&s);
    }
}

static void copy_in(const char *built, const char *name) {
    require(symlink(built_file(built), name) == 0);
}

static void a_plugin_is_swept_traced_and_plotted(void **state) {
    copy_in("plugin-c.so", "my file.so");
    write_text("sweep.ini", "[axes]\ninsertion = 0, 8, 16\n");
    assert_runs("bench", "--profile", "tiny", "--backend", "seq,./my file.so", "--sweep",
                "sweep.ini", "--samples", "2", "-o", "a.json", "-o", "a.csv", "--trace", "t.json");
    assert_contains(printed, "mine insertion 8 ");
    assert_contains(read_text("a.csv"), ",\"judge_ns\"");
    assert_contains(read_text("t.json"), "\"judge\"");
    gem_summary result;
    assert_ok(gem_summary_read("a.json", &result));
    assert_int_equal(result.count, 4);
    const json_t *phases = json_object_get(result.entries[3].typical, "phases");
    require(gem_json_number_at(phases, "merge") > 0 && gem_json_number_at(phases, "judge") > 0);
    assert_int_equal(json_object_size(phases), 2);
    gem_summary_release(&result);
    assert_runs("plot", "a.json", "--kind", "phases", "-o", "a.svg");

    assert_exits(2, "with the plug-in ./my file.so; to load it", "bench", "--rerun", "a.json");
    assert_runs("bench", "--rerun", "a.json", "--backend", "./my file.so");
    assert_contains(printed, "mine insertion 16 ");
    assert_runs("bench", "--rerun", "a.json", "--backend", "seq");
    assert_exits(2, "insertion of mine", "bench", "--backend", "./my file.so", "--axis",
                 "insertion=1025");
    assert_exits(0, "the axis block applies to none", "bench", "--profile", "tiny", "--backend",
                 "./my file.so", "--axis", "block=32", "--samples", "1");
}

/* The histogram is larger than the window that `run` gives its own back ends. */
static void a_plugin_runs(void **state) {
    copy_in("plugin-c.so", "mine.so");
    assert_runs("gen", "--profile", "tiny", "--set", "histogram.time_width=16us", "-o", "set");
    assert_runs("run", "set", "--json");
    char digest[32];
    snprintf(digest, sizeof digest, "%s", gem_json_string_at(printed_json(), "digest"));
    assert_runs("run", "set", "--backend", "mine.so");
    assert_contains(printed, digest);
    assert_exits(3, "mine has only the pack rule", "run", "set", "--backend", "mine.so", "--set",
                 "clusters.rule=local");
}

#define assert_fault(fault, status, message, ...)                                                  \
    do {                                                                                           \
        setenv("FAULT", fault, 1);                                                                 \
        assert_exits(status, message, "bench", "--backend", "./faulty.so", "--samples", "1",       \
                     __VA_ARGS__);                                                                 \
    } while (0)

static void make_set(void) {
    static const gem_event events[] = {{10, 5, 100},     {900000, 20, 100}, {900100, 7, 100},
                                       {900100, 8, 100}, {900101, 9, 100},  {900200, 7, 100}};
    uint8_t records[GEM_COUNT(events)][GEM_NARROW_BYTES];
    for (size_t i = 0; i < GEM_COUNT(events); i++)
        gem_record_write(GEM_NARROW, records[i], events[i], 0);
    write_file("card.bin", records, sizeof records);
    copy_in("plugin-faulty.so", "faulty.so");
}

static void a_wrong_result_gets_a_witness(void **state) {
    make_set();
    assert_fault("size", 1, "The first bin that differs has 0, not 1:\n  time     1, ", "card.bin",
                 "--set", "clusters.max_size=3");
    assert_contains(complained, "  position 8, ");
    assert_contains(complained,
                    "On these 3 events alone, that bin has 0 with faulty, and 1 with seq");
    assert_contains(complained,
                    "900101        9     100       0\nThey are in the data set ./faulty-wrong-1;");
    assert_fault("size", 1, "On these 3 events alone", "faulty-wrong-1");
    require(access("faulty-wrong-2", F_OK) != 0);
    assert_fault("none", 0, "", "faulty-wrong-1");

    assert_fault("packs", 1, "All bins are equal.\nOn this 1 event alone, packs is 2 with faulty",
                 "card.bin");
    assert_contains(complained, "faulty-wrong-2");
    assert_fault("once", 1, "points to a race", "card.bin");
    assert_contains(complained, " 7, from ");
}

static void a_bad_plugin_is_refused(void **state) {
    make_set();
    assert_fault("fails", 1, "faulty: no luck", "card.bin");
    assert_fault("phase", 1, "faulty began phase 2, but declares 2", "card.bin");
    assert_fault("version", 2, "its version is 2", "card.bin");
    assert_fault("name", 2, "the name 'seq' is taken", "card.bin");
    assert_fault("markup", 2, "must be 1 to 31 small letters", "card.bin");
    assert_fault("axis", 2, "the axis 'threads' is taken", "card.bin");
    assert_fault("none", 2, "faulty cannot run live", "card.bin", "--axis", "link=memory");
    assert_exits(2, "./none.so: cannot open", "bench", "--backend", "none.so");
    copy_in("libgemsxr.so", "other.so");
    assert_exits(2, "does not define gemsxr_plugin", "bench", "--backend", "other.so");
}

/* Where no two photons meet, the rules differ only in the count of packs. */
static void a_plugin_may_have_the_local_rule(void **state) {
    make_set();
    assert_fault("local", 1, "All bins are equal.\nOn this 1 event alone, packs is 1", "card.bin",
                 "--set", "clusters.rule=local");
}

TEST_GROUP(test_plugin_examples, ORDINARY | GPU) {
    const struct CMUnitTest tests[] = {
        {"plugin example in C", an_example_equals_staged, NULL, NULL, "plugin-c.so"},
        {"plugin example in CUDA", an_example_equals_staged, NULL, NULL, "plugin-cuda.so"}};
    return run_tests_of(tests);
}

TEST_GROUP(test_plugins, ORDINARY) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_plugin_is_swept_traced_and_plotted), scratch_test(a_plugin_runs),
        scratch_test(a_wrong_result_gets_a_witness), scratch_test(a_bad_plugin_is_refused),
        scratch_test(a_plugin_may_have_the_local_rule)};
    return run_tests_of(tests);
}
