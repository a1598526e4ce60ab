/* The shipped profiles keep their promises, and `reference` keeps its bytes. */
#include <xxhash.h>

#include "gen/in_memory.h"
#include "kernels/backends.h"
#include "tests/support/scene.h"

static gem_data *generate(const char *profile, const char *pairs) {
    const gem_settings settings = make_settings(profile, "%s", pairs);
    gem_data *data;
    assert_ok(gem_generate_data(&settings, gem_options_default().threads, &data));
    return data;
}

static outcome analyse_on_cpu(const gem_data *data) {
    const gem_options options = gem_options_default();
    return analyse(&data->streams, &data->settings, &options, UINT64_MAX);
}

static void reference_has_the_published_size(void **state) {
    gem_data *data = generate("reference", "");
    assert_int_equal(gem_streams_digest(&data->streams), 0x6e0cc15ed65979d3);
    assert_int_equal(data->streams.count, 2);
    const outcome o = analyse_on_cpu(data);
    const uint64_t *n = o.counters;
    assert_int_equal(XXH3_64bits(o.bins, o.bin_count * sizeof *o.bins), 0xe0ee67812f959387);
    assert_int_equal(n[GEM_EVENTS], 54393812);
    assert_int_equal(o.rule.axes.time_bins, 1391);
    assert_int_equal(gem_axes_positions(&o.rule.axes), 85);
    assert_int_equal(o.rule.axes.charge_bins, 200);
    assert_in_range(10 * n[GEM_EVENTS], 30 * n[GEM_CLUSTERS], 36 * n[GEM_CLUSTERS]);
    uint64_t rejected = 0;
    for (int cut = GEM_REJECTED_SIZE; cut <= GEM_REJECTED_SHAPE; cut++) {
        assert_true(n[cut] > 0);
        rejected += n[cut];
    }
    assert_in_range(100 * rejected, n[GEM_CLUSTERS], 10 * n[GEM_CLUSTERS]);
    free(o.bins);
    gem_data_free(data);
}

static void other_profiles_are_as_described(void **state) {
    gem_data *data = generate("wide", "source.events=1e6");
    outcome o = analyse_on_cpu(data);
    assert_int_equal(data->streams.count, 16);
    assert_int_equal(o.rule.axes.channels, 1024);
    assert_int_equal(o.rule.axes.time_width, 8000000);
    free(o.bins);
    gem_data_free(data);

    data = generate("pileup", "source.events=2e6");
    o = analyse_on_cpu(data);
    assert_in_range(o.counters[GEM_EVENTS], 50 * o.counters[GEM_PACKS], 60 * o.counters[GEM_PACKS]);
    assert_int_equal(o.rule.axes.time_width, 80000);
    free(o.bins);
    gem_data_free(data);

    data = generate("endless", "source.events=2e6");
    o = analyse_on_cpu(data);
    assert_int_equal(o.counters[GEM_PACKS], 1);
    free(o.bins);
    gem_data_free(data);
}

TEST_GROUP(test_profiles, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reference_has_the_published_size),
                                       cmocka_unit_test(other_profiles_are_as_described)};
    return run_tests_of(tests);
}
